"""Finding a query's words in a stored list of words."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, count, repeat

from semdist.errors import NotFoundError, SemdistError
from semdist.text.tokenizer import Tokenizer

# Near spellings are sought among this many of the most frequent words.
_SUGGESTED = 100_000
# The tokeniser's arrays for this many texts stay in the processor's cache.
_BATCH_TEXTS = 512
JOINER = "_"
_COMPOUND = re.compile(r"((?<![\w'’-])\w[\w'’-]*[_.&/]\w[\w'’_.&/-]*)")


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
    def _rows(self) -> dict[str, int]:
        return dict(chain(zip(self._aliases, count()), zip(self.words, count())))

    def tokens(self, text: str) -> list[str]:
        """A text's tokens. A stored word is always itself, even one that only a tree can give."""
        require_text(text)
        return list(self.tokens_each([text])[0])

    def tokens_each(self, texts: Sequence[str]) -> list[Sequence[str]]:
        """`tokens` for many texts, at a fraction of the cost."""
        stored, words = self._rows, list(map(str.strip, texts))
        result: list[Sequence[str]] = list(zip(words))
        others = [n for n, word in enumerate(words) if word not in stored]
        for first in range(0, len(others), _BATCH_TEXTS):
            batch = others[first : first + _BATCH_TEXTS]
            split = self.tokenizer.tokens_each([texts[n] for n in batch])
            for n, tokens in zip(batch, split, strict=True):
                result[n] = self._regrouped(texts[n], tokens)
        return result

    def _regrouped(self, text: str, tokens: list[str]) -> list[str]:
        """A text's tokens, given those that the tokeniser finds."""
        return tokens

    def rows(self, tokens: Sequence[str]) -> list[int]:
        """Each token's row, or -1."""
        return list(map(self._rows.get, tokens, repeat(-1)))

    def stored_row(self, text: object) -> int:
        """The row of a text that is a word just as it is stored, or -1."""
        return self._rows.get(text, -1) if isinstance(text, str) else -1

    def find_each(self, words: Sequence[str]) -> list[int]:
        """`find` for many words."""
        return self.rows([own[0] if len(own) == 1 else "" for own in self.tokens_each(words)])

    def find(self, word: str) -> int:
        """The row of a word as a user would type it, or -1."""
        require_text(word)
        return row if (row := self.stored_row(word)) >= 0 else self.find_each([word])[0]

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

    def _regrouped(self, text: str, tokens: list[str]) -> list[str]:
        found, start = [], 0
        for match in _COMPOUND.finditer(text):
            spellings = match[0], match[0].rstrip("."), self._joined(match[0])
            if key := next((key for key in spellings if key in self._rows), None):
                found += [*self.tokenizer.tokens(text[start : match.start()]), key]
                start = match.end()
        return found + self.tokenizer.tokens(text[start:]) if found else tokens

    def _joined(self, text: str) -> str:
        return JOINER.join(self.tokenizer.tokens(text))


class PhraseLexicon(CompoundLexicon):
    """A text that is one of the phrases, such as "New York", stands for that phrase."""

    def _regrouped(self, text: str, tokens: list[str]) -> list[str]:
        phrase = JOINER.join(tokens)
        return [phrase] if phrase in self._rows else super()._regrouped(text, tokens)
