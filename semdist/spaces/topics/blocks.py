"""The training text as blocks of documents, whose tokens are sorted by tile and then by word."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import NamedTuple
from weakref import finalize

import numpy as np
import pyarrow as pa

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard
from semdist.pipeline.job import Task
from semdist.pipeline.ranges import run_positions
from semdist.pipeline.shuffle import Piece
from semdist.spaces import word_blocks
from semdist.spaces.topics.document_counts import footprint
from semdist.spaces.topics.start import EarlierTopics
from semdist.spaces.updating import earlier_documents
from semdist.store.folder import Folder
from semdist.store.words import read_column

# A document's counts are uint16, so a longer one is sampled as several passages.
MAX_PASSAGE = 2**16 - 1
ASSIGN, START, SAMPLE = range(3)


class Span(NamedTuple):
    """The documents of a shard that start between two fractions of its `footprint`."""

    shard: Shard
    low: float
    high: float

    def __str__(self) -> str:
        return str(self.shard)


class TileTokens(NamedTuple):
    """A tile's tokens, sorted by word: the words' bounds, and each token's passage and topic."""

    starts: np.ndarray
    passages: np.ndarray
    topics: np.ndarray


class TokensOnDisk:
    """A document block's `TileTokens` in a temporary file, for a text that memory cannot hold."""

    def __init__(self, tiles: Sequence[TileTokens]) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        finalize(self, self._file.close)
        self._places = []
        for tokens in tiles:
            self._places.append((self._file.tell(), [(a.dtype, len(a)) for a in tokens]))
            self._file.writelines(array.data for array in tokens)

    def __getitem__(self, column: int) -> TileTokens:
        start, layout = self._places[column]
        self._file.seek(start)
        return TileTokens(
            *(np.frombuffer(self._file.read(n * dtype.itemsize), dtype) for dtype, n in layout)
        )

    def __setitem__(self, column: int, tokens: TileTokens) -> None:
        """Only the topics change."""
        self._file.seek(self._places[column][0] + tokens.starts.nbytes + tokens.passages.nbytes)
        self._file.write(tokens.topics.data)


class Counts(NamedTuple):
    """Non-zero counts of words in topics. A word is an id, or a slot of a word block."""

    word: np.ndarray
    topic: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of(cls, bounds: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> "Counts":
        """From the sparse rows that the kernels keep."""
        slots = np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))
        return cls(slots, labels, counts)

    @classmethod
    def joined(cls, parts: Sequence[Sequence[np.ndarray]]) -> "Counts":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray | slice) -> "Counts":
        return Counts(*(column[rows] for column in self))


def cut_into_blocks(shards: Sequence[Shard], sizes: np.ndarray, blocks: int) -> list[list[Span]]:
    """Cut shards of these footprints into even blocks, in their order."""
    ends = np.cumsum(sizes) / sizes.sum() * blocks
    spans: list[list[Span]] = [[] for _ in range(blocks)]
    for shard, start, end in zip(shards, [0, *ends], ends.tolist(), strict=False):
        reached = range(min(int(start), blocks - 1), min(int(end), blocks - 1) + 1)
        cuts = [0.0, *((block - start) / (end - start) for block in reached[1:]), 1.0]
        for block, low, high in zip(reached, cuts, cuts[1:], strict=False):
            spans[block].append(Span(shard, low, high))
    return spans


def frozen(*arrays: np.ndarray) -> list[np.ndarray]:
    """Read-only views. Numba would compile a kernel again for every mix of flags."""
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return views


