"""Stand-ins for the models on 4 billion words: their tasks and requests, on next to no data.

Each function takes a job and returns the sizes of its files, and a function that runs it.
"""

from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np

from benchmarks.simulation.store import TILE_FILE, count, wait, work
from semdist.pipeline import threads
from semdist.pipeline.placement import Demand
from semdist.pipeline.rotation import rotate
from semdist.pipeline.tile_data import TileData
from semdist.pipeline.trainer import Trainer
from semdist.spaces import word_blocks
from semdist.spaces.counted.sketch import Sketch
from semdist.spaces.counted.tiles import CONTEXTS, WORDS, Tiles, write_tiles
from semdist.spaces.topics.lda import FIT_EVERY
from semdist.spaces.word_blocks import SIDES, Assignment, SavedSide
from semdist.store import pieces
from semdist.store.folder import Folder

WORD_TYPES, CELLS, TOKENS = 1.8e6, 1.6e9, 2.2e9
SIDE_BYTES = 4 * 300 * WORD_TYPES
# One core's seconds, from the builds of 650M words in docs/results.md and from `semdist plan`.
SKIPGRAM_ROUND, GLOVE_EPOCH, LDA_SWEEP, SVD_PRODUCT = 1130, 340, 140, 152
PREPARING = 0.17
ROUND_FILES, ROUND_BYTES, COUNT_FILES = 667, 4 * 4.8e9, 1800
PANELS, SKETCH_WIDTH = 480, 320
# Bytes a second for one core: copying a block, and packing or unpacking a file.
COPYING, PACKING = 5e9, 1e9
# Checkpoints have this many words, of one number each.
_FEW_WORDS = 2**14
_TILES_A_SLEEP = 40


@dataclass(frozen=True)
class Block:
    size: float

    def __reduce__(self):
        count(passed=self.size)
        return _arrive, (self.size,)


def _arrive(size):
    wait(size / COPYING)
    return Block(size)


@lru_cache(8)
def _assign(partitions, *seed):
    return Assignment.of(word_blocks.assign(_FEW_WORDS, partitions, *seed), partitions)


def _write_records(data, file):
    tiles = data.partitions**2
    data.write(file, np.zeros(tiles, np.uint32), np.arange(tiles + 1))


@dataclass(frozen=True)
class _Sleeper(Trainer):
    """seconds: those of a sweep. sizes: the bytes of all row blocks, and of all column blocks."""

    seconds: float
    sizes: tuple[float, float]

    def demand(self, round):
        return Demand(self.seconds, sum(self.sizes))

    def blocks(self, round, group):
        number = len(self.blocks_in(round, group))
        return [[Block(size / self.partitions) for _ in range(number)] for size in self.sizes]

    def train(self, tile, row, column, records):
        work(self.seconds / self.partitions**2)
        return row, column

    def pack(self, round, group):
        seconds = sum(self.sizes) / self.partitions / PACKING
        threads.map_in_threads(work, [seconds] * len(self.blocks_in(round, group)))


