"""`additive`: p = u + v (Mitchell and Lapata, 2010), and its variants `average` and `distinct`."""

from typing import ClassVar

import numpy as np

from semdist.composition.function import Composition, Words
from semdist.composition.units import Units
from semdist.store.matrix import Rows


class Additive(Composition):
    is_sum: ClassVar[bool] = True
    keeps_zeros: ClassVar[bool] = True

    def compose(self, words: Words, units: Units) -> Rows:
        if len(units) == 1 and isinstance(words.vectors, np.ndarray):
            # The same bits, without the wait for SciPy to load or to check a sparse array.
            return words.vectors[units.rows[units.rows >= 0]].sum(axis=0, keepdims=True)
        return words.product(bags(units, len(words.rows)), words.vectors)


class Average(Additive):
    def compose(self, words: Words, units: Units) -> Rows:
        return words.product(bags(units, len(words.rows), mean=True), words.vectors)


class Distinct(Additive):
    """A repeated word counts once."""

    def compose(self, words: Words, units: Units) -> Rows:
        bag = bags(units, len(words.rows))
        # Merging the repeats would sort the words, and a sum's last bits would follow its batch.
        owners = np.repeat(np.arange(len(units)), np.diff(bag.indptr))
        firsts = np.unique(owners * len(words.rows) + bag.indices, return_index=True)[1]
        bag.data[:] = 0
        bag.data[firsts] = 1
        return words.product(bag, words.vectors)


def bags(units: Units, words: int, weights: np.ndarray | None = None, mean: bool = False) -> Rows:
    """Sparse float32 (units, words): each word's share in each unit's sum, or in its mean.

    Order and bracketing cannot change a sum, so a batch is one product with this.
    """
    from scipy.sparse import csr_array

    rows, bounds = units.known()
    shares = np.ones(len(rows), np.float32) if weights is None else weights[rows]
    if mean:
        shares = shares / np.repeat(np.diff(bounds), np.diff(bounds))
    arrays = shares.astype(np.float32, copy=False), rows.astype(np.int32), bounds.astype(np.int32)
    return csr_array(arrays, shape=(len(units), words))
