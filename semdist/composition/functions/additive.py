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
        return sums(words, units)


class Average(Additive):
    def compose(self, words: Words, units: Units) -> Rows:
        return sums(words, units, mean=True)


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


def sums(words: Words, units: Units, weights: np.ndarray | None = None, mean: bool = False) -> Rows:
    """Each unit's sum or mean of its words' vectors. weights: one for each of `words`."""
    if len(units) != 1 or not isinstance(words.vectors, np.ndarray):
        return words.product(bags(units, len(words.rows), weights, mean), words.vectors)
    # The same bits, without the wait for SciPy to load or to check a sparse array.
    rows = units.rows[units.rows >= 0]
    terms = words.vectors.take(rows, axis=0)
    if mean or weights is not None:
        terms *= _shares(rows, weights, len(rows) if mean else None)[:, None]
    return np.add.reduce(terms, keepdims=True)


def bags(units: Units, words: int, weights: np.ndarray | None = None, mean: bool = False) -> Rows:
    """Sparse float32 (units, words): each word's share in each unit's sum, or in its mean.

    Order and bracketing cannot change a sum, so a batch is one product with this.
    """
    from scipy.sparse import csr_array

    rows, bounds = units.known()
    shares = _shares(rows, weights, np.diff(bounds).repeat(np.diff(bounds)) if mean else None)
    arrays = shares, rows.astype(np.int32), bounds.astype(np.int32)
    return csr_array(arrays, shape=(len(units), words))


def _shares(rows: np.ndarray, weights: np.ndarray | None, sizes: np.ndarray | int | None) -> Rows:
    shares = np.ones(len(rows), np.float32) if weights is None else weights[rows]
    if sizes is not None:
        shares = np.divide(shares, sizes, dtype=np.float64)
    return shares.astype(np.float32, copy=False)
