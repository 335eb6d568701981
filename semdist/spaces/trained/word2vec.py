"""What skip-gram and CBOW share: their settings, their rounds, and the model in blocks."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby
from math import ceil, log
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from semdist.corpus.training import TEXT_INPUTS, Shard, batched, training_shards
from semdist.counts.contexts import keep_chances
from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.cost import Sizes
from semdist.pipeline.job import Job
from semdist.pipeline.placement import Demand
from semdist.pipeline.reference import REFERENCE
from semdist.pipeline.rotation import rotate
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.pipeline.trainer import Tile, Trainer
from semdist.settings import Seed
from semdist.spaces import word_blocks
from semdist.spaces.model import loss_curve, require_enough, word_cap, write_words
from semdist.spaces.trained.collocations import Collocations, Text
from semdist.spaces.trained.embedding import Embedding, diverged, require_bounded
from semdist.spaces.trained.mixture import mix
from semdist.spaces.updating import inherit_rows, is_update
from semdist.spaces.word_blocks import SIDES, Assignment, SavedSide
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.words import read_column

# A task makes about this many (word, context) pairs at most.
TASK_PAIRS = 12_000_000
# A round is prepared by at least this many tasks, which fill the gaps in the round before.
_ROUND_FILES = 6
# A killed run resumes after its last epoch, or after its last round if that has this many words.
_DURABLE_WORDS = 20_000_000
_FINAL_RATE = 1e-4
# An update runs this share of the epochs, from this share of the learning rate. At twice that
# rate, many updates leave analogies behind.
_UPDATE_EPOCHS, _UPDATE_RATE = 0.8, 0.15
# Losses are added as integers, so that no grouping of blocks can change their sum.
_LOSS_SCALE = 2**20
ROWS, COLUMNS, _ORDER, _START, _SAMPLE, _NOISE = range(6)


class Round(NamedTuple):
    """A part of an epoch. start, end: the share of all training done before and after it."""

    epoch: int
    files: int
    words: int
    start: float
    end: float
    is_durable: bool


class Word2Vec(Embedding):
    """Negative sampling over windows of the text (Mikolov et al. 2013)."""

    example: ClassVar[str]
    """What one training example is, such as "pair"."""
    update_cost: ClassVar[float] = 0.1

    dimensions: PositiveInt = 300
    """The length of a vector."""
    window: Annotated[int, Field(ge=1, le=100)] = 5
    """The most words on each side, inside the sentence, after rare and subsampled words go."""
    negative: PositiveInt = 5
    """Random words for each true one."""
    sample: NonNegativeFloat = 1e-4
    """Words more frequent than this share are thinned out; 0 keeps them all."""
    epochs: PositiveInt = 5
    """Passes over the text."""
    learning_rate: PositiveFloat
    """The first rate. It falls in a straight line to nearly 0."""
    phrases: bool = False
    """Whether frequent phrases are first joined into words, such as `new_york`."""
    phrase_passes: Annotated[int, Field(ge=1, le=4)] = 2
    """Each pass joins pairs, so two give phrases of up to four words."""
    phrase_threshold: PositiveFloat = 100.0
    """How many times more often than by chance a pair must occur to be joined."""
    seed: Seed = 0
    """Decides its random choices."""

    def kept_words(self, words: float) -> float:
        """About how many of these are left after subsampling."""
        return words * (0.6 if self.sample else 1)

    @abstractmethod
    def layout(self, job: Job, words: int, text: int) -> tuple[int, float]:
        """The partitions and a round's most text, for this vocabulary and text size."""

    @abstractmethod
    def seconds(self, words: float) -> float:
        """About what one core takes to train on this much text."""

    @abstractmethod
    def trainer(self) -> type["Word2VecTrainer"]: ...

    def inputs(self) -> dict[str, str]:
        if not self.phrases:
            return TEXT_INPUTS
        name = f"vocabulary.phrases-{self.phrase_passes}-{self.phrase_threshold}"
        return {**TEXT_INPUTS, "joined": name.removesuffix(".0")}

    def identity(self) -> Json:
        unused = () if self.phrases else ("phrase_passes", "phrase_threshold")
        return {key: value for key, value in super().identity().items() if key not in unused}

    def stages(self, name: str) -> dict[str, Stage]:
        if not self.phrases:
            return super().stages(name)
        joined = Collocations(passes=self.phrase_passes, threshold=self.phrase_threshold)
        return {self.inputs()["joined"]: joined, **super().stages(name)}

    def vocabulary(self, job: Job) -> Artifact:
        return job.inputs["joined" if self.phrases else "vocabulary"]

    def check(self, name: str, inputs: Sizes) -> None:
        words, caps = inputs.get("joined", inputs["vocabulary"]), word_cap(inputs["vocabulary"])
        for key in "dimensions", "partitions":
            require_enough(name, key, getattr(self, key, None) or 1, words.rows, caps)

    def fit(self, job: Job) -> Json:
        vocabulary, name = self.vocabulary(job), job.name
        words, text = vocabulary.info["size"], job.inputs["vocabulary"].info["words"]
        source = Text(vocabulary.folder, self.phrase_passes if self.phrases else 0)
        shards: list[Any] = training_shards(job.inputs)
        model, start = self, None
        if is_update(job):
            source, shards = mix(job, source, ceil(_UPDATE_EPOCHS * self.epochs), self.seed)
            rate = _UPDATE_RATE * self.learning_rate
            model = self.model_copy(update={"epochs": 1, "learning_rate": rate})
            start, text = job.inputs[REFERENCE], sum(shard.words for shard in shards)
        partitions, round_words = self.layout(job, words, text)
        planned = list(model._plan(shards, round_words))
        rounds = tuple(round for round, _ in planned)
        trainer = self.trainer()(job.scratch, partitions, model, name, source, words, rounds, start)
        results = rotate(job, trainer, [files for _, files in planned])
        tally = Tally.sum(file for result in results for file in result["prepared"])
        if not (examples := tally.pop("examples")):
            raise SemdistError(
                f"[{name}] had nothing to train on: no two words share a sentence once rare "
                "and subsampled ones are removed. Set sample = 0, lower min_count, or add text."
            )
        job.call("words", write_words, vocabulary.folder)
        final = partial(trainer.after(results).saved, len(rounds) - 1)
        return {
            **word_blocks.write_results(job, final, (words, self.dimensions)),
            "partitions": partitions,
            f"{self.example}s": examples,
            "phrases": self.phrases,
            "loss": loss_curve(f"log loss of a {self.example}", "epoch", trainer.losses(results)),
            "account": tally,
        }

    def _plan(self, shards: list[Shard], words: float) -> Iterator[tuple[Round, list[list[Shard]]]]:
        """Each round, and the shards of each of its files. Every epoch shuffles the shards."""
        total, done = self.epochs * sum(shard.words for shard in shards), 0
        file_words = min(TASK_PAIRS / (self.window + 1), words / _ROUND_FILES)
        for epoch in range(self.epochs):
            order = np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(shards))
            runs = batched([shards[i] for i in order], words)
            for run in runs:
                before, done = done, done + sum(shard.words for shard in run)
                files = batched(run, file_words)
                is_durable = run is runs[-1] or words >= _DURABLE_WORDS
                shares = before / total, done / total
                yield Round(epoch, len(files), done - before, *shares, is_durable), files


