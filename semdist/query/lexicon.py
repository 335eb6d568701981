"""Finding a query's words in a stored list of words."""

from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, count

from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import NotFoundError, SemdistError

# Near spellings are sought among this many of the most frequent words.
_SUGGESTED = 100_000


def require_text(query: object) -> None:
    if not isinstance(query, str):
        raise SemdistError(f"A word or text must be a string, not {query!r:.60}.")


class Lexicon:
    """`owner` names the words in messages, such as "space svd".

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
        return [text] if text in self._rows else self.tokenizer.tokens(text)

    def rows(self, tokens: Sequence[str]) -> list[int]:
        """Each token's row, or -1."""
        return [self._rows.get(token, -1) for token in tokens]

    def find(self, word: str) -> int:
        """The row of a word as a user would type it, or -1."""
        tokens = self.tokens(word)
        return self.rows(tokens)[0] if len(tokens) == 1 else -1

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
