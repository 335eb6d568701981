"""`subword` against a dense ridge regression, and its inferred words in queries and scores."""

import re
from functools import partial
from importlib.metadata import distribution
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ortho_group

import semdist
from semdist.errors import InferredWordsWarning, SemdistError, UnknownWordsWarning
from semdist.vectors.ngrams import ngram_table
from semdist.vectors.rows import paired_cosines, unit
from semdist.vectors.typos import Typos
from tests import harness
from tests.support import CORPUS, shrink, write_text

STEMS = ["feather", "anchor", "bread", "drum", "harp", "sail"]
ENDINGS = ["", "s", "ed", "ing", "er", "less"]
WORDS = [stem + ending for stem, ending in product(STEMS, ENDINGS)]
# More dimensions than one task fits.
WIDTH = 30
RECIPE = f"""{CORPUS}
[counts.near]
[spaces]
given = {{ model = "imported", path = "vectors.txt" }}
outside = {{ model = "subword", space = "given" }}
source = {{ model = "joined", spaces = {{ given = 2 }} }}
words = {{ model = "subword", space = "source" }}
letters = {{ model = "spelling", dimensions = 8 }}
both = {{ model = "joined", spaces = {{ source = 1, outside = 2, letters = 1 }}, center = true }}
stems = {{ model = "stemmed", space = "both" }}
[composed]
sentences = {{ space = "words", units = "texts.txt" }}
hashed = {{ space = "source", units = "texts.txt", unknown = "spelling" }}
whitened = {{ space = "words", model = "whitened", units = "sentences" }}
"""


def write_project(folder, turn=None):
    random = np.random.default_rng(0)
    parts = {part: random.normal(size=WIDTH) for part in STEMS + ENDINGS}
    vectors = np.array([1 + parts[stem] + parts[end] / 3 for stem, end in product(STEMS, ENDINGS)])
    vectors = vectors if turn is None else vectors @ turn
    lines = (" ".join(map(str, [w, *v])) for w, v in zip(WORDS, vectors, strict=True))
    sentences = [[word] * (5 + n) for n, word in enumerate([*WORDS, "drumbeat"])]
    write_text(folder / "corpus/0.txt", [[*sentences, ["harpist", "sails"]]])
    (folder / "vectors.txt").write_text(f"{len(WORDS)} {WIDTH}\n" + "\n".join(lines) + "\n")
    (folder / "texts.txt").write_text("feathery\nqzx\nsail qzx\ndrums\n")


def built_in(folder, executor, turn=None):
    write_project(folder, turn)
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch.setattr)
        patch.setattr("semdist.spaces.derived.PART_CELLS", 900)
        return harness.build(folder / "recipe.toml", RECIPE, executor)[0]


@pytest.fixture(scope="module")
def built(serial, tmp_path_factory):
    return built_in(tmp_path_factory.mktemp("subword"), serial)


def ngrams(word, sizes=range(3, 7)):
    return {f"<{word}>"[at : at + n] for n in sizes for at in range(len(word) + 3 - n)}


@given(st.lists(st.text("ab<é\ud800𝔞", max_size=8), max_size=5), st.integers(1, 4))
def test_the_table_has_each_word_s_ngrams_once(words, shortest):
    listed, table = ngram_table(words, shortest, 4)
    expected = [ngrams(word, range(shortest, 5)) for word in words]
    assert sorted(listed) == sorted(set().union(*expected))
    assert table.toarray().tolist() == [[gram in own for gram in listed] for own in expected]


@given(*[st.text("ab", min_size=5, max_size=7)] * 2)
def test_a_slip_is_one_edit_after_the_first_letter(word, token):
    cuts = [(word[:at], word[at:]) for at in range(1, len(word) + 1)]
    slips = {a + rest for a, b in cuts for rest in (b[1:], b[1::-1] + b[2:])}
    slips |= {a + letter + rest for a, b in cuts for letter in "ab" for rest in (b, b[1:])}
    typos = Typos(["other", word])
    assert typos.intended(token) == (1 if token in slips else -1)
    assert {typos.intended(slip) for slip in slips if len(slip) >= 5} == {1}


