"""`additive`: p = u + v (Mitchell and Lapata, 2010)."""

import numpy as np

from semdist.composition.function import Composition, Words
from semdist.composition.units import Units
from semdist.store.matrix import Rows


class Additive(Composition):
    def compose(self, words: Words, units: Units) -> Rows:
        """Order and bracketing cannot change a sum, so a batch is one sparse product."""
        from scipy.sparse import csr_array

        rows, bounds = units.known()
        ones = np.ones(len(rows), np.float32)
        return csr_array((ones, rows, bounds), shape=(len(units), len(words.rows))) @ words.vectors
