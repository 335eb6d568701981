"""Finding a query's words in a stored list of words."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, compress, count, filterfalse, islice, repeat
from operator import not_
from typing import TypeAlias

import numpy as np

from semdist.errors import NotFoundError, SemdistError
from semdist.text.tokenizer import Tokenizer

# Near spellings are sought among this many of the most frequent words.
_SUGGESTED = 100_000
# The tokeniser's arrays for this many texts stay in the processor's cache.
_BATCH_TEXTS = 1024
JOINER = "_"
_COMPOUND = re.compile(r"((?<![\w'’-])\w[\w'’-]*[_.&/]\w[\w'’_.&/-]*)")
# Far quicker to search for.
_COMPOUND_HINT = re.compile(r"[_.&/]\w")

Split: TypeAlias = str | Sequence[str]
"""A text's tokens: between blanks in one string, which is quicker, or else one by one."""


def tokens_in(split: Split) -> list[str]:
    return split.split() if isinstance(split, str) else list(split)


def require_text(query: object) -> None:
    if not isinstance(query, str):
        raise SemdistError(f"A word or text must be a string, not {query!r:.60}.")


class Lexicon:
    """A list of words, in which those of a query are looked up as the corpus was tokenised.

    owner: what messages call it, such as "space svd".
    aliases: what the corpus calls each word, where a file of vectors spells some otherwise.
    """

    def __init__(
        self, owner: str, words: Sequence[str], tokenizer: Tokenizer, aliases: Sequence[str] = ()
    ) -> None:
        self.owner = owner
        self.words = words
        self.tokenizer = tokenizer
        self._aliases = aliases

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return dict(chain(zip(self._aliases, count()), zip(self.words, count())))

    def tokens(self, text: str) -> list[str]:
        """A text's tokens. A stored word is always itself, even one that only a tree can give."""
        require_text(text)
        return tokens_in(self.split([text])[0])

    def split(self, texts: Sequence[str]) -> list[Split]:
        """The `tokens` of many texts, at a fraction of the cost."""
        are_words = list(map(self._rows.__contains__, map(str.strip, texts)))
        others = list(compress(texts, map(not_, are_words)))
        lines: list[Split] = []
        for first in range(0, len(others), _BATCH_TEXTS):
            lines += self._lines(others[first : first + _BATCH_TEXTS])
        if len(others) == len(texts):
            return lines
        rest, pairs = iter(lines), zip(texts, are_words, strict=True)
        return [(text.strip(),) if is_word else next(rest) for text, is_word in pairs]

    def _lines(self, texts: Sequence[str]) -> list[str]:
        """Each text's tokens, between blanks."""
        return self.tokenizer.lines(texts)

    def rows(self, tokens: Iterable[str | None]) -> list[int]:
        """Each token's row, or -1."""
        return list(map(self._rows.get, tokens, repeat(-1)))

    def has_any(self, tokens: Iterable[str]) -> bool:
        return not self._rows.keys().isdisjoint(tokens)

    def lacking(self, tokens: Iterable[str]) -> list[str]:
        """The distinct tokens that have no row."""
        return list(dict.fromkeys(filterfalse(self._rows.__contains__, tokens)))

    def stored_row(self, text: object) -> int:
        """The row of a text that is plainly a stored word, with no need of tokenising; or -1."""
        if not isinstance(text, str):
            return -1
        if (row := self._rows.get(text, -1)) < 0 and (word := self.tokenizer.simple_word(text)):
            return self._rows.get(word, -1)
        return row

    def stored_rows(self, texts: Sequence[str]) -> np.ndarray:
        """`stored_row` for many texts."""
        rows = np.array(self.rows(texts), np.int64)
        others = (rows < 0).nonzero()[0]
        words = map(self.tokenizer.simple_word, map(texts.__getitem__, others.tolist()))
        rows[others] = self.rows(words)
        return rows

    def find_each(self, words: Sequence[str]) -> list[int]:
        """`find` for many words."""
        return self.rows(t[0] if len(t) == 1 else "" for t in map(tokens_in, self.split(words)))

    def find(self, word: str) -> int:
        """The row of a word as a user would type it, or -1."""
        if (row := self.stored_row(word)) >= 0:
            return row
        require_text(word)
        return self.find_each([word])[0]

    def row(self, word: str) -> int:
        if (row := self.find(word)) < 0:
            raise self.unknown(word)
        return row

    def unknown(self, word: str) -> NotFoundError:
        close = get_close_matches(word.lower(), self.words[:_SUGGESTED], n=3, cutoff=0.75)
        hint = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
        return NotFoundError(f"{word!r} is not in {self.owner} ({len(self.words):,} words).{hint}")

    def zero(self, text: object) -> SemdistError:
        return SemdistError(
            f"The vector of {str(text)!r} in {self.owner} is zero, so nothing is like it."
        )


class CompoundLexicon(Lexicon):
    """Also finds, inside a text, the keys that the tokeniser would split: `New_York`, `U.S.`."""

    def _lines(self, texts: Sequence[str]) -> list[str]:
        lines = self.tokenizer.lines(texts)
        hinted = compress(count(), map(_COMPOUND_HINT.search, texts))
        return self._regrouped(lines, {n: _COMPOUND.split(texts[n]) for n in hinted})

    def _regrouped(self, lines: list[str], parts: dict[int, list[str]]) -> list[str]:
        """parts: some of the texts, each as a list in which every second item is a compound."""
        if not parts:
            return lines
        compounds = list({compound for own in parts.values() for compound in own[1::2]})
        spelled = zip(compounds, self.tokenizer.lines(compounds), strict=True)
        keys = {compound: self._key(compound, line) for compound, line in spelled}
        keyed = {n: _with_keys(own, keys) for n, own in parts.items()}
        keyed = {n: own for n, own in keyed.items() if own[1:]}
        between = iter(self.tokenizer.lines([text for own in keyed.values() for text in own[::2]]))
        for n, own in keyed.items():
            own[::2] = islice(between, len(own[::2]))
            lines[n] = " ".join(own)
        return lines

    def _key(self, compound: str, line: str) -> str | None:
        spellings = compound, compound.rstrip("."), JOINER.join(line.split())
        return next(filter(self._rows.__contains__, spellings), None)


def _with_keys(parts: list[str], keys: dict[str, str | None]) -> list[str]:
    """Texts and compounds in turn, as texts and keys. A compound without a key stays text."""
    result = parts[:1]
    for compound, text in zip(parts[1::2], parts[2::2], strict=True):
        if key := keys[compound]:
            result += key, text
        else:
            result[-1] += compound + text
    return result


class PhraseLexicon(CompoundLexicon):
    """A text that is one of the phrases, such as "New York", stands for that phrase."""

    def _regrouped(self, lines: list[str], parts: dict[int, list[str]]) -> list[str]:
        phrases = [JOINER.join(line.split()) for line in lines]
        pairs = zip(phrases, super()._regrouped(lines, parts), strict=True)
        return [phrase if phrase in self._rows else line for phrase, line in pairs]
