"""An experiment's table, with a text or a word in each row: which rows are read together."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semdist.errors import SemdistError, listed, suggest
from semdist.files.tables import column_key
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.columns import cell_text

_NUMBER = "(id|no|nr|num|number|index|idx|pos|position|order)"
_UNIT = "(item|story|text|passage|document|doc|paragraph|sentence|sent|stimulus|stim)"
ALIASES = {
    "text": "(sentence|text|stimulus|passage|story|paragraph)(s|text)?|stimuli",
    "word": "words?|tokens?|wordform|ialabel",
    "order": f"zone|position|pos|order|iaid|(word|token|w){_NUMBER}(in{_UNIT})?",
    "by": f"{_UNIT}{_NUMBER}?",
}
"""By role, a pattern for the `column_key` of its usual names."""
# These part two versions of one item. With an order, they are used only where the words differ.
_VERSIONS = "condition|cond|version|list", f"(trial|participant|subject|subj){_NUMBER}?"
_LONGEST_CHANCE_ORDER = 7


class Stimuli(NamedTuple):
    """What a table asks a language model to read.

    texts: a string for each row, or else the words of each text, in order.
    words: for each row of a table of words, its index among the words of all `texts`.
    columns: by role, the names of the columns that were taken.
    """

    texts: Sequence[str | list[str]]
    words: np.ndarray | None
    columns: dict[str, list[str]]


def read_stimuli(
    frame: pd.DataFrame, tokenizer: Tokenizer, *, text: Any, word: Any, by: Any, order: Any
) -> Stimuli:
    """A column is a label, or a number from 1. Those that are None are found by their names."""
    table = _Columns(frame)
    if text is not None and any(given is not None for given in (word, by, order)):
        raise SemdistError(
            "`text` is for a table with a text in each row, and `word`, `by` and `order` are for "
            "one with a word in each. Give one kind."
        )
    if text is None and word is None:
        text, word = _text_or_word(table, tokenizer, by is not None or order is not None)
    else:
        text, word = (None if given is None else table.index(given) for given in (text, word))
    if word is None:
        return Stimuli(table.cells(text), None, {"text": [table.names[text]]})
    if order is None:
        numbered = [n for n in table.matching(ALIASES["order"]) if table.numbers(n).notna().any()]
        order = table.only(numbered, "gives the words' order", "order")
    else:
        order = table.index(order)
    if by is not None:
        choices = [[table.index(name) for name in (by if isinstance(by, list | tuple) else [by])]]
    else:
        patterns = ["|".join([ALIASES["by"], *_VERSIONS[:n]]) for n in range(len(_VERSIONS) + 1)]
        choices = [[n for n in table.matching(p) if n not in (word, order)] for p in patterns]
    return _in_context(table, word, order, choices)


class _Columns:
    """A DataFrame's columns and its named index, by position, since labels may repeat."""

    def __init__(self, frame: pd.DataFrame) -> None:
        levels = [(n, frame.index.get_level_values(at)) for at, n in enumerate(frame.index.names)]
        found = [*frame.items(), *((name, values) for name, values in levels if name is not None)]
        self.size = len(frame)
        self._labels = [label for label, _ in found]
        self._values = [pd.Series(values.array) for _, values in found]
        self.names = list(map(str, self._labels))

    def cells(self, index: int) -> list[str]:
        return list(map(cell_text, self._values[index].tolist()))

    def numbers(self, index: int) -> pd.Series:
        return pd.to_numeric(self._values[index].astype(object), errors="coerce").astype(float)

    def groups(self, indices: list[int]) -> np.ndarray:
        """For each row, a number that it shares with those that agree in these columns."""
        keys = pd.DataFrame({-1: np.zeros(self.size), **{n: self._values[n] for n in indices}})
        return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()

    def matching(self, pattern: str) -> list[int]:
        return [n for n, name in enumerate(self.names) if re.fullmatch(pattern, column_key(name))]

    def index(self, column: Any) -> int:
        if column in self._labels:
            return self._labels.index(column)
        if isinstance(column, int) and 1 <= column <= len(self.names):
            return column - 1
        raise SemdistError(
            f"The table has no column {column!r}. {suggest(str(column), self.names)}"
        )

    def only(self, indices: list[int], question: str, role: str) -> int | None:
        if len(indices) > 1:
            names = listed(self.names[index] for index in indices)
            raise SemdistError(f"It is not clear which of {names} {question}. Name it as `{role}`.")
        return indices[0] if indices else None

    def has_letters(self, index: int) -> bool:
        cells = [cell for cell in self._values[index].tolist() if isinstance(cell, str) and cell]
        return 2 * sum(any(map(str.isalpha, cell)) for cell in cells) > len(cells)


