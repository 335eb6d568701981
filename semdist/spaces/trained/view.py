"""A space whose model trained two vectors for each word: skip-gram, CBOW or GloVe."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from semdist.errors import SemdistError, suggest
from semdist.spaces.space import Space
from semdist.store import npy
from semdist.store.matrix import Matrix, refuse_dense

_CHOICES = "input", "output", "sum"


class EmbeddingSpace(Space):
    """A word has an input vector, and an output vector for where it is another's context.

    The space is made of those that the recipe's `vectors` chose.
    """

    @property
    def input_vectors(self) -> np.ndarray:
        """Float32 (words, dimensions), memory-mapped and read-only, like `vectors`."""
        return self._matrix_of("input").assembled()

    @property
    def output_vectors(self) -> np.ndarray:
        """Each word's vector as a context."""
        return self._matrix_of("output").assembled()

    @property
    def summed_vectors(self) -> np.ndarray:
        """Input plus output."""
        return self._matrix_of("sum").assembled()

    def using(self, vectors: str) -> Self:
        """The same words with their "input" or "output" vectors, or the "sum" of the two.

        What a build tuned or fitted for composition holds only for the space's own vectors.

        >>> space.using("sum").neighbors("owl")
        """
        if (matrix := self._matrix_of(vectors)) == self.matrix:
            return self
        other = type(self)(self.name, self.artifact)
        other.matrix = matrix
        return other

    def _matrix_of(self, vectors: str) -> Matrix:
        if vectors not in _CHOICES:
            raise SemdistError(f"There are no {vectors!r} vectors. {suggest(vectors, _CHOICES)}")
        if vectors == self.artifact.settings.get("vectors", "input"):
            return Matrix.of(self.artifact)
        folder, layouts = self.artifact.folder, self.info
        if "trained" in layouts:
            folder, layouts = self.artifact.needs[0], layouts["trained"]
        if "outputs" not in layouts:
            raise SemdistError(
                f"The space {self.name} was stored without its output vectors. Build again."
            )
        if vectors == "input":
            return Matrix(folder, **layouts["vectors"])
        outputs = Matrix(folder, **layouts["outputs"], name="outputs")
        return outputs if vectors == "output" else _Sum(folder, **layouts["vectors"], plus=outputs)


@dataclass(frozen=True, repr=False, kw_only=True)
class _Sum(Matrix):
    """A stored matrix plus another with the same parts, added once into this machine's cache."""

    plus: Matrix

    def part(self, index: int) -> np.ndarray:
        return self._whole[self.starts[index] : self.starts[index + 1]]

    def assembled(self) -> np.ndarray:
        return self._whole

    @cached_property
    def _whole(self) -> np.ndarray:
        refuse_dense(*self.shape)
        path = self.folder.derived("sum.npy", self._add)
        return np.asarray(npy.mapped(path))

    def _add(self, path: Path) -> None:
        total = np.lib.format.open_memmap(path, "w+", self.dtype, self.shape)
        for index, (start, block) in enumerate(self.plus.blocks()):
            np.add(self._map(index), block, out=total[start : start + len(block)])
        total.flush()
