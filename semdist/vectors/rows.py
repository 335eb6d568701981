"""Arithmetic on the rows of a matrix, dense or sparse."""

import math

import numpy as np

from semdist.store.matrix import Rows, dense

WIDE = 4096
"""Past this many dimensions, the vectors of a sparse space are kept sparse where they can be."""
CACHED_CELLS = 2**15
"""The float64 copies of this many numbers stay in the processor's cache."""


def lengths(rows: Rows) -> np.ndarray:
    """Each row's length. Float64, since the squares of small probabilities underflow float32."""
    if isinstance(rows, np.ndarray):
        return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    return np.sqrt(rows.astype(np.float64).power(2).sum(axis=1))


def unit(rows: Rows) -> Rows:
    """Float32 rows of length 1. A zero row stays zero."""
    length = lengths(rows)
    rows = rows * (1 / np.where(length > 0, length, 1))[:, None]
    # SciPy gives that product as COO, which it would sort to change its type.
    return (rows if isinstance(rows, np.ndarray) else rows.tocsr()).astype(np.float32)


def unit_vector(vector: np.ndarray) -> np.ndarray:
    """`unit` for one dense row, which starts several times as fast."""
    wide = vector.astype(np.float64)
    wide *= 1 / (math.sqrt(wide.dot(wide)) or 1)
    return wide.astype(np.float32)


def has_direction(rows: Rows) -> np.ndarray:
    """Which rows are finite and not zero."""
    length = lengths(rows)
    return (length > 0) & (length < np.inf)


def paired_cosines(a: Rows, b: Rows) -> np.ndarray:
    """The cosine of each row of `a` with the same row of `b`; NaN where either is zero."""
    step = max(1, CACHED_CELLS // max(1, a.shape[1]))
    if isinstance(a, np.ndarray) and a.shape == b.shape and len(a) > step:
        runs = (slice(first, first + step) for first in range(0, len(a), step))
        return np.concatenate([paired_cosines(a[run], b[run]) for run in runs])
    a = a.astype(np.float64, copy=False)
    b = b.astype(np.float64, copy=False) if isinstance(b, np.ndarray) else b
    scale = lengths(a) * lengths(b)
    return clipped((a * b).sum(axis=1) / np.where(scale > 0, scale, np.nan))


def clipped(cosines: np.ndarray) -> np.ndarray:
    """Cosines that rounding has not taken past 1 or -1. It starts quicker than `np.clip`."""
    return np.maximum(np.minimum(cosines, 1.0), -1.0)


def dots(u: Rows, v: Rows) -> np.ndarray:
    """The product of each row of u with the same row of v."""
    return np.einsum("ij,ij->i", u, v) if isinstance(u, np.ndarray) else (u * v).sum(axis=1)


def procrustes(x: Rows, y: Rows) -> tuple[np.ndarray, np.ndarray, float]:
    """Orthogonal Procrustes: axes u and v on which x u comes closest to y v, row by row.

    Also returns the sum of those rows' products. If x and y are of one width, u vᵀ turns x onto y.
    """
    u, values, vt = np.linalg.svd(dense(x.T @ y), full_matrices=False)
    return u, vt.T, float(values.sum())


def scaled(rows: Rows, factors: np.ndarray) -> Rows:
    """Each row times its factor."""
    if isinstance(rows, np.ndarray):
        return rows * factors[:, None]
    data = rows.data * np.repeat(factors, np.diff(rows.indptr))
    return type(rows)((data, rows.indices, rows.indptr), shape=rows.shape)


def spread(rows: Rows, indices: np.ndarray, size: int) -> Rows:
    """`size` rows, of which those at `indices` are `rows` and the rest are zero."""
    if isinstance(rows, np.ndarray):
        result = np.zeros((size, rows.shape[1]), rows.dtype)
        result[indices] = rows
        return result
    rows = rows[np.argsort(indices)]
    sizes = np.zeros(size + 1, rows.indptr.dtype)
    sizes[np.sort(indices) + 1] = np.diff(rows.indptr)
    bounds = np.cumsum(sizes, dtype=sizes.dtype)
    return type(rows)((rows.data, rows.indices, bounds), shape=(size, rows.shape[1]))
