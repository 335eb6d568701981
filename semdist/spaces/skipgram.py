"""`skipgram`: word2vec's skip-gram with negative sampling, trained by block rotation."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from semdist.cluster.rotation import Partitions, Trainer, Turn, partitions_for, rotate
from semdist.corpus.text import TEXT_INPUTS, Shard, batched, read_tokens, training_shards
from semdist.corpus.vocabulary import read_column
from semdist.errors import SemdistError
from semdist.pipeline.job import Job
from semdist.spaces import buckets
from semdist.spaces.embedding import Embedding
from semdist.spaces.model import Seed, require_room
from semdist.store.artifact import Json
from semdist.store.folder import Folder

# By default a block has about this many words of an epoch: a few tenths of a second.
BLOCK_WORDS = 1_000_000
# Buckets are dealt again every round. With one round an epoch, analogies lose three points.
EPOCH_ROUNDS = 3
# A task makes or trains on about this many pairs at most, of 8 bytes each.
TASK_PAIRS = 12_000_000
_FINAL_RATE = 1e-4
_ROWS, _COLUMNS, _ORDER, _START, _SAMPLE, _NOISE = range(6)


class SkipGram(Embedding):
    """A word's vector is trained to tell the words around it from random ones."""

    kind: ClassVar[str] = "skipgram"
    version: ClassVar[int] = 3

    dimensions: PositiveInt = 300
    """The length of a vector."""
    window: Annotated[int, Field(ge=1, le=100)] = 5
    """The most words on each side, inside the sentence, after rare and subsampled words go."""
    negative: PositiveInt = 5
    """Random words for each true context."""
    sample: NonNegativeFloat = 1e-4
    """Words more frequent than this share are thinned out; 0 keeps them all."""
    epochs: PositiveInt = 5
    """Passes over the text."""
    learning_rate: PositiveFloat = 0.035
    """The first rate. It falls in a straight line to nearly 0."""
    partitions: Partitions | None = None
    """How many tasks can train at once: a power of two. It follows the corpus by default."""
    seed: Seed = 0
    """The recipe's by default."""

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    def fit(self, job: Job) -> Json:
        vocabulary = job.inputs["vocabulary"]
        words, text = vocabulary.info["size"], vocabulary.info["words"]
        require_room(job, "dimensions", self.dimensions, words)
        partitions = self.partitions or partitions_for(text, BLOCK_WORDS)
        require_room(job, "partitions", partitions, words)

        task_words = TASK_PAIRS / (self.window + 1)
        round_words = min(-(-text // EPOCH_ROUNDS), task_words * partitions**2)
        shards, rounds, done = training_shards(job.inputs), [], 0
        for epoch in range(self.epochs):
            order = np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(shards))
            for group in batched([shards[i] for i in order], round_words):
                before, done = done, done + sum(shard.words for shard in group)
                span = before / (text * self.epochs), done / (text * self.epochs)
                rounds.append(_Round(batched(group, task_words), *span))
        trainer = _Trainer(
            job.scratch,
            partitions,
            self,
            job.name,
            vocabulary.folder,
            words,
            [(len(round.groups), round.start, round.end) for round in rounds],
        )
        account: Counter[str] = Counter()
        for result in rotate(job, trainer, [round.groups for round in rounds]):
            for tally in result["prepared"]:
                account.update(tally)
        if not (pairs := account.pop("pairs")):
            raise SemdistError(
                f"[{job.name}] had nothing to train on: no two words share a sentence once rare "
                "and subsampled ones are removed. Set sample = 0, lower min_count, or add text."
            )
        final = trainer.checkpoint(len(rounds) - 1)
        shape = words, self.dimensions
        return {
            "vectors": buckets.write_result(job, final, partitions, shape),
            "outputs": buckets.write_result(job, final, partitions, shape, name="outputs"),
            "partitions": partitions,
            "pairs": pairs,
            "account": dict(account),
        }


class _Round(NamedTuple):
    """start, end: the share of all training that is done before and after it."""

    groups: list[list[Shard]]
    start: float
    end: float


class _Outputs(NamedTuple):
    """A column block: output vectors, and the table that draws negatives among them."""

    vectors: np.ndarray
    chance: np.ndarray
    alias: np.ndarray


@dataclass(frozen=True)
class _Trainer(Trainer[np.ndarray, _Outputs]):
    """Rows are input vectors and columns output vectors. Both are dealt again every round.

    Negatives come from the column block alone, so fixed buckets would never meet each other.
    """

    model: SkipGram
    name: str
    vocabulary: Folder
    words: int
    rounds: list[tuple[int, float, float]]
    """Each round's number of pair files, and its start and end."""

    def _deal(self, side: int, round: int) -> np.ndarray:
        return buckets.deal(self.words, self.partitions, self.model.seed, side, round)

    def prepare(self, round: int, index: int, order: list[Shard]) -> Json:
        from semdist.spaces.kernels.random import stream
        from semdist.spaces.kernels.skipgram import bucket_pairs, subsample

        ids, sentences, _ = read_tokens(order)
        counts = read_column(self.vocabulary, "count")
        ratio = (self.model.sample or 1) * counts.sum() / counts
        keep = (np.sqrt(ratio) + ratio).astype(np.float32)
        key = stream(self.model.seed, _SAMPLE, round, index)
        words, spans = subsample(ids, sentences, keep, self.model.window, key)
        pairs, starts = bucket_pairs(
            words,
            spans,
            self._deal(_ROWS, round),
            self._deal(_COLUMNS, round),
            self.partitions,
        )
        pieces = ({"slots": pairs[a:b].ravel()} for a, b in pairwise(starts))
        self.supplies(round).write_pieces(f"pairs-{index}", pieces)
        rare = int((ids < 0).sum())
        return {
            "pairs": len(pairs),
            "words.read": len(ids),
            "words.kept": len(words),
            "words.dropped.rare": rare,
            "words.dropped.subsampled": len(ids) - rare - len(words),
        }

    def load(self, round: int, block: int) -> tuple[np.ndarray, _Outputs, None]:
        from semdist.spaces.kernels.random import alias_table
        from semdist.spaces.kernels.simd import padded

        ids = np.flatnonzero(self._deal(_COLUMNS, round) == block)
        counts = np.pad(read_column(self.vocabulary, "count"), (0, self.partitions))
        if round:
            inputs, outputs = (
                buckets.receive(self.checkpoint(round - 1), side, self.partitions, block)
                for side in ("inputs", "outputs")
            )
        else:
            size = self.model.dimensions
            inputs, outputs = np.zeros((2, len(ids), padded(size)), np.float32)
            random = np.random.default_rng([self.model.seed, _START, block])
            inputs[:, :size] = (2 * random.random((len(ids), size), np.float32) - 1) / size
        return inputs, _Outputs(outputs, *alias_table(counts[ids] ** 0.75)), None

    def train(
        self, turn: Turn, rows: np.ndarray, columns: _Outputs, total: None
    ) -> tuple[np.ndarray, _Outputs, None]:
        from semdist.spaces.kernels.random import stream
        from semdist.spaces.kernels.simd import aligned_copy
        from semdist.spaces.kernels.skipgram import train_pairs

        files, start, end = self.rounds[turn.round]
        supplies, piece = self.supplies(turn.round), turn.row * self.partitions + turn.column
        slots = [supplies.read_arrays(f"pairs-{file}", piece)[0] for file in range(files)]
        done = start + (end - start) * np.array([turn.step, turn.step + 1]) / self.partitions
        first_rate, last_rate = self.model.learning_rate * np.maximum(1 - done, _FINAL_RATE)
        inputs, outputs = aligned_copy(rows), aligned_copy(columns.vectors)
        train_pairs(
            inputs,
            outputs,
            np.concatenate(slots).reshape(-1, 2),
            columns.chance,
            columns.alias,
            self.model.negative,
            first_rate,
            last_rate,
            stream(self.model.seed, _NOISE, *turn),
        )
        return inputs, columns._replace(vectors=outputs), None

    def save(self, round: int, block: int, rows: np.ndarray, columns: _Outputs) -> None:
        # Sound vectors have components near 1. This also catches NaN.
        if not max(rows.max(), -rows.min()) < 1e3:
            raise SemdistError(
                f"[{self.name}] diverged: its vectors grow without bound. "
                f"Lower learning_rate = {self.model.learning_rate}."
            )
        folder = self.checkpoint(round)
        ids = [np.flatnonzero(self._deal(side, round) == block) for side in (_ROWS, _COLUMNS)]
        if round == len(self.rounds) - 1:
            size = self.model.dimensions
            buckets.send_result(folder, block, ids[_ROWS], rows[:, :size], self.words)
            outputs = columns.vectors[:, :size]
            buckets.send_result(folder, block, ids[_COLUMNS], outputs, self.words, "outputs")
            return
        for side, name, vectors in (_ROWS, "inputs", rows), (_COLUMNS, "outputs", columns.vectors):
            buckets.send(folder, f"{name}-{block}", ids[side], vectors, self._deal(side, round + 1))
