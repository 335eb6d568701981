"""Finding the word that a token is a slip for, by an index of deleted letters."""

from collections import defaultdict
from collections.abc import Sequence

# Most short strings are one slip from some word, and a very long one is no word.
_LENGTHS = range(5, 40)


class Typos:
    """Words, the likeliest first. A slip adds, drops or changes a letter, or swaps two."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, word in enumerate(words):
            for key in _keys(word):
                self._rows[key].append(row)

    def intended(self, token: str) -> int:
        """The first word that is one slip from `token`, other than in its first letter; or -1."""
        rows = {row for key in _keys(token) for row in self._rows.get(key, ())}
        return next((row for row in sorted(rows) if _is_slip(token, self._words[row])), -1)


def _keys(word: str) -> set[str]:
    """Two words that are one slip apart share one of these."""
    if len(word) not in _LENGTHS or not word.isalpha():
        return set()
    return {word, *(word[:at] + word[at + 1 :] for at in range(1, len(word)))}


def _is_slip(a: str, b: str) -> bool:
    at = next((n for n in range(len(a)) if a[n] != b[n : n + 1]), len(a))
    a, b = a[at:], b[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[1::-1] == b[:2] and a[2:] == b[2:])