class _Glove(_Sleeper):
    def data(self, round):
        return TileData(self.scratch / "cells", self.partitions, COUNT_FILES, 8 * CELLS)

    def assignment(self, side, round):
        return _assign(self.partitions, side)

    def saved(self, round, side):
        assigned = self.assignment(side, round)
        return SavedSide(self.checkpoint(round), SIDES[side], assigned, self.groups[round], 1)

    def load(self, round, group):
        for side in range(2 if round else 0):
            blocks = self.blocks_in(round, group)
            self.saved(round - 1, side).read(blocks, self.assignment(side, round))
        self.pack(round, group)
        return self.blocks(round, group)

    def save(self, last, rows, columns):
        self.pack(last.round, last.row)
        for side, group in enumerate([last.row, last.column]):
            arrays = [np.zeros((_FEW_WORDS // self.partitions, 1))] * len(rows)
            blocks, readers = (
                self.blocks_in(last.round, group),
                self.assignment(side, last.round + 1),
            )
            self.saved(last.round, side).write(blocks, arrays, readers)


class _Pairs(TileData):
    def merge(self, item):
        wait(self.size / len(self.merges) / PACKING)
        super().merge(item)


class _SkipGram(_Glove):
    def data(self, round):
        return _Pairs(self.round_data(round), self.partitions, ROUND_FILES, ROUND_BYTES)

    def assignment(self, side, round):
        return _assign(self.partitions, side, round)

    def prepare(self, round, index, item):
        for _ in range(2):
            self.scratch.read("shard")
        work(PREPARING * SKIPGRAM_ROUND / ROUND_FILES)
        _write_records(self.data(round), index)


@dataclass(frozen=True)
class _Lda(_Sleeper):
    """It reads and writes as many files as `Sampler`, which holds the tokens in its row blocks."""

    length: int

    def sweeps(self, round):
        return self.length

    def load(self, round, group):
        threads.map_in_threads(self.scratch.read, ["small"] * (3 * self.groups[round] + 1))
        for names in ["tokens"] * 4, ["small", "words"]:
            threads.map_in_threads(
                lambda _, names=names: [*map(self.scratch.read, names)],
                self.blocks_in(round, group),
            )
        self.pack(round, group)
        return self.blocks(round, group)

    def save(self, last, rows, columns):
        folder = self.checkpoint(last.round)
        self.pack(last.round, last.row)
        names = [f"tokens-{block}" for block in self.blocks_in(last.round, last.row)]
        threads.map_in_threads(lambda name: folder.create(name, b"0"), names)
        for name in "uses", "lengths", "counts", "totals", "words":
            folder.create(f"{name}-{last.row}", b"0")


_PASSAGE_BYTES = 2 * 112 * 6.5e6
_CHECKPOINTS = {r"/(vectors|outputs)-\d+$": SIDE_BYTES / 64}


def skipgram(job, partitions, rounds):
    job.scratch.create("shard", b"0")
    seconds = (1 - PREPARING) * SKIPGRAM_ROUND
    trainer = _SkipGram(job.scratch, partitions or 256, seconds, (SIDE_BYTES, SIDE_BYTES))
    merged = ROUND_BYTES / len(trainer.data(0).merges)
    sizes = {"unmerged/": ROUND_BYTES / ROUND_FILES, TILE_FILE: merged, "shard$": 2e6}
    return sizes | _CHECKPOINTS, partial(rotate, job, trainer, [range(ROUND_FILES)] * (rounds or 2))


def glove(job, partitions, rounds):
    trainer = _Glove(job.scratch, partitions or 128, GLOVE_EPOCH, (SIDE_BYTES, SIDE_BYTES))
    data = trainer.data(0)
    # Its cells are merged once, before the epochs, so their merged files are written here.
    bounds = 4 * np.arange(data._strip_tiles + 1)
    strip = pieces.cut(np.zeros(bounds[-1], np.uint8), bounds)
    for item in data.merges:
        data.folder.create("{}-{}".format(*divmod(item, data._strips)), strip)
    sizes = {TILE_FILE: data.size / len(data.merges), **_CHECKPOINTS}
    return sizes, partial(rotate, job, trainer, [()] * (rounds or 3))


def lda(job, partitions, rounds):
    """One round of `rounds` sweeps."""
    for name in "small", "tokens", "words":
        job.scratch.create(name, b"0")
    partitions, rows, columns = partitions or 128, 6 * TOKENS + _PASSAGE_BYTES, 600 * WORD_TYPES
    trainer = _Lda(job.scratch, partitions, LDA_SWEEP, (rows, columns), rounds or FIT_EVERY)
    sizes = {"tokens": 2 * TOKENS / partitions, "words$": columns / partitions}
    return sizes, partial(rotate, job, trainer, [()])


def svd(job, _, rounds):
    """The real iteration, `rounds` times, on a random matrix with one cell in each of its tiles."""
    matrix = np.random.default_rng(0).standard_normal((PANELS, PANELS), np.float32)
    ends, columns = np.array([0, 1], np.int32), np.zeros(1, np.int32)
    for side, rows in (WORDS, matrix), (CONTEXTS, matrix.T):
        for panel, row in enumerate(rows):
            write_tiles(job.scratch, side, panel, [(ends, columns, cell) for cell in row[:, None]])
    bounds = list(range(PANELS + 1))
    sketch = Sketch(Tiles((bounds, bounds), 1.0), 4, rounds or 4)
    sizes = {
        "/tiles-": (8 * CELLS + 4 * WORD_TYPES * PANELS) / PANELS,
        r"/\d+\.npy": 4 * SKETCH_WIDTH * WORD_TYPES / PANELS,
        "/(moments|run|basis)": 8 * SKETCH_WIDTH**2,
    }
    job.releases_gil = True
    return sizes, partial(sketch.run, job, 2, 0)


@cache
def install():
    """On a worker: make the SVD's kernels as slow, and checkpoints as many, as at full size."""
    from semdist.spaces.kernels import svd

    add_product, moments, principal_axes = svd.add_product, svd.moments, svd.principal_axes

    def slow_product(out, ends, *arrays):
        if ends[1] % _TILES_A_SLEEP == 0:
            work(SVD_PRODUCT / PANELS**2 * _TILES_A_SLEEP)
        add_product(out, ends, *arrays)

    svd.add_product = slow_product
    dense = 1e-10 * WORD_TYPES / PANELS * SKETCH_WIDTH**2
    svd.moments = lambda *arrays: work(dense) or moments(*arrays)
    svd.principal_axes = lambda gram: work(0.03) or principal_axes(gram)
    word_blocks.FILE_BYTES *= 4 * _FEW_WORDS / SIDE_BYTES
    # No task should have to load a kernel.
    data = TileData(Folder("memory://warm"), 1, 1, 1)
    _write_records(data, 0)
    data.read(0, 0, 1)
    arrays = np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros(1, np.float32)
    dense_panel = np.zeros((1, 1, svd.STRIP), np.float32)
    for array in *arrays, dense_panel:
        array.flags.writeable = False
    add_product(dense_panel.copy(), *arrays, dense_panel)


MODELS = {model.__name__: model for model in (skipgram, glove, lda, svd)}
