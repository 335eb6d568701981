"""A ranking of words by their change, whether between slices or between builds."""

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.vectors.columns import Column, cell_text, is_batch
from semdist.vectors.words import WordVectors

RARE, UNKNOWN = "too rare", "unknown word"


def asked_words(space: WordVectors, words: "str | Column | None") -> tuple[list[str], np.ndarray]:
    """All of a space's words, or the distinct ones among these, and their rows or -1."""
    if words is None:
        return space.words, np.arange(len(space))
    given = [words] if isinstance(words, str) else words
    if not is_batch(given) or getattr(given, "ndim", 1) > 1:
        raise SemdistError(f"words = {words!r:.60} is not a word, or a list or column of words.")
    names = list(dict.fromkeys(filter(None, map(cell_text, given))))
    return names, np.array(space.lexicon.find_each(names), np.int64)


def ranked(words: list[str], table: pd.DataFrame, by: str, margin: float = 0) -> pd.DataFrame:
    """A table with a distance and a floor for each word, by falling `by`. Missing values are last.

    margin: how far past its floor a word must be to have `moved`.
    """
    table = table.reset_index(drop=True)
    table.insert(0, "word", pd.Series(words, dtype=str))
    moved = table["distance"] - table["floor"] > margin
    table.insert(4, "moved", moved)
    return table.sort_values(by, ascending=False, kind="stable", ignore_index=True)