def _text_or_word(
    table: _Columns, tokenizer: Tokenizer, has_words: bool
) -> tuple[int | None, int | None]:
    """The column of texts or the column of words, and None for the other."""

    def lengths(index: int) -> np.ndarray:
        cells = table.cells(index)
        split = tokenizer.tokens_each(cells) if tokenizer.segmenter else map(str.split, cells)
        return np.fromiter(map(len, split), int)

    def is_prose(index: int) -> bool:
        return 2 * ((sizes := lengths(index)) > 1).sum() > (sizes > 0).sum()

    written = [n for n in range(len(table.names)) if table.has_letters(n) or not table.size]
    named = {r: [n for n in table.matching(ALIASES[r]) if n in written] for r in ("text", "word")}
    word = table.only(named["word"], "holds the words", "word")
    texts = list(filter(is_prose, named["text"]))
    if word is None and not texts:
        texts = named["text"] or (written if len(written) == 1 else list(filter(is_prose, written)))
    if word is not None and texts and not has_words:
        # A sentence may stand beside each of its words, or beside just its critical one.
        sentence = table.groups(texts[:1])
        words = len(set(zip(sentence, table.cells(word), strict=True)))
        firsts = np.unique(sentence, return_index=True)[1]
        word = word if 2 * words > lengths(texts[0])[firsts].sum() else None
    if word is not None:
        return None, word
    if (text := table.only(texts, "holds the texts", "text")) is None:
        raise SemdistError(
            f"It is not clear which of {listed(table.names)} holds the stimuli. Name it as `text`, "
            "or as `word` if each row has one word."
        )
    return (None, text) if has_words or (table.size and not is_prose(text)) else (text, None)


def _in_context(table: _Columns, word: int, order: int | None, choices: list[list[int]]) -> Stimuli:
    """choices: the columns that may tell the texts apart, the fewest first."""
    cells = table.cells(word)
    positions = pd.Series(np.arange(table.size)) if order is None else table.numbers(order)
    if order is not None and positions.isna().any():
        raise SemdistError(
            f"{table.names[order]!r} gives the words' order, and has no number in row "
            f"{positions.isna().argmax() + 1:,}. Mend it, or name another column as `order`."
        )
    for by in choices[-1:] if order is None else choices:
        rows = pd.DataFrame({"text": table.groups(by), "position": positions, "word": cells})
        # Each participant may have a row for the same word.
        words = rows.drop_duplicates().sort_values(["text", "position"], kind="stable")
        if not (clash := words.duplicated(["text", "position"], keep=False)).any():
            break
    else:
        first, second = words["word"][clash][:2]
        raise SemdistError(
            f"{first!r} and {second!r} have the same position in one text. Name the columns that "
            "tell the texts apart as `by`, and the words' positions in them as `order`."
        )
    texts = [list(cells) for _, cells in words.groupby("text")["word"]]
    if by and len(texts) == len(words) > 1:
        raise SemdistError(
            f"By {listed(table.names[n] for n in by)}, each word is a text of its own, and has no "
            "context. Name the columns that tell the texts apart as `by`. If single words are "
            "meant, name their column as `text`."
        )
    if order is None and _is_alphabetical(cells):
        raise SemdistError(
            "The words are in alphabetical order, and so are no text. Name the column of their "
            "positions as `order`. If single words are meant, name their column as `text`."
        )
    steps = words.groupby("text")["position"].diff().dropna()
    if order is not None and (gaps := (steps > steps.min()).sum()):
        warnings.warn(
            f"{table.names[order]!r} skips a position {gaps:,} times. If the table lacks words "
            "there, the next ones are read in the wrong context: compute surprisals first, and "
            "leave rows out afterwards.",
            stacklevel=4,
        )
    keys = [pd.MultiIndex.from_frame(side[["text", "position"]]) for side in (words, rows)]
    taken = {"word": [word], "by": by, "order": [] if order is None else [order]}
    columns = {role: [table.names[n] for n in indices] for role, indices in taken.items()}
    return Stimuli(texts, keys[0].get_indexer(keys[1]), columns)


def _is_alphabetical(words: list[str]) -> bool:
    in_order = words in (sorted(words), sorted(words, key=str.casefold))
    return in_order and len(set(words)) > _LONGEST_CHANCE_ORDER


def beside(
    frame: pd.DataFrame, stimuli: Stimuli, measures: pd.DataFrame, model: str
) -> pd.DataFrame:
    """The table's own columns and index, and then the measures.

    A measure whose name the table has already gets the model's name after it.
    """
    added = measures.drop(columns="text").rename(columns={"sentence": "sentence_number"})
    if stimuli.words is None:
        result = frame.iloc[measures["text"].to_numpy()].copy()
        if empty := len(frame) - measures["text"].nunique():
            warnings.warn(f"Rows without a text are left out: {empty:,}.", stacklevel=3)
    else:
        result, added = frame.copy(), added.drop(columns=["position", "word"]).iloc[stimuli.words]
    for label, values in added.items():
        name = str(label)
        while name in result.columns or name in result.index.names:
            name = f"{name}_{model}"
        result[name] = values.array
    result.attrs = {"columns": stimuli.columns}
    return result
