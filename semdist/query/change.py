"""How far each word's meaning moved between two spaces (after Hamilton et al. 2016)."""

from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.spaces.ranking import RARE, UNKNOWN, asked_words, ranked
from semdist.spaces.space import Space
from semdist.store.matrix import Rows
from semdist.vectors.columns import Column
from semdist.vectors.rows import paired_cosines, procrustes, unit

Words: TypeAlias = "int | str | Column"
WORDS = 10_000
COLUMNS = ["word", "distance", "floor", "excess", "moved", "count_before", "count_after", "problem"]
# Words in a band of like frequency share a noise floor.
_BAND = 250
_SIGMAS = 3.5
# How far past the floor a distance must be, and how often a word must occur in each corpus.
_MARGIN = 0.05
MIN_COUNT = 20
# A word that mostly stands alone keeps a short vector, whose direction is chance.
_SHORT = 0.25
_BLOCK = 250


def ranked_changes(after: Space, before: Space, words: Words, twin: Space | None) -> pd.DataFrame:
    """These words, or so many of the most frequent that the spaces share, by their excess.

    twin: `before` with another seed, whose distances from it give the floor. Without one, the
    floor comes from the two spaces' own distances, since most words keep their meaning.
    """
    sides = [after, before, *([twin] if twin else [])]
    rows = np.array([side.lexicon.rows(after.words) for side in sides])
    counts = _counts(sides, rows)
    # An imported space may count no word, so unknown words are told apart by their rows.
    shared = np.flatnonzero((rows >= 0).all(axis=0))
    order = shared[np.argsort(-counts[:, shared].min(axis=0), kind="stable")]
    if isinstance(words, int | np.integer):
        if words < 1:
            raise SemdistError(f"words = {words} compares nothing. Pass 1 or more, or a list.")
        names, asked = [after.words[row] for row in order[:words]], rows[:, order[:words]]
        most = int(words)
    else:
        names, _ = asked_words(after, words)
        asked = np.array([side.lexicon.find_each(names) for side in sides], np.int64)
        # A word's floor comes from words of like frequency, so all down to it are measured.
        most = max(WORDS, np.flatnonzero(np.isin(order, asked[0])).max(initial=0) + 1)
    order = order[:most][counts[:, order[:most]].min(axis=0) >= MIN_COUNT]
    table = _measured(sides, rows[:, order]).set_axis(order).reindex(asked[0])
    table["excess"] = table["distance"] - table["floor"]
    table["count_after"], table["count_before"] = _counts(sides, asked)[:2]
    problems = [(asked[:2] < 0).all(axis=0), table["excess"].isna()]
    table["problem"] = np.select(problems, [UNKNOWN, RARE], "")
    return ranked(names, table, "excess", _MARGIN)[COLUMNS]


def _counts(sides: list[Space], rows: np.ndarray) -> np.ndarray:
    """Each side's counts of its rows, with 0 for the row -1."""
    return np.array([np.append(s.counts, 0)[taken] for s, taken in zip(sides, rows, strict=True)])


def _measured(sides: list[Space], rows: np.ndarray) -> pd.DataFrame:
    """Columns: distance, floor. rows: each side's, for words in order of frequency."""
    if not (words := rows.shape[1]):
        return pd.DataFrame(columns=["distance", "floor"], dtype=float)
    after, before, *twin = sides
    distances = _distances(after, rows[0], before, rows[1])
    noise = _distances(twin[0], rows[2], before, rows[1]) if twin else distances
    scales = np.array([side.search.scales[taken] for side, taken in zip(sides, rows, strict=True)])
    lengths = np.nan_to_num(1 / scales)
    floor = np.full(words, np.nan)
    for band in np.array_split(np.arange(words), max(1, words // _BAND)):
        typical = np.median(lengths[:, band], axis=1, keepdims=True)
        band = band[(lengths[:, band] > _SHORT * typical).all(axis=0)]
        floor[band] = _floor(noise[band])
    return pd.DataFrame({"distance": np.where(np.isnan(floor), np.nan, distances), "floor": floor})


def _floor(distances: np.ndarray) -> float:
    """A robust upper limit. Angles are near enough to normal, which distances are not."""
    angles = np.arccos(1 - distances[~np.isnan(distances)])
    if not len(angles):
        return np.nan
    middle = np.median(angles)
    spread = 1.4826 * np.median(np.abs(angles - middle))
    return 1 - np.cos(min(middle + _SIGMAS * spread, np.pi))


def _distances(a: Space, a_rows: np.ndarray, b: Space, b_rows: np.ndarray) -> np.ndarray:
    """Cosine distances once the two spaces' dimensions mean the same."""
    if a.contexts is not None and b.contexts is not None:
        measure = partial(_matched, a, a_rows, b, b_rows)
    else:
        measure = partial(_rotated, unit(a.matrix.take(a_rows)), unit(b.matrix.take(b_rows)))
    distances = measure(np.ones(len(a_rows), bool))
    # Words that moved drag the alignment after them, so it is made again without them.
    return measure(~(distances > np.nanquantile(np.append(distances, 0), 0.9)))


def _matched(
    a: Space, a_rows: np.ndarray, b: Space, b_rows: np.ndarray, anchors: np.ndarray
) -> np.ndarray:
    """Distances over the named contexts that both have, less the words that are no anchors."""
    contexts = pd.Index(a.contexts or [])
    theirs = pd.Index(b.contexts or []).get_indexer(contexts)
    ours = np.flatnonzero(
        (theirs >= 0) & ~contexts.isin([a.words[row] for row in a_rows[~anchors]])
    )
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(a_rows), _BLOCK))
    cosines = [
        paired_cosines(a.matrix.take(a_rows[s])[:, ours], b.matrix.take(b_rows[s])[:, theirs[ours]])
        for s in blocks
    ]
    return 1 - np.concatenate(cosines)


def _rotated(x: Rows, y: Rows, anchors: np.ndarray) -> np.ndarray:
    """Distances after the rotation that brings the anchors' unit vectors closest."""
    u, v, _ = procrustes(x[anchors], y[anchors])
    cosines = np.einsum("ij,ij->i", x @ u, y @ v).clip(-1, 1)
    return np.where(((x != 0).sum(axis=1) > 0) & ((y != 0).sum(axis=1) > 0), 1 - cosines, np.nan)
