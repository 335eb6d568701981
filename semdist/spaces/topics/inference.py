"""Mixtures and perplexity of new texts, with the topics held fixed."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from math import exp, sqrt

import numpy as np

from semdist.store.artifact import Json
from semdist.store.matrix import Matrix

Map = Callable[..., Iterable[None]]
_OnBatch = Callable[[np.ndarray, np.ndarray, np.ndarray], None]
_Steps = Sequence[tuple[float, float]]

_MAX_PASSES = 500
# How far a mixture may still move in a pass, summed over the topics.
_TOLERANCE = 1e-6
_SCORING_TOLERANCE = 1e-3
# Momentum starts after so many plain passes, and grows to this.
_PLAIN_PASSES, _MOMENTUM = 4, 0.5
# With a smaller prior, float32 or momentum could move a mixture by more than 0.0001.
_SMALL_PRIOR = 0.005
# The arrays of a batch of this many words times topics stay in the processor's cache.
_BATCH_CELLS = 2**18
# Threads on smaller batches would mostly wait for the GIL.
_THREAD_CELLS = 2**16
# Vectors are read for texts of about this many at a time.
_READ_CELLS = 2**25
# For a perplexity, the mixtures of about this many texts times topics are held at a time.
_MIXTURE_CELLS = 2**22


def mixtures(
    vectors: Matrix, alpha: np.ndarray, rows: np.ndarray, bounds: np.ndarray, each: Map = map
) -> np.ndarray:
    """Each text's mixture, (texts, topics). Without words it is the prior's.

    rows: each token's in `vectors`, or -1. bounds: (texts + 1,), the texts' among the tokens.
    each: maps over large batches of texts, as a pool of threads does. It changes no result.
    """
    owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    bags = _Bags(vectors, owners[rows >= 0], rows[rows >= 0], each)
    return _mixtures(bags, len(bounds) - 1, alpha, _LONG_STEPS, _TOLERANCE)


def complete(
    vectors: Matrix, alpha: np.ndarray, rows: np.ndarray, bounds: np.ndarray, each: Map = map
) -> np.ndarray:
    """Predict the second half of each text from the mixture of its first half.

    It has the arguments of `mixtures`. Returns sums for `perplexity`, which may be added to those
    of other texts.
    """
    step, sums = max(1, _MIXTURE_CELLS // len(alpha)), np.zeros(8)
    for first in range(0, len(bounds) - 1, step):
        run = bounds[first : first + step + 1]
        sums += _complete(vectors, alpha, rows[run[0] : run[-1]], run - run[0], each)
    return sums


def _complete(
    vectors: Matrix, alpha: np.ndarray, rows: np.ndarray, bounds: np.ndarray, each: Map
) -> np.ndarray:
    places = np.flatnonzero(rows >= 0)
    lengths = np.diff(np.searchsorted(places, bounds))
    owners, words = np.repeat(np.arange(len(lengths)), lengths), rows[places]
    is_given = np.arange(len(words)) < (np.cumsum(lengths) - (n := -(-lengths // 2)))[owners]
    given, scored = (_Bags(vectors, owners[h], words[h], each) for h in (is_given, ~is_given))
    topics = _mixtures(given, len(lengths), alpha, _PLAIN_STEPS, _SCORING_TOLERANCE)
    loss = np.zeros(len(lengths))

    def score(texts: np.ndarray, likelihood: np.ndarray, counts: np.ndarray) -> None:
        loss[texts] = -np.vecdot(counts, np.log(likelihood @ topics[texts, :, None])[..., 0])

    scored.in_batches(score)
    terms = n > 0, np.diff(bounds), lengths, loss, n, loss * loss, loss * n, n * n
    return np.sum(terms, axis=1)


class _Bags:
    """Texts as their distinct words and those words' counts, from each token's text and word."""

    def __init__(self, vectors: Matrix, owners: np.ndarray, words: np.ndarray, each: Map) -> None:
        self._vectors, self._each = vectors, each
        keys, self._counts = np.unique(owners * len(vectors) + words, return_counts=True)
        owners, self._words = np.divmod(keys, len(vectors))
        self._texts, self._firsts, self._sizes = np.unique(
            owners, return_index=True, return_counts=True
        )
        # Sizes of four significant bits waste an eighth at most.
        spare = np.maximum(np.frexp(self._sizes)[1] - 4, 2)
        self._padded = -(-self._sizes >> spare) << spare

    def in_batches(self, function: _OnBatch) -> None:
        """Call it on texts of about as many words, with those words' vectors and their counts.

        The shapes are (texts,), (texts, words, topics) and (texts, words). A text is padded with
        its last word, at a count of 0, to a size that depends on no other text. So nor does its
        result.
        """
        topics = self._vectors.columns
        reads = self._firsts // max(1, _READ_CELLS // topics)
        for read in np.unique(reads):
            bags = np.flatnonzero(reads == read)
            words = self._words[self._firsts[bags[0]] : (self._firsts + self._sizes)[bags[-1]]]
            used, batches = np.unique(words), []
            for size in np.unique(self._padded[bags]).tolist():
                alike = bags[self._padded[bags] == size]
                step = max(1, _BATCH_CELLS // (size * topics))
                batches += np.split(alike, range(step, len(alike), step))
            is_large = len(batches) > 1 and len(words) * topics > len(batches) * _THREAD_CELLS
            call = partial(self._call, function, used, self._vectors.take(used))
            list((self._each if is_large else map)(call, batches))

    def _call(
        self, function: _OnBatch, used: np.ndarray, vectors: np.ndarray, bags: np.ndarray
    ) -> None:
        columns, sizes = np.arange(self._padded[bags[0]]), self._sizes[bags, None]
        places = self._firsts[bags, None] + np.minimum(columns, sizes - 1)
        likelihood = vectors[np.searchsorted(used, self._words[places])]
        function(self._texts[bags], likelihood, self._counts[places] * (columns < sizes))


def _mixtures(
    bags: _Bags, size: int, alpha: np.ndarray, steps: _Steps, tolerance: float
) -> np.ndarray:
    """Of `size` texts, some of which may have no words."""
    weights = np.tile(alpha.astype(np.float64), (size, 1))
    if alpha.min() < _SMALL_PRIOR:
        alpha, steps = alpha.astype(np.float64), _PLAIN_STEPS
    else:
        alpha = alpha.astype(np.float32)

    def add(texts: np.ndarray, likelihood: np.ndarray, counts: np.ndarray) -> None:
        weights[texts] += _expected_counts(likelihood, counts, alpha, steps, tolerance)

    bags.in_batches(add)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _expected_counts(
    likelihood: np.ndarray,
    counts: np.ndarray,
    alpha: np.ndarray,
    steps: _Steps,
    tolerance: float,
) -> np.ndarray:
    """The sampler's expectation of each text's tokens in each topic (CVB0; Asuncion et al. 2009).

    likelihood: p(word | topic), (texts, words, topics). counts: (texts, words).
    It computes in the type of `alpha`, by `steps` as `_long_steps` describes them.
    """
    likelihood = likelihood.astype(alpha.dtype, copy=False)
    counts, ones = counts[:, None].astype(alpha.dtype), np.ones_like(alpha)[:, None]
    shares = likelihood * alpha
    shares /= shares @ ones
    expected, earlier, fresh = counts @ shares, np.empty_like(shares), np.empty_like(shares)
    result, moving = np.empty_like(expected), np.arange(len(counts))
    limits = tolerance * counts.sum(axis=(1, 2))
    for momentum, passes in steps:
        np.subtract(alpha + expected, shares, out=fresh)
        # Momentum can overshoot zero. This is five times as quick as `maximum`.
        np.abs(fresh, out=fresh)
        fresh *= likelihood
        # All words move at once, and without damping two of them can swap topics for ever.
        base, weight = (earlier, 1 + momentum) if momentum else (shares, 0.5)
        fresh *= weight / (fresh @ ones)
        fresh += np.multiply(base, 1 - weight, out=earlier)
        earlier, shares, fresh = shares, fresh, earlier
        before, expected = expected, counts @ shares
        settled = np.abs(expected - before).sum(axis=(1, 2)) <= passes * limits
        if settled.any():
            result[moving[settled]] = expected[settled]
            arrays = moving, limits, likelihood, counts, shares, earlier, expected
            moving, limits, likelihood, counts, shares, earlier, expected = (
                array[~settled] for array in arrays
            )
            fresh = fresh[: len(moving)]
            if not len(moving):
                break
    result[moving] = expected
    return np.maximum(result[:, 0], 0)


def _long_steps() -> _Steps:
    """Each step's momentum (Polyak, 1964), and how many plain passes it is worth.

    A plain pass moves the words' shares half of the way to their update. Once they change slowly, a
    step with momentum follows the same path, several passes at a time.
    """
    steps, left = [(0.0, 1.0)] * _PLAIN_PASSES, float(_MAX_PASSES - _PLAIN_PASSES)
    for age in count(1):
        momentum = min(_MOMENTUM, age / (age + 4))
        if (passes := 2 * (1 + momentum) + momentum * steps[-1][1]) > left:
            break
        steps.append((momentum, passes))
        left -= passes
    return steps + [(0.0, 1.0)] * round(left)


_PLAIN_STEPS, _LONG_STEPS = [(0.0, 1.0)] * _MAX_PASSES, _long_steps()


def perplexity(sums: np.ndarray) -> Json:
    """With its coverage, and a 95% interval over documents by the delta method for a ratio."""
    documents, words, known, loss, n, loss_loss, loss_n, n_n = sums.tolist()
    value = low = high = None
    if documents:
        mean = loss / n
        value = exp(mean)
    if documents > 1:
        squares = max(loss_loss - 2 * mean * loss_n + mean * mean * n_n, 0)
        margin = 1.96 * sqrt(squares * documents / (documents - 1)) / n
        low, high = exp(mean - margin), exp(mean + margin)
    figures = {"perplexity": value, "low": low, "high": high}
    return {**figures, "coverage": known / max(words, 1), "documents": int(documents)}
