"""Products of many rows with one query or a few, where the time goes to waiting for memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from semdist.store.matrix import Matrix

FEW_QUERIES = 3
# A smaller matrix stays in the processor's last cache between queries, and a run in a nearer one.
_CACHED_CELLS = 2**23
_RUN_CELLS = 2**15
_STREAMS = 4
_MAX_THREADS = 8


@cache
def search_threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked one has lost its parent's threads."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))


def with_one(matrix: Matrix, query: np.ndarray) -> np.ndarray:
    """`matrix @ query`. Threads share the parts of a large matrix."""
    if len(matrix.parts) == 1:
        return matrix.part(0) @ query
    if len(matrix) * len(query) < _CACHED_CELLS:
        return np.concatenate([part @ query for _, part in matrix.blocks()])

    def multiply(index: int) -> np.ndarray:
        part = matrix.part(index)
        return part @ query if matrix.sparse else _streamed(part, query)

    threads = search_threads(os.getpid())
    return np.concatenate(list(threads.map(multiply, range(len(matrix.parts)))))


def with_few(rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """`queries @ rows.T` for up to FEW_QUERIES, where BLAS would mostly be copying the rows.

    Each run of rows meets all the queries while it is in the processor's cache.
    """
    size = max(1, _RUN_CELLS // rows.shape[1])
    even = len(rows) // size * size
    runs = rows[:even].reshape(-1, 1, size, rows.shape[1]) @ queries[:, :, None]
    return np.hstack([runs.swapaxes(0, 1).reshape(len(queries), even), queries @ rows[even:].T])


def _streamed(rows: np.ndarray, query: np.ndarray) -> np.ndarray:
    """`rows @ query`, half again as fast where the rows are in no cache.

    They are read from several distant addresses at once, which the processor fetches side by side.
    """
    even = len(rows) // _STREAMS * _STREAMS
    streams = rows[:even].reshape(_STREAMS, -1, len(query)).transpose(1, 0, 2)
    return np.concatenate([(streams @ query).T.ravel(), rows[even:] @ query])
