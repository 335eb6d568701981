import io
from functools import partial

import numpy as np
import pandas as pd
import pytest

from semdist import Text
from semdist.errors import SemdistError, UnknownWordsWarning

SHEET = """id,prime,target
s7,Owl ,hawk nest
s3,fether,zzz owl
s3,hull,
s1,1990,egg
s9,"(NP (NN owl",egg
s2,sail mast,OWL
"""
GOOD = [0, 5]


@pytest.fixture
def sheet():
    return pd.read_csv(io.StringIO(SHEET), index_col="id")


@pytest.mark.parametrize("name", ["svd", "simple"])
def test_a_bad_row_is_marked_and_stops_no_other(whole, sheet, name):
    space = whole[0].space(name)
    table = space.similarity(sheet["prime"], sheet["target"], model="dilation", lam=3)
    assert table.index.equals(sheet.index)
    singly = [space.similarity(*sheet.iloc[row], model="dilation", lam=3) for row in GOOD]
    assert table["similarity"].dropna().tolist() == pytest.approx(singly, abs=1e-6)
    assert table["unknown"].tolist()[:4] == ["", "fether, zzz", "", "1990"]
    assert table["problem"].tolist()[:3] == ["", "unknown words", "no words"]
    assert (table["problem"] != "").tolist() == table["similarity"].isna().tolist()

    vectors = space.compose(sheet["target"], skip_unknown=True)
    values = vectors.drop(columns=["unknown", "problem"]).to_numpy()
    np.testing.assert_allclose(values[:2], [space.compose("hawk nest"), space["owl"]], 1e-6)
    assert np.isnan(values[2]).all()
    assert vectors["unknown"].tolist()[:3] == ["", "zzz", ""]


@pytest.mark.parametrize("name", ["svd", "simple"])
def test_pairs_of_words_have_the_cosines_of_their_vectors_among_other_rows(whole, name):
    space = whole[0].space(name)
    a, b = np.random.default_rng(0).choice(space.words, (2, 100)).tolist()
    u, v = (np.array([space[word] for word in side], float) for side in (a, b))
    expected = (u * v).sum(axis=1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)
    a[::2], a[1], a[3], b[5] = map(str.upper, a[::2]), f"{a[1]}!", "zzz", None
    expected[[3, 5]] = np.nan
    table = space.similarity(a, b)
    np.testing.assert_allclose(table["similarity"], expected, atol=1e-12)
    assert table["problem"][:6].tolist() == ["", "", "", "unknown words", "", "no words"]
    assert table["unknown"].sum() == "zzz"


@pytest.mark.parametrize("name", ["svd", "simple"])
def test_one_text_has_the_bits_that_it_has_in_a_batch(whole, name):
    space, random = whole[0].space(name), np.random.default_rng(0)
    texts = [" ".join(random.choice(space.words, size)) for size in range(1, 40)]
    np.testing.assert_array_equal(list(map(space.compose, texts)), space.encode(texts))


def test_many_pairs_of_phrases_have_the_cosines_of_their_sums(whole, monkeypatch):
    monkeypatch.setattr("semdist.vectors.rows.CACHED_CELLS", 50)
    space = whole[0].space("svd")
    sides = np.random.default_rng(0).integers(len(space), size=(2, 37, 3))
    u, v = space.vectors[sides].sum(axis=2, dtype=float)
    expected = (u * v).sum(axis=1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)
    a, b = (list(map(" ".join, side)) for side in np.array(space.words)[sides])
    np.testing.assert_allclose(space.similarity(a, b)["similarity"], expected, atol=1e-6)


@pytest.mark.parametrize("odd", [Text(["owl", "egg"]), Text(["hawk nest", "egg"])], ids=str)
def test_a_long_batch_composes_as_short_ones_do(whole, odd):
    space = whole[0].space("svd")
    texts = ["", "Owl", " The hawk's nest, (zzz) egg. ", "…", "“sail”  mast", odd, "!"]
    short = space.compose(texts, skip_unknown=True)
    long = space.compose(texts * 20, skip_unknown=True)
    pd.testing.assert_frame_equal(long, pd.concat([short] * 20, ignore_index=True))


