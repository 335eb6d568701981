"""`sif`: a mean weighted by a / (a + p(w)), less common components (Arora et al., 2017)."""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from semdist.composition.function import Composition, Reads, Words
from semdist.composition.functions.additive import bags, sums
from semdist.composition.units import Units
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, training_shards
from semdist.pipeline.job import Job, Task
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows, dense
from semdist.vectors.lookup import corpus_rows, open_vectors
from semdist.vectors.rows import lengths
from semdist.vectors.words import WordVectors

SAMPLE_WORDS = 1_000_000
_SAMPLE_SHARDS = 16
_DRAWN_SENTENCES, _DRAWN_LENGTH = 5000, 20
# What is left of a vector inside the components is rounding error, and has no direction.
_ROUNDING = 1e-5


class _Corpus(NamedTuple):
    """weights: one for each word, and a last one of 1 for others. components: (n, dim)."""

    weights: np.ndarray
    components: np.ndarray


class Sif(Composition):
    a: PositiveFloat = 1e-3
    """A word with this probability gets half the weight of a rare one."""
    components: Annotated[int, Field(ge=0, le=100)] = 1
    """How many of the first singular vectors of the corpus's sentences are removed."""

    @property
    def reads(self) -> Reads:
        return "sentences" if self.components else None

    @property
    def needs_fit(self) -> bool:
        return False

    @property
    def keeps_zeros(self) -> bool:
        return not self.components

    def fit(self, job: Job, info: Json) -> Json:
        if not self.components:
            return info
        shards = training_shards(job.inputs)
        shards = shards[:: -(-len(shards) // _SAMPLE_SHARDS)]
        fit = partial(self._fit, job.inputs["space"])
        return {**info, "sentences": job.call("components", fit, shards)}

    def _fit(self, artifact: Artifact, task: Task, shards: list[Shard]) -> int:
        """Takes every nth sentence of `shards`, for about SAMPLE_WORDS words."""
        every = -(-sum(shard.words for shard in shards) // SAMPLE_WORDS)
        rows, sizes = [], []
        for shard in shards:
            tokens = shard.own_tokens()
            words = np.diff(tokens.sentences)
            taken = np.arange(len(words)) % every == 0
            rows.append(
                corpus_rows(artifact, shard.dictionary())[tokens.ids[np.repeat(taken, words)]]
            )
            sizes.append(words[taken])
        sentences = Units(np.concatenate(rows), offsets_of(np.concatenate(sizes)))
        task.out.write_array("components.npy", self._components(open_vectors(artifact), sentences))
        return len(sentences)

    def prepare(self, space: WordVectors, fitted: Artifact | None) -> _Corpus:
        """With nothing fitted, sentences are drawn from the words' frequencies."""
        if fitted and self.components:
            return _Corpus(self._weights(space), fitted.folder.read_array("components.npy"))
        shares = np.maximum(space.counts, 1) / np.maximum(space.counts, 1).sum()
        rows = np.random.default_rng(0).choice(
            len(shares), _DRAWN_SENTENCES * _DRAWN_LENGTH, p=shares
        )
        drawn = Units(rows, np.arange(0, len(rows) + 1, _DRAWN_LENGTH))
        return _Corpus(self._weights(space), self._components(space, drawn))

    def compose(self, words: Words, units: Units) -> Rows:
        weights, components = words.state
        means = sums(words, units, weights[words.rows], mean=True)
        if not self.components:
            return means
        means = dense(means)
        # Unlike BLAS, einsum gives a row the same bits in any batch.
        shares = np.einsum("ij,kj->ik", means, components)
        rest = means - np.einsum("ik,kj->ij", shares, components)
        rest[lengths(rest) <= _ROUNDING * lengths(shares)] = 0
        return rest

    def _weights(self, space: WordVectors) -> np.ndarray:
        return np.append(self.a / (self.a + space.counts / max(1, space.counts.sum())), 1)

    def _components(self, space: WordVectors, sentences: Units) -> np.ndarray:
        """The sentences' vectors are never built: the space is read part by part."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        matrix = space.matrix
        # One dimension has to be left.
        if not (count := min(self.components, matrix.columns - 1)):
            return np.empty((0, matrix.columns), np.float32)
        weights = self._weights(space)[:-1]
        if self.normalize:
            sizes = np.concatenate([lengths(block) for _, block in matrix.blocks()])
            weights /= np.where(sizes > 0, sizes, 1)
        shares = bags(sentences, len(matrix), weights, mean=True)
        blocks = list(matrix.blocks())

        def gram(vector: np.ndarray) -> np.ndarray:
            words = np.concatenate([block @ vector for _, block in blocks])
            words = shares.T @ (shares @ words)
            return np.sum([words[a : a + block.shape[0]] @ block for a, block in blocks], axis=0)

        start = np.random.default_rng(0).uniform(0.5, 1, matrix.columns).astype(np.float32)
        if not (scale := np.abs(gram(start)).max()):
            return np.empty((0, matrix.columns), np.float32)
        operator = LinearOperator(
            (matrix.columns,) * 2, lambda x: gram(x) / scale, dtype=np.float32
        )
        found = eigsh(operator, count, v0=start, tol=1e-6)[1].T[::-1]
        return found * np.where(found.sum(axis=1, keepdims=True) < 0, np.float32(-1), np.float32(1))