@dataclass(frozen=True)
class DocumentBlocks:
    """The text in `count` blocks in scratch: P of them, or a multiple of P for a large text.

    words: how many of the vocabulary's content words are modelled. They are in P word blocks.
    first_groups: how many tasks add up those blocks' first counts.
    earlier: what the first topics are drawn from. Without it they are random.
    """

    scratch: Folder
    vocabulary: Folder
    words: int
    topics: int
    partitions: int
    count: int
    first_groups: int
    seed: int
    earlier: EarlierTopics | None

    @property
    def slots(self) -> int:
        return -(-self.words // self.partitions)

    def block_of_word(self) -> np.ndarray:
        """Each word's word block. Its slot there is its id // partitions."""
        return word_blocks.assign(self.words, self.partitions, self.seed, ASSIGN)

    def sampled_in(self, round: int) -> Folder:
        """The tokens' topics in the blocks that a round sampled. Round -1 is the start."""
        return self.scratch / f"sampled-{max(round, -1)}"

    def write(self, task: Task, spans: list[Span]) -> Generator[Piece, None, int]:
        """Write a block with first topics, yield its counts by group, and return its documents."""
        from semdist.spaces.kernels.lda import count_topics, group_by_word

        text, documents, rows = self._read_text(spans)
        bounds = offsets_of(documents["words"].to_numpy())
        parts = np.maximum(1, -(-np.diff(bounds) // MAX_PASSAGE))
        firsts = offsets_of(parts)
        within = run_positions(parts)
        cuts = np.append(np.repeat(bounds[:-1], parts) + within * MAX_PASSAGE, bounds[-1])
        passages, starts = group_by_word(text, cuts, self.slots * self.partitions)
        del text
        topics = self._first_topics(task.index, starts, passages, np.repeat(rows, parts))

        tiles = np.array(
            [starts[j * self.slots :][: self.slots + 1] for j in range(self.partitions)]
        )
        arrays = {"starts": tiles, "passages": passages, "cuts": cuts, "firsts": firsts}
        for name, array in arrays.items():
            self.scratch.write_array(f"{name}/{task.index}.npy", array)
        self.sampled_in(-1).write_array(f"topics-{task.index}.npy", topics)
        task.out.write_table(f"documents/{task.index:05}.parquet", documents)
        size = self.slots * self.partitions // self.first_groups
        for first in range(0, len(starts) - 1, size):
            counts = count_topics(starts[first : first + size + 1], topics, self.topics)
            yield Counts.of(*counts)._asdict()
        return len(documents)

    def _first_topics(
        self, block: int, starts: np.ndarray, passages: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """rows: each passage's in the reference's mixtures, or -1."""
        from semdist.kernels.random import stream

        if not self.earlier:
            random = np.random.default_rng([self.seed, START, block])
            return random.integers(self.topics, size=len(passages), dtype=np.uint16)
        (ids, numbers), key = self._numbers(), stream(self.seed, START, block)
        bounds = starts[numbers], starts[numbers + 1]
        return self.earlier.draw(self.vocabulary, ids, *bounds, passages, rows, key)

    def _numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each modelled word's id in the vocabulary, and its number, counted block by block."""
        ids = np.flatnonzero(read_column(self.vocabulary, "content"))[: self.words]
        modelled = np.arange(self.words)
        return ids, self.block_of_word()[modelled] * self.slots + modelled // self.partitions

    def _read_text(self, spans: list[Span]) -> tuple[np.ndarray, pa.Table, np.ndarray]:
        """The tokens by their words' numbers, and each document's number of `words`.

        Last comes each document's position in the text that is updated, or -1.
        """
        ids, numbers = self._numbers()
        number = np.full(len(read_column(self.vocabulary, "content")) + 1, -1, np.int32)
        number[ids] = numbers
        texts, tables, rows = [], [], []
        for shard, low, high in spans:
            ids, _, bounds = shard.tokens()
            words = number[ids]
            kept = np.flatnonzero(words >= 0)
            bounds = np.searchsorted(kept, bounds)
            sizes = footprint(bounds, np.arange(len(bounds)), self.topics)
            a, b = np.searchsorted(sizes[:-1] / sizes[-1], [low, high])
            texts.append(words[kept[bounds[a] : bounds[b]]])
            tables.append(pa.table({"words": np.diff(bounds[a : b + 1])}))
            updates = self.earlier and self.earlier.updates
            rows.append(
                earlier_documents(self.scratch, shard)[a:b] if updates else np.full(b - a, -1)
            )
        return np.concatenate(texts), pa.concat_tables(tables), np.concatenate(rows)

    def read(self, name: str, block: int) -> np.ndarray:
        """One of a block's fixed arrays.

        name: "starts" or "passages", for its `TileTokens`; "cuts", the passages' bounds in the
        text; or "firsts", the documents' bounds among the passages.
        """
        return self.scratch.read_array(f"{name}/{block}.npy")

    def tokens(self, round: int, block: int) -> tuple[np.ndarray, np.ndarray]:
        """Each token's passage, and its topic as a round left it."""
        return self.read("passages", block), self.sampled_in(round).read_array(
            f"topics-{block}.npy"
        )
