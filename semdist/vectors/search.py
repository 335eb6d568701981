"""Cosine search over a stored matrix, one block of rows at a time."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from semdist.errors import SemdistError
from semdist.store.matrix import Matrix, Rows, dense
from semdist.vectors.products import with_one
from semdist.vectors.rows import CACHED_CELLS, clipped, lengths, paired_cosines, unit, unit_vector

# A block's cosines with a batch of queries stay in the processor's cache while they are sifted.
BLOCK_CELLS = 2**21
BATCH_QUERIES = 1024
_QUERY_CELLS = 2**24
# To search more than this share of the rows, scanning all is quicker than copying those.
_GATHERED_SHARE = 0.1
_WHOLE_NUMBERS = int, np.integer


class Found(NamedTuple):
    """A search's hits, sorted by query and then by falling score. Ties go to the earlier row."""

    queries: np.ndarray
    rows: np.ndarray
    scores: np.ndarray

    @classmethod
    def stacked(cls, runs: Sequence["Found"]) -> "Found":
        if len(runs) == 1:
            return runs[0]
        return cls(*map(np.concatenate, zip(_NOTHING, *runs, strict=True)))

    @classmethod
    def joined(cls, batches: Sequence["Found"], size: int) -> "Found":
        """The hits of successive batches of `size` queries."""
        later = [cls(b.queries + n * size, b.rows, b.scores) for n, b in enumerate(batches) if n]
        return cls.stacked([*batches[:1], *later])

    def ranks(self) -> np.ndarray:
        return np.arange(len(self.rows)) - np.searchsorted(self.queries, self.queries)

    def where(self, chosen: np.ndarray) -> "Found":
        return Found(self.queries[chosen], self.rows[chosen], self.scores[chosen])


_NOTHING = Found(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))


class Best:
    """Collects each query's `k` highest rows, block by block. It skips its `exclude`, and NaN."""

    def __init__(self, k: int, exclude: Sequence[Sequence[int]]) -> None:
        require_count(k)
        self._k, self._exclude = k, exclude
        self._wanted = k + max(map(len, exclude), default=0)
        self._floors: np.ndarray | None = None
        """For each query, the lowest score that may still be among its best."""
        self._held: list[Found] = []
        self._fresh = 0

    def add(self, start: int | np.ndarray, scores: np.ndarray) -> None:
        """Take float32 (rows, queries), for rows that follow all so far.

        start: the first of a run of rows, or all of them in rising order.
        """
        if self._floors is None:
            self._floors = _floors(scores, self._wanted)
        cells = (scores >= self._floors).ravel().nonzero()[0]
        rows, queries = np.divmod(cells, scores.shape[1])
        rows = start[rows] if isinstance(start, np.ndarray) else start + rows
        self._held.append(Found(queries, rows, scores.ravel()[cells]))
        self._fresh += len(cells)
        if self._fresh > 2 * self._wanted * len(self._floors):
            found = Found.where(*self._ordered())
            ranks = found.ranks()
            self._held, self._fresh = [found.where(ranks < self._wanted)], 0
            last = found.where(ranks == self._wanted - 1)
            self._floors[last.queries] = np.nextafter(last.scores, np.inf)

    def result(self) -> Found:
        found, order = self._ordered()
        queries, rows = found.queries.tolist(), found.rows.tolist()
        room, kept = [self._k] * len(self._exclude), []
        for at in order.tolist():
            if room[query := queries[at]] and rows[at] not in self._exclude[query]:
                room[query] -= 1
                kept.append(at)
        return found.where(np.array(kept, np.int64))

    def _ordered(self) -> tuple[Found, np.ndarray]:
        """All that is held, and its order by query and falling score."""
        found = Found.stacked(self._held)
        # The sort is stable, and equal scores are held in the order of their rows.
        return found, np.lexsort((-found.scores, found.queries))


def best_rows(scores: np.ndarray, k: int, exclude: Sequence[int]) -> np.ndarray:
    """What `Best` finds for one query with all its scores at hand, in a third of the time."""
    require_count(k)
    wanted = k + len(exclude)
    rows = (scores >= _floors(scores, wanted)).nonzero()[0]
    ranked = rows[(-scores[rows]).argsort(kind="stable")[:wanted]].tolist()
    return np.array([row for row in ranked if row not in exclude][:k], np.int64)


def _floors(scores: np.ndarray, wanted: int) -> np.ndarray:
    """For each query, a score that `wanted` rows reach: that highest of some runs' maxima."""
    size, shape = len(scores), scores.shape[1:]
    if size <= wanted:
        return np.full(shape, -np.inf, np.float32)
    runs = min(4 * wanted, size)
    in_runs = scores[: size - size % runs].reshape(runs, -1, *shape)
    highest = np.fmax.reduce(in_runs, axis=1, initial=-np.inf)
    highest.sort(axis=0)
    return highest[-wanted]


def require_count(k: Any) -> None:
    if not isinstance(k, _WHOLE_NUMBERS) or k < 1:
        raise SemdistError(f"k = {k!r} is not a number of rows; pass 1 or more.")


def scales_of(rows: Rows) -> np.ndarray:
    """Float32: one over each row's length; NaN for a zero row, which is like nothing."""
    norms = lengths(rows)
    return (1 / np.where(norms > 1e-38, norms, np.nan)).astype(np.float32)


