"""`ngram`: interpolated modified Kneser-Ney (Chen and Goodman, 1998), as KenLM estimates it."""

from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from semdist.corpus.training import Shard, training_shards
from semdist.language.backoff import Backoff
from semdist.language.counting import Columns, EventCounter
from semdist.language.model import Predictor
from semdist.language.sentences import Text, Words
from semdist.language.vocabulary import OwnVocabulary
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder


class Ngram(OwnVocabulary):
    kind: ClassVar[str] = "ngram"

    order: Annotated[int, Field(ge=1, le=5)] = 3
    """The longest run of words that is counted."""

    @classmethod
    def predictor(cls, artifact: Artifact) -> "NgramPredictor":
        return NgramPredictor(artifact)

    def estimate(self, inputs: Sizes) -> Cost:
        text, order = inputs["vocabulary"], max(self.order, 3)
        return Cost(
            text.word_matrix(self.min_count, self.max_words),
            2e-7 * order * text.words,
            stored=0.13 * self.order**2 * text.words,
            scratch=1.7 * order**2 * text.words,
            remedy="lower its order or [corpus] max_words",
        )

    def run(self, job: Job) -> Json:
        size, _, info = self.write_words(job)
        events = partial(_events, self.order, Folder(job.out.url))
        counter = EventCounter("ngrams", events, self.order - 1, size, size)
        return {**info, "ngrams": counter.run(job, training_shards(job.inputs))}


def _events(order: int, folder: Folder, shard: Shard) -> Columns:
    """In a context, the id of the end of a sentence stands for its start."""
    words = Words(folder)
    text = words.training_text(shard)
    return [*text.contexts(order - 1, words.end), text.ids]


class NgramPredictor(Predictor):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self.table = Backoff(artifact, "ngrams")

    def contexts(self, text: Text) -> np.ndarray:
        return text.contexts(self.table.depth, self.words.end)

    def score(self, text: Text) -> np.ndarray:
        return self.table.probabilities(self.contexts(text), text.ids)

    def following(self, text: Text) -> np.ndarray:
        return self.distributions(text, np.array([-1]))[0]

    def distributions(self, text: Text, tokens: np.ndarray) -> np.ndarray:
        contexts, rows = self.contexts(text)[:, tokens], np.empty((len(tokens), len(self.words)))
        for indices, trie in self.table.tries(contexts):
            weights, shares = trie.mixtures(contexts[:, indices])
            rows[indices] = weights @ shares.toarray()
        return rows
