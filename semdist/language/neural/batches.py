"""The training text, shuffled into parts that one task can train on, and a part's batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from semdist.corpus.training import Shard, batched, training_shards
from semdist.language.sentences import Text, Words
from semdist.pipeline.job import Job, Task
from semdist.pipeline.shuffle import Piece, Shuffle

PART_TOKENS = 2_000_000
TASK_WORDS = 8_000_000
# A longer sentence is dealt in runs of this length, so that parts are even.
_LONGEST_RUN = 1000
# A batch has STEPS tokens from each of up to LANES streams of sentences, which are read in step.
STEPS, LANES = 32, 32
# A small text gets fewer lanes, for an epoch to have about this many batches.
_FEWEST_BATCHES = 200
SAMPLED_WORDS = 512
_SAMPLING_POWER = 0.75


class SequenceBatch(NamedTuple):
    """The arrays of one training step, in which words are indices into `rows`.

    rows: the ids of its words, and then as padding the vocabulary's size.
    tokens: (steps + 1, lanes). Each is predicted from those above it.
    starts: bool (steps, lanes), the tokens that end a sentence, and so start the next.
    sample: (n,), the words that each prediction is told from.
    log_chances: for each of `rows`, that it is in a sample.
    noise: uint8 (steps, lanes, dimensions + hidden), which decides what is dropped out.
    """

    rows: np.ndarray
    tokens: np.ndarray
    starts: np.ndarray
    sample: np.ndarray
    log_chances: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True)
class Parts:
    """The sentences, dealt at random into `count` parts, so that each is like the whole corpus."""

    count: int
    shuffle: Shuffle

    @classmethod
    def deal(cls, job: Job, tokens: int, seed: int) -> "Parts":
        """Needs the job's `words.parquet`."""
        groups = batched(training_shards(job.inputs), TASK_WORDS)
        count = -(-tokens // PART_TOKENS)
        shuffle, _ = job.shuffle("deal", partial(_deal, count, seed), groups)
        return cls(count, shuffle)

    def read(self, part: int, end: int, rng: np.random.Generator) -> np.ndarray:
        """A part's tokens, with its sentences in a new order. end: the id that ends each."""
        ids = np.concatenate([tokens for (tokens,) in self.shuffle.arrays(part)])
        bounds = np.unique(np.r_[0, np.flatnonzero(ids == end) + 1, len(ids)])
        return _shuffled(Text(ids, bounds), rng).ids


def _deal(parts: int, seed: int, task: Task, shards: list[Shard]) -> Iterator[Piece]:
    words, rng = Words(task.out), np.random.default_rng([seed, 0, task.index])
    cuts = [_cut(words.training_text(shard), parts, rng) for shard in shards]
    return ({"ids": np.concatenate(runs)} for runs in zip(*cuts, strict=True))


def _cut(text: Text, parts: int, rng: np.random.Generator) -> list[np.ndarray]:
    ids, bounds = _shuffled(text.broken(_LONGEST_RUN), rng)
    evenly = np.arange(1, parts) * len(ids) // parts
    return np.split(ids, bounds[np.searchsorted(bounds, evenly)])


def _shuffled(text: Text, rng: np.random.Generator) -> Text:
    return text.take(rng.permutation(len(text.bounds) - 1))


def sampling_chances(counts: np.ndarray, size: int) -> np.ndarray:
    """Each word's chance to be in a sample of `size`. They sum to that, and none is above 1."""
    if size >= len(counts):
        return np.ones(len(counts))
    weights = (counts + 1.0) ** _SAMPLING_POWER
    falling = np.sort(weights)[::-1]
    # If the first n words are certain, the others share the rest of the sample.
    scales = (size - np.arange(size)) / np.cumsum(falling[::-1])[::-1][:size]
    return np.minimum(weights * scales[np.argmax(falling[:size] * scales <= 1)], 1)


class Batches:
    """A part's batches. Each lane goes on where it stopped in the batch before.

    counts: each word's frequency. units: how many numbers of a token can be dropped out.
    """

    def __init__(
        self, ids: np.ndarray, counts: np.ndarray, units: int, rng: np.random.Generator
    ) -> None:
        self.lanes = int(np.clip(counts.sum() // (STEPS * _FEWEST_BATCHES), 1, LANES))
        self._count = -(-len(ids) // (STEPS * self.lanes))
        self._ids, self._counts, self._units, self._rng = ids, counts, units, rng

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[SequenceBatch]:
        rng, words = self._rng, len(self._counts)
        size = min(SAMPLED_WORDS, words)
        chances = sampling_chances(self._counts, size)
        log_chances = np.append(np.log(chances), 0).astype(np.float32)
        order = rng.permutation(words)
        edges = np.cumsum(chances[order])[:-1]
        room = min(words, (STEPS + 1) * self.lanes + size)
        # The text is a ring, so that the last batch is as full as the others.
        ring = np.arange(-1, STEPS)[:, None] + np.arange(self.lanes) * len(self) * STEPS
        for number in range(len(self)):
            tokens = self._ids.take(ring + number * STEPS, mode="wrap")
            # Systematic sampling (Madow, 1949) gives distinct words, each with its chance.
            sample = order[np.searchsorted(edges, rng.random() + np.arange(size), side="right")]
            rows, indices = np.unique(np.append(tokens, sample), return_inverse=True)
            rows = np.pad(rows, (0, room - len(rows)), constant_values=words)
            yield SequenceBatch(
                rows,
                indices[: tokens.size].reshape(tokens.shape),
                tokens[:-1] == words - 1,
                indices[tokens.size :],
                log_chances[rows],
                rng.integers(0, 256, (STEPS, self.lanes, self._units), np.uint8),
            )