def _cosines_of(a: Rows, b: Rows) -> np.ndarray:
    """Float64: that of each row with its counterpart."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    if not isinstance(a, np.ndarray):
        return paired_cosines(a, b)
    # Twice as fast as `paired_cosines`, whose bits do not depend on BLAS.
    scale = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.vecdot(a, b) / np.where(scale, scale, np.nan)


class Search:
    """Exact cosine search of a matrix. It holds four bytes a row, and only maps the rows."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix

    @cached_property
    def scales(self) -> np.ndarray:
        """`scales_of` all rows."""
        scales = np.empty(len(self._matrix), np.float32)
        for start, part in self._matrix.blocks():
            scales[start : start + part.shape[0]] = scales_of(part)
        return scales

    def cosines(self, queries: Rows) -> np.ndarray:
        """Float32 (queries, rows). NaN for a zero row."""
        queries = unit(queries)
        result = np.empty((queries.shape[0], len(self._matrix)), np.float32)
        for start, block in self._matrix.blocks():
            result[:, start : start + block.shape[0]] = dense(block @ queries.T).T
        result *= self.scales
        return result

    def cosines_with(self, vector: np.ndarray) -> np.ndarray:
        """`cosines` for one query. For up to three, this is the quicker way."""
        cosines = with_one(self._matrix, unit_vector(vector))
        cosines *= self.scales
        return cosines

    def pairs(self, rows: np.ndarray) -> np.ndarray:
        """Float64: the cosine of each of (n, 2) pairs of rows. NaN for a zero row."""
        matrix, cosines = self._matrix, [np.empty(0)]
        step = max(8, (BLOCK_CELLS // 2 if matrix.sparse else CACHED_CELLS) // matrix.columns)
        # Parts that do not stay mapped are mapped again for each read.
        read = step if matrix.keeps_all else max(step, _QUERY_CELLS // 4 // matrix.columns)
        for first in range(0, len(rows), read):
            block = matrix.take(rows[first : first + read].T.ravel())
            size = block.shape[0] // 2
            for start in range(0, size, step):
                end = min(start + step, size)
                cosines.append(_cosines_of(block[start:end], block[size + start : size + end]))
        return clipped(np.concatenate(cosines))

    def nearest(
        self,
        vector: np.ndarray,
        k: int,
        exclude: Sequence[int] = (),
        among: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `k` nearest rows, other than those in `exclude`, and their cosines."""
        if among is not None:
            return self.nearest_each(vector[None], k, [exclude], among)[1:]
        cosines = self.cosines_with(vector)
        rows = best_rows(cosines, k, exclude)
        return rows, clipped(cosines[rows])

    def nearest_each(
        self,
        queries: Rows,
        k: int,
        exclude: Sequence[Sequence[int]] = (),
        among: np.ndarray | None = None,
    ) -> Found:
        """`nearest` for each query. among: the only rows to search, distinct and in order."""
        require_count(k)
        size = queries.shape[0]
        exclude = exclude or [()] * size
        step = max(1, min(BATCH_QUERIES, _QUERY_CELLS // self._matrix.columns))
        batches = [
            self._search(unit(dense(queries[n : n + step])), k, exclude[n : n + step], among)
            for n in range(0, size, step)
        ]
        asked, rows, cosines = Found.joined(batches, step)
        return Found(asked, rows, clipped(cosines))

    def _search(
        self,
        queries: np.ndarray,
        k: int,
        exclude: Sequence[Sequence[int]],
        among: np.ndarray | None,
    ) -> Found:
        """`nearest_each` for one batch of unit queries."""
        best = Best(k, exclude)
        for start, cosines in self._blocks(queries, among):
            best.add(start, cosines)
        return best.result()

    def _blocks(
        self, queries: np.ndarray, among: np.ndarray | None
    ) -> Iterator[tuple[int | np.ndarray, np.ndarray]]:
        """Cosines with unit queries, as (rows, queries), each block with its rows or the first."""
        if among is None:
            return self._scanned(queries, self.scales)
        if len(among) <= _GATHERED_SHARE * len(self._matrix):
            return self._gathered(queries, among)
        scales = np.full(len(self._matrix), np.nan, np.float32)
        scales[among] = self.scales[among]
        return self._scanned(queries, scales)

    def _gathered(
        self, queries: np.ndarray, among: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        step = max(1, BLOCK_CELLS // max(queries.shape))
        for first in range(0, len(among), step):
            block = self._matrix.take(rows := among[first : first + step])
            yield rows, block @ queries.T * scales_of(block)[:, None]

    def _scanned(self, queries: np.ndarray, scales: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        if len(queries) == 1:
            cosines = with_one(self._matrix, queries[0])
            cosines *= scales
            yield 0, cosines[:, None]
            return
        columns, step = np.ascontiguousarray(queries.T), max(1, BLOCK_CELLS // len(queries))
        for start, part in self._matrix.blocks():
            for row in range(0, part.shape[0], step):
                block = part if part.shape[0] <= step else part[row : row + step]
                own = scales[start + row :][: block.shape[0], None]
                # Whichever is the smaller is scaled: the vectors or their products.
                if not self._matrix.sparse and len(queries) > self._matrix.columns:
                    yield start + row, (block * own) @ columns
                else:
                    cosines = block @ columns
                    cosines *= own
                    yield start + row, cosines
