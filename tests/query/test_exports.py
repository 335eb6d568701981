import shutil

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

import semdist
from semdist.composed.listings import Phrases
from semdist.corpus.vocabulary import Vocabulary
from semdist.errors import DamagedError, SemdistError
from semdist.registry import SPACES
from semdist.spaces.untrained.spelling import Spelling
from semdist.store.store import Store
from semdist.store.verify import verify
from tests.query.leaks import files_with
from tests.store import answers
from tests.store.every_stage import RARE_RUNS, write_project
from tests.support import CORPUS, hashes, write_planted, write_text, write_word_pairs

WORDS = [
    "null",
    "nan",
    "café",
    "Owl",
    "Hawk",
    "hawk",
    "1e5",
    "no\u00a0break",
    "日本",
    '"',
    "#",
    "egg",
    "New_York",
    "U.S.",
]
IMPORT = CORPUS + '[spaces.s]\nmodel = "imported"\npath = "corpus/{}"\n'


@pytest.fixture
def outside(tmp_path):
    """Vectors from elsewhere, with extreme values, saved by gensim beside a small corpus."""
    write_text(tmp_path / "corpus/a.txt", [[["owl", "hawk", "egg"], ["Owl", "null"]]] * 5)
    values = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)
    values[6] = [3.4e18, 1e-45, -0.0, 1e-7, 16777217]
    vectors = KeyedVectors(5)
    vectors.add_vectors(WORDS, values)
    vectors.save_word2vec_format(tmp_path / "corpus/in.bin", binary=True)
    return vectors


def test_exports_load_in_gensim_and_come_back_unchanged(build, tmp_path, outside):
    space = build(IMPORT.format("in.bin")).space("s")
    for name in "out.txt", "out.bin", "out.parquet":
        space.export(tmp_path / name)
    for name in "out.txt", "out.bin":
        loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=name.endswith("bin"))
        assert loaded.index_to_key == WORDS
        assert loaded.vectors.tobytes() == outside.vectors.tobytes()
        again = build(IMPORT.format("in.bin") + f'[spaces.t]\nmodel = "imported"\npath = "{name}"')
        assert again.digest("spaces.t") == space.artifact.digest
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["word"].tolist() == WORDS
    assert np.stack(table["vector"]).tobytes() == outside.vectors.tobytes()

    with pytest.raises(SemdistError, match="exists"):
        space.export(tmp_path / "out.txt", "parquet")
    space.export(tmp_path / "out.txt", "parquet", overwrite=True)
    assert hashes(tmp_path)["out.txt"] == hashes(tmp_path)["out.parquet"]


def test_imported_vectors_are_composed_and_scored_like_our_own(build, tmp_path, outside):
    write_word_pairs(tmp_path)
    tables = '[composed.c]\nspace = "s"\nunits = "sentences"\n'
    scored = '[evaluation]\nbenchmarks = ["wordsim353"]\ndata = "benchmarks"'
    made = build(IMPORT.format("in.bin") + tables + scored)
    # The corpus is lower-cased: "owl" finds the file's "Owl", but "hawk" has a key of its own.
    expected = [outside[["Owl", "hawk", "egg"]].sum(axis=0), outside[["Owl", "null"]].sum(axis=0)]
    np.testing.assert_allclose(made.composed("c").vectors[:2], expected, atol=1e-6)
    np.testing.assert_allclose(made.space("s").compose("Owl hawk egg"), expected[0], atol=1e-6)
    assert made.space("s").counts.tolist() == [5, 0, 0, 10, 0, 5, 0, 0, 0, 0, 0, 5, 0, 0]
    both = outside[["U.S.", "egg", "New_York"]].sum(axis=0)
    np.testing.assert_allclose(made.space("s").compose("U.S. egg, new_york."), both, atol=1e-6)
    assert made.space("s").similarity("Hawk ", "hawk") < 0.99
    (cosine,) = made.predictions("s", "wordsim353")["prediction"].dropna()
    assert cosine == pytest.approx(outside.similarity("hawk", "Owl"), abs=1e-6)

    outside.vectors[0] += 1
    outside.save_word2vec_format(tmp_path / "corpus/in.bin", binary=True)
    changed = build(IMPORT.format("in.bin") + "max_words = 2").space("s")
    np.testing.assert_array_equal(changed.vectors, outside.vectors[:2])


