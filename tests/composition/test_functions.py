from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semdist.composition.composer import Composer
from semdist.composition.heads import find_head
from semdist.composition.phrase import Text
from semdist.errors import SemdistError, UnknownWordsWarning
from semdist.store.matrix import dense
from semdist.vectors.rows import WIDE
from tests.composition.support import stored_space

WORDS = ["man", "bit", "dog", "old", "big", "cat"]
TABLE = np.random.default_rng(0).uniform(0.5, 2, (6, 5)).astype(np.float32).astype(float)
VECTOR = dict(zip(WORDS, TABLE, strict=True))
BAGS = ["additive", "average", "multiplicative", "circular_convolution", "spatter_code", "sif"]
ORDERED = ["weighted_additive", "kintsch", "combined", "tensor_product", "dilation", "head_only"]


def convolve(u, v):
    return np.array([sum(u[j] * v[i - j] for j in range(len(u))) for i in range(len(u))])


FORMULAS = {
    "additive": ({}, np.add),
    "multiplicative": ({}, np.multiply),
    "dilation": ({"lam": 3}, lambda u, v: (u @ u) * v + 2 * (u @ v) * u),
    "combined": ({"alpha": 0.2, "beta": 1, "gamma": 0.5}, lambda u, v: 0.2 * u + v + 0.5 * u * v),
    "circular_convolution": ({}, convolve),
    "head_only": ({}, lambda u, v: v),
}
words = st.sampled_from([*WORDS, "unheard"])
# Under these labels the head is the first child (WHPP) or the last (X).
trees = st.recursive(
    words,
    lambda inner: st.tuples(
        st.sampled_from(["WHPP", "X"]), st.lists(inner, min_size=1, max_size=4)
    ),
    max_leaves=7,
)


@pytest.fixture(scope="module")
def spaces(tmp_path_factory):
    """One table, stored in each way that composing treats apart."""
    tables = {"dense": TABLE, "sparse": TABLE, "wide": np.pad(TABLE, [(0, 0), (0, WIDE)])}
    return {
        kind: stored_space(tmp_path_factory.mktemp(kind), WORDS, table, sparse=kind != "dense")
        for kind, table in tables.items()
    }


@pytest.fixture
def space(spaces):
    return spaces["dense"]


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_worked_example_of_mitchell_and_lapata(tmp_path, sparse):
    table = [[0, 6, 2, 10, 4], [1, 8, 4, 4, 0], [2, 15, 7, 9, 1]]
    space = stored_space(tmp_path, ["practical", "difficulty", "problem"], table, sparse)
    for model, parameters, expected in [
        ("additive", {}, [1, 14, 6, 14, 4]),
        ("average", {}, [0.5, 7, 3, 7, 2]),
        ("kintsch", {"m": 1, "k": 1}, [3, 29, 13, 23, 5]),
        ("multiplicative", {}, [0, 48, 8, 40, 0]),
        ("weighted_additive", {"alpha": 0.4, "beta": 0.6}, [0.6, 7.2, 3.2, 6.4, 1.6]),
        ("circular_convolution", {}, [80, 62, 66, 50, 116]),
        ("tensor_product", {}, np.outer(*table[:2]).ravel()),
        # u·u = 156 and u·v = 96
        ("dilation", {"lam": 2}, [156, 1824, 816, 1584, 384]),
    ]:
        found = space.compose("practical difficulty", model, **parameters)
        assert found.tolist() == np.float32(expected).tolist(), model


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_distinct_counts_a_repeated_word_once(spaces, kind):
    found = spaces[kind].encode(["dog bit dog dog", "dog man", "man man"], "distinct")
    np.testing.assert_array_equal(found, spaces[kind].encode(["dog bit", "dog man", "man"]))


@pytest.mark.parametrize("kind", ["dense", "sparse", "wide"])
@pytest.mark.parametrize("model", BAGS + ORDERED)
def test_only_commutative_and_associative_models_confuse_man_and_dog(spaces, kind, model):
    options = {"m": 1} if model == "kintsch" else {}
    similarity = spaces[kind].similarity("man bit dog", "dog bit man", model, **options)
    assert (similarity > 1 - 1e-6) == (model in BAGS)


def by_recursion(formula, node):
    if isinstance(node, str):
        return VECTOR.get(node)
    label, children = node
    vectors = [v for child in children if (v := by_recursion(formula, child)) is not None]
    if not vectors:
        return None
    if label == "chain":
        return reduce(formula, vectors)
    return reduce(
        lambda head, other: formula(other, head), vectors[:: 1 if label == "WHPP" else -1]
    )


