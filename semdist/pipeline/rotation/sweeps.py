"""One worker's share of a round: its rows' tiles, each trained as soon as its column is there."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from math import inf
from typing import Any

import numpy as np

from semdist.pipeline import threads
from semdist.pipeline.executor import Link
from semdist.pipeline.rotation.pace import Reporter
from semdist.pipeline.rotation.shelf import Packed, Shelf
from semdist.pipeline.tile_data import TileData
from semdist.pipeline.trainer import Tile, Trainer

_ROW, _COLUMN = 0, 1
# A task reads at most this many squares of tiles ahead of its threads.
_READERS = 3
# A tile that can be trained: its square's number, its step, and its row's place in the task.
_Ready = tuple[int, int, int]


def train_round(
    trainer: Trainer[Any, Any], round: int, owners: Sequence[int], link: Link
) -> list[Any]:
    """Load, train and save the groups of one member of a gang. Returns the results of `save`.

    owners: the member that holds each group's rows. The blocks are changed in place, since a retry
    loads the checkpoint again.
    """
    groups = [group for group, owner in enumerate(owners) if owner == link.member]
    limit = 2 * trainer.partitions // len(owners) if trainer.spills else inf
    each: Any = map if trainer.spills else threads.map_in_threads
    with closing(Shelf(limit)) as shelf:
        share = _Share(trainer, round, owners, link, shelf)
        with closing(share.squares):
            link.listen(share.receive, share.backlog.fail)
            list(each(share.load, groups))
            share.backlog.drain(share.train, len(share.rows))
        return list(each(share.save, groups))


class _Share:
    """A task's blocks, how many steps each has finished, and the tiles that are ready."""

    def __init__(
        self,
        trainer: Trainer[Any, Any],
        round: int,
        owners: Sequence[int],
        link: Link,
        shelf: Shelf,
    ) -> None:
        self._trainer, self._round, self._link, self._shelf = trainer, round, link, shelf
        self._groups, size = len(owners), trainer.partitions // len(owners)
        self._owners = [owner for owner in owners for _ in range(size)]
        first = self._owners.index(link.member)
        rows = range(first, first + self._owners.count(link.member))
        # A member's first rows free the columns that its partner's last rows need next. If the two
        # work in opposite orders, those columns travel while both train their other rows.
        self.rows = rows[::-1] if link.member % 2 else rows
        self._steps = trainer.sweeps(round) * trainer.partitions
        self._lock = threading.Lock()
        self._finished: tuple[dict[int, int], dict[int, int]] = {}, {}
        self._report = Reporter(trainer.reports(round))
        self.backlog = threads.Backlog(len(rows) * self._steps)
        self.squares = _Squares(trainer.data(round), self.rows, size, self._steps)

    def load(self, group: int) -> None:
        numbers = self._trainer.blocks_in(self._round, group)
        for side, blocks in enumerate(self._trainer.load(self._round, group)):
            for number, block in zip(numbers, blocks, strict=True):
                self.backlog.add(self._shelve(side, number, block, 0))

    def receive(self, message: tuple[int, Packed, int]) -> None:
        self.backlog.add(self._shelve(_COLUMN, *message))

    def train(self, ready: _Ready) -> list[_Ready]:
        """Train one tile, and pass its column on. Returns the tiles that this makes ready."""
        _, step, place = ready
        partitions, i = self._trainer.partitions, self.rows[place]
        j = i ^ step % partitions
        if not i:
            self._report(step)
        records = self.squares.take(step, place)
        blocks = self._shelf.take((_ROW, i)), self._shelf.take((_COLUMN, j))
        row, column = self._trainer.train(Tile(self._round, step, i, j), *blocks, records)
        step += 1
        released, owner = self._shelve(_ROW, i, row, step), self._owners[j ^ step % partitions]
        if owner == self._link.member or step == self._steps:
            return released + self._shelve(_COLUMN, j, column, step)
        self._link.send(owner, (j, Packed.of(column), step))
        return released

    def save(self, group: int) -> Any:
        """The last step leaves each group of rows with the opposite group of columns."""
        last = Tile(self._round, self._steps - 1, group, self._groups - 1 - group)
        rows, columns = (
            [self._shelf.take((side, n)) for n in self._trainer.blocks_in(self._round, number)]
            for side, number in ((_ROW, last.row), (_COLUMN, last.column))
        )
        return self._trainer.save(last, rows, columns)

    def _shelve(self, side: int, number: int, block: Any, step: int) -> list[_Ready]:
        """Put away a block that waits for this step. Returns its tile, if the other is waiting."""
        self._shelf.put((side, number), block)
        other = number ^ step % self._trainer.partitions
        with self._lock:
            self._finished[side][number] = step
            if not self._finished[1 - side].get(other) == step < self._steps:
                return []
        place = self.rows.index(other if side == _COLUMN else number)
        return [(self.squares.number(step, place), step, place)]


class _Squares:
    """A task's records, read in the background a square of tiles at a time, and dropped once used.

    A square is `side` rows in `side` steps. Earlier squares are trained first, so that few are held
    at a time. They are numbered group by group, so that a worker which spills needs few blocks too.
    rows: the task's, in their order. size: how many form a group.
    """

    def __init__(self, data: TileData | None, rows: range, size: int, steps: int) -> None:
        self._data, self._rows, self._size = data, rows, size
        self._side = data.square_side(size) if data else 1
        self._ahead = min(_READERS, data.squares_ahead(self._side)) if data else 0
        # By the groups' steps, by group, and within the two groups by step and by row.
        self._shape = steps // size, len(rows) // size, size // self._side, size // self._side
        self._count = steps * len(rows) // self._side**2
        self._readers, self._lock = ThreadPoolExecutor(_READERS), threading.Lock()
        self._reads: dict[int, Future[list[list[np.ndarray]]]] = {}
        self._tiles_left: dict[int, int] = {}
        self._begin(range(self._ahead))

    def number(self, step: int, place: int) -> int:
        size, side, (_, groups, across, _) = self._size, self._side, self._shape
        meeting = step // size * groups + place // size
        return (meeting * across + step % size // side) * across + place % size // side

    def take(self, step: int, place: int) -> np.ndarray:
        """The records of a row's tile in this step."""
        if not self._data:
            return np.empty(0, np.uint32)
        number, i = self.number(step, place), self._rows[place]
        with self._lock:
            self._begin(range(number, number + 1 + self._ahead))
            read = self._reads[number]
            self._tiles_left[number] -= 1
            if not self._tiles_left[number]:
                del self._reads[number]
        if not read.done():
            with threads.waiting():
                read.result()
        return read.result()[i % self._side][(i ^ step) % self._side]

    def close(self) -> None:
        with threads.waiting():
            self._readers.shutdown(cancel_futures=True)
        self._reads.clear()

    def _begin(self, numbers: range) -> None:
        for number in numbers:
            if number < self._count and number not in self._tiles_left:
                self._reads[number] = self._readers.submit(self._read, number)
                self._tiles_left[number] = self._side**2

    def _read(self, number: int) -> list[list[np.ndarray]]:
        assert self._data
        size, side = self._size, self._side
        group_step, group, down, across = map(int, np.unravel_index(number, self._shape))
        row = self._rows[group * size + across * side] // side * side
        column = row ^ (group_step * size + down * side) % self._data.partitions
        with threads.core():
            return self._data.read(row, column, side)
