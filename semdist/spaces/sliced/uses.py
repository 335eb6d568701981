"""Sending each word's uses, with their contexts, to the task that compares them."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from semdist.corpus.groups import Grouping
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, read_tokens
from semdist.pipeline.job import Task
from semdist.pipeline.ranges import run_bounds, run_positions
from semdist.pipeline.shuffle import Piece
from semdist.spaces.sliced.view import SLICES_FILE
from semdist.store.words import read_column

ROWS, CONTEXTS = "own_rows.npy", "context_ids.npy"
"""Scratch files: by vocabulary id, its row in the space, and its number as a context."""
NO_CONTEXT = 2**16 - 1
# The regression is fitted on about this many uses of each of this many frequent words.
ANCHORS, ANCHOR_USES = 8000, 200


class Uses(NamedTuple):
    """Uses of words, sorted by word, slice and document.

    weights: how many uses each stands for. contexts: uint16 (uses, 2 * window).
    """

    words: np.ndarray
    slices: np.ndarray
    documents: np.ndarray
    weights: np.ndarray
    contexts: np.ndarray

    @classmethod
    def gather(cls, pieces: Iterable[list[np.ndarray]], window: int) -> "Uses":
        """Join the senders' pieces, and number the documents anew so that they stay apart."""
        parts, last = [], 0
        for words, slices, documents, weights, contexts in pieces:
            rows = contexts.reshape(-1, 2 * window)
            parts.append((words, slices, documents.astype(np.int64) + last, weights, rows))
            last += int(documents.max(initial=0)) + 1
        uses = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return uses.take(np.lexsort((uses.slices, uses.words)))

    def take(self, rows: np.ndarray | slice) -> "Uses":
        return Uses(*(column[rows] for column in self))


@dataclass(frozen=True)
class Sender:
    """Reads shards, and yields the uses of each range of words, and then those of the anchors.

    most: about how many uses of a word in a slice are enough. Past that they are sampled, and
    weighted so that they still add up to its count. ranges: their bounds among the words.
    """

    grouping: Grouping
    window: int
    most: int
    ranges: list[int]
    seed: int

    def __call__(self, task: Task, shards: list[Shard]) -> Generator[Piece, None, int]:
        """Returns how many of the tokens in slices are words of the space."""
        groups, tokens = task.out.read_table(SLICES_FILE), read_tokens(shards)
        random = np.random.default_rng([self.seed, task.index])
        counts = read_column(task.out, "count")
        labels = np.concatenate([self.grouping.numbers(shard, groups) for shard in shards])
        lengths = np.diff(tokens.documents)
        slices = np.repeat(labels.astype(np.int16), lengths)
        documents = np.repeat(np.arange(len(labels), dtype=np.int32), lengths)
        words, numbers = (task.scratch.read_array(name)[tokens.ids] for name in (ROWS, CONTEXTS))
        # Words that are no contexts take no room in a window.
        is_context = numbers != NO_CONTEXT
        text, before = np.append(numbers[is_context], np.uint16(NO_CONTEXT)), offsets_of(is_context)

        def piece(at: np.ndarray, weights: np.ndarray) -> Piece:
            sentence = np.searchsorted(tokens.sentences, at, "right")
            start, end = before[tokens.sentences[sentence - 1]], before[tokens.sentences[sentence]]
            left, right, own = before[at], before[at + 1], numbers[at]
            contexts = np.empty((len(at), 2 * self.window), np.uint16)
            for step in range(self.window):
                contexts[:, step] = text[np.where(left - step > start, left - step - 1, -1)]
                contexts[:, -1 - step] = text[np.where(right + step < end, right + step, -1)]
            # A word beside itself says nothing of its sense.
            contexts[contexts == own[:, None]] = NO_CONTEXT
            return Uses(words[at], slices[at], documents[at], weights, contexts.ravel())._asdict()

        at = np.flatnonzero((words >= 0) & (slices >= 0))
        # Sorting one integer is several times as fast as sorting by three keys.
        keys = np.sort((words[at].astype(np.int64) * len(groups) + slices[at]) * len(words) + at)
        cells, at = np.divmod(keys, len(words))
        bounds = run_bounds(cells)
        sizes = np.diff(bounds)
        cell_words, cell_slices = np.divmod(cells[bounds[:-1]], len(groups))
        held = np.bincount(labels[labels >= 0], lengths[labels >= 0], len(groups))
        shares = np.maximum(
            sizes / counts[cell_words], (held / groups["words"].to_numpy())[cell_slices]
        )
        chosen, weights = _evenly(bounds, np.ceil(self.most * shares), random)
        for low, high in pairwise(np.searchsorted(words[at[chosen]], self.ranges)):
            yield piece(at[chosen[low:high]], weights[low:high])
        wanted = np.floor(ANCHOR_USES * sizes / counts[cell_words] + random.random(len(sizes)))
        chosen, _ = _evenly(bounds, wanted * (cell_words < ANCHORS), random)
        yield piece(at[chosen], np.ones(len(chosen), np.float32))
        return len(at)


def _evenly(
    bounds: np.ndarray, wanted: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `wanted` evenly spaced items of each run, and how many items each stands for."""
    sizes = np.diff(bounds)
    taken = np.minimum(sizes, wanted).astype(np.int64)
    runs = np.repeat(np.arange(len(sizes)), taken)
    ranks = run_positions(taken)
    starts = random.integers(sizes)[runs]
    sizes, taken = sizes[runs], taken[runs]
    return bounds[runs] + (ranks * sizes + starts) // taken, (sizes / taken).astype(np.float32)