def text_of(node):
    tokens, labels, parents = [], [], []

    def add(node, parent):
        parents.append(parent)
        labels.append("W" if isinstance(node, str) else node[0])
        if isinstance(node, str):
            tokens.append(node)
        else:
            me = len(labels) - 1
            for child in node[1]:
                add(child, me)

    add(node, -1)
    return Text(tokens) if labels[0] == "chain" else Text(tokens, labels=labels, parents=parents)


@pytest.mark.parametrize("model", FORMULAS)
@settings(max_examples=25)
@given(
    st.lists(trees | st.tuples(st.just("chain"), st.lists(words, max_size=5)), max_size=5),
    st.sampled_from(["dense", "sparse", "wide"]),
)
def test_a_batch_equals_plain_recursion(spaces, model, nodes, kind):
    parameters, formula = FORMULAS[model]
    kind = "sparse" if (model, kind) == ("circular_convolution", "wide") else kind
    composer, texts = spaces[kind].composer(model, **parameters), list(map(text_of, nodes))
    for node, text, vector in zip(nodes, texts, dense(composer.vectors(texts)), strict=True):
        expected = by_recursion(formula, node)
        if expected is None:
            expected = np.zeros(5)
        elif getattr(composer.function, "rescaled", False):
            long = sum(token in VECTOR for token in text.tokens) > 2
            expected = expected / (np.linalg.norm(expected) if long else 1)
        np.testing.assert_allclose(vector[:5], expected, rtol=1e-5)


def test_parameters_follow_the_relation_in_both_kinds_of_tree(space):
    weights = {"adjective-noun": 2, "noun-noun": 3, "verb-object": 5, "subject-verb": 7}
    relations = {relation: {"alpha": alpha} for relation, alpha in weights.items()}
    composer = space.composer("weighted_additive", alpha=11, beta=1, relations=relations)
    tokens = ["old", "man", "bit", "big", "cat", "dog"]
    labels = ["amod", "nsubj", "root", "det", "compound", "obj"]
    dependencies = Text(tokens, heads=[1, 2, -1, 5, 5, 2], labels=labels)
    tree = "(S (NP-SBJ (JJ old) (NN man)) (VP (VBD bit) (NP (DT big) (NN cat) (NN dog))))"
    for text, shares in [
        (dependencies, [7 * 1, 1, 5, 7 * 2, 5 * 11, 5 * 3]),
        (tree, [7 * 1, 1, 5, 7 * 2, 5 * 11, 5 * 3]),
        (composer.read("man bit dog", "subject-verb-object"), [7, 1, 5, 0, 0, 0]),
        (composer.read("bit old dog", "verb-object"), [0, 1, 5, 5 * 11, 0, 0]),
        ("man bit", [11, 1, 0, 0, 0, 0]),
    ]:
        np.testing.assert_allclose(composer.vector(text), shares @ TABLE, rtol=1e-6)


def test_the_dependents_of_an_unknown_word_stand_in_for_it(space):
    text = Text(["bit", "old", "unheard"], heads=[-1, 2, 0], labels=["root", "amod", "obj"])
    with pytest.warns(UnknownWordsWarning, match="unheard"):
        found = space.compose(text, "dilation")
    np.testing.assert_array_equal(
        found, space.compose("bit old", "dilation", relation="verb-object")
    )


@pytest.mark.parametrize(("kind", "predicate"), [("dense", "head"), ("wide", "modifier")])
def test_kintsch_adds_the_predicates_neighbours_that_suit_the_argument(tmp_path, kind, predicate):
    table = np.pad(
        np.random.default_rng(1).normal(size=(40, 8)), [(0, 0), (0, WIDE * (kind == "wide"))]
    )
    space = stored_space(tmp_path, [f"w{n}" for n in range(40)], table, kind == "wide")
    pairs = [(n, n + 7) for n in range(12)]
    composer = space.composer("kintsch", m=9, k=3, predicate=predicate)
    found = dense(composer.vectors([f"w{u} w{v}" for u, v in pairs]))
    for (u, v), vector in zip(pairs, found, strict=True):
        own, other = table[[v, u] if predicate == "head" else [u, v]]
        near = sorted({*range(40)} - {u, v}, key=lambda n: -cosine(table[n], own))[:9]
        chosen = sorted(near, key=lambda n: -cosine(table[n], other))[:3]
        np.testing.assert_allclose(vector, table[[u, v, *chosen]].sum(axis=0), atol=1e-5)


