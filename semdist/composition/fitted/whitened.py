"""`whitened`: a sum of word vectors after Zipfian whitening (Yokoi et al., 2024).

Each word has two blocks, its vector and its hashed spelling, and is pooled with the words that
share its stem. A block is centred and whitened with the words' probabilities as weights. A text is
the sum of its distinct words, each weighted by the root of its surprisal.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat

from semdist.composition.function import Composition, Reads, Words
from semdist.composition.functions.additive import bags
from semdist.composition.units import Units
from semdist.errors import SemdistError
from semdist.pipeline.cost import Size
from semdist.pipeline.job import Job, Task
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows, dense
from semdist.vectors.lookup import open_vectors
from semdist.vectors.ngrams import hashed_spellings
from semdist.vectors.rows import WIDE, lengths, scaled, spread, unit
from semdist.vectors.stems import can_stem, family_means, stem_families
from semdist.vectors.words import WordVectors

SPELLING_COLUMNS = 512
FITTED_WORDS = 30_000
"""The most frequent words, which have nearly all the probability, decide the whitening."""
BATCH_WORDS = 2048
_NGRAM_SIZES = 2, 4
# Directions with less than this share of the mean variance fade out, where whitening would make
# them large. A small vocabulary leaves many that only chance has filled.
_FLOOR = 0.01
_FAMILIES = "whitening/families.npy"


class _Pool(NamedTuple):
    """A space, each of its words' families, and the `family_means` of those."""

    space: WordVectors
    families: np.ndarray
    means: Rows


class _State(NamedTuple):
    """weights: one for each word, and a last for others. maps: as `_whitening` gives, by block."""

    pool: _Pool
    weights: np.ndarray
    maps: list[np.ndarray]


