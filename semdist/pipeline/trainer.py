"""A model that is trained by block rotation, and how one task trains its tiles on threads.

A model is cut into P row blocks and P column blocks, and its training data into the P² tiles where
they meet. In step s, row block i meets column block i XOR s. For P = 4, the tiles' steps are:

    0 1 2 3
    1 0 3 2
    2 3 0 1
    3 2 1 0

The tiles of a step share no parameter, so nothing is merged (stratified SGD; Gemulla et al. 2011).
A tile waits only for the tiles before it in its row and its column, and any order that keeps to
this gives the same bytes. A sweep is P steps. A round loads the blocks, runs some sweeps and saves
a checkpoint.

A task holds a group of neighbouring blocks of each side. The groups follow the same schedule, as
the quarters above do, and each block still meets its partners in the same order.
"""

import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import log2
from typing import Annotated, Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from semdist.pipeline import threads
from semdist.pipeline.placement import Demand
from semdist.pipeline.tile_data import TileData
from semdist.store.artifact import Json
from semdist.store.folder import Folder

R = TypeVar("R")
C = TypeVar("C")

MAX_PARTITIONS = 256
# A task reads this many squares of tiles at once, ahead of its threads.
_READERS = 2


def _power_of_two(value: int) -> int:
    if value & (value - 1):
        raise ValueError(f"{value} is not a power of two, such as 4 or 32.")
    return value


Partitions = Annotated[int, Field(ge=1, le=MAX_PARTITIONS), AfterValidator(_power_of_two)]


def partitions_for(work: float, per_tile: float) -> int:
    """The power of two P at which each of the P² tiles has about `per_tile` of `work`."""
    return min(2 ** max(0, round(log2(max(work, 1) / per_tile) / 2)), MAX_PARTITIONS)


class Tile(NamedTuple):
    """Where and when a row meets a column: two blocks, or else the two groups of a task.

    `step` counts from 0 through all the sweeps of the round.
    """

    round: int
    step: int
    row: int
    column: int


@dataclass(frozen=True)
class Trainer(ABC, Generic[R, C]):
    """A model that `rotate` trains. It is sent with every task, so it holds settings and paths.

    R and C are its types for one row block and for one column block.

    scratch: the job's scratch folder.
    partitions: P, the number of blocks of each side. It decides the bytes.
    groups: how many groups the blocks formed in each round so far. It must decide no byte.
    spills: whether this round's workers are short of memory for the blocks.
    attempt: tells this run's files from those that a killed run left unflushed.
    """

    scratch: Folder
    partitions: int
    groups: tuple[int, ...] = field(default=(), kw_only=True)
    spills: bool = field(default=False, kw_only=True)
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex, kw_only=True)

    @abstractmethod
    def demand(self, round: int) -> Demand:
        """The time and the memory that the round needs."""

    @abstractmethod
    def load(self, round: int, group: int) -> tuple[list[R], list[C]]:
        """The row blocks and the column blocks of a group, as the round starts."""

    @abstractmethod
    def copy(self, row: R, column: C) -> tuple[R, C]:
        """Blocks that `train` may change, while these stay as they are for a retry."""

    @abstractmethod
    def train(self, tile: Tile, row: R, column: C, records: np.ndarray) -> tuple[R, C]:
        """Train one tile, in place or not, and return its blocks. Threads call this side by side.

        records: the tile's share of `data`, as uint32, which it may change too.
        """

    @abstractmethod
    def save(self, last: Tile, rows: list[R], columns: list[C]) -> Any:
        """Write the groups of one of a round's last tasks to `checkpoint`. Returns small JSON."""

    def data(self, round: int) -> TileData | None:
        """What the round's tiles are trained on, unless the blocks hold that."""
        return None

    def prepare(self, round: int, index: int, item: Any) -> Any:
        """Write the data for one of the round's items to `round_data(round)`; return statistics.

        It may run while the round before is still training, so it cannot use `groups`.
        """
        raise NotImplementedError

    def sweeps(self, round: int) -> int:
        return 1

    def is_durable(self, round: int) -> bool:
        """Whether the round's checkpoint is flushed to disk, so that a killed run resumes there."""
        return True

    def review(self, results: Sequence[Json]) -> str:
        """A few words for the progress bar on the rounds so far. To stop training, raise."""
        return ""

    def after(self, results: Sequence[Json]) -> Self:
        """This trainer, able to read the checkpoint of the last of these rounds."""
        return replace(self, groups=tuple(len(result["saved"]) for result in results))

    def checkpoint(self, round: int) -> Folder:
        """A killed run may have left files of this round for another number of groups."""
        folder = self.scratch / f"round-{round}" / f"groups-{self.groups[round]}"
        return folder if self.is_durable(round) else self._unflushed(folder)

    def round_data(self, round: int) -> Folder:
        return self._unflushed(self.scratch / f"round-data-{round}")

    def _unflushed(self, folder: Folder) -> Folder:
        """A crash may cut its files short, so each attempt has a folder of its own."""
        return replace(folder / self.attempt, durable=False)

    def blocks_in(self, round: int, group: int) -> range:
        size = self.partitions // self.groups[round]
        return range(group * size, (group + 1) * size)


