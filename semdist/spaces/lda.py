"""`lda`: latent Dirichlet allocation, by collapsed Gibbs sampling under block rotation."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from semdist.cluster.rotation import Partitions, Trainer, Turn, partitions_for, rotate
from semdist.corpus.shards import offsets_of
from semdist.corpus.text import TEXT_INPUTS, Shard, training_shards
from semdist.corpus.vocabulary import read_column
from semdist.pipeline.job import Job, Task
from semdist.spaces import buckets
from semdist.spaces.model import Seed, SpaceModel, require_room
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

if TYPE_CHECKING:
    from semdist.query.space import Space

TASK_TOKENS = 2_000_000
# A round has about this many tasks, which is a few minutes of work.
ROUND_TASKS = 1024
# A document's counts are uint16, so a longer one is sampled as several.
MAX_DOCUMENT = 2**16 - 1
_DEAL, _START, _SAMPLE = range(3)


class Lda(SpaceModel):
    """A content word's vector is p(word | topic) over the topics."""

    kind: ClassVar[str] = "lda"
    version: ClassVar[int] = 2
    seed_spread: ClassVar[float] = 0.08
    least_agreement: ClassVar[float] = 0.4

    topics: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The number of topics, and so the length of a vector."""
    iterations: PositiveInt = 200
    """Sweeps over the text."""
    alpha: PositiveFloat = 0.1
    """The prior count of each topic in a document."""
    beta: PositiveFloat = 0.1
    """The prior count of each word in a topic."""
    max_words: PositiveInt | None = None
    """Model only this many of the most frequent content words."""
    partitions: Partitions | None = None
    """How many tasks can sample at once: a power of two. It follows the corpus by default."""
    seed: Seed = 0
    """The recipe's by default."""

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    def word_ids(self, vocabulary: Folder) -> np.ndarray:
        return np.flatnonzero(read_column(vocabulary, "content"))[: self.max_words]

    @classmethod
    def view(cls, name: str, artifact: Artifact) -> "Space":
        from semdist.query.topics import TopicSpace

        return TopicSpace(name, artifact)

    def fit(self, job: Job) -> Json:
        vocabulary = job.inputs["vocabulary"]
        ids, text = self.word_ids(vocabulary.folder), vocabulary.info["words"]
        require_room(job, "topics", self.topics, len(ids), "content words")
        tokens = int(read_column(vocabulary.folder, "count")[ids].sum())
        partitions = self.partitions or partitions_for(tokens, TASK_TOKENS)
        trainer = _Trainer(job.scratch, partitions, self, vocabulary.folder, len(ids))

        # A row block has the documents that start in its share of the text.
        shards = training_shards(job.inputs)
        starts = offsets_of(np.array([shard.words for shard in shards])).tolist()
        shares = []
        for block in range(partitions):
            first, end = text * block // partitions, text * (block + 1) // partitions
            spans = zip(shards, starts, strict=False)
            shares.append(
                [(s, first - at, end - at) for s, at in spans if at < end and at + s.words > first]
            )
        job.map("deal", trainer.start, shares)

        totals = np.sum(rotate(job, trainer, [()] * trainer.rounds)[-1]["saved"], axis=0)
        finish = partial(_probabilities, self.beta, totals + len(ids) * self.beta)
        final = trainer.checkpoint(trainer.rounds - 1)
        return {
            "vectors": buckets.write_result(
                job, final, partitions, (len(ids), self.topics), finish
            ),
            "topic_tokens": totals.tolist(),
            "partitions": partitions,
            "account": {
                "words.read": text,
                "words.kept": tokens,
                "words.dropped.stop_or_rare": text - tokens,
            },
        }