class Whitened(Composition):
    spelling: NonNegativeFloat = 0.85
    """The weight of the words' spellings, which take 512 more dimensions. 0 leaves them out."""
    stem_share: Annotated[float, Field(ge=0, le=1)] = 0.7
    """In English, the weight in a word's vector of the mean of all that share its stem."""

    is_sum: ClassVar[bool] = True
    prepares_words: ClassVar[bool] = True
    in_space: ClassVar[bool] = False

    @property
    def reads(self) -> Reads:
        return "space"

    @property
    def needs_fit(self) -> bool:
        return False

    def width(self, columns: int) -> int:
        return columns + SPELLING_COLUMNS * bool(self.spelling)

    def word_seconds(self, space: Size, cells: float) -> float:
        return 2e-6 + 2e-12 * cells**2

    def fit(self, job: Job, info: Json) -> Json:
        job.call("whiten", self._fit, job.inputs["space"])
        return info

    def _fit(self, task: Task, artifact: Artifact) -> None:
        state = self.prepare(open_vectors(artifact), None)
        task.out.write_array(_FAMILIES, state.pool.families)
        for block, matrix in enumerate(state.maps):
            task.out.write_array(_map_name(block), matrix)

    def prepare(self, space: WordVectors, fitted: Artifact | None) -> _State:
        """With nothing fitted, it fits now."""
        if space.matrix.columns > WIDE:
            raise SemdistError(
                f"whitened takes a space of up to {WIDE:,} dimensions, and {space.name} has "
                f"{space.matrix.columns:,}. Set its `contexts`, or use a dense space."
            )
        if fitted:
            families = fitted.folder.read_array(_FAMILIES)
        elif self.stem_share and can_stem(space.lexicon.tokenizer.language):
            families = stem_families(space.words)
        else:
            families = np.arange(len(space), dtype=np.int32)
        pool = _Pool(space, families, family_means(families, space.counts).astype(np.float32))
        counts = np.append(space.counts, 0) + 1
        weights = np.sqrt(np.log(counts.sum() / counts), dtype=np.float32)
        if not fitted:
            return _State(pool, weights, self._maps(pool, counts[:-1]))
        names = map(_map_name, range(1 + bool(self.spelling)))
        return _State(pool, weights, list(map(fitted.folder.read_array, names)))

    def compose(self, words: Words, units: Units) -> Rows:
        from scipy.sparse import csr_array

        pool, weights, maps = words.state
        bag = bags(units, len(words.rows))
        bag.sum_duplicates()
        # A shard's table has far more words than one batch.
        used, columns = np.unique(bag.indices, return_inverse=True)
        tokens, rows = [words.tokens[index] for index in used.tolist()], words.rows[used]
        bag = csr_array((weights[rows][columns], columns, bag.indptr), (len(units), len(used)))
        blocks = self._blocks(pool, words.vectors[used], tokens, rows)
        # All is linear, so each text is whitened once, in place of each word. A zero vector says
        # nothing of its word, and is not centred.
        totals = (bag @ (lengths(block) > 0).astype(np.float32) for block in blocks)
        return np.hstack(
            [
                (dense(bag @ block) - np.outer(total, matrix[0])) @ matrix[1:]
                for block, total, matrix in zip(blocks, totals, maps, strict=True)
            ]
        )

    def _blocks(
        self, pool: _Pool, vectors: Rows, tokens: Sequence[str], rows: np.ndarray
    ) -> list[Rows]:
        """Some words' pooled vectors, and then their pooled spellings, which are sparse."""
        sizes = np.diff(pool.means.indptr)[pool.families[rows]]
        pooled = (rows >= 0) & (sizes > 1)
        shares = pool.means[pool.families[rows[pooled]]] * np.float32(self.stem_share)
        kin = np.unique(shares.indices)
        shares = spread(shares[:, kin], np.flatnonzero(pooled), len(rows))
        kept = np.where(pooled, 1 - self.stem_share, 1).astype(np.float32)
        others = dense(pool.space.matrix.take(kin))
        pairs = [(dense(vectors), unit(others) if self.normalize else others)]
        if self.spelling:
            spelt = [*tokens, *(pool.space.words[row] for row in kin.tolist())]
            letters = unit(hashed_spellings(spelt, SPELLING_COLUMNS, *_NGRAM_SIZES))
            pairs.append((letters[: len(rows)], letters[len(rows) :]))
        return [scaled(own, kept) + shares @ theirs for own, theirs in pairs]

    def _maps(self, pool: _Pool, counts: np.ndarray) -> list[np.ndarray]:
        space, moments = pool.space, [np.zeros(()), np.zeros(())]
        frequent = np.sort(np.argsort(-counts, kind="stable")[:FITTED_WORDS])
        for rows in np.split(frequent, range(BATCH_WORDS, len(frequent), BATCH_WORDS)):
            vectors, tokens = space.matrix.take(rows), [space.words[row] for row in rows.tolist()]
            blocks = self._blocks(pool, unit(vectors) if self.normalize else vectors, tokens, rows)
            added = map(partial(_moments, counts[rows]), blocks)
            moments = [total + more for total, more in zip(moments, added, strict=False)]
        return list(map(_whitening, moments, (1, self.spelling)))


def _map_name(block: int) -> str:
    return f"whitening/{block}.npy"


def _moments(counts: np.ndarray, rows: Rows) -> np.ndarray:
    """The weighted sum of x xᵀ, where x is a 1 and then a row that is not zero."""
    extended = np.column_stack([lengths(rows) > 0, dense(rows)]) * np.sqrt(counts)[:, None]
    return extended.T @ extended


def _whitening(moments: np.ndarray, weight: float) -> np.ndarray:
    """Float32: the mean, and below it the matrix W after which the mean squared length is weight².

    W is symmetric (ZCA), so it turns with the space, and the result keeps the space's axes.
    """
    moments = moments / max(1, moments[0, 0])
    mean = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(mean, mean))
    # Where all words are alike, what is left is rounding, which must not be scaled up.
    variances = variances.clip(0) * (variances.sum() > 1e-10 * (mean @ mean))
    gains = np.sqrt(variances) / (variances + (_FLOOR * variances.mean() or 1))
    gains *= weight / (np.sqrt(variances @ gains**2) or 1)
    return np.vstack([mean, (axes * gains) @ axes.T]).astype(np.float32)
