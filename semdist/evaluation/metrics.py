"""Metrics with 95% intervals. Items are resampled, never single ratings."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from semdist.evaluation.scores import Score

RESAMPLES = 1000
_BATCH = 100
_LEVELS = 16
_Z = 1.959964


def _weighted_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred mean ranks, as if each value occurred `weights` times. weights: (draws, n)."""
    order = np.argsort(values)
    below = np.zeros((1 + len(values), len(weights)))
    np.cumsum(weights.T[order], axis=0, out=below[1:])
    below -= below[-1] / 2
    below /= 2
    ranks = below[np.searchsorted(values[order], values)]
    ranks += below[np.searchsorted(values[order], values, "right")]
    return ranks.T


def _centred(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Equal values must come out as exact zeros, which their rounded mean would not give.
    shifted = values - values[0]
    return shifted - (weights * shifted).sum(axis=1, keepdims=True) / weights.sum(axis=1)[:, None]


_SCALES = {"spearman": _weighted_ranks, "pearson": _centred}


def _correlation(metric: str, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    a, b = _SCALES[metric](x, weights), _SCALES[metric](y, weights)
    aa, bb, ab = (np.einsum("di,di,di->d", weights, *two) for two in ((a, a), (b, b), (a, b)))
    return ab / np.where(aa * bb > 0, np.sqrt(aa * bb), np.nan)


def correlation_draws(
    metric: str, predictions: np.ndarray, ratings: np.ndarray, items: np.ndarray, seed: int | None
) -> np.ndarray:
    """The "spearman" or "pearson" of predictions with ratings, then that of each resample.

    predictions: one for each item, NaN if it is not covered. items: the item of each rating.
    All are NaN with fewer than three covered items. Without a `seed`, nothing is resampled.
    """
    covered = ~np.isnan(predictions[items])
    distinct, owner = np.unique(items[covered], return_inverse=True)
    if len(distinct) < 3:
        return np.full(1 if seed is None else 1 + RESAMPLES, np.nan)
    # Many people give an item the same rating, which then counts once with their number.
    values, level = np.unique(ratings[covered], return_inverse=True)
    cells, counts = np.unique(owner * len(values) + level, return_counts=True)
    owner, level = np.divmod(cells, len(values))
    x, y, batches = predictions[distinct[owner]], values[level], resamples(len(distinct), seed)
    return np.concatenate([_correlation(metric, x, y, w[:, owner] * counts) for w in batches])


def spearman_draws(
    predictions: np.ndarray, ratings: np.ndarray, items: np.ndarray, seed: int = 0
) -> np.ndarray:
    return correlation_draws("spearman", predictions, ratings, items, seed)


def agreement_draws(
    ratings: np.ndarray, items: np.ndarray, raters: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Human agreement, and then that of each resample. Each argument has an entry for each rating.

    Each rater in turn stands in for a model: their ratings are correlated, by Spearman's rho, with
    everyone else's single ratings of the same items. The result is the mean over the raters who
    share three items with others and do not give them all one rating.
    """
    # It depends on a model only through the items that it covers, which are mostly the same.
    columns = (tuple(column.tolist()) for column in (ratings, items, raters))
    return _agreement_draws(*columns, seed=seed).copy()


@lru_cache(16)
def _agreement_draws(*columns: tuple[float | str, ...], seed: int) -> np.ndarray:
    ratings, items, raters = map(np.array, columns)
    if len(np.unique(ratings)) <= _LEVELS:
        return _agreement(ratings, items, raters, seed)
    # Resampling a slider's every value would be slow, so the spread comes from a coarser scale.
    steps = np.quantile(ratings, np.linspace(0, 1, _LEVELS + 1)[1:-1])
    coarse = _agreement(np.searchsorted(steps, ratings), items, raters, seed)
    return coarse - coarse[0] + _agreement(ratings, items, raters, None)[0]


def _agreement(
    ratings: np.ndarray, items: np.ndarray, raters: np.ndarray, seed: int | None
) -> np.ndarray:
    from scipy.sparse import csr_array

    distinct, items = np.unique(items, return_inverse=True)
    values, levels = np.unique(ratings, return_inverse=True)
    rhos = []
    if len(distinct) >= 3:
        weights = np.concatenate(list(resamples(len(distinct), seed)))
        shape = len(distinct), len(values)
        everyone = csr_array((np.ones(len(items)), (items, levels)), shape)
        for rater in np.unique(raters):
            by_rater = raters == rater
            others = everyone - csr_array(
                (np.ones(by_rater.sum()), (items[by_rater], levels[by_rater])), shape
            )
            met = others[items[by_rater]].tocoo()
            shared = items[by_rater][met.row]
            if len(np.unique(shared)) < 3:
                continue
            # A scale has few values, so a table of how often each two meet is all that is ranked.
            cells, cell = np.unique(
                levels[by_rater][met.row] * len(values) + met.col, return_inverse=True
            )
            table = csr_array((met.data, (shared, cell)), (len(distinct), len(cells)))
            x, y = np.divmod(cells, len(values))
            rhos.append(_correlation("spearman", x, y, weights @ table))
    draws = np.reshape(rhos, (-1, 1 if seed is None else 1 + RESAMPLES))
    rated = np.isfinite(draws).sum(axis=0)
    return np.nansum(draws, axis=0) / np.where(rated, rated, np.nan)


def mean_draws(values: np.ndarray) -> np.ndarray:
    """The mean of the values that are not NaN, and then that of each bootstrap resample."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.full(1 + RESAMPLES, np.nan)
    return np.concatenate([(w * values).mean(axis=1) for w in resamples(len(values), 0)])


def pair_draws(
    statistic: Callable[..., np.ndarray],
    pairs: pd.DataFrame,
    predictions: np.ndarray,
    *columns: np.ndarray,
) -> np.ndarray:
    """A statistic of pairs that share their words `first` and `second`, then of each resample.

    Such pairs are not independent, so the words are resampled, and a pair counts by the product of
    its words' draws (Owen, 2007). That errs on the wide side. A word of just one pair links it to
    no other, so it is drawn only if the pair's other word is no link either.
    `statistic` gets the covered rows of `predictions` and `columns`, and weights (draws, pairs).
    """
    if (covered := ~np.isnan(predictions)).sum() < 3:
        return np.full(1 + RESAMPLES, np.nan)
    words = pairs[["first", "second"]][covered].to_numpy(str).T
    ids = np.unique(words, return_inverse=True)[1].reshape(words.shape)
    drawn = np.bincount(ids.ravel())[ids] > 1
    drawn[1] &= ids[0] != ids[1]
    drawn[0] |= ~drawn[1]
    units, inverse = np.unique(ids[drawn], return_inverse=True)
    unit_of = np.full(ids.shape, len(units))
    unit_of[drawn] = inverse
    given, draws = [column[covered] for column in (predictions, *columns)], []
    for counts in resamples(len(units), 0):
        counts = np.vstack([counts.T, np.ones(len(counts))])
        with np.errstate(invalid="ignore", divide="ignore"):
            draws.append(statistic(*given, (counts[unit_of[0]] * counts[unit_of[1]]).T))
    return np.concatenate(draws)


weighted_spearman = partial(_correlation, "spearman")


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def area_under_curve(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a true item has a higher score than a false one. A tie counts half."""
    true, false = (weights[:, mask].sum(axis=1) for mask in (labels, ~labels))
    ranks = (weights * _weighted_ranks(scores, weights))[:, labels].sum(axis=1)
    return 0.5 + ranks / np.where(true * false > 0, true * false, np.nan)


def average_precision(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean, over the true items, of the true share of all that score at least as high."""
    from scipy.sparse import csr_array

    thresholds = np.unique(-scores[labels])
    cells = np.searchsorted(thresholds, -scores), np.arange(len(scores))
    shape = len(thresholds) + 1, len(scores)
    true = csr_array((1.0 * labels, cells), shape) @ weights.T
    every = csr_array((np.ones(len(scores)), cells), shape) @ weights.T
    precisions = true.cumsum(axis=0) / np.maximum(every.cumsum(axis=0), 1)
    return (true * precisions).sum(axis=0) / true.sum(axis=0)


def resamples(size: int, seed: int | None) -> Iterator[np.ndarray]:
    """Batches of how often each item is drawn. The first has each item once."""
    yield np.ones((1, size))
    if seed is None:
        return
    random = np.random.default_rng(seed)
    for _ in range(RESAMPLES // _BATCH):
        drawn = random.integers(size, size=(_BATCH, size)) + size * np.arange(_BATCH)[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def interval(draws: np.ndarray) -> tuple[float, float, float]:
    """The estimate that heads `draws`, and the percentile interval of the resamples after it."""
    resampled = draws[1:][~np.isnan(draws[1:])]
    low, high = np.quantile(resampled, [0.025, 0.975]) if len(resampled) else (np.nan, np.nan)
    return float(draws[0]), float(low), float(high)


def p_value(differences: np.ndarray) -> float:
    """The two-sided p-value of no difference, from paired draws. It is never under 2 / 1,001."""
    resampled = differences[1:][np.isfinite(differences[1:])]
    rarer = min((resampled <= 0).sum(), (resampled >= 0).sum())
    return min(1.0, float(2 * (rarer + 1) / (len(resampled) + 1)))


def holm(p: np.ndarray) -> np.ndarray:
    """P-values adjusted for being tested together (Holm, 1979)."""
    order = np.argsort(p, kind="stable")
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


def accuracy(correct: np.ndarray) -> tuple[float, float, float]:
    """The mean of 0s and 1s, with Wilson's interval. NaN marks an item that is not covered."""
    correct = correct[~np.isnan(correct)]
    if not (size := len(correct)):
        return np.nan, np.nan, np.nan
    share = float(correct.mean())
    middle = (share * size + _Z**2 / 2) / (size + _Z**2)
    half = _Z * (share * (1 - share) * size + _Z**2 / 4) ** 0.5 / (size + _Z**2)
    return share, max(0.0, min(share, middle - half)), min(1.0, max(share, middle + half))


def coverage(predictions: np.ndarray) -> float:
    return float(np.mean(~np.isnan(predictions))) if len(predictions) else 0.0


def bootstrap_score(subset: str, metric: str, draws: np.ndarray, predictions: np.ndarray) -> Score:
    """The score that heads `draws`, with their interval and the coverage of `predictions`."""
    return Score(subset, metric, *interval(draws), coverage(predictions))


def accuracy_score(subset: str, correct: np.ndarray) -> Score:
    return Score(subset, "accuracy", *accuracy(correct), coverage(correct))
