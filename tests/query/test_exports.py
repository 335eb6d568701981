import io
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors

import semdist
from semdist.errors import DamagedError, SemdistError
from semdist.store.store import Store
from semdist.store.verify import verify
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


def test_an_exported_store_answers_alike_and_holds_no_text(whole, tmp_path, build):
    original = whole[0]
    original.export(tmp_path / "store")
    copy = semdist.open(tmp_path / "store")
    assert copy.provenance == original.provenance
    assert copy.scores.equals(original.scores)
    assert copy.frequencies("owl").equals(original.frequencies("owl"))
    assert copy.counts("near").count("owl", "egg") == original.counts("near").count("owl", "egg")
    for name in original.names("spaces"):
        assert copy.space(name).neighbors("owl").equals(original.space(name).neighbors("owl"))
    vectors = (side.composed("phrases").compose("owl egg") for side in (copy, original))
    np.testing.assert_array_equal(*vectors)
    copy.report(tmp_path / "report.html")

    sentences = [text for text in original.composed("sentences").texts if text.count(" ") > 1]
    for file in (tmp_path / "store").rglob("*.*"):
        data = file.read_bytes()
        if file.suffix == ".parquet":
            table = pq.read_table(io.BytesIO(data))
            assert not {"tokens", "title", "text"} & set(table.column_names), file
            data = str(table.to_pydict()).encode()
        assert not any(sentence.encode() in data for sentence in sentences[:50]), file
    for query in (
        lambda: copy.concordance("owl"),
        lambda: copy.composed("sentences").texts,
        lambda: copy.composed("sentences").neighbors("owl"),
    ):
        with pytest.raises(SemdistError, match="is an export"):
            query()

    store = Store.at(tmp_path / "store")
    assert not verify(store, copy.record["stages"]).damage
    with pytest.raises(SemdistError, match="nothing can be built in it"):
        build(CORPUS)
    with pytest.raises(SemdistError, match="not empty"):
        original.export(tmp_path / "store")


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