def test_a_key_that_word2vec_cannot_hold_is_refused(whole, tmp_path):
    phrases = whole[0].composed("phrases")
    for name in "out.txt", "out.bin":
        with pytest.raises(SemdistError, match=f"cannot hold the key '{phrases.texts[0]}'"):
            phrases.export(tmp_path / name)
    assert not list(tmp_path.iterdir())
    phrases.export(tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    assert table["text"].tolist() == phrases.texts
    np.testing.assert_array_equal(np.stack(table["vector"]), phrases.vectors[:])


@pytest.fixture(scope="module")
def exported(every_kind, tmp_path_factory):
    """The folder of an export of every kind of stage."""
    folder = tmp_path_factory.mktemp("exported") / "store"
    every_kind[0].export(folder)
    return folder


def test_an_exported_store_answers_alike_or_says_what_it_lacks(every_kind, exported):
    original, copy = every_kind[0], semdist.open(exported)
    assert copy.provenance == original.provenance
    assert not verify(Store.at(exported), copy.record["stages"]).damage
    assert all(len(headline.items) == len(headline.answers) for headline in copy.headlines.values())

    def questions(build):
        asked = answers.of_tables(build) | answers.of_single_tables(build)
        for name in build.names("composed"):
            asked[f"compose {name}"] = lambda n=name: build.composed(n).compose("owl nest")
        # These ask the networks that the recipe leaves out.
        for name in "sentiments", "a class", "a rating":
            del asked[name]
        return asked | {
            "scores": lambda: build.scores,
            "frequencies": lambda: build.frequencies(["owl", "hull"]),
            "concordance": lambda: build.concordance("owl"),
            "mixtures alone": lambda: build.space("topics").mixtures[:],
            "predictions": lambda: build.predictions("svd", "wordsim353"),
        }

    expected, refused = questions(original), set()
    for name, question in questions(copy).items():
        try:
            found = answers.answer(question)
        except SemdistError as error:
            refused.add(name if "is an export" in str(error) else str(error))
        else:
            assert found == pytest.approx(answers.answer(expected[name]), nan_ok=True), name
    assert refused == {
        *("concordance", "sentences", "phrases", "listed_texts", "documents", "mixtures"),
        *("counts.weighted", "counts.listed", "counts.documents", "counts.arcs"),
        *("clauses", "compose clauses", "composed.clauses", "a parse"),
        *("all documents", "changes", "a slice"),
        *(f"language_models.{name}" for name in copy.names("language_models")),
    }


def test_an_export_holds_no_rare_run_of_words_as_text_or_as_ids(every_kind, exported):
    store = every_kind[1] / "store"
    assert files_with(RARE_RUNS, exported, store) == set()
    # The search does find them, in each form that a store has.
    assert {"/".join(name.split("/")[1:4:2]) for name in files_with(RARE_RUNS, store, store)} >= {
        "shards/sentences",
        "phrase-counts/uses",
        "composition/uses",
        "ngram/ngrams",
    }


def test_maps_that_were_fitted_on_phrases_seen_once_are_not_exported(build, tmp_path):
    write_project(tmp_path)
    build(
        CORPUS + '[counts.near]\n[spaces.s]\nmodel = "svd"\ncounts = "near"\ndimensions = 4\n'
        '[composed.c]\nspace = "s"\nmodel = "lexical_function"\nmin_count = 1\n'
    ).export(tmp_path / "out")
    store = tmp_path / "store"
    assert any("observed" in name for name in files_with(RARE_RUNS, store, store))
    assert files_with(RARE_RUNS, tmp_path / "out", store) == set()
    with pytest.raises(SemdistError, match="is an export"):
        semdist.open(tmp_path / "out").composed("c").compose("grey owl")


def test_what_is_new_stays_private_until_it_is_declared(build, tmp_path, monkeypatch):
    def telling(stage, method, **declared):
        plain = getattr(stage, method)

        def run(self, job):
            for name in "secret.json", "secret/a.json", "declared.json":
                job.out.write_json(name, "hush" if "secret" in name else "")
            return plain(self, job) | declared

        monkeypatch.setattr(stage, method, run)

    telling(Vocabulary, "run")
    telling(Spelling, "fit", public=["declared.*"])
    telling(Phrases, "run", example="hush")
    monkeypatch.setattr(Phrases, "kind", "unheard")
    monkeypatch.setattr(Spelling, "kind", "novel")
    monkeypatch.setitem(SPACES.built_in, "novel", SPACES.built_in["spelling"])
    write_planted(tmp_path, files=1, documents=20)
    made = build(
        CORPUS + '[spaces.s]\nmodel = "novel"\n[composed.c]\nspace = "s"\nunits = "phrases"'
    )
    made.export(tmp_path / "first")
    semdist.open(tmp_path / "first").export(tmp_path / "out")

    out = tmp_path / "out"
    assert hashes(out / "artifacts") == hashes(tmp_path / "first/artifacts")
    assert not any(b"hush" in file.read_bytes() for file in out.rglob("*.json"))
    assert [file.parts[-3] for file in out.rglob("declared.json")] == ["novel"]
    copy = semdist.open(out)
    assert copy.space("s").neighbors("owl").equals(made.space("s").neighbors("owl"))
    assert copy.provenance["files"] == made.provenance["files"]
    assert not verify(Store.at(out), copy.record["stages"]).damage


def test_an_export_has_a_report_and_takes_no_other_build(whole, tmp_path, build):
    whole[0].export(tmp_path / "store")
    semdist.open(tmp_path / "store").report(tmp_path / "report.html")
    with pytest.raises(SemdistError, match="nothing can be built in it"):
        build(CORPUS)
    with pytest.raises(SemdistError, match="not empty"):
        whole[0].export(tmp_path / "store")


def test_counts_that_chain_into_sentences_are_not_exported(build, tmp_path):
    write_planted(tmp_path, files=1, documents=20)
    settings = {"each": 'positions = "each"', "docs": 'context = "document"', "near": "window = 2"}
    tables = (
        f'[counts.{name}]\n{setting}\n[spaces.{name}]\nmodel = "explicit"\ncounts = "{name}"\n'
        for name, setting in settings.items()
    )
    build(CORPUS + "".join(tables)).export(tmp_path / "out")
    copy = semdist.open(tmp_path / "out")
    assert len(copy.counts("near").top_contexts("owl", 2)) == len(
        copy.space("near").neighbors("owl", 2)
    )
    for name in "each", "docs":
        for query in lambda n: copy.counts(n).matrix, lambda n: copy.space(n)["owl"]:
            with pytest.raises(SemdistError, match="is an export"):
                query(name)
    copy.report(tmp_path / "report.html")


def test_a_damaged_build_is_not_exported(whole, tmp_path):
    shutil.copytree(whole[1] / "store", tmp_path / "store")
    (file,) = (tmp_path / "store").glob("artifacts/svd/*/words.parquet")
    file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(DamagedError):
        semdist.open(tmp_path / "store").export(tmp_path / "out")
    assert not hashes(tmp_path / "out")
