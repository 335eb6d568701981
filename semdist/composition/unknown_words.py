"""Vectors for unknown words, hashed from their spelling: equal words match, and others do not."""

import hashlib
from collections.abc import Sequence

import numpy as np

from semdist.store.matrix import Matrix, Rows
from semdist.vectors.rows import lengths

_SPARSE_CELLS = 256
_RAREST = 1000


def rare_length(matrix: Matrix) -> float:
    """The usual length of the vectors of a space's rarest words."""
    rarest = lengths(matrix.take(np.arange(max(0, len(matrix) - _RAREST), len(matrix))))
    return float(np.median(rarest[rarest > 0])) if rarest.any() else 1.0


def spelled(tokens: Sequence[str], columns: int, sparse: bool) -> Rows:
    """Float32 rows of length 1, with random signs in all columns, or in a few if sparse."""
    from scipy.sparse import csr_array

    cells = min(columns, _SPARSE_CELLS) if sparse else columns
    data = b"".join(hashlib.shake_256(t.encode(errors="replace")).digest(4 * cells) for t in tokens)
    numbers = np.frombuffer(data, "<u4").reshape(len(tokens), cells)
    signs = np.where(numbers & 1, np.float32(cells**-0.5), np.float32(-(cells**-0.5)))
    if not sparse:
        return signs
    # One cell in each of `cells` stretches of columns, so that no two collide.
    starts = np.arange(cells + 1) * columns // cells
    indices = starts[:-1] + (numbers >> 1) % np.diff(starts)
    bounds = np.arange(len(tokens) + 1) * cells
    return csr_array((signs.ravel(), indices.ravel(), bounds), shape=(len(tokens), columns))
