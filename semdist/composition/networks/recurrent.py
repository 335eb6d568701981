"""Networks over sequences: a text's vector is the hidden state after its last word."""

from typing import ClassVar

import numpy as np

from semdist.composition.networks.network import Network
from semdist.neural.cells import CELLS, Array, Cell, Weights, project


class Recurrent(Network):
    """The left part of a join is the text so far, and the right part its next word."""

    sequential: ClassVar[bool] = True
    cell: ClassVar[Cell]

    def initial(self, rng: np.random.Generator, inputs: int) -> dict[str, np.ndarray]:
        size = self.dimensions
        return super().initial(rng, inputs) | self.cell.initial(rng, size, size)

    def leaf(self, weights: Weights, vectors: Array) -> Array:
        """Padded to the width of a state, with which it shares a table."""
        padding = (0, 0), (0, (self.cell.parts - 1) * self.dimensions)
        return vectors.__array_namespace__().pad(super().leaf(weights, vectors), padding)

    def join(self, weights: Weights, left: Array, right: Array) -> Array:
        return self.cell.step(weights, left, project(weights, right[:, : self.dimensions]))


class Srn(Recurrent):
    cell: ClassVar[Cell] = CELLS["srn"]

    def initial(self, rng: np.random.Generator, inputs: int) -> dict[str, np.ndarray]:
        """With no gates, it remembers only if it starts near the identity (Le et al., 2015)."""
        weights = super().initial(rng, inputs)
        identity = np.eye(self.dimensions, dtype=np.float32)
        return weights | {"hidden": 0.9 * identity, "input": weights["input"] / 4}


class Gru(Recurrent):
    cell: ClassVar[Cell] = CELLS["gru"]


class Lstm(Recurrent):
    cell: ClassVar[Cell] = CELLS["lstm"]