class Inputs(NamedTuple):
    """A row block: input vectors, and the loss of a sample of their round's examples.

    slot_type: the round's, as `Word2VecTrainer.slot_type` gives it.
    """

    vectors: np.ndarray
    slot_type: type
    loss: int = 0
    sampled: int = 0


class Outputs(NamedTuple):
    """A column block: output vectors, and the alias table of its negatives."""

    vectors: np.ndarray
    chance: np.ndarray
    alias: np.ndarray


@lru_cache(2)
def frequencies(vocabulary: Folder, sample: float) -> tuple[np.ndarray, np.ndarray]:
    """Each word's count, and its chance of being kept by subsampling."""
    counts = read_column(vocabulary, "count")
    return counts, keep_chances(counts, sample or 1).astype(np.float32)


@lru_cache(6)
def _assign(vocabulary: Folder, sample: float, partitions: int, *seed: int) -> Assignment:
    counts, keep = frequencies(vocabulary, sample)
    return Assignment.of(word_blocks.assign_by_mass(counts * keep, partitions, *seed), partitions)


@dataclass(frozen=True)
class Word2VecTrainer(Trainer[Inputs, Outputs]):
    """Trains input vectors, the rows, against output vectors, the columns. A round is one sweep.

    Negatives come from a tile's column block alone. So every round assigns the words to new blocks,
    or most words could never be each other's negatives. A subclass writes `prepare` and `descend`.
    start: in an update, the model that it goes on from.
    """

    model: Word2Vec
    name: str
    text: Text
    words: int
    rounds: tuple[Round, ...]
    start: Artifact | None

    @abstractmethod
    def descend(
        self, tile: Tile, row: Inputs, column: Outputs, records: np.ndarray
    ) -> Iterator[tuple[float, int]]:
        """Train in place. Yields each kernel call's loss on a sample, and that sample's size."""

    def is_durable(self, round: int) -> bool:
        return self.rounds[round].is_durable

    def demand(self, round: int) -> Demand:
        from semdist.spaces.kernels.negatives import row_length

        size = 2 * 4 * self.words * row_length(self.model.dimensions)
        return Demand(self.model.seconds(self.rounds[round].words), size)

    def slot_type(self, round: int) -> type:
        """The smaller unsigned type that holds any of the round's slots."""
        most = max(np.diff(self.assignment(side, round).starts).max() for side in (ROWS, COLUMNS))
        return np.uint16 if most <= 2**16 else np.uint32

    def assignment(self, side: int, round: int) -> Assignment:
        seed = self.model.seed, side, round
        return _assign(self.text.vocabulary, self.model.sample, self.partitions, *seed)

    def windows(
        self, round: int, index: int, shards: list[Shard]
    ) -> tuple[np.ndarray, np.ndarray, Tally]:
        """The words of a round's file that subsampling keeps, their windows, and the tally."""
        from semdist.kernels.random import stream
        from semdist.spaces.kernels.windows import subsample

        ids, sentences = self.text.read(shards)
        keep = frequencies(self.text.vocabulary, self.model.sample)[1]
        key = stream(self.model.seed, _SAMPLE, round, index)
        words, spans = subsample(ids, sentences, keep, self.model.window, key)
        rare = int(np.count_nonzero(ids < 0))
        tally = Tally.of("words", len(words), rare=rare, subsampled=len(ids) - rare - len(words))
        return words, spans, tally

    def rates(self, round: int, step: int, steps: int) -> tuple[float, float]:
        """The learning rate before and after one of a round's equal steps."""
        start, end = self.rounds[round].start, self.rounds[round].end
        first, last = (1 - start - (end - start) * done / steps for done in (step, step + 1))
        rate = self.model.learning_rate
        return rate * max(first, _FINAL_RATE), rate * max(last, _FINAL_RATE)

    def noise(self, column: Outputs, tile: Tile) -> Any:
        """The kernels' `Noise`, which draws a tile's negatives from this block."""
        from semdist.kernels.random import stream
        from semdist.spaces.kernels.negatives import Noise

        key = stream(self.model.seed, _NOISE, *tile)
        return Noise(column.chance, column.alias, self.model.negative, key)

    def saved(self, round: int, side: int) -> SavedSide:
        """A side of a round's checkpoint. The last one has no padding."""
        from semdist.spaces.kernels.negatives import row_length

        size = self.model.dimensions
        width = size if round == len(self.rounds) - 1 else row_length(size)
        assigned = self.assignment(side, round)
        return SavedSide(self.checkpoint(round), SIDES[side], assigned, self.groups[round], width)

    def load(self, round: int, group: int) -> tuple[list[Inputs], list[Outputs]]:
        from semdist.kernels.random import alias_table

        blocks, slot_type = self.blocks_in(round, group), self.slot_type(round)

        def read(side: int) -> list[np.ndarray]:
            if round:
                return self.saved(round - 1, side).read(blocks, self.assignment(side, round))
            return threads.map_in_threads(partial(self.initial, side), blocks)

        inputs, outputs = threads.map_in_threads(read, (ROWS, COLUMNS))
        ids, starts = self.assignment(COLUMNS, round).words_in(blocks)
        counts = frequencies(self.text.vocabulary, self.model.sample)[0][ids]
        # The power 0.75, from roots, since NumPy rounds a power differently with AVX-512.
        weights = np.sqrt(counts * np.sqrt(counts))
        tables = map(alias_table, np.split(weights, starts[1:-1]))
        return (
            [Inputs(vectors, slot_type) for vectors in inputs],
            [Outputs(vectors, *table) for vectors, table in zip(outputs, tables, strict=True)],
        )

    def initial(self, side: int, block: int) -> np.ndarray:
        """A block's first vectors, padded. A new word's input is random, and its output zero."""
        from semdist.kernels.simd import aligned_zeros
        from semdist.spaces.kernels.negatives import row_length

        ids, size = (
            self.assignment(side, 0).words_in(range(block, block + 1))[0],
            self.model.dimensions,
        )
        vectors = aligned_zeros(len(ids), row_length(size))
        if side == ROWS:
            random = np.random.default_rng([self.model.seed, _START, block])
            vectors[:, :size] = (2 * random.random((len(ids), size), np.float32) - 1) / size
        if self.start:
            inherit_rows(self.start, SIDES[side], self.text.vocabulary, ids, vectors)
        return vectors

    def train(
        self, tile: Tile, row: Inputs, column: Outputs, records: np.ndarray
    ) -> tuple[Inputs, Outputs]:
        losses, sampled = zip(*self.descend(tile, row, column, records), strict=True)
        loss = row.loss + sum(round(loss * _LOSS_SCALE) for loss in losses)
        return row._replace(loss=loss, sampled=row.sampled + sum(sampled)), column

    def save(self, last: Tile, rows: list[Inputs], columns: list[Outputs]) -> list[int]:
        round, sides = last.round, ([r.vectors for r in rows], [c.vectors for c in columns])

        def write(side: int) -> None:
            blocks = self.blocks_in(round, (last.row, last.column)[side])
            readers = (
                word_blocks.in_id_order(self.words)
                if round == len(self.rounds) - 1
                else self.assignment(side, round + 1)
            )
            self.saved(round, side).write(blocks, sides[side], readers)

        if self.is_durable(round):
            check = partial(require_bounded, self.name, self.model.learning_rate)
            threads.map_in_threads(check, sides[ROWS] + sides[COLUMNS])
        # One side is packed while the other waits for the disk.
        threads.map_in_threads(write, (ROWS, COLUMNS))
        return [sum(row.loss for row in rows), sum(row.sampled for row in rows)]

    def losses(self, results: Sequence[Json]) -> list[float]:
        """The mean loss of each epoch that these rounds began."""
        epochs = groupby(zip(self.rounds, results, strict=False), lambda both: both[0].epoch)
        return [self._mean_loss([result for _, result in rounds]) for _, rounds in epochs]

    def _mean_loss(self, results: Sequence[Json]) -> float:
        saved = [group for result in results for group in result["saved"]]
        loss, sampled = map(sum, zip(*saved, strict=True))
        return loss / _LOSS_SCALE / sampled if sampled else self._untrained_loss

    @property
    def _untrained_loss(self) -> float:
        return (1 + self.model.negative) * log(2)

    def review(self, results: Sequence[Json]) -> str:
        losses = self.losses(results)
        if losses[-1] > 1.25 * self._untrained_loss:
            sign = f"its loss is {losses[-1]:.2f}, and was {self._untrained_loss:.2f} untrained"
            raise diverged(self.name, self.model.learning_rate, sign)
        return f"epoch {len(losses)} of {self.model.epochs}, loss {losses[-1]:.3f}"
