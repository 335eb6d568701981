from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from semdist.composition.additive import Additive
from semdist.composition.dilation import Dilation
from semdist.composition.function import Words
from semdist.composition.heads import find_head
from semdist.composition.multiplicative import Multiplicative
from semdist.composition.units import Constituents, Units
from semdist.store.matrix import dense

TABLE = np.random.default_rng(0).uniform(0.5, 2, (6, 5)).astype(np.float32)
FORMULAS = [
    (Additive(), lambda u, v: u + v),
    (Multiplicative(), lambda u, v: u * v),
    (Dilation(lam=3), lambda u, v: (u @ u) * v + 2 * (u @ v) * u),
]
words = st.integers(-1, 5)
# Under these labels the head is the first child (WHPP) or the last (X).
trees = st.recursive(
    words,
    lambda inner: st.tuples(
        st.sampled_from(["WHPP", "X"]), st.lists(inner, min_size=1, max_size=4)
    ),
    max_leaves=7,
)


def test_the_worked_example_of_mitchell_and_lapata():
    table = np.array([[0, 6, 2, 10, 4], [1, 8, 4, 4, 0]], np.float32)
    phrase = Units.of([[0, 1]])
    assert Additive().compose(Words(table, (), np.arange(table.shape[0])), phrase).tolist() == [
        [1, 14, 6, 14, 4]
    ]
    assert Multiplicative().compose(
        Words(table, (), np.arange(table.shape[0])), phrase
    ).tolist() == [[0, 48, 8, 40, 0]]
    # u·u = 156 and u·v = 96
    assert Dilation(lam=2).compose(
        Words(table, (), np.arange(table.shape[0])), phrase
    ).tolist() == [[156, 1824, 816, 1584, 384]]


def by_recursion(formula, node):
    if isinstance(node, int):
        return TABLE[node].astype(np.float64) if node >= 0 else None
    label, children = node
    vectors = [v for child in children if (v := by_recursion(formula, child)) is not None]
    if not vectors:
        return None
    if label == "chain":
        return reduce(formula, vectors)
    return reduce(
        lambda head, other: formula(other, head), vectors[:: 1 if label == "WHPP" else -1]
    )


def flatten(node, parent, rows, labels, parents):
    me = len(labels)
    parents.append(parent)
    if isinstance(node, int):
        labels.append("W")
        rows.append(node)
        return
    labels.append(node[0])
    for child in node[1]:
        flatten(child, me, rows, labels, parents)


@pytest.mark.parametrize(("function", "formula"), FORMULAS, ids=["add", "multiply", "dilate"])
@given(
    st.lists(trees | st.tuples(st.just("chain"), st.lists(words, max_size=5)), max_size=5),
    st.booleans(),
)
def test_a_batch_equals_plain_recursion(function, formula, nodes, sparse):
    nodes = [node for node in nodes if by_recursion(np.add, node) is not None]
    texts, shapes = [], {}
    for unit, node in enumerate(nodes):
        rows, labels, parents = [], [], []
        flatten(node, -1, rows, labels, parents)
        texts.append(rows)
        if isinstance(node, int) or node[0] != "chain":
            shapes[unit] = Constituents(labels, parents)
    table = csr_array(TABLE) if sparse else TABLE
    found = dense(
        function.compose(Words(table, (), np.arange(table.shape[0])), Units.of(texts, shapes))
    )
    for node, rows, vector in zip(nodes, texts, found, strict=True):
        expected = by_recursion(formula, node)
        if getattr(function, "rescaled", False) and sum(row >= 0 for row in rows) > 2:
            expected /= np.linalg.norm(expected)
        np.testing.assert_allclose(vector, expected, rtol=1e-5)


@pytest.mark.parametrize("function", [Multiplicative(), Dilation()])
@pytest.mark.parametrize("scale", [1e-8, 1e6])
def test_a_long_text_neither_overflows_nor_vanishes(function, scale):
    (vector,) = function.compose(
        Words(TABLE * np.float32(scale), (), np.arange(6)), Units.of([[0, 1, 2] * 500])
    )
    assert np.linalg.norm(vector) == pytest.approx(1)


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
