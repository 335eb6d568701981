"""Runs of a sequence: cutting it into them, finding them, and listing their items."""

from collections.abc import Sequence

import numpy as np


def cut(costs: np.ndarray | list[int], most: float) -> list[int]:
    """The bounds of the fewest even runs that each cost about `most` or less.

    Returns [0, ..., len(costs)], strictly rising: an item is never split, and no run is empty.
    """
    ends = np.cumsum(costs, dtype=np.float64)
    if not len(ends):
        return [0]
    runs = max(1, int(np.ceil(ends[-1] / most)))
    middles = ends - np.asarray(costs) / 2
    inner = np.searchsorted(middles, ends[-1] * np.arange(1, runs) / runs)
    return sorted({0, len(ends), *inner.tolist()})


def run_starts(columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """The first of `rows`, and each that differs from the one before in any of these columns."""
    differs = np.zeros(rows, bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)


def run_bounds(*columns: np.ndarray) -> np.ndarray:
    """`run_starts`, and then the number of rows."""
    return np.append(run_starts(columns, rows := len(columns[0])), rows)


def run_indices(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each run, end to end."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())


def run_positions(lengths: np.ndarray) -> np.ndarray:
    """Each item's position in its run, from 0."""
    return run_indices(0, lengths)
