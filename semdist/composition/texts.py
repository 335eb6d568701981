"""A batch of texts that have been read, as arrays of indices into their distinct tokens."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, count
from typing import NamedTuple

import numpy as np

from semdist.composition.phrase import Text
from semdist.composition.units import Shape, Units
from semdist.vectors.lexicon import Lexicon


class Texts(NamedTuple):
    """Texts, with each distinct token looked up once.

    given: the texts as they were passed. tokens: the distinct ones.
    rows: the row of each of those in the space, or -1. units: hold indices into `tokens`.
    """

    given: Sequence[str | Text]
    tokens: list[str]
    rows: np.ndarray
    units: Units

    @classmethod
    def of(
        cls,
        given: Sequence[str | Text],
        split: Sequence[Sequence[str]],
        trees: Mapping[int, Shape],
        lexicon: Lexicon,
    ) -> "Texts":
        """split: each text's tokens."""
        bounds = np.fromiter(accumulate(map(len, split), initial=0), np.int64, len(split) + 1)
        indices: dict[str, int] = defaultdict(count().__next__)
        flat = np.fromiter(map(indices.__getitem__, chain.from_iterable(split)), np.int64)
        tokens = list(indices)
        rows = np.array(lexicon.rows(tokens), np.int64)
        return cls(given, tokens, rows, Units(flat, bounds, trees))

    def take(self, chosen: np.ndarray) -> "Texts":
        """The texts where `chosen`, a mask, is true."""
        if chosen.all():
            return self
        indices, lengths = np.flatnonzero(chosen).tolist(), np.diff(self.units.bounds)
        trees = self.units.trees
        units = Units(
            self.units.rows[np.repeat(chosen, lengths)],
            np.append(0, np.cumsum(lengths[chosen])),
            {new: trees[old] for new, old in enumerate(indices) if old in trees} if trees else {},
        )
        return self._replace(given=[self.given[index] for index in indices], units=units)

    def having(self, marked: np.ndarray) -> np.ndarray:
        """Which texts have any of the tokens that are `marked`, a mask over `tokens`."""
        before = marked[self.units.rows].nonzero()[0].searchsorted(self.units.bounds)
        return before[1:] > before[:-1]

    def occurrences(self, marked: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """For each use of a marked token, the text that it is in, and the token."""
        places = np.flatnonzero(marked[self.units.rows])
        owners = np.searchsorted(self.units.bounds, places, "right") - 1
        return owners, [self.tokens[index] for index in self.units.rows[places].tolist()]