@pytest.mark.parametrize(("name", "of", "half"), [("words", "source", 20), ("outside", "given", 0)])
def test_it_mixes_each_word_with_a_ridge_regression_on_its_ngrams(built, name, of, half):
    space, source = built.space(name), built.space(of)
    uses = pd.Series([gram for word in source.words for gram in ngrams(word)]).value_counts()
    listed = uses.index[uses >= 2]
    features = unit(np.array([listed.isin(ngrams(w)) for w in [*source.words, "anchorage"]], float))
    centred, weights = source.vectors - source.vectors.mean(axis=0), np.log(source.counts)
    weighted = features[:-1].T * weights
    table = np.linalg.solve(
        weighted @ features[:-1] + 3 * np.eye(len(listed)), weighted @ unit(centred)
    )
    predicted, doubt = unit(features @ table), (half / (half + source.counts))[:, None]
    share, lengths = 0.25 + 0.75 * doubt, np.linalg.norm(centred, axis=1, keepdims=True)
    mixed = unit((1 - share) * unit(centred) + share * predicted[:-1])
    expected = mixed * ((1 - doubt) * lengths + doubt * np.median(lengths))
    assert space.words == source.words
    np.testing.assert_allclose(space.vectors, expected, atol=0.01 * np.median(lengths))
    with pytest.warns(InferredWordsWarning, match="'anchorage'"):
        vector = space["Anchorage"]
    np.testing.assert_allclose(vector / np.median(lengths), predicted[-1], atol=0.01)


@pytest.mark.parametrize("name", ["words", "both", "stems"])
def test_queries_infer_a_misspelt_word_and_say_so(built, name):
    space = built.space(name)
    assert "fether" not in space
    for ask in (
        lambda: space.neighbors("fether", k=3),
        lambda: space.neighbors("fether", k=3, unknown="spelling"),
        lambda: space.analogy("drum", "drums", "fether", k=3),
    ):
        with pytest.warns(InferredWordsWarning, match="'fether'") as caught:
            assert ask()["word"].str.startswith("feather").all()
        assert [warning.filename for warning in caught] == [__file__]
    assert space.neighbors(["braed"], k=3)["word"].str.startswith("bread").all()
    table = space.similarity(["fether sail", "qzx", "sail"], "feather")
    marks = table[["inferred", "unknown", "problem"]].to_numpy().tolist()
    assert marks == [["fether", "", ""], ["", "qzx", "unknown words"], ["", "", ""]]
    with pytest.warns(InferredWordsWarning):
        summed = space["fether"] + space["sail"]
    np.testing.assert_allclose(space.encode("fether sail", skip_unknown=True)[0], summed, atol=1e-5)


@pytest.mark.parametrize("word", ["qzx", "qzxvkjing"])
def test_a_word_with_too_few_known_ngrams_is_never_searched(built, word):
    space = built.space("words")
    hashing = lambda text: space.neighbors(text, unknown="spelling")  # noqa: E731
    for ask in space.__getitem__, space.neighbors, hashing, built.composed("hashed").neighbors:
        with pytest.raises(KeyError, match=f"'{word}' is not in"):
            ask(word)
    with pytest.warns(UnknownWordsWarning):
        assert hashing(f"sail {word}").equals(space.neighbors("sail"))


def test_gibberish_and_numbers_with_known_ngrams_are_not_searched(build, tmp_path, monkeypatch):
    sample = distribution("gensim").locate_file("gensim/test/test_data/lee_background.cor")
    english = sorted(set(re.findall("[a-z]+", sample.read_text()[:100_000].lower())))
    usual = [*english, "8371", "8372", "1492", "2492"]
    monkeypatch.setattr("semdist.vectors.words.USUAL_WORDS", len(usual))
    # The rare words of a large vocabulary hold the n-grams of any string.
    rare = ["xqza", "xqzb", "ajvk", "bjvk"]
    write_text(tmp_path / "corpus/0.txt", [[usual, *[usual + rare] * 5]])
    built = build(f"""{CORPUS}[spaces]
        letters = {{ model = "spelling", dimensions = 16 }}
        words = {{ model = "subword", space = "letters" }}
        both = {{ model = "joined", spaces = {{ letters = 1 }} }}
        [composed.texts]
        space = "words"
        units = "sentences"
    """)
    space, texts = built.space("words"), ["xqzjvk", "837492", "κουκουβάγια", "", "overreporting"]
    spelled = partial(built.space("both").neighbors, unknown="spelling")
    for ask in space.neighbors, spelled, built.composed("texts").neighbors:
        table = ask(texts, k=1)
        assert table["problem"].tolist() == [*["unknown words"] * 3, "no words", ""]
        assert not any(table.get("inferred", [])[:4])
        with pytest.raises(KeyError, match="'xqzjvk' is not in"):
            ask("xqzjvk")
    with pytest.raises(KeyError, match="'837492' is not in"):
        space.analogy("man", "men", "837492")
    assert space.similarity(texts[:2], "man")["inferred"].tolist() == texts[:2]
    table = built.space("letters").neighbors(texts[1:3], k=1, unknown="spelling")
    assert table["problem"].tolist() == ["", "unknown words"]


