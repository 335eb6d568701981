"""The vectors of a benchmark's single words, read in place, since a sparse row may be very long."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from semdist.spaces.space import Space
from semdist.store.matrix import Matrix, Rows

HELD_CELLS = 2**22


def each_row(matrix: Matrix, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each of `rows` that is not -1: its index, and its stored columns and float64 values."""
    known = np.flatnonzero(rows >= 0)
    parts, offsets = matrix.locate(rows[known])
    for index in np.unique(parts):
        part, in_part = matrix.part(index), parts == index
        for at, offset in zip(known[in_part].tolist(), offsets[in_part].tolist(), strict=True):
            yield at, *_cells(part, offset)


def each_pair(
    matrix: Matrix, rows: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each covered pair of `pair_rows`: its index, the second word's columns, and each word's
    values in those."""
    words, word_of = np.unique(rows[0], return_inverse=True)
    order = np.argsort(word_of, kind="stable")
    first, filled, current = np.zeros(matrix.columns), np.empty(0, np.intp), -1
    for held in _held_rows(matrix, words):
        pairs = order[np.isin(word_of[order], list(held))]
        for at, columns, second in each_row(matrix, rows[1, pairs]):
            if word_of[pairs[at]] != current:
                first[filled], current = 0, word_of[pairs[at]]
                filled, values = held[current]
                first[filled] = values
            yield pairs[at], columns, first[columns], second


def _held_rows(matrix: Matrix, rows: np.ndarray) -> Iterator[dict[int, tuple[np.ndarray, ...]]]:
    """`each_row` in batches, so that the matrix is opened once for many rows' partners."""
    held: dict[int, tuple[np.ndarray, ...]] = {}
    cells = 0
    for at, columns, values in each_row(matrix, rows):
        held[at] = columns, values
        if (cells := cells + len(values)) > HELD_CELLS:
            yield held
            held, cells = {}, 0
    yield held


def _cells(part: Rows, row: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(part, np.ndarray):
        return np.arange(part.shape[1]), part[row].astype(np.float64)
    stored = slice(part.indptr[row], part.indptr[row + 1])
    return part.indices[stored].astype(np.intp), part.data[stored].astype(np.float64)


def row_lengths(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    """In the shape of `rows`, with NaN for -1."""
    distinct, inverse = np.unique(rows, return_inverse=True)
    squares = np.full(len(distinct), np.nan)
    for at, _, values in each_row(matrix, distinct):
        squares[at] = values @ values
    return np.sqrt(squares)[inverse.reshape(rows.shape)]


def find_rows(space: Space, words: Iterable[str]) -> np.ndarray:
    """Each word's row; -1 if the space lacks it, or if its vector has no direction."""
    inverse, distinct = pd.factorize(np.array(list(words), object))
    rows = np.array(space.lexicon.find_each(distinct.tolist()), np.int64)
    lengths = row_lengths(space.matrix, rows)
    return np.where(np.isfinite(lengths) & (lengths > 0), rows, -1)[inverse]


def pair_rows(space: Space, first: Iterable[str], second: Iterable[str]) -> np.ndarray:
    """(2, pairs): the two words' rows, which are both -1 if either has none."""
    rows = find_rows(space, [*first, *second]).reshape(2, -1)
    return np.where((rows >= 0).all(axis=0), rows, -1)


def word_cosines(space: Space, first: Iterable[str], second: Iterable[str]) -> np.ndarray:
    """The cosine of each word of `first` with the same one of `second`; NaN if there is none."""
    rows = pair_rows(space, first, second)
    dots = np.zeros(rows.shape[1])
    for at, _, x, y in each_pair(space.matrix, rows):
        dots[at] = x @ y
    return (dots / row_lengths(space.matrix, rows).prod(axis=0)).clip(-1, 1)
