import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.vectors.columns import given_vectors

WORDS = ["owl", "hawk", "nest", "sail", "mast", "egg"]
TEXTS = ["owl", "Hawk, nest!", "(NP (NN sail) (NN mast))", "egg zzz egg"]


def cosines(a, b):
    a, b = (np.array(rows, float, ndmin=2) for rows in (a, b))
    return a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


@pytest.mark.parametrize("name", ["svd", "simple"])
def test_a_vector_is_a_query(whole, name):
    space = whole[0].space(name)
    axis = space["owl"] - space["hull"]
    expected = pd.Series(cosines(axis, space.vectors)[0], space.words)
    for form in axis, axis.tolist(), pd.Series(axis), axis.astype(float):
        found = space.neighbors(form, k=4)
        assert found["word"].tolist() == expected.nlargest(4).index.tolist()
    assert space.similarity("hawk", axis) == pytest.approx(expected["hawk"], abs=1e-6)
    assert space.similarity(axis, -axis) == pytest.approx(-1)
    along = space.similarity(["hawk", "zzz", "mast"], axis)["similarity"]
    np.testing.assert_allclose(along, expected.reindex(["hawk", "zzz", "mast"]), atol=1e-6)

    table = space.neighbors(np.stack([axis, 0 * axis, np.nan * axis, space["egg"]]), k=1)
    assert table["word"].fillna("").tolist() == [expected.idxmax(), "", "", "egg"]
    assert table["problem"].tolist() == ["", "zero vector", "not finite", ""]
    assert list(space.neighbors(np.ones(len(axis), int))) == ["word", "similarity"]
    assert space.neighbors(pd.Series([1990.0] * len(axis)))["unknown"][0] == "1990"
    for vector, cause in (axis[1:], "cannot be a query"), (0 * axis, "zero or not finite"):
        with pytest.raises(SemdistError, match=cause):
            space.neighbors(vector)


def test_a_search_keeps_to_the_words_or_rows_that_it_is_given(whole):
    space, sentences = whole[0].space("svd"), whole[0].composed("sentences")
    ranked = space.neighbors("owl", k=len(space))["word"].tolist()
    least = int(np.median(space.counts))
    frequent = {word for word, n in zip(space.words, space.counts, strict=True) if n >= least}
    for among in ["Hull", "owl", "hawk"], set(space.words[::2]):
        allowed = [word for word in ranked if word in set(map(str.lower, among))]
        assert space.neighbors("owl", 3, among=among)["word"].tolist() == allowed[:3]
        assert space.neighbors(["owl"], 3, among=among)["word"].tolist() == allowed[:3]
    found = space.neighbors("owl", len(space), min_count=least)["word"].tolist()
    assert found == [word for word in ranked if word in frequent] != ranked
    for method in "3cosadd", "3cosmul":
        found = space.analogy("owl", "nest", "hull", method=method, among=["egg", "owl", "mast"])
        assert set(found["word"]) == {"egg", "mast"}
    with pytest.warns(UnknownWordsWarning, match="'zzz'") as caught:
        space.neighbors("owl", among=["zzz", "egg"])
    assert caught[0].filename == __file__

    vector = sentences.compose("owl nest")
    expected = pd.Series(cosines(vector, sentences.vectors[:])[0])
    for among in [7, 3, 3, 11], np.arange(len(sentences)) % 3 == 0:
        found = sentences.neighbors(vector, 3, among=among)
        best = expected[among].groupby(level=0).first().nlargest(3)
        np.testing.assert_allclose(found["similarity"], best, atol=1e-6)
        assert set(found.index) <= set(expected[among].index)
    assert sentences.neighbors("owl", among=[]).empty
    for source, among in (space, "owl"), (space, ["zzz"]), (sentences, ["owl"]), (sentences, [-1]):
        with pytest.raises(SemdistError, match="among"):
            source.neighbors("owl", among=among)


