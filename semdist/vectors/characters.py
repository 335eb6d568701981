"""Telling strings that are spelt like a vocabulary's words from gibberish and numbers."""

import math
import re
from collections import Counter
from collections.abc import Sequence

# What lies between digits and punctuation. `\w` would leave out the vowel signs of many scripts.
_LETTERS = re.compile(r"[^\d\s!-/:-@\[-`{-~’]+")
_START, _END = "<<", ">"
# In nats for each character. With English Wikipedia's words, over 99% of the rare words of `rw`
# pass, and about 4% of random strings of 6 to 12 letters.
_LEAST_GAIN = -0.5


class CharacterModel:
    """A trigram model of some words' characters, with Witten-Bell smoothing."""

    def __init__(self, words: Sequence[str]) -> None:
        text = "".join([f"{_START}{word}{_END}" for word in words])
        trigrams = Counter(text[at : at + 3] for at in range(len(text) - 2) if text[at + 2] != "<")
        self._counts, self._totals, self._kinds = Counter[str](), Counter[str](), Counter[str]()
        for trigram, count in trigrams.items():
            for ngram in trigram, trigram[1:], trigram[2:]:
                self._kinds[ngram[:-1]] += ngram not in self._counts
                self._totals[ngram[:-1]] += count
                self._counts[ngram] += count

    def overlaps(self, token: str) -> bool:
        """Whether over half of a token's characters lie in the words' bigrams."""
        marked = f"<{token}{_END}"
        seen = [marked[at : at + 2] in self._counts for at in range(len(token) + 1)]
        return 2 * sum(map(max, seen, seen[1:])) > len(token)

    def fits(self, token: str) -> bool:
        """Whether a token is mostly letters, and those follow each other as the words' do."""
        runs = _LETTERS.findall(token)
        if 2 * sum(map(len, runs)) <= len(token) or not self.overlaps(token):
            return False
        marked = [f"{_START}{run}{_END}" for run in runs]
        gains = [self._gain(run[at : at + 3]) for run in marked for at in range(len(run) - 2)]
        return sum(gains) / len(gains) > _LEAST_GAIN

    def _gain(self, trigram: str) -> float:
        """The log of how much likelier the last character is after the others than anywhere."""
        chance = alone = (self._counts[trigram[2]] + 1) / (self._totals[""] + self._kinds[""])
        for ngram in trigram[1:], trigram:
            if kinds := self._kinds[ngram[:-1]]:
                chance = (self._counts[ngram] + kinds * chance) / (self._totals[ngram[:-1]] + kinds)
        return math.log(chance / alone)