def test_kintsch_is_right_when_another_thread_makes_it_forget_midway(tmp_path, monkeypatch):
    table = np.random.default_rng(1).normal(size=(40, 8))
    space = stored_space(tmp_path, [f"w{n}" for n in range(40)], table)
    composer, texts = space.composer("kintsch", m=9, k=3), ["w0 w1", "w2 w3"]
    expected = Composer(space, composer.function).vectors(texts)
    composer.vectors(texts[:1])

    def interrupted(queries):
        monkeypatch.undo()
        composer.varied({"m": 500}).vectors(["w4 w5"])
        return space.search.cosines(queries)

    monkeypatch.setattr(space.search, "cosines", interrupted)
    np.testing.assert_array_equal(composer.vectors(texts), expected)


def test_tensors_are_compared_without_being_built(spaces):
    a, b = "(S (NN man) (VP (VB bit) (NN dog)))", "old big cat"
    tensors = [spaces["dense"].compose(text, "tensor_product") for text in (a, b)]
    man, bit, dog = TABLE[:3]
    np.testing.assert_allclose(tensors[0], np.einsum("i,j,k", man, dog, bit).ravel(), rtol=1e-6)
    composer = spaces["wide"].composer("tensor_product")
    found = composer.similarities([a, a, "unheard"], [b, "old cat", "dog"])
    np.testing.assert_allclose(found, [cosine(*tensors), np.nan, np.nan], rtol=1e-5)
    with pytest.raises(SemdistError, match="without building them"):
        composer.vector(a)
    with pytest.raises(SemdistError, match="different orders"):
        composer.similarity(a, "old cat")


def test_spatter_codes_keep_angles_and_bind_by_xor(space):
    composer = space.composer("spatter_code", bits=2**15)
    man, bit, both = composer.vectors(["man", "bit", "man bit"]) < 0
    assert (both == man ^ bit).all()
    assert (man ^ bit).mean() == pytest.approx(np.arccos(cosine(*TABLE[:2])) / np.pi, abs=0.01)


@pytest.mark.parametrize("kind", ["dense", "wide"])
def test_unknown_words_can_match_by_their_spelling(spaces, kind):
    composer = spaces[kind].composer(unknown="spelling", unknown_length=3, normalize=True)
    alone, mixed, other = dense(composer.vectors(["zork", "man zork", "blat"]))
    assert np.linalg.norm(alone) == pytest.approx(3)
    np.testing.assert_allclose((mixed - alone)[:5], TABLE[0] / np.linalg.norm(TABLE[0]), rtol=1e-5)
    assert cosine(alone, other) < 0.9
    assert composer.unknown("zork") == []


@pytest.mark.parametrize(
    "model", ["multiplicative", "dilation", "circular_convolution", "combined"]
)
@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_a_long_text_neither_overflows_nor_vanishes(tmp_path, model, scale):
    vector = stored_space(tmp_path, WORDS, TABLE * scale).compose("man bit dog " * 100, model)
    assert np.isfinite(vector).all()
    assert vector.any()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"heads": [1, 0]}, "cycle"),
        ({"heads": [2, 0]}, "count from 0"),
        ({"heads": [-1]}, "1 words for 2 tokens"),
        ({"heads": [1, -1], "relation": "noun-noun"}, "takes no relation"),
        ({"relation": "subject-verb-object"}, "takes three"),
        ({"relation": "stem-affix"}, "not a stem and an affix"),
        ({"relation": "verb-objects"}, "verb-object"),
    ],
)
def test_a_broken_text_is_refused(keys, message):
    with pytest.raises(SemdistError, match=message):
        Text(["old", "man"], **keys)


@pytest.mark.parametrize(
    ("relations", "message"),
    [
        ({"verb-objekt": {}}, "verb-object"),
        ({"verb-object": {"lamb": 2}}, "lam"),
        ({"verb-object": {"lam": "2"}}, "valid number"),
    ],
)
def test_parameters_by_relation_are_checked(space, relations, message):
    with pytest.raises(SemdistError, match=message):
        space.composer("dilation", relations=relations)


@pytest.mark.parametrize(
    ("parent", "children", "head"),
    [
        ("NP-SBJ#12", "DT JJ NN NNS", 3),
        ("NP", "NP PP", 0),
        ("VP", "VBD NP PP", 0),
        ("VP", "AUX VP", 1),
        ("S", "NP-SBJ VP=2 ADVP", 1),
        ("PP", "IN NP", 0),
        ("FRAG", "NN NN", 1),
    ],
)
def test_heads(parent, children, head):
    assert find_head(parent, children.split()) == head