def test_a_table_of_neighbours_is_an_ordinary_one_that_may_be_changed(whole):
    space = whole[0].space("svd")
    table = space.neighbors("owl", k=3)
    expected = pd.DataFrame({"word": list(table["word"]), "similarity": table["similarity"].values})
    pd.testing.assert_frame_equal(table, expected, check_index_type=True)
    table.loc[0] = "changed", 0.5
    table.columns.name = table.index.name = "changed"
    table["more"] = 1
    assert table.iloc[0].tolist() == ["changed", 0.5, 1]
    pd.testing.assert_frame_equal(space.neighbors("owl", k=3), expected)


def test_batches_of_neighbours_equal_single_queries(whole, sheet):
    for source, column in (whole[0].space("svd"), "word"), (whole[0].composed("sentences"), "text"):
        table = source.neighbors(sheet["prime"], k=3)
        assert table.index.tolist() == ["s7"] * 3 + ["s3"] * 4 + ["s1", "s9"] + ["s2"] * 3
        assert table["rank"].fillna(0).tolist() == [1, 2, 3, 0, 1, 2, 3, 0, 0, 1, 2, 3]
        single = source.neighbors("sail mast", k=3)
        np.testing.assert_allclose(table.loc["s2", "similarity"], single["similarity"], atol=1e-5)
        assert table.loc["s2", column].tolist()[0] == single[column].tolist()[0]
        assert source.neighbors([]).empty
        assert source.neighbors(["zzz"])["unknown"].tolist() == ["zzz"]


def test_relations_may_differ_by_row(whole):
    space, relations = whole[0].space("svd"), ["verb-object", None, "verb-obj"]
    table = space.similarity(["owl hull"] * 3, "egg tide", "dilation", relation=relations, lam=5)
    singly = [
        space.similarity("owl hull", "egg tide", "dilation", relation=r, lam=5)
        for r in relations[:2]
    ]
    assert table["similarity"].tolist()[:2] == pytest.approx(singly)
    assert singly[0] != pytest.approx(singly[1])
    assert "Did you mean 'verb-object'" in table["problem"][2]


def test_columns_that_cannot_be_paired_are_refused(whole, sheet):
    space = whole[0].space("svd")
    for a, b, cause in [
        (sheet["prime"], sheet["target"][::-1], "different indexes"),
        (["owl"], ["egg", "hull"], "1 and 2 rows"),
        (sheet, "owl", "not a whole table"),
        ({"owl", "egg"}, "owl", "no order"),
    ]:
        with pytest.raises(SemdistError, match=cause):
            space.similarity(a, b)


def test_an_array_of_no_dimensions_is_refused_as_no_string(whole):
    space, word = whole[0].space("svd"), np.array("owl")
    for query in space.compose, space.neighbors, lambda word: space.similarity(word, "hawk"):
        with pytest.raises(SemdistError, match="must be a string"):
            query(word)
    assert "must be a string" in space.similarity(word, ["hawk"])["problem"][0]


def test_typicality_ranks_members_by_their_cosine_with_the_category(whole):
    space, members = whole[0].space("svd"), ["hull", "zzz", "hawk", "soup wren"]
    table = space.typicality("owl", members)
    known = sorted({*members} - {"zzz"}, key=lambda member: -space.similarity("owl", member))
    assert table["member"].tolist() == [*known, "zzz"] == [members[row] for row in table.index]
    assert table["rank"].fillna(0).tolist() == [1, 2, 3, 0]
    with pytest.raises(KeyError, match="'owll' is not"):
        space.typicality("wing owll", members)


def test_a_hashed_vector_is_never_the_query_of_a_search_for_words(whole):
    space = whole[0].space("svd")
    for search in space.neighbors, partial(space.typicality, members=["hawk", "mast"]):
        with pytest.raises(KeyError, match=r"'owll' is not .* Did you mean 'owl'"):
            search("owll", unknown="spelling")
    with pytest.warns(UnknownWordsWarning, match="'owll'"):
        assert space.neighbors("wing owll", unknown="spelling").equals(space.neighbors("wing"))
    assert space.neighbors(["owll"], unknown="spelling")["problem"].tolist() == ["unknown words"]