@pytest.mark.filterwarnings("ignore::semdist.errors.UnknownWordsWarning")
@pytest.mark.parametrize("model", ["additive", "dilation", "tensor_product"])
def test_pairwise_equals_single_similarities(whole, model):
    space, texts = whole[0].space("svd"), ["owl egg", "Hawk, nest!", "(NP (NN sail) (NN mast))"]
    table = space.pairwise([*texts, "owl zzz"], model=model)
    assert table.index.tolist() == table.columns.tolist() == [*texts, "owl zzz"]
    expected = [[space.similarity(a, b, model) for b in texts] for a in texts]
    np.testing.assert_allclose(table.iloc[:3, :3], expected, atol=1e-6)
    assert table.iloc[3].isna().all()
    assert table["owl zzz"].isna().all()
    np.testing.assert_allclose(space.pairwise(texts, texts[:1], model), table.iloc[:3, :1], 1e-5)


def test_encode_gives_zeros_for_what_it_cannot_read_and_says_so(whole):
    space = whole[0].space("svd")
    owl, hawk, nest, sail, mast, egg = map(space.compose, WORDS)
    with pytest.warns(UnknownWordsWarning, match="3 of 9 texts have no vector.*no trees.*'zzz'"):
        vectors = space.encode(pd.Series([*TEXTS, None, "", "zzz", "((owl egg)", "owl - egg"]))
    assert vectors.dtype == np.float32
    expected = [owl, hawk + nest, sail + mast, 2 * egg, *[0 * owl] * 3, owl + egg, owl + egg]
    np.testing.assert_allclose(vectors, expected, atol=1e-6)
    assert space.encode([]).shape == (0, len(owl))
    with pytest.raises(SemdistError, match="must be a string"):
        space.encode([["owl", "egg"]])


def test_a_missing_first_text_does_not_pad_the_others_to_the_longest():
    texts = pd.Series([np.nan, "owl " * 1000, *["egg"] * 1000])
    tracemalloc.start()
    found, (_, peak) = given_vectors(texts, 6, "space svd"), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found, peak < 2**20) == (None, True)


def test_the_transformer_survives_cloning_pickling_and_two_jobs(whole):
    from joblib import parallel_config
    from sklearn.base import clone
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    space, sentences = whole[0].space("svd"), whole[0].composed("sentences")
    for source, options in (space, {"model": "dilation", "lam": 3}), (sentences, {}):
        expected = source.encode(TEXTS, skip_unknown=True, **options)
        pickled = pickle.dumps(clone(source.to_sklearn(**options)))
        assert len(pickled) < 5000
        np.testing.assert_array_equal(pickle.loads(pickled).transform(TEXTS), expected)
    table = space.to_sklearn().set_output(transform="pandas").fit_transform(pd.DataFrame(TEXTS))
    assert table.shape == (len(TEXTS), space.matrix.columns)

    texts, labels = ["owl nest", "hull mast", "hawk egg", "sail tide"] * 2, [0, 1] * 4
    grid = {"textencoder__source": [space, sentences]}
    search = GridSearchCV(
        make_pipeline(space.to_sklearn(), RidgeClassifier()), grid, cv=2, n_jobs=2
    )
    with parallel_config("loky", idle_worker_timeout=5):
        assert search.fit(texts, labels).cv_results_["mean_test_score"].tolist() == [1, 1]


def test_arithmetic_in_a_text_is_refused_and_a_dash_is_not(whole):
    space = whole[0].space("svd")
    for text in "owl - egg + hull", "owl-egg+hull", "owl − egg", "owl nest -egg +hull":
        for query in space.neighbors, space.compose, whole[0].composed("sentences").neighbors:
            with pytest.raises(SemdistError, match="looks like arithmetic"):
                query(text)
        assert "arithmetic" in space.similarity([text], "owl")["problem"][0]
    for text in "owl nest - egg", "owl + nest + egg":
        np.testing.assert_array_equal(space.compose(text), space.compose("owl nest egg"))


def test_a_wrong_argument_is_answered_with_the_calls_own(whole):
    space, sentences = whole[0].space("svd"), whole[0].composed("sentences")
    for source in space, sentences:
        with pytest.raises(SemdistError, match=r"neighbors has no argument 'topn'.* text, k, "):
            source.neighbors("owl", topn=3)
    with pytest.raises(SemdistError, match="It takes a, b, c, k, method"):
        space.analogy("owl", "egg", "hull", topn=3)
    with pytest.raises(SemdistError, match=r"Did you mean 'lam'.* a, b, model.*normalize"):
        space.similarity("owl", "egg", "dilation", lamb=3)
