"""Products of many rows with one query, where the time goes to waiting for memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from semdist.store.matrix import Matrix

# A smaller matrix stays in the processor's last cache between queries.
_CACHED_CELLS = 2**23
_STREAMS = 4
# Streams take a call of BLAS for every few rows, which narrower rows do not repay.
_STREAMED_COLUMNS = 200
_MAX_THREADS = 8


@cache
def search_threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked one has lost its parent's threads."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))


def with_one(matrix: Matrix, query: np.ndarray) -> np.ndarray:
    """`matrix @ query`. Threads share the parts of a large matrix."""
    if len(matrix.parts) == 1:
        return matrix.part(0) @ query
    products = np.empty(len(matrix), np.float32)
    is_small = len(matrix) * len(query) < _CACHED_CELLS
    if not matrix.sparse and (is_small or len(query) < _STREAMED_COLUMNS):
        for start, part in matrix.blocks():
            np.dot(part, query, out=products[start : start + len(part)])
        return products

    def multiply(index: int) -> None:
        part, out = matrix.part(index), products[matrix.starts[index] : matrix.starts[index + 1]]
        if matrix.sparse:
            out[:] = part @ query
        else:
            _stream(part, query, out)

    list(search_threads(os.getpid()).map(multiply, range(len(matrix.parts))))
    return products


def _stream(rows: np.ndarray, query: np.ndarray, out: np.ndarray) -> None:
    """Write `rows @ query`, half again as fast where the rows are in no cache.

    They are read from several distant addresses at once, which the processor fetches side by side.
    """
    even = len(rows) // _STREAMS * _STREAMS
    streams = rows[:even].reshape(_STREAMS, -1, len(query)).transpose(1, 0, 2)
    out[:even].reshape(_STREAMS, -1)[:], out[even:] = (streams @ query).T, rows[even:] @ query
