"""Kneser-Ney's counts of outcomes after ever longer contexts, made on the cluster.

An event is a context c1 ... ck, most telling symbol first, and an outcome. Level k holds how often
each event occurs. A lower level holds in how many longer contexts it does, and where a context
ends early, in ABSENT, it holds the plain count.

Events that share c1 and c2 meet in one task, which can then count every level from 2 up alone. So
a frequent c1 is spread over several tasks, and only level 1 takes a second shuffle.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from semdist.corpus.training import Shard, batched
from semdist.language.trie import ABSENT
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import run_starts
from semdist.pipeline.shuffle import Piece, Shuffle
from semdist.store.artifact import Json

# A task holds about this many symbols at a time, and 20 bytes for each.
TASK_SYMBOLS = 8_000_000
# KenLM's discounts, for counts of 1, 2, and 3 or more.
FALLBACK_DISCOUNTS = [0.5, 1.0, 1.5]

Columns = list[np.ndarray]


class Events(NamedTuple):
    """Distinct, sorted events with their counts. columns: int32, context and then outcome."""

    columns: Columns
    counts: np.ndarray

    def where(self, kept: np.ndarray | slice) -> "Events":
        return Events([column[kept] for column in self.columns], self.counts[kept])


def part_name(table: str, level: int, part: int) -> str:
    return f"{table}/{level + 1}/{part:05}.parquet"


def add_up(columns: Columns, counts: np.ndarray | None, size: int) -> Events:
    """Sort rows of symbols from ABSENT up to `size`, and add the counts of equal ones."""
    keys, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        if span * (size + 1) >= 2**63:
            # Ranks sort as the keys do, and leave room for more columns.
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys *= size + 1
        keys += column
        span *= size + 1
    order = np.argsort(keys)
    starts = run_starts([keys[order]], len(keys))
    if counts is None:
        sums = np.diff(starts, append=len(keys))
    else:
        sums = np.add.reduceat(counts[order], starts)
    firsts = order[starts]
    return Events([column[firsts] for column in columns], sums)


def estimate_discounts(rare: Sequence[int]) -> list[float] | None:
    """Equation 26 of Chen and Goodman (1998), from how many rows have the counts 1 to 4.

    None if there are too few rows for that.
    """
    if not all(rare[:3]):
        return None
    y = rare[0] / (rare[0] + 2 * rare[1])
    discounts = [n - (n + 1) * y * rare[n] / rare[n - 1] for n in (1, 2, 3)]
    return discounts if min(discounts) > 0 else None


@dataclass(frozen=True)
class EventCounter:
    """Counts one table of events.

    table: its folder. events: a shard's, as `depth` columns of context and one of outcomes.
    size: above every symbol. outcomes: above every outcome. per_word: about how many events.
    """

    table: str
    events: Callable[[Shard], Columns]
    depth: int
    size: int
    outcomes: int
    per_word: float = 1.0

    def run(self, job: Job, shards: list[Shard]) -> Json:
        """Write the table, and return what `Backoff` needs to know of it."""
        words = TASK_SYMBOLS / (max(self.depth, 2) + 1) / self.per_word
        groups = batched(shards, words)
        ranges = int(np.ceil(sum(shard.words for shard in shards) / words))
        largest = max(shards, key=lambda shard: shard.words)
        bounds = job.call(f"sample {self.table}", partial(self._sample, ranges), largest)
        firsts = sorted({bound // (self.size + 1) for bound in bounds[:-1]})
        spans = list(pairwise([*firsts, self.size]))
        counted, _ = job.shuffle(f"count {self.table}", partial(self._count, bounds), groups)
        shortened, upper = job.shuffle(
            f"add {self.table}", partial(self._upper, counted, spans), range(len(bounds) - 1)
        )
        outcomes, lower = job.shuffle(
            f"shorten {self.table}", partial(self._lower, shortened, bounds), spans
        )
        root = job.call(f"total {self.table}", partial(self._root, outcomes), 0)
        levels = [[root], lower, *zip(*upper, strict=True)][: self.depth + 1]
        return {
            "size": self.size,
            "outcomes": self.outcomes,
            "levels": [_describe(parts) for parts in levels],
        }

    def _read(self, shards: Iterable[Shard]) -> Columns:
        columns = [np.concatenate(c) for c in zip(*map(self.events, shards), strict=True)]
        if self.depth == 0:
            columns.insert(0, np.full_like(columns[0], ABSENT))
        if self.depth <= 1:
            columns.insert(1, np.full_like(columns[0], ABSENT))
        return columns

    def _routes(self, columns: Columns) -> np.ndarray:
        return columns[0].astype(np.int64) * (self.size + 1) + columns[1] + 1

    def _sample(self, ranges: int, task: Task, shard: Shard) -> list[int]:
        routes = np.sort(self._routes(self._read([shard])))
        inner = routes[len(routes) * np.arange(1, ranges) // ranges] if len(routes) else routes
        return sorted({-self.size - 1, *inner.tolist(), self.size * (self.size + 1)})

    def _count(self, bounds: list[int], task: Task, shards: list[Shard]) -> Iterator[Piece]:
        rows = add_up(self._read(shards), None, self.size)
        cuts = np.searchsorted(self._routes(rows.columns), bounds)
        return (_named(rows.where(slice(a, b))) for a, b in pairwise(cuts))

    def _merge(self, pieces: Iterable[Columns]) -> Events:
        """Add pieces up whenever they fill a task, however many there are."""
        held: list[Columns] = []
        waiting = 0
        for piece in pieces:
            if waiting > TASK_SYMBOLS:
                *columns, counts = map(np.concatenate, zip(*held, strict=True))
                rows = add_up(columns, counts, self.size)
                held, waiting = [[*rows.columns, rows.counts]], 0
            held.append(piece)
            waiting += len(piece[0]) * (len(piece) - 1)
        *columns, counts = map(np.concatenate, zip(*held, strict=True))
        del held
        return add_up(columns, counts, self.size)

    def _upper(
        self, counted: Shuffle, spans: list[tuple[int, int]], task: Task, part: int
    ) -> Generator[Piece, None, list[Json]]:
        """Write a range's levels from 2 up, and send level 1 on to the spans of c1."""
        rows = self._merge(counted.arrays(part))
        written = []
        for level in range(max(self.depth, 2), 1, -1):
            written.append(self._write(task, level, rows))
            rows = self._shorten(rows)
        for span in spans:
            yield _named(rows.where(slice(*np.searchsorted(rows.columns[0], span))))
        return written[::-1]

    def _lower(
        self, shortened: Shuffle, bounds: list[int], task: Task, span: tuple[int, int]
    ) -> Generator[Piece, None, Json]:
        """Write a span's level 1, and send level 0 on to a single reducer."""
        low, high = (symbol * (self.size + 1) for symbol in span)
        overlapping = [n for n, (a, b) in enumerate(pairwise(bounds)) if a < high and b > low]
        rows = self._merge(shortened.arrays(task.index, overlapping))
        yield _named(self._shorten(rows))
        return self._write(task, 1, rows)

    def _root(self, outcomes: Shuffle, task: Task, part: int) -> Json:
        return self._write(task, 0, self._merge(outcomes.arrays(part)))

    def _shorten(self, rows: Events) -> Events:
        *shorter, last, outcomes = rows.columns
        return add_up([*shorter, outcomes], np.where(last == ABSENT, rows.counts, 1), self.size)

    def _write(self, task: Task, level: int, rows: Events) -> Json:
        if level > self.depth:
            return {}
        if level:
            rows = rows.where(rows.columns[-2] != ABSENT)
        task.out.write_table(
            part_name(self.table, level, task.index),
            pa.table(_named(rows)),
            use_dictionary=False,
            column_encoding="DELTA_BINARY_PACKED",
        )
        return {
            "rows": len(rows.counts),
            "contexts": len(run_starts(rows.columns[:-1], len(rows.counts))),
            "rare": np.bincount(np.minimum(rows.counts, 5), minlength=6)[1:5].tolist(),
        }


def _named(rows: Events) -> dict[str, np.ndarray]:
    context = {f"c{n}": column for n, column in enumerate(rows.columns[:-1], 1)}
    return {**context, "outcome": rows.columns[-1], "count": rows.counts}


def _describe(parts: Sequence[Json]) -> Json:
    discounts = estimate_discounts(np.sum([part["rare"] for part in parts], axis=0).tolist())
    return {
        "parts": len(parts),
        "rows": sum(part["rows"] for part in parts),
        "contexts": sum(part["contexts"] for part in parts),
        "discounts": discounts or FALLBACK_DISCOUNTS,
        "fallback": discounts is None,
    }
