"""Probabilities from a counted table, by interpolated modified Kneser-Ney.

p(outcome | context) = share(context, outcome) + rest(context) p(outcome | shorter context)
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from semdist.language.counting import ABSENT, Rows, part_name, run_starts
from semdist.store import cache
from semdist.store.artifact import Artifact


class Trie(NamedTuple):
    """The contexts as nodes, level by level. Node 0 is the empty context, and has every outcome.

    nodes: int64, rising; parent node * size + the symbol that the node adds.
    starts: int64 (nodes + 1,), each node's span in `keys`. rests: float64, for each node.
    keys: int64, rising; node * size + outcome. shares: float64, for each key.
    """

    nodes: np.ndarray
    starts: np.ndarray
    rests: np.ndarray
    keys: np.ndarray
    shares: np.ndarray


_TYPES = np.int64, np.int64, np.float64, np.int64, np.float64


class Backoff:
    """One table of an artifact. Its trie is laid out once on each machine, and then mapped.

    closed: whether an outcome that never follows c1 is impossible after it.
    """

    def __init__(self, artifact: Artifact, table: str, *, closed: bool = False) -> None:
        self._folder = artifact.folder
        self._table = table
        self._closed = closed
        self.size: int = artifact.info[table]["size"]
        self.outcomes: int = artifact.info[table]["outcomes"]
        self.levels = artifact.info[table]["levels"]
        self.depth = len(self.levels) - 1
        nodes = 1 + sum(level["contexts"] for level in self.levels[1:])
        keys = self.outcomes + sum(level["rows"] for level in self.levels[1:])
        self._bounds = np.cumsum([0, nodes, nodes + 1, nodes, keys, keys]).tolist()

    @cached_property
    def trie(self) -> Trie:
        folder = self._folder
        return self._map(
            cache.file(folder.url, folder.digest, f"{self._table}.trie", self._lay_out)
        )

    def parts(self, level: int) -> Iterator[Rows]:
        for part in range(self.levels[level]["parts"]):
            table = self._folder.read_table(part_name(self._table, level, part))
            *columns, counts = (column.to_numpy() for column in table.columns)
            yield Rows(columns, counts)

    def find(self, contexts: np.ndarray) -> np.ndarray:
        """int64 (k + 1, n): the nodes of the first 0 to k symbols of contexts (k, n), or -1."""
        return _find(self.trie.nodes, self.size, contexts)

    def probabilities(self, contexts: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """float64 (n,), of outcomes (n,) after contexts (k, n)."""
        trie = self.trie
        result = trie.shares[outcomes]
        for nodes in self.find(contexts)[1:]:
            seen = np.flatnonzero(nodes >= 0)
            places = _places(trie.keys, nodes[seen] * self.size + outcomes[seen])
            result[seen] *= trie.rests[nodes[seen]]
            result[seen] += np.where(places >= 0, trie.shares[places], 0)
        return result

    def mixtures(self, contexts: np.ndarray) -> tuple[Any, np.ndarray]:
        """Each context's distribution as a sum of nodes' shares: `weights @ self.shares(nodes)`.

        Returns weights, sparse (n, distinct nodes), and those nodes.
        """
        from scipy.sparse import csr_array

        found = self.find(contexts).T
        seen = found >= 0
        rests = np.where(seen, self.trie.rests[found], 1)
        weights = np.ones(found.shape)
        weights[:, :-1] = np.cumprod(rests[:, :0:-1], axis=1)[:, ::-1]
        nodes, columns = np.unique(found[seen], return_inverse=True)
        starts = np.append(0, np.cumsum(seen.sum(axis=1)))
        return csr_array((weights[seen], columns, starts), (len(found), len(nodes))), nodes

    def shares(self, nodes: np.ndarray) -> Any:
        """Sparse float64 (nodes, outcomes)."""
        from scipy.sparse import csr_array

        trie = self.trie
        firsts = trie.starts[nodes]
        lengths = trie.starts[nodes + 1] - firsts
        starts = np.append(0, np.cumsum(lengths))
        places = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
        outcomes = trie.keys[places] - np.repeat(nodes * self.size, lengths)
        return csr_array((trie.shares[places], outcomes, starts), (len(nodes), self.outcomes))

    def distributions(self, contexts: np.ndarray) -> np.ndarray:
        """float64 (n, outcomes), after contexts (k, n)."""
        weights, nodes = self.mixtures(contexts)
        return (weights @ self.shares(nodes)).toarray()

    def _map(self, path: Path) -> Trie:
        cells = np.asarray(np.memmap(path, np.int64, "r"))
        spans = zip(self._bounds, self._bounds[1:], _TYPES, strict=False)
        return Trie(*(cells[first:end].view(dtype) for first, end, dtype in spans))

    def _discount(self, level: int, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each context starts, each one's rest, and each row's share."""
        starts = run_starts(rows.columns[:-1], len(rows.counts))
        taken = np.array([0, *self.levels[level]["discounts"]])[np.minimum(rows.counts, 3)]
        if self._closed and level == 1:
            taken[:] = 0
        totals = np.add.reduceat(rows.counts, starts)
        shares = (rows.counts - taken) / np.repeat(totals, np.diff(starts, append=len(taken)))
        return starts, np.add.reduceat(taken, starts) / totals, shares

    def _lay_out(self, path: Path) -> None:
        """Holds one part at a time."""
        filled = [0] * len(_TYPES)
        with path.open("wb", buffering=0) as file:

            def append(*arrays: Any) -> None:
                for n, array in enumerate(arrays):
                    file.seek(8 * (self._bounds[n] + filled[n]))
                    np.asarray(array, _TYPES[n]).tofile(file)
                    filled[n] += len(array)

            file.truncate(8 * self._bounds[-1])
            (rows,) = self.parts(0)
            _, (rest,), shares = self._discount(0, rows)
            root = np.full(self.outcomes, rest / self.outcomes)
            root[rows.columns[-1]] += shares
            append([-1], [0], [0], np.arange(self.outcomes), root)
            for level in range(1, self.depth + 1):
                shorter = self._map(path).nodes[: filled[0]]
                for rows in self.parts(level):
                    starts, rests, shares = self._discount(level, rows)
                    contexts = np.array([column[starts] for column in rows.columns[:-1]])
                    parents = _find(shorter, self.size, contexts[:-1])[-1]
                    own = filled[0] + np.arange(len(starts))
                    keys = np.repeat(own * self.size, np.diff(starts, append=len(shares)))
                    keys += rows.columns[-1]
                    append(
                        parents * self.size + contexts[-1], filled[3] + starts, rests, keys, shares
                    )
            append([], [filled[3]])


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of `wanted` is among rising keys, or -1."""
    # In order, the searches share their way through the file.
    order = np.argsort(wanted)
    places = np.empty(len(wanted), np.int64)
    places[order] = np.minimum(np.searchsorted(keys, wanted[order]), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


def _find(nodes: np.ndarray, size: int, contexts: np.ndarray) -> np.ndarray:
    found = np.full((len(contexts) + 1, contexts.shape[1]), -1, np.int64)
    found[0] = 0
    for level, symbols in enumerate(contexts):
        alive = np.flatnonzero((found[level] >= 0) & (symbols != ABSENT))
        found[level + 1, alive] = _places(nodes, found[level, alive] * size + symbols[alive])
    return found