def test_hashed_words_still_match_their_own_in_a_search_of_texts(built):
    table = built.composed("hashed").neighbors(["sail qzx", "qzx"], k=1)
    assert table["similarity"].iloc[0] == pytest.approx(1)
    assert table[["unknown", "problem"]].iloc[1].tolist() == ["qzx", "unknown words"]


def test_a_joined_space_infers_the_block_of_a_member_that_lacks_a_word(built):
    with pytest.warns(InferredWordsWarning):
        inferred = built.space("outside")["drumbeat"]
    block = inferred - built.space("outside").vectors.mean(axis=0)
    own, others = np.split(built.space("both")["drumbeat"][: 2 * WIDTH][::-1], 2)
    np.testing.assert_allclose(unit(own[None, ::-1]), unit(block[None]), atol=1e-5)
    assert not others.any()


def test_stored_texts_have_their_inferred_words_and_so_has_an_export(built, tmp_path):
    table = built.composed("sentences")
    table.export(tmp_path / "texts.parquet")
    stored = pd.read_parquet(tmp_path / "texts.parquet").set_index("text")
    assert stored["inferred"].to_dict() == {"feathery": 1, "sail qzx": 0, "drums": 0}
    built.export(tmp_path / "copy")
    copy = semdist.open(tmp_path / "copy")
    with pytest.warns(InferredWordsWarning):  # noqa: PT031
        np.testing.assert_allclose(table.vectors[0], built.space("words")["feathery"], atol=1e-6)
        assert (copy.space("stems")["fether"] == built.space("stems")["fether"]).all()
    pair = (side.composed("whitened").compose("drum sails") for side in (copy, built))
    np.testing.assert_array_equal(*pair)


def test_scores_cover_inferred_words_and_set_them_apart(built, tmp_path):
    firsts = ["fether", "anchorage", "harpist", "breads", "sail", "drum", "qzx"]
    seconds = ["feather", "anchor", "bread", "bread", "harp", "drums", "sail"]
    pairs = pd.DataFrame({"first": firsts, "second": seconds, "rating": [9, 8, 1, 9, 2, 8, 5]})
    (tmp_path / "rg65").mkdir()
    pairs.to_csv(tmp_path / "rg65/EN-RG-65.txt", sep="\t", header=False, index=False)
    space = built.space("words")
    cosines = space.similarity(firsts, seconds)["similarity"]
    for scores in semdist.evaluate(space, "rg65", data=tmp_path), semdist.evaluate(space, pairs):
        scores = scores.set_index("subset")
        assert scores.loc["all", "coverage"] == pytest.approx(6 / 7)
        assert scores.loc["all", "score"] == pytest.approx(
            cosines.corr(pairs["rating"], "spearman")
        )
        assert scores.loc["without_inferred", "coverage"] == pytest.approx(3 / 7)


def test_it_turns_with_its_source_and_so_does_whitening(built, serial, tmp_path):
    turn = ortho_group.rvs(WIDTH, random_state=0)
    other = built_in(tmp_path, serial, turn)
    before, after = built.space("words").vectors, other.space("words").vectors
    assert paired_cosines(before @ turn, after).min() > 0.999
    before, after = (side.composed("whitened").vectors[:] for side in (built, other))
    assert paired_cosines(before[:, :WIDTH] @ turn, after[:, :WIDTH]).min() > 0.99
    np.testing.assert_array_equal(before[:, WIDTH:], after[:, WIDTH:])


def test_workers_give_the_same_bytes(built, executor, tmp_path):
    other = built_in(tmp_path, executor)
    for name in "spaces.words", "spaces.stems", "composed.whitened":
        assert other.artifact(name).digest == built.artifact(name).digest


def test_a_vocabulary_without_shared_ngrams_keeps_its_vectors(build, tmp_path):
    write_text(tmp_path / "corpus/0.txt", [[["owl", "ship"]] * 5])
    tables = '[spaces]\na = { model = "spelling" }\nb = { model = "subword", space = "a" }\n'
    space = build(CORPUS + tables).space("b")
    assert space.similarity("owl", "ship") == pytest.approx(-1)
    with pytest.raises(KeyError):
        space["owls"]


def test_a_sparse_space_is_refused(build, tmp_path):
    write_project(tmp_path)
    tables = 'a = { model = "explicit", counts = "c" }\nb = { model = "subword", space = "a" }\n'
    with pytest.raises(SemdistError, match=r"spaces\.a is sparse"):
        build(f"{CORPUS}[counts.c]\n[spaces]\n{tables}")