def train_tiles(
    trainer: Trainer[R, C],
    task: Tile,
    rows: list[R],
    columns: list[C],
    *,
    alone: bool,
    report: Callable[[int], None] = lambda step: None,
) -> tuple[list[R], list[C]]:
    """Train a task's tiles on the worker's threads, each as soon as both its blocks are free.

    alone: whether the task is the whole round. It then runs all the sweeps, and changes the given
    blocks. Otherwise it runs one step of its groups, on a copy.
    report: is told each step that the first row begins.
    """
    size, lock = len(rows), threading.Lock()
    steps = size * (trainer.sweeps(task.round) if alone else 1)
    # How many steps each block has finished.
    row_steps, column_steps = [0] * size, [0] * size

    def queued(step: int, i: int) -> tuple[int, int, int]:
        """Earlier squares go first, so that the records of only a few are held at a time."""
        return squares.number(step, i), step, i

    def train(item: tuple[int, int, int]) -> list[tuple[int, int, int]]:
        _, step, i = item
        if not i:
            report(step)
        j = i ^ step % size
        tile = Tile(
            task.round, task.step * size + step, task.row * size + i, task.column * size + j
        )
        rows[i], columns[j] = trainer.train(tile, rows[i], columns[j], squares.take(step, i))
        step += 1
        with lock:
            row_steps[i] = column_steps[j] = step
            return [
                queued(step, row)
                for row in {i, j ^ step % size}
                if row_steps[row] == column_steps[row ^ step % size] == step < steps
            ]

    with threads.waiting(), ThreadPoolExecutor(_READERS) as readers:
        squares = _Squares(trainer.data(task.round), task, size, steps, readers)
        if not alone:
            copies = threads.map_in_threads(
                lambda i: trainer.copy(rows[i], columns[i]), range(size)
            )
            rows, columns = map(list, zip(*copies, strict=True))
            del copies
        threads.drain(train, [queued(0, i) for i in range(size)])
    return rows, columns


class _Squares:
    """A task's records, read in the background a square of tiles at a time, and dropped once used.

    A square is `side` rows in `side` steps. Squares are numbered by step, and then by row.
    """

    def __init__(
        self, data: TileData | None, task: Tile, size: int, steps: int, readers: ThreadPoolExecutor
    ) -> None:
        self._data, self._task, self._size, self._readers = data, task, size, readers
        self._side = data.square_side(size) if data else 1
        self._count = steps * size // self._side**2
        self._lock = threading.Lock()
        self._begun = 0
        self._reads: dict[int, Future[list[list[np.ndarray]]]] = {}
        self._tiles_left: dict[int, int] = {}
        self._read_through(0)

    def number(self, step: int, i: int) -> int:
        return step // self._side * (self._size // self._side) + i // self._side

    def take(self, step: int, i: int) -> np.ndarray:
        """The records of row i's tile in this step."""
        if not self._data:
            return np.empty(0, np.uint32)
        number = self.number(step, i)
        with self._lock:
            self._read_through(number + 1)
            read = self._reads[number]
            self._tiles_left[number] -= 1
            if not self._tiles_left[number]:
                del self._reads[number], self._tiles_left[number]
        if not read.done():
            with threads.waiting():
                read.result()
        return read.result()[i % self._side][(i ^ step) % self._side]

    def _read_through(self, last: int) -> None:
        (_, _, row, column), size, side = self._task, self._size, self._side
        while self._data and self._begun <= min(last, self._count - 1):
            read = threads.core()(self._data.read)
            step, i = (n * side for n in divmod(self._begun, size // side))
            corner = row * size + i, column * size + (i ^ step % size)
            self._reads[self._begun] = self._readers.submit(read, *corner, side)
            self._tiles_left[self._begun] = side**2
            self._begun += 1
