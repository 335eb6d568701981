"""Recurrent cells, written once for the arrays of NumPy and of JAX.

A cell's weights are "input" (inputs, gates × size), "hidden" (size, gates × size) and "bias".
Its state is one array, (..., parts × size), whose first `size` columns are the hidden vector.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Array = Any
"""Of NumPy, or of JAX."""
Weights = Mapping[str, Array]


def sigmoid(x: Array) -> Array:
    """By way of tanh, which cannot overflow."""
    return 0.5 + 0.5 * x.__array_namespace__().tanh(0.5 * x)


def glorot(rng: np.random.Generator, rows: int, columns: int, blocks: int = 1) -> np.ndarray:
    """`blocks` matrices side by side, each drawn as by Glorot and Bengio (2010). Float32."""
    bound = np.sqrt(6 / (rows + columns))
    return rng.uniform(-bound, bound, (rows, blocks * columns)).astype(np.float32)


def project(weights: Weights, inputs: Array) -> Array:
    """The inputs' share of every gate. It needs no state, so one product serves all steps."""
    return inputs @ weights["input"] + weights["bias"]


def srn(weights: Weights, state: Array, projected: Array) -> Array:
    """h' = tanh(U h + W x + b) (Elman, 1990)."""
    return state.__array_namespace__().tanh(state @ weights["hidden"] + projected)


def gru(weights: Weights, state: Array, projected: Array) -> Array:
    """h' = z h + (1 - z) tanh(W x + b + r U h) (Cho et al., 2014). Gates: r, z, candidate."""
    xp = state.__array_namespace__()
    word, past = xp.split(projected, 3, axis=-1), xp.split(state @ weights["hidden"], 3, axis=-1)
    reset, keep = sigmoid(word[0] + past[0]), sigmoid(word[1] + past[1])
    return keep * state + (1 - keep) * xp.tanh(word[2] + reset * past[2])


def lstm(weights: Weights, state: Array, projected: Array) -> Array:
    """c' = f c + i u, h' = o tanh(c') (Hochreiter and Schmidhuber, 1997). Gates: i, f, o, u.

    The state is h beside c. The forget gate has a further bias of 1, so memory lasts at first.
    """
    xp = state.__array_namespace__()
    hidden, memory = xp.split(state, 2, axis=-1)
    enter, keep, show, new = xp.split(hidden @ weights["hidden"] + projected, 4, axis=-1)
    memory = sigmoid(keep + 1) * memory + sigmoid(enter) * xp.tanh(new)
    return xp.concatenate([sigmoid(show) * xp.tanh(memory), memory], axis=-1)


class Cell(NamedTuple):
    """step: takes the weights, a state and what `project` gave, and returns the next state."""

    step: Callable[[Weights, Array, Array], Array]
    gates: int
    parts: int

    def initial(self, rng: np.random.Generator, inputs: int, size: int) -> dict[str, np.ndarray]:
        return {
            "input": glorot(rng, inputs, size, self.gates),
            "hidden": glorot(rng, size, size, self.gates),
            "bias": np.zeros(self.gates * size, np.float32),
        }


CELLS = {"srn": Cell(srn, 1, 1), "gru": Cell(gru, 3, 1), "lstm": Cell(lstm, 4, 2)}