def _probabilities(beta: float, totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return (counts + beta) / totals


class _Cell(NamedTuple):
    """The tokens of one row block in one bucket, grouped by the slot of their word."""

    starts: np.ndarray
    owners: np.ndarray
    topics: np.ndarray


class _Documents(NamedTuple):
    counts: np.ndarray
    cells: tuple[_Cell, ...]


@dataclass(frozen=True)
class _Trainer(Trainer[_Documents, np.ndarray]):
    """Rows are documents and columns words. Only the topic totals are stale within a step.

    A checkpoint holds each token's topic, and the counts are made again from those.
    """

    model: Lda
    vocabulary: Folder
    words: int

    coupled: ClassVar[bool] = True

    @property
    def _round_sweeps(self) -> int:
        return max(1, ROUND_TASKS // self.partitions**2)

    @property
    def rounds(self) -> int:
        return -(-self.model.iterations // self._round_sweeps)

    def sweeps(self, round: int) -> int:
        return min(self._round_sweeps, self.model.iterations - round * self._round_sweeps)

    @property
    def _slots(self) -> int:
        return -(-self.words // self.partitions)

    def _deal(self) -> np.ndarray:
        return buckets.deal(self.words, self.partitions, self.model.seed, _DEAL)

    def start(self, task: Task, share: list[tuple[Shard, int, int]]) -> None:
        """Write a row block's tokens with random topics, as the checkpoint before round 0."""
        from semdist.spaces.kernels.lda import group_by_word

        # Words are numbered bucket by bucket, so one sort groups the tokens by cell and word.
        own = np.arange(self.words)
        number = np.full(len(read_column(self.vocabulary, "count")) + 1, -1, np.int32)
        places = self._deal()[own] * self._slots + own // self.partitions
        number[self.model.word_ids(self.vocabulary)] = places
        texts, lengths = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        for shard, first, end in share:
            ids, _, bounds = shard.tokens()
            a, b = np.searchsorted(bounds[:-1], [first, end])
            words = number[ids[bounds[a] : bounds[b]]]
            texts.append(words[words >= 0])
            lengths.append(np.diff(offsets_of(words >= 0)[bounds[a : b + 1] - bounds[a]]))
        bounds = offsets_of(np.concatenate(lengths))
        long = np.flatnonzero(np.diff(bounds) > MAX_DOCUMENT)
        cuts = [np.arange(bounds[d], bounds[d + 1], MAX_DOCUMENT) for d in long]
        bounds = np.unique(np.concatenate([bounds, *cuts]))

        owners, starts = group_by_word(np.concatenate(texts), bounds, self._slots * self.partitions)
        random = np.random.default_rng([self.model.seed, _START, task.index])
        topics = random.integers(self.model.topics, size=len(owners), dtype=np.uint16)
        cells = []
        for bucket in range(self.partitions):
            own = starts[bucket * self._slots : (bucket + 1) * self._slots + 1]
            cells.append(_Cell(own - own[0], owners[own[0] : own[-1]], topics[own[0] : own[-1]]))
        self._write_cells(-1, task.index, cells)

    def _write_cells(self, round: int, block: int, cells: list[_Cell] | tuple[_Cell, ...]) -> None:
        folder = self.checkpoint(round)
        folder.write_pieces(f"starts-{block}", ({"start": cell.starts} for cell in cells))
        tokens = ({"owner": cell.owners, "topic": cell.topics} for cell in cells)
        folder.write_pieces(f"tokens-{block}", tokens)

    def _read_cell(self, round: int, row: int, column: int) -> _Cell:
        folder = self.checkpoint(round)
        names = f"starts-{row}", f"tokens-{row}"
        return _Cell(
            *(array.copy() for name in names for array in folder.read_arrays(name, column))
        )

    def load(self, round: int, block: int) -> tuple[_Documents, np.ndarray, np.ndarray]:
        from semdist.spaces.kernels.lda import add_counts
        from semdist.spaces.kernels.simd import padded

        others = range(self.partitions)
        cells = tuple(self._read_cell(round - 1, block, column) for column in others)
        documents = 1 + max(int(cell.owners.max(initial=-1)) for cell in cells)
        by_document = np.zeros((documents, padded(self.model.topics)), np.uint16)
        for cell in cells:
            add_counts(by_document, cell.owners, cell.topics)
        by_word = np.zeros((self._slots, self.model.topics), np.int32)
        for row in others:
            cell = self._read_cell(round - 1, row, block)
            slots = np.repeat(np.arange(self._slots, dtype=np.int32), np.diff(cell.starts))
            add_counts(by_word, slots, cell.topics)
        return _Documents(by_document, cells), by_word, by_word.sum(axis=0, dtype=np.int64)

    def train(
        self, turn: Turn, rows: _Documents, columns: np.ndarray, total: np.ndarray
    ) -> tuple[_Documents, np.ndarray, np.ndarray]:
        from semdist.spaces.kernels.lda import sample_topics
        from semdist.spaces.kernels.random import stream

        model, cells = self.model, list(rows.cells)
        cell = cells[turn.column]
        cell = cells[turn.column] = cell._replace(topics=cell.topics.copy())
        by_document, by_word = rows.counts.copy(), columns.copy()
        priors = model.alpha, model.beta, model.beta * self.words
        key = stream(model.seed, _SAMPLE, *turn)
        sample_topics(by_document, by_word, total.copy(), *cell, *priors, key)
        return _Documents(by_document, tuple(cells)), by_word, by_word.sum(axis=0, dtype=np.int64)

    def save(self, round: int, block: int, rows: _Documents, columns: np.ndarray) -> list[int]:
        if round < self.rounds - 1:
            self._write_cells(round, block, rows.cells)
        else:
            ids = np.flatnonzero(self._deal() == block)
            buckets.send_result(self.checkpoint(round), block, ids, columns, self.words)
        return columns.sum(axis=0, dtype=np.int64).tolist()
