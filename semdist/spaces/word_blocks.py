"""Assigning the vocabulary's words to blocks, and moving their vectors between blocks.

Each run of P words, by frequency rank, gives one word to every block, so blocks carry even work.
A word's slot is its row in its block: its rank among that block's ids.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from semdist.pipeline import threads
from semdist.pipeline.job import Job, Task
from semdist.store import matrix
from semdist.store.artifact import Json
from semdist.store.folder import Folder

SIDES = "vectors", "outputs"
"""The stored names of a model's rows and of its columns."""
PART_CELLS = 2**23
# A side is saved in files of about this size, and in at most so many unless it has more groups.
FILE_BYTES, _MAX_FILES = 2**24, 64
_EVEN_RUNS = 8
_LEAST_SHARE = 0.25


def assign(words: int, partitions: int, *seed: int) -> np.ndarray:
    """Each id's block, int32. Further ids pad the last run, so a slot is id // partitions."""
    runs = np.tile(np.arange(partitions, dtype=np.int32), (-(-words // partitions), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()


def assign_by_mass(mass: np.ndarray, partitions: int, *seed: int) -> np.ndarray:
    """Each id's block, int32, such that the blocks have about the same `mass`.

    The first runs are assigned evenly. A block that drew heavy words there gets fewer of the later
    ones, so blocks differ in size.
    """
    blocks = assign(len(mass), partitions, *seed)[: len(mass)]
    head = min(len(mass), _EVEN_RUNS * partitions)
    room = mass.sum() / partitions - np.bincount(blocks[:head], mass[:head])
    # A block that one word overfills still needs others, to draw negatives from.
    room = np.maximum(room, _LEAST_SHARE * mass[head:].sum() / partitions)
    if room.any():
        shifts = np.random.default_rng([*seed, 1]).random(-(-len(mass) // partitions))
        points = (blocks + np.repeat(shifts, partitions)[: len(mass)])[head:] / partitions
        blocks[head:] = np.searchsorted(np.cumsum(room)[:-1] / room.sum(), points, side="right")
    return blocks


class Assignment(NamedTuple):
    """Words in blocks. blocks, slots: each id's. ids: block by block, with the bounds `starts`."""

    blocks: np.ndarray
    slots: np.ndarray
    ids: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, blocks: np.ndarray, partitions: int) -> "Assignment":
        # NumPy sorts 16-bit keys by radix.
        ids = np.argsort(blocks.astype(np.uint16), kind="stable")
        starts = np.append(0, np.cumsum(np.bincount(blocks, minlength=partitions)))
        slots = np.empty(len(ids), np.int32)
        slots[ids] = np.arange(len(ids)) - starts[blocks[ids]]
        return cls(blocks, slots, ids, starts)

    def words_in(self, blocks: range) -> tuple[np.ndarray, np.ndarray]:
        """The ids in these blocks, and the blocks' bounds among them."""
        starts = self.starts[blocks.start : blocks.stop + 1]
        return self.ids[starts[0] : starts[-1]], starts - starts[0]


def in_id_order(words: int) -> Assignment:
    """One block of all the words, for the last checkpoint, which is read in the order of ids."""
    return Assignment.of(np.zeros(words, np.int32), 1)


@dataclass(frozen=True)
class SavedSide:
    """One side's rows in a checkpoint. Each file has the words of a run of blocks, as float32.

    They are in the order of the blocks that will read them. So any run of those finds its words in
    one range of each file, and both assignments together tell where.

    name: one of SIDES. assignment: that of the round that saved it, in so many `groups`.
    """

    folder: Folder
    name: str
    assignment: Assignment
    groups: int
    width: int

    @property
    def _blocks_per_file(self) -> int:
        partitions = len(self.assignment.starts) - 1
        files = min(4 * self.width * len(self.assignment.ids) / FILE_BYTES, _MAX_FILES)
        return max(1, partitions >> ceil(log2(max(files, self.groups))))

    def write(self, blocks: range, arrays: Sequence[np.ndarray], readers: Assignment) -> None:
        """Save the first `width` columns of a group's blocks."""
        size = self._blocks_per_file

        def write_file(first: int) -> None:
            ids, bounds = self.assignment.words_in(blocks[first : first + size])
            places = np.empty(len(ids), np.int64)
            order = np.argsort(readers.starts[readers.blocks[ids]] + readers.slots[ids])
            places[order] = np.arange(len(ids))
            rows = np.empty((len(ids), self.width), np.float32)
            for array, (start, stop) in zip(arrays[first:], pairwise(bounds), strict=False):
                rows[places[start:stop]] = array[:, : self.width]
            with threads.waiting():
                data = rows.reshape(-1).view(np.uint8).data
                self.folder.create(f"{self.name}-{blocks[first] // size}", data)

        threads.map_in_threads(write_file, range(0, len(blocks), size))

    def read(self, blocks: range, readers: Assignment) -> list[np.ndarray]:
        """The rows of each of these blocks of `readers`."""
        size = self._blocks_per_file

        def read_run(first: int) -> list[np.ndarray]:
            run = blocks[first : first + size]
            starts = readers.starts[run.start : run.stop + 1]
            rows = self.rows_of(readers.ids[: starts[-1]], starts[0])
            return np.split(rows, starts[1:-1] - starts[0])

        runs = threads.map_in_threads(read_run, range(0, len(blocks), size))
        return [block for run in runs for block in run]

    def rows_of(self, ids: np.ndarray, start: int) -> np.ndarray:
        """The rows of `ids[start:]`. ids: in the readers' order, from its beginning."""
        from semdist.kernels.simd import aligned_zeros

        files = self.assignment.blocks[ids] // self._blocks_per_file
        ends, files, size = np.bincount(files), files[start:], 4 * self.width
        used, counts = np.unique(files, return_counts=True)
        spans = [
            (f"{self.name}-{file}", size * int(ends[file] - count), size * int(ends[file]))
            for file, count in zip(used, counts, strict=True)
        ]
        with threads.waiting():
            found = self.folder.read_ranges(spans)
        rows = aligned_zeros(len(files), self.width)
        for file, data in zip(used, found, strict=True):
            rows[files == file] = np.frombuffer(data, np.float32).reshape(-1, self.width)
        return rows


def write_results(job: Job, saved: Callable[[int], SavedSide], shape: tuple[int, int]) -> Json:
    """Gather the last checkpoint into the artifact's row parts. Returns each side's layout.

    saved: gives a side, by its index in SIDES, that was written for `in_id_order`.
    """
    count = -(-shape[0] // part_rows(shape[1]))
    items = list(product(range(len(SIDES)), range(count)))
    parts = job.map("write vectors", partial(_write_part, saved, shape[0]), items)
    return {
        name: matrix.layout(parts[side * count :][:count], shape[1])
        for side, name in enumerate(SIDES)
    }


def part_rows(width: int) -> int:
    return max(1, PART_CELLS // width)


def _write_part(
    saved: Callable[[int], SavedSide], words: int, task: Task, item: tuple[int, int]
) -> matrix.Part:
    side, part = saved(item[0]), item[1]
    size = part_rows(side.width)
    rows = side.rows_of(np.arange(min(words, (part + 1) * size)), part * size)
    return matrix.write_part(task.out, f"{part:05}", rows, side.name)
