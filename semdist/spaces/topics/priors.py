"""LDA's Dirichlet priors, fitted to a sample by Minka's fixed-point iteration."""

from collections.abc import Iterable

import numpy as np

LEAST, MOST = 1e-6, 1e6
_ITERATIONS = 50
_COUNT_BITS = 16


def histogram(values: np.ndarray) -> np.ndarray:
    """Int64 (2, n): the distinct values, and how often each occurs."""
    return np.array(np.unique(values, return_counts=True), np.int64)


def merged(histograms: Iterable[np.ndarray]) -> np.ndarray:
    total = np.empty((2, 0), np.int64)
    for other in histograms:
        values, times = np.hstack([total, other])
        distinct, indices = np.unique(values, return_inverse=True)
        total = np.array([distinct, np.bincount(indices, times)], np.int64)
    return total


def topic_uses(topics: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A histogram of each (topic, its count in a document), from two uint16 arrays of one shape."""
    used = counts > 0
    return histogram(topics[used].astype(np.int64) << _COUNT_BITS | counts[used])


def fit_alpha(alpha: np.ndarray, uses: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each topic's prior. uses: of `topic_uses`. lengths: a histogram of the documents' tokens."""
    from scipy.special import digamma

    topics, counts = np.divmod(uses[0], 1 << _COUNT_BITS)
    for _ in range(_ITERATIONS):
        gains = uses[1] * (digamma(counts + alpha[topics]) - digamma(alpha)[topics])
        ratio = np.bincount(topics, gains, len(alpha)) / _slope(lengths, alpha.sum())
        alpha = np.clip(alpha * ratio, LEAST, MOST)
    return alpha


def fit_beta(beta: float, counts: np.ndarray, totals: np.ndarray, words: int) -> float:
    """The prior that all words share. counts: a histogram of the words' counts in the topics."""
    sizes = histogram(totals)
    for _ in range(_ITERATIONS):
        ratio = _slope(counts, beta) / (words * _slope(sizes, words * beta))
        beta = float(np.clip(beta * ratio, LEAST, MOST))
    return beta


def _slope(counts: np.ndarray, prior: float) -> float:
    from scipy.special import digamma

    return float(np.sum(counts[1] * (digamma(counts[0] + prior) - digamma(prior))))


def log_gain(counts: np.ndarray, prior: float) -> float:
    """Σ log Γ(n + prior) - log Γ(prior), over a histogram of n."""
    from scipy.special import gammaln

    return float(np.sum(counts[1] * (gammaln(counts[0] + prior) - gammaln(prior))))
