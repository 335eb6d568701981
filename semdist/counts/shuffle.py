"""Counting on the cluster: map over shards, then add up by range of words."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from semdist.corpus.training import Shard, batched, training_shards
from semdist.counts.contexts import Contexts, Extent
from semdist.errors import SemdistError
from semdist.pipeline import cost
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.shuffle import Piece, Shuffle
from semdist.pipeline.tally import Tally
from semdist.store.folder import Folder
from semdist.store.matrix import Rows
from semdist.store.words import read_column

TASK_PAIRS = 85_000_000
RANGE_CELLS = 8_000_000
RANGE_WORDS = 32_768
MAX_COLUMNS = 2**26
# With more ranges than this, the Python around each piece would keep threads waiting for the GIL.
THREADED_RANGES = 64


class Cells(NamedTuple):
    """The non-zero counts of words `start` up to `stop`, sorted by word and then context."""

    start: int
    stop: int
    word: np.ndarray
    context: np.ndarray
    counts: np.ndarray


class Counted(NamedTuple):
    """The bounds of the ranges of words, what was written for each, and what was left out."""

    bounds: list[int]
    written: list[Any]
    columns: int
    tally: Tally


def count_pairs(job: Job, contexts: Contexts, write: Callable[[Task, Cells], Any]) -> Counted:
    """Count the training text, and hand each range's cells to `write` on a worker."""
    vocabulary = job.inputs["vocabulary"]
    size = contexts.survey(job)
    require_columns(job.name, size.columns)
    if vocabulary.info["words"] * size.reach * contexts.scale >= 2**63:
        raise SemdistError(f"[{job.name}]: the total would pass 2⁶³. Use a narrower window.")
    bounds = job.call("cut", partial(_cut_ranges, size), vocabulary.folder)
    job.releases_gil = len(bounds) <= THREADED_RANGES
    groups = batched(training_shards(job.inputs), TASK_PAIRS / max(size.reach, contexts.token_cost))
    count = partial(_count, contexts, bounds, size.columns)
    counted, tallies = job.shuffle("count", count, groups)
    add = partial(_add, counted, size.columns, write)
    written = job.map("add rows", add, list(pairwise(bounds)))
    return Counted(bounds, written, size.columns, Tally.sum(tallies))


def require_columns(name: str, columns: float) -> None:
    if columns > MAX_COLUMNS:
        raise SemdistError(
            f"[{name}] would have {columns:,.0f} contexts, and the limit is "
            f"{MAX_COLUMNS:,}. Use fewer positions, a smaller vocabulary or fewer documents."
        )


def counting_cost(text: cost.Size, reach: float, columns: float, exact: bool = False) -> cost.Cost:
    """For a plan. text: the vocabulary's size. reach: a word's contexts each time it occurs.

    exact: whether the number of `columns` follows for certain from the vocabulary.
    """
    pairs = text.words * reach
    # In English, 160M pairs fill 27M cells, and 650M fill 78M.
    size = text.matrix(text.rows, columns, min(pairs, 23 * pairs**0.74), exact)
    return cost.Cost(
        size,
        1e-7 * text.words + 4e-8 * pairs,
        pairs / TASK_PAIRS,
        stored=1.6 * size.cells,
        scratch=1.5 * pairs,
        remedy="narrow its window, set `sample`, or lower [corpus] max_words",
    )


def _cut_ranges(size: Extent, task: Task, vocabulary: Folder) -> list[int]:
    counts = read_column(vocabulary, "count")
    # A row has at most one cell for each of its pairs, and at most one for each context.
    cells = np.minimum(counts * size.reach, size.columns)
    return cut(np.maximum(cells, RANGE_CELLS / RANGE_WORDS), RANGE_CELLS)


def _count(
    contexts: Contexts, bounds: list[int], columns: int, task: Task, shards: list[Shard]
) -> Generator[Piece, None, Tally]:
    tally = Tally()
    rows_of = contexts.of_words(shards, (bounds[-1], columns), tally)
    for start, stop in pairwise(bounds):
        yield as_piece(rows_of(start, stop))
    return tally


def as_piece(rows: Rows) -> Piece:
    """Rows of counts for `add_up`. The counts go as the bytes of the narrowest type that fits."""
    narrow = rows.data.astype(np.min_scalar_type(rows.data.max(initial=0)))
    contexts, ends = (np.asarray(array, np.int32) for array in (rows.indices, rows.indptr))
    return {"count": narrow.view(np.uint8), "context": contexts, "end": ends}


def add_up(counted: Shuffle, part: int, columns: int) -> Rows:
    """The sum of the rows that a reducer was sent."""
    return _sum_by_halves(counted.arrays(part), counted.senders, columns)


def _sum_by_halves(pieces: Iterator[list[np.ndarray]], number: int, columns: int) -> Rows:
    """Add the next `number` pieces. Only a few partial sums are in memory, however many."""
    from scipy.sparse import csr_array

    if half := number // 2:
        first = _sum_by_halves(pieces, half, columns)
        return first + _sum_by_halves(pieces, number - half, columns)
    data, contexts, ends = next(pieces)
    width = len(data) // len(contexts) if len(contexts) else 1
    counts = data.view(f"u{width}").astype(np.int64)
    return csr_array((counts, contexts, ends), shape=(len(ends) - 1, columns))


def _add(
    counted: Shuffle,
    columns: int,
    write: Callable[[Task, Cells], Any],
    task: Task,
    words: tuple[int, int],
) -> Any:
    rows = add_up(counted, task.index, columns)
    word = np.repeat(np.arange(*words, dtype=np.int32), np.diff(rows.indptr))
    return write(task, Cells(*words, word, rows.indices, rows.data))
