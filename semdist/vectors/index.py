"""Approximate search: a scan of compact codes, and then exact cosines for the best rows."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from semdist.errors import DamagedError
from semdist.store.artifact import Artifact
from semdist.store.matrix import Matrix
from semdist.vectors.codes import Quantizer, checksums
from semdist.vectors.products import search_threads
from semdist.vectors.search import Best, Found, Search, scales_of

# A query rescores the larger of these many rows, and so many for each neighbour that it wants.
RESCORED, _RESCORED_EACH = 400, 10
# Threads scan the codes in stretches of about this many rows.
_STRETCH_ROWS = 2**20
# The rows that are read at once for a batch of queries hold at most about this many numbers.
_READ_CELLS = 2**22


class IndexedSearch(Search):
    """A search that reads an index's codes, and of the matrix only the rows that it rescores.

    Its cosines are exact, but it may miss a row. It holds the codes in memory.
    """

    def __init__(self, matrix: Matrix, index: Artifact) -> None:
        super().__init__(matrix)
        self._folder = index.folder
        self._parts = range(len(matrix.parts))

    def _array(self, name: str, part: int) -> np.ndarray:
        return self._folder.read_array(f"{name}/{self._matrix.parts[part][0]}.npy")

    @cached_property
    def _quantizer(self) -> Quantizer:
        return Quantizer.read(self._folder)

    @cached_property
    def _checksums(self) -> np.ndarray:
        return np.concatenate([self._array("checksums", n).copy() for n in self._parts])

    @cached_property
    def _scanners(self) -> list[tuple[int, Any]]:
        """For each stretch of parts, its first row and a faiss index of its codes."""
        import faiss

        starts, scanners = self._matrix.starts.tolist(), []
        count = -(-starts[-1] // _STRETCH_ROWS)
        for _, group in groupby(self._parts, lambda part: starts[part] * count // starts[-1]):
            plain, parts = self._quantizer.empty_index(), list(group)
            for part in parts:
                plain.add_sa_codes(self._array("codes", part))
            scanner = faiss.IndexPQFastScan(plain)
            # It has packed the codes anew, and must not point at those that are about to be freed.
            scanner.orig_codes = None
            scanners.append((starts[parts[0]], scanner))
        return scanners

    def nearest(
        self,
        vector: np.ndarray,
        k: int,
        exclude: Sequence[int] = (),
        among: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.nearest_each(vector[None], k, [exclude], among)[1:]

    def _search(self, queries: np.ndarray, k: int, exclude: Any, among: np.ndarray | None) -> Found:
        count = max(RESCORED, _RESCORED_EACH * k) + max(map(len, exclude))
        step = max(1, _READ_CELLS // (count * self._matrix.columns))
        shortlists, found = self._shortlists(queries, count, among), []
        for first in range(0, len(queries), step):
            rows, places = np.unique(shortlists[first : first + step], return_inverse=True)
            cosines = self._cosines(rows, queries[first : first + step])
            # Each query keeps to its own shortlist, so that a batch answers as single queries do.
            own = np.zeros(cosines.shape, bool)
            own[places.reshape(cosines.shape[1], -1).T, np.arange(cosines.shape[1])] = True
            best = Best(k, exclude[first : first + step])
            best.add(rows, np.where(own, cosines, np.float32(np.nan)))
            found.append(best.result())
        return Found.joined(found, step)

    def _shortlists(self, queries: np.ndarray, count: int, among: np.ndarray | None) -> np.ndarray:
        """For each query, the `count` rows whose codes are nearest, or all if there are no more."""
        import faiss

        size = len(self._matrix)
        if (size if among is None else len(among)) <= count:
            rows = np.arange(size) if among is None else among
            return np.broadcast_to(rows, (len(queries), len(rows)))
        turned, mask = self._quantizer.turned(queries), None
        if among is not None:
            mask = np.zeros(size, bool)
            mask[among] = True

        def scan(stretch: tuple[int, Any]) -> tuple[np.ndarray, np.ndarray]:
            (start, scanner), parameters = stretch, None
            # For this thread alone. OpenMP's own would hang in a forked process.
            faiss.omp_set_num_threads(1)
            if mask is not None:
                bits = np.packbits(mask[start : start + scanner.ntotal], bitorder="little")
                parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
            distances, rows = scanner.search(turned, count, params=parameters)
            return np.where(rows < 0, np.inf, distances), start + rows

        scanned = search_threads(os.getpid()).map(scan, self._scanners)
        distances, rows = map(np.hstack, zip(*scanned, strict=True))
        return np.take_along_axis(rows, distances.argsort(kind="stable")[:, :count], axis=1)

    def _cosines(self, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Float32 (rows, unit queries)."""
        cosines = np.empty((len(rows), len(queries)), np.float32)
        step = max(1, _READ_CELLS // self._matrix.columns)
        for first in range(0, len(rows), step):
            vectors = self._matrix.read_rows(taken := rows[first : first + step])
            for row in taken[checksums(vectors) != self._checksums[taken]]:
                raise DamagedError.of(self._matrix.url_of(row))
            cosines[first : first + step] = vectors @ queries.T * scales_of(vectors)[:, None]
        return cosines
