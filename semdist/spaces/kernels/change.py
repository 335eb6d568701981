"""Where each word's contexts differ most between slices, and how much they differ by chance."""

import numpy as np

from semdist.kernels.compiling import kernel
from semdist.kernels.random import below, bits

SHUFFLES = 32
# The floor is this many standard deviations above the shuffles' mean, on the scale of cube roots,
# where ratios of variances are near enough to normal (Wilson and Hilferty, 1931).
SIGMAS = 3.0


@kernel()
def context_sums(
    contexts: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """Float32 (runs, columns): for each run of uses, the sum of their contexts' rows of `table`.

    contexts: (uses, width), where anything past the table is no context. weights: the uses'.
    """
    sums = np.zeros((len(bounds) - 1, table.shape[1]), np.float32)
    for run in range(len(sums)):
        total = sums[run]
        for use in range(bounds[run], bounds[run + 1]):
            weight = weights[use]
            for context in contexts[use]:
                if context < len(table):
                    row = table[context]
                    for i in range(len(total)):
                        total[i] += weight * row[i]
    return sums


@kernel(fastmath={"reassoc"})
def _ratios(
    residuals: np.ndarray, order: np.ndarray, bounds: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """For each slice, and for each slice with all that follow: (difference from the rest / error)².

    residuals: a row for each document, with its weight and its squared length at the end. They add
    up to zero. order: deals them into the slices' `bounds`. sums: gets each slice's sum.
    Returns (2, slices). The error is the cluster-robust one, with documents as clusters.
    """
    slices, width = sums.shape
    sums[:] = 0
    weight = squares = 0.0
    for s in range(slices):
        total = sums[s]
        for at in range(bounds[s], bounds[s + 1]):
            row = residuals[order[at]]
            for i in range(width):
                total[i] += row[i]
        weight, squares = weight + total[-2], squares + total[-1]
    ratios, onward = np.zeros((2, slices)), np.zeros(width, np.float32)
    for s in range(slices - 1, -1, -1):
        for i in range(width):
            onward[i] += sums[s, i]
        for kind in range(2):
            side, length = onward if kind else sums[s], np.float32(0)
            for i in range(width - 2):
                length += side[i] * side[i]
            ours, theirs = np.float64(side[-2]), weight - side[-2]
            error = side[-1] * theirs**2 + (squares - side[-1]) * ours**2
            if error > 0:
                ratios[kind, s] = length * weight**2 / error
    return ratios


@kernel(fastmath={"reassoc"})
def _subtract_mean(rows: np.ndarray) -> np.ndarray:
    """Turn one word's sums of contexts into `residuals`. Returns their total."""
    total = np.zeros(rows.shape[1])
    for row in rows:
        for i in range(len(total)):
            total[i] += row[i]
    for row in rows:
        share, length = row[-2] / max(total[-2], 1e-30), np.float32(0)
        for i in range(len(total) - 2):
            row[i] -= share * total[i]
            length += row[i] * row[i]
        row[-1] = length
    return total


@kernel()
def compare_slices(
    documents: np.ndarray,
    cells: np.ndarray,
    words: np.ndarray,
    allowed: np.ndarray,
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Find each word's sharpest contrast, and find it again with its documents' slices shuffled.

    documents: float32, a word's contexts in a document: their sum, their weight, and a spare
    column. It is overwritten. A cell is one word in one slice. cells: their bounds in `documents`.
    words: their bounds in the cells. allowed: bool (2, cells), the contrasts that may be chosen, as
    in `_ratios`. keys: each word's random stream.

    Returns each cell's sum of residuals, and for each word: the total of its documents; the cells
    that stand apart, as (start, stop); and its (noise, floor), which are the shuffles' mean and
    upper limit, as multiples of what was found. Those are NaN if no contrast is allowed.
    """
    sums = np.empty((len(cells) - 1, documents.shape[1]), np.float32)
    spans, floors = np.zeros((len(keys), 2), np.int64), np.full((len(keys), 2), np.nan)
    totals, chance = np.empty((len(keys), documents.shape[1])), np.empty(SHUFFLES)
    for word in range(len(keys)):
        first, end = words[word], words[word + 1]
        residuals, bounds = (
            documents[cells[first] : cells[end]],
            cells[first : end + 1] - cells[first],
        )
        totals[word] = _subtract_mean(residuals)
        order, own = np.arange(len(residuals)), allowed[:, first:end]
        ratios = _ratios(residuals, order, bounds, sums[first:end])
        largest, kind, start = _largest(ratios, own)
        if largest < 0:
            continue
        spans[word, 0], spans[word, 1] = first + start, end if kind else first + start + 1
        spare = np.empty_like(sums[first:end])
        for shuffle in range(SHUFFLES):
            for at in range(1, len(order)):
                other = below(bits(keys[word], shuffle * len(order) + at), at + 1)
                order[at], order[other] = order[other], order[at]
            chance[shuffle] = _largest(_ratios(residuals, order, bounds, spare), own)[0] ** (1 / 3)
        for column, sigmas in enumerate((0.0, SIGMAS)):
            limit = (chance.mean() + sigmas * chance.std()) ** 3
            floors[word, column] = limit / largest if largest else 1
    return sums, totals, spans, floors


@kernel()
def _largest(ratios: np.ndarray, allowed: np.ndarray) -> tuple[float, int, int]:
    """The largest ratio that is allowed, or -1, and its indices."""
    found = -1.0, 0, 0
    for kind in range(2):
        for s in range(ratios.shape[1]):
            if allowed[kind, s] and ratios[kind, s] > found[0]:
                found = ratios[kind, s], kind, s
    return found
