"""The cosines of a sparse space's rows with a few hundred words."""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.simd import prefetch

# So many cells ahead, a row of `tail` is fetched.
_AHEAD = 6

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A sparse array's indptr and indices, both unsigned so that no index is checked, and its data."""


@kernel()
def split_product(
    rows: Csr, places: np.ndarray, tail: Csr, head: Csr, out: np.ndarray
) -> np.ndarray:
    """Bring `rows` to unit length, and copy some columns to `head`; out += the rest @ tail.

    places: for each column, its number in `head`, or -1. Returns each row's length.
    """
    (head_ends, head_columns, head_values), copied = head, 0
    (ends, columns, values), (tail_ends, targets, weights) = rows, tail
    lengths = np.zeros(len(out))
    for row in range(len(out)):
        cells, products, squares = range(ends[row], ends[row + 1]), out[row], 0.0
        for cell in cells:
            squares += np.float64(values[cell]) ** 2
        lengths[row] = np.sqrt(squares)
        scale = 1 / lengths[row] if squares else 0.0
        for cell in cells:
            column, value = columns[cell], np.float32(values[cell] * scale)
            if places[column] >= 0:
                head_columns[copied], head_values[copied] = places[column], value
                copied += 1
                continue
            later = tail_ends[columns[min(cell + _AHEAD, len(columns) - 1)]]
            prefetch(targets, later)
            prefetch(weights, later)
            for other in range(np.uint64(tail_ends[column]), np.uint64(tail_ends[column + 1])):
                products[targets[other]] += value * weights[other]
        head_ends[row + 1] = copied
    return lengths
