"""A counted table, laid out as tries in this machine's cache when they are first needed.

Each trie has the contexts that start with a range of symbols. Only one is mapped at a time, so
neither memory nor the wait for a first answer follows the size of the table.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from semdist.language.counting import Events, part_name
from semdist.language.trie import Trie
from semdist.pipeline.ranges import run_starts
from semdist.store.artifact import Artifact

# About 90 MB. A trie is larger only if one symbol starts more rows than this.
TRIE_ROWS = 4_000_000
# A file is the bounds of a trie's arrays, and then those, all in cells of 8 bytes.
_TYPES = np.int64, np.int64, np.float64, np.int64, np.float64
_HEADER = len(_TYPES) + 1


class Backoff:
    """A stored table of back-off probabilities.

    closed: whether an outcome that never follows the first context symbol is impossible after it.
    """

    def __init__(self, artifact: Artifact, table: str, *, closed: bool = False) -> None:
        self._folder = artifact.folder
        self._table = table
        self._closed = closed
        self.size: int = artifact.info[table]["size"]
        self.outcomes: int = artifact.info[table]["outcomes"]
        self.levels = artifact.info[table]["levels"]
        self.depth = len(self.levels) - 1

    def whole(self) -> Trie:
        return self._trie(0, self.size)

    def tries(self, contexts: np.ndarray) -> Iterator[tuple[np.ndarray, Trie]]:
        """Groups of contexts (k, n), as their indices and the trie that has them."""
        firsts = contexts[0] if len(contexts) else np.zeros(contexts.shape[1])
        ranges = np.searchsorted(self._bounds, firsts, side="right") - 1
        for number in np.unique(ranges):
            yield np.flatnonzero(ranges == number), self._trie(*self._bounds[number : number + 2])

    def probabilities(self, contexts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """float64 (n,), of outcomes (n,) after contexts (k, n)."""
        result = np.empty(len(outcomes))
        for indices, trie in self.tries(contexts):
            result[indices] = trie.probabilities(contexts[:, indices], outcomes[indices])
        return result

    def rests(self, contexts: np.ndarray) -> np.ndarray:
        """float64 (n,): the back-off weight of each context (k, n)."""
        result = np.empty(contexts.shape[1])
        for indices, trie in self.tries(contexts):
            nodes = trie.find(contexts[:, indices])[-1]
            result[indices] = np.where(nodes >= 0, trie.rests[nodes], 1)
        return result

    def parts(self, level: int) -> Iterator[Events]:
        return (self._part(level, part) for part in range(self.levels[level]["parts"]))

    def _part(self, level: int, part: int) -> Events:
        table = self._folder.read_table(part_name(self._table, level, part))
        *columns, counts = (column.to_numpy() for column in table.columns)
        return Events(columns, counts)

    def _first(self, level: int, part: int) -> int:
        """The lowest c1 in this part and those after it."""
        for later in range(part, self.levels[level]["parts"]):
            if len(table := self._folder.read_table(part_name(self._table, level, later), ["c1"])):
                return table["c1"][0].as_py()
        return self.size

    @cached_property
    def _bounds(self) -> list[int]:
        """The symbols at which tries start. Each part of level 1 has about as many events."""
        count = sum(level["rows"] for level in self.levels[1:]) // TRIE_ROWS + 1
        parts = {self.levels[1]["parts"] * n // count for n in range(1, count)} - {0}
        return sorted({0, self.size, *(self._first(1, part) for part in parts)})

    def _trie(self, low: int, high: int) -> Trie:
        lay_out = partial(self._lay_out, low, high)
        return self._map(self._folder.derived(f"{self._table}-{low}-{high}.trie", lay_out))

    def _map(self, path: Path) -> Trie:
        cells = np.asarray(np.memmap(path, np.int64, "r"))
        spans = zip(pairwise(cells[:_HEADER]), _TYPES, strict=True)
        nodes, starts, rests, keys, shares = (cells[a:b].view(dtype) for (a, b), dtype in spans)
        return Trie(nodes, starts, rests, keys, shares, self.size)

    def _rows(self, low: int, high: int) -> Iterator[tuple[int, Events]]:
        """Level by level and part by part, the rows whose c1 is in a range."""
        for level in range(1, self.depth + 1):
            parts, first = range(self.levels[level]["parts"]), partial(self._first, level)
            start, end = (bisect_left(parts, symbol, key=first) for symbol in (low, high))
            for part in parts[max(start - 1, 0) : end]:
                rows = self._part(level, part)
                yield level, rows.where(slice(*np.searchsorted(rows.columns[0], [low, high])))

    def _discount(self, level: int, rows: Events) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each context starts, each one's rest, and each row's share."""
        starts = run_starts(rows.columns[:-1], len(rows.counts))
        taken = np.array([0, *self.levels[level]["discounts"]])[np.minimum(rows.counts, 3)]
        if self._closed and level == 1:
            taken[:] = 0
        totals = np.add.reduceat(rows.counts, starts)
        shares = (rows.counts - taken) / np.repeat(totals, np.diff(starts, append=len(taken)))
        return starts, np.add.reduceat(taken, starts) / totals, shares

    def _lay_out(self, low: int, high: int, path: Path) -> None:
        """Holds one part at a time, and so reads them twice: first for their sizes."""
        nodes, keys = 1, self.outcomes
        for _, rows in self._rows(low, high):
            nodes += len(run_starts(rows.columns[:-1], len(rows.counts)))
            keys += len(rows.counts)
        bounds = np.cumsum([_HEADER, nodes, nodes + 1, nodes, keys, keys], dtype=np.int64)
        filled = [0] * len(_TYPES)
        with path.open("wb", buffering=0) as file:

            def append(*arrays: Any) -> None:
                for n, array in enumerate(arrays):
                    file.seek(8 * (bounds[n] + filled[n]))
                    np.asarray(array, _TYPES[n]).tofile(file)
                    filled[n] += len(array)

            bounds.tofile(file)
            file.truncate(8 * bounds[-1])
            (rows,) = self.parts(0)
            _, (rest,), shares = self._discount(0, rows)
            root = np.full(self.outcomes, rest / self.outcomes)
            root[rows.columns[-1]] += shares
            append([-1], [0], [0], np.arange(self.outcomes), root)
            for level, rows in self._rows(low, high):
                starts, rests, shares = self._discount(level, rows)
                contexts = np.array([column[starts] for column in rows.columns[:-1]])
                trie = self._map(path)
                parents = trie._replace(nodes=trie.nodes[: filled[0]]).find(contexts[:-1])[-1]
                node_keys = filled[0] + np.arange(len(starts))
                node_keys = np.repeat(node_keys * self.size, np.diff(starts, append=len(shares)))
                added = parents * self.size + contexts[-1]
                append(added, filled[3] + starts, rests, node_keys + rows.columns[-1], shares)
            append([], [filled[3]])
