"""The text of a word2vec update: the new sentences, among a sample of the old.

Trained on new text alone, a model would drift away from all that the old text taught it.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, batched, training_shards
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import run_indices
from semdist.pipeline.reference import REFERENCE
from semdist.pipeline.shuffle import Piece, Shuffle
from semdist.spaces.alignment import reference_rows
from semdist.spaces.trained.collocations import Text
from semdist.spaces.updating import compare_texts, earlier_documents
from semdist.store.artifact import Artifact

OLD_PER_NEW = 2
"""How many words of old text are drawn for each new one."""
EXCERPT_WORDS = 500_000
TASK_WORDS = 20_000_000
# An update that only deletes, or adds a line, still trains on about this much in each epoch.
_LEAST_WORDS = 10_000
_LEAST_EXCERPTS = 6


class Excerpt(NamedTuple):
    """A random part of the mixture, which takes the place of a shard."""

    part: int
    words: int


@dataclass(frozen=True)
class Mixture(Text):
    """A text that is read from its excerpts."""

    excerpts: Shuffle

    def read(self, shards: Sequence[Excerpt]) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        pieces = [piece for excerpt in shards for piece in self.excerpts.arrays(excerpt.part)]
        ids, lengths = map(np.concatenate, zip(*pieces, strict=True))
        return ids, offsets_of(lengths)


def mix(job: Job, text: Text, epochs: int, seed: int) -> tuple[Mixture, list[Excerpt]]:
    """All of an update's epochs as one text, in which each draws other old sentences.

    An old sentence counts as new if it has a word that has only now entered the vocabulary.
    """
    shards, added = training_shards(job.inputs), compare_texts(job).added
    old = sum(shard.words for shard in shards) - added
    drawn = min(old, max(OLD_PER_NEW * added, _LEAST_WORDS))
    parts = max(ceil(epochs * (added + drawn) / EXCERPT_WORDS), _LEAST_EXCERPTS)
    draw = partial(_draw, text, job.inputs[REFERENCE], epochs, drawn / max(old, 1), parts, seed)
    shuffle, sizes = job.shuffle("mix", draw, batched(shards, TASK_WORDS / epochs))
    excerpts = map(Excerpt._make, enumerate(np.sum(sizes, axis=0).tolist()))
    return Mixture(text.vocabulary, text.passes, shuffle), [e for e in excerpts if e.words]


def _draw(
    text: Text,
    reference: Artifact,
    epochs: int,
    share: float,
    parts: int,
    seed: int,
    task: Task,
    shards: list[Shard],
) -> Generator[Piece, None, list[int]]:
    """Yield each excerpt's sentences from these shards, and return how many words they have."""
    ids, bounds = text.read(shards)
    lengths = np.diff(bounds)
    sizes = [shard.documents(["sentences"])["sentences"].to_numpy() for shard in shards]
    added = [earlier_documents(task.scratch, shard) < 0 for shard in shards]
    is_new = np.repeat(np.concatenate(added), np.concatenate(sizes))
    unseen = np.append(reference_rows(reference, text.vocabulary) < 0, False)
    is_new[np.searchsorted(bounds, np.flatnonzero(unseen[ids]), side="right") - 1] = True

    # Each update of a model draws another sample.
    random = np.random.default_rng([seed, int(reference.digest, 16), task.index])
    copies = np.where(is_new, epochs, random.binomial(epochs, share, len(lengths)))
    sentences, words = random.permutation(np.repeat(np.arange(len(lengths)), copies)), []
    for chosen in np.array_split(sentences, parts):
        positions = run_indices(bounds[chosen], lengths[chosen])
        words.append(len(positions))
        yield {"id": ids[positions], "length": lengths[chosen]}
    return words
