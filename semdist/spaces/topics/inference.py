"""Mixtures and perplexity of new texts, with the topics held fixed."""

from collections.abc import Iterator, Sequence
from itertools import count
from math import exp, sqrt

import numpy as np

from semdist.store.artifact import Json
from semdist.store.matrix import Matrix

_MAX_PASSES = 500
# How far a mixture may still move in a pass, summed over the topics.
_TOLERANCE = 1e-6
_SCORING_TOLERANCE = 1e-3
# Momentum starts after so many plain passes, and grows to this.
_PLAIN_PASSES, _MOMENTUM = 4, 0.5
# With a smaller prior, float32 or momentum could move a mixture by more than 0.0001.
_SMALL_PRIOR = 0.005
# The arrays of a batch of this many words times topics stay in the processor's cache.
_BATCH_CELLS = 2**17
# Vectors are read for texts of about this many at a time.
_READ_CELLS = 2**25


def mixtures(
    vectors: Matrix, alpha: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Each text's mixture, (texts, topics). Without words it is the prior's.

    rows: each token's in `vectors`, or -1. bounds: (texts + 1,), the texts' among the tokens.
    """
    owners = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    return _mixtures(vectors, alpha, len(bounds) - 1, owners[rows >= 0], rows[rows >= 0], True)


def complete(
    vectors: Matrix, alpha: np.ndarray, rows: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Predict the second half of each text from the mixture of its first half.

    It has the arguments of `mixtures`. Returns sums for `perplexity`, which may be added to those
    of other texts.
    """
    places = np.flatnonzero(rows >= 0)
    known = np.searchsorted(places, bounds)
    lengths = np.diff(known)
    owners, words = np.repeat(np.arange(len(lengths)), lengths), rows[places]
    given = np.arange(len(words)) < (known[:-1] + lengths // 2)[owners]
    topics = _mixtures(vectors, alpha, len(lengths), owners[given], words[given], False)
    loss, n = np.zeros(len(lengths)), lengths - lengths // 2.0
    for texts, likelihood, counts in _batches(vectors, owners[~given], words[~given]):
        loss[texts] = -np.vecdot(counts, np.log(likelihood @ topics[texts, :, None])[..., 0])
    terms = n > 0, np.diff(bounds), lengths, loss, n, loss * loss, loss * n, n * n
    return np.sum(terms, axis=1)


def _mixtures(
    vectors: Matrix, alpha: np.ndarray, size: int, owners: np.ndarray, words: np.ndarray, fine: bool
) -> np.ndarray:
    """Of `size` texts, from each token's text and word. fine: or else as good as a score needs."""
    weights = np.tile(alpha.astype(np.float64), (size, 1))
    is_delicate = alpha.min() < _SMALL_PRIOR
    alpha = alpha.astype(np.float64 if is_delicate else np.float32)
    steps = _LONG_STEPS if fine and not is_delicate else _PLAIN_STEPS
    tolerance = _TOLERANCE if fine else _SCORING_TOLERANCE
    for texts, likelihood, counts in _batches(vectors, owners, words):
        weights[texts] += _expected_counts(likelihood, counts, alpha, steps, tolerance)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _batches(
    vectors: Matrix, owners: np.ndarray, words: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Texts of about as many distinct words, with those words' vectors and their counts.

    The shapes are (texts,), (texts, words, topics) and (texts, words). A text is padded with its
    last word, at a count of 0, and to a size that depends on no other text, so nor does its result.
    """
    keys, counts = np.unique(owners * len(vectors) + words, return_counts=True)
    owners, words = np.divmod(keys, len(vectors))
    texts, firsts, sizes = np.unique(owners, return_index=True, return_counts=True)
    # Four significant bits waste an eighth at most.
    spare = np.maximum(np.frexp(sizes)[1] - 4, 0)
    padded = -(-sizes >> spare) << spare
    chunks = firsts // max(1, _READ_CELLS // vectors.columns)
    for chunk in np.unique(chunks):
        within = np.flatnonzero(chunks == chunk)
        used = np.unique(words[firsts[within[0]] : (firsts + sizes)[within[-1]]])
        likelihood = vectors.take(used)
        for size in np.unique(padded[within]).tolist():
            alike, columns = within[padded[within] == size], np.arange(size)
            step = max(1, _BATCH_CELLS // (size * vectors.columns))
            for batch in np.split(alike, range(step, len(alike), step)):
                places = firsts[batch, None] + np.minimum(columns, sizes[batch, None] - 1)
                own = counts[places] * (columns < sizes[batch, None])
                yield texts[batch], likelihood[np.searchsorted(used, words[places])], own


def _expected_counts(
    likelihood: np.ndarray,
    counts: np.ndarray,
    alpha: np.ndarray,
    steps: Sequence[tuple[float, float]],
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


def _long_steps() -> list[tuple[float, float]]:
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
