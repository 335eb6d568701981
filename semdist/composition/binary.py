"""Functions p = f(u, v) that are applied step by step, to all texts of a batch at once."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from semdist.composition.function import Composition, Words
from semdist.composition.units import Units
from semdist.store.matrix import Rows, dense


class Binary(Composition):
    rescaled: ClassVar[bool] = False
    """Whether texts of more than two words are brought to unit length at every step."""

    @abstractmethod
    def combine(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Compose each row of u with its head, the same row of v. Both are float64 (n, dim)."""

    def compose(self, words: Words, units: Units) -> Rows:
        table = words.vectors
        steps, roots = units.steps()
        long = np.diff(units.known()[1]) > 2
        registers = np.empty((steps.register.max(initial=-1) + 1, table.shape[1]))

        def fetch(operands: np.ndarray) -> np.ndarray:
            is_word = operands >= 0
            vectors = np.empty((len(operands), table.shape[1]))
            vectors[is_word] = dense(table[operands[is_word]])
            vectors[~is_word] = registers[~operands[~is_word]]
            return vectors

        for group in steps.groups():
            result = self.combine(fetch(group.modifier), fetch(group.head))
            if self.rescaled:
                lengths = np.sqrt(np.einsum("ij,ij->i", result, result))
                result /= np.where(long[group.unit] & (lengths > 0), lengths, 1)[:, None]
            registers[group.register] = result
        return fetch(roots).astype(np.float32)
