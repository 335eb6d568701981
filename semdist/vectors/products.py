"""The product of many rows with one query, whose time goes to waiting for memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from semdist.store.matrix import Matrix

_MAX_THREADS = 8


@cache
def search_threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked one has lost its parent's threads."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))


def with_one(matrix: Matrix, query: np.ndarray) -> np.ndarray:
    """`matrix @ query`. BLAS's threads share each dense part, and ours the sparse parts."""
    if len(matrix.parts) == 1:
        return matrix.part(0) @ query
    if matrix.sparse:
        threads, parts = search_threads(os.getpid()), range(len(matrix.parts))
        return np.concatenate(list(threads.map(lambda index: matrix.part(index) @ query, parts)))
    products = np.empty(len(matrix), np.float32)
    for start, part in matrix.blocks():
        np.dot(part, query, out=products[start : start + len(part)])
    return products
