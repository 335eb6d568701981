"""The pieces of a randomized SVD: a sparse product, and bases from small Gram matrices."""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.simd import LANES, aligned_zeros, fma, load, prefetch, splat, store

# A dense panel is kept as strips of this many columns, so that one strip's rows stay in cache
# and one output row stays in registers.
STRIP = 8 * LANES
# So many cells ahead, a strip's row is fetched, a cache line of 16 numbers at a time.
_AHEAD = 8
# So many rows of a panel are rearranged for BLAS at a time, and stay in cache.
_RUN = 2048
# Float32 products leave noise of about 1e-14 of the largest eigenvalue.
_NULL = 1e-11


def to_strips(panel: np.ndarray) -> np.ndarray:
    """float32 (rows, width) as (strips, rows, STRIP), padded with zeros."""
    rows, width = panel.shape
    count = -(-width // STRIP)
    strips = aligned_zeros(count * rows, STRIP).reshape(count, rows, STRIP)
    for index, strip in enumerate(strips):
        columns = panel[:, index * STRIP : (index + 1) * STRIP]
        strip[:, : columns.shape[1]] = columns
    return strips


def from_strips(strips: np.ndarray, width: int) -> np.ndarray:
    return strips.transpose(1, 0, 2).reshape(strips.shape[1], -1)[:, :width]


@kernel()
def add_product(
    out: np.ndarray, indptr: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray
) -> None:
    """out += tile @ dense, for a CSR tile and two panels in strips."""
    last = np.uint64(indptr[-1] - 1)
    for strip in range(len(out)):
        base = strip * dense.shape[1] * STRIP
        for row in range(len(indptr) - 1):
            if indptr[row] == indptr[row + 1]:
                continue
            at = (strip * out.shape[1] + row) * STRIP
            a, b = load(out, at), load(out, at + LANES)
            c, d = load(out, at + 2 * LANES), load(out, at + 3 * LANES)
            e, f = load(out, at + 4 * LANES), load(out, at + 5 * LANES)
            g, h = load(out, at + 6 * LANES), load(out, at + 7 * LANES)
            # Numba checks no unsigned index for being negative.
            for cell in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                later = base + columns[min(cell + np.uint64(_AHEAD), last)] * STRIP
                for line in range(0, STRIP, 16):
                    prefetch(dense, later + line)
                value, source = splat(values[cell]), base + columns[cell] * STRIP
                a = fma(value, load(dense, source), a)
                b = fma(value, load(dense, source + LANES), b)
                c = fma(value, load(dense, source + 2 * LANES), c)
                d = fma(value, load(dense, source + 3 * LANES), d)
                e = fma(value, load(dense, source + 4 * LANES), e)
                f = fma(value, load(dense, source + 5 * LANES), f)
                g = fma(value, load(dense, source + 6 * LANES), g)
                h = fma(value, load(dense, source + 7 * LANES), h)
            for offset, value in enumerate((a, b, c, d, e, f, g, h)):
                store(out, at + offset * LANES, value)


def change_basis(strips: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """A panel times `basis`, which has no more columns than rows. It overwrites `strips`."""
    result = strips[: -(-basis.shape[1] // STRIP)]
    for start in range(0, strips.shape[1], _RUN):
        run = np.s_[:, start : start + _RUN]
        result[run] = to_strips(from_strips(strips[run], len(basis)) @ basis)
    return result


def moments(strips: np.ndarray, width: int, weights: np.ndarray) -> np.ndarray:
    """weights @ panel, above panelᵀ panel. Float64 keeps the directions that squaring shrinks."""
    total = np.zeros((1 + width, width))
    for start in range(0, len(weights), _RUN):
        rows = from_strips(strips[:, start : start + _RUN], width).astype(np.float64)
        total[0] += weights[start : start + _RUN] @ rows
        total[1:] += rows.T @ rows
    return total


def principal_axes(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From YᵀY, the singular values of Y, falling, and its right singular vectors as columns.

    Null directions are dropped.
    """
    squares, axes = np.linalg.eigh(gram)
    kept = np.flatnonzero(squares > squares.max(initial=0) * _NULL)[::-1]
    return np.sqrt(squares[kept]), axes[:, kept]
