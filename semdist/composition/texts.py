"""A batch of texts that have been read, as arrays of indices into their distinct tokens."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.composition.phrase import Text
from semdist.composition.units import Shape, Units
from semdist.vectors.lexicon import Lexicon, Split, tokens_in

# From this many texts on, Arrow's speed makes up for its slow start.
_MANY = 64


def _numbered(split: Sequence[Split]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct tokens in order of use, each use's index in those, and the texts' bounds."""
    if len(split) >= _MANY and (lines := _as_lines(split)):
        trimmed = pc.ascii_trim_whitespace(pa.array(lines, pa.large_string()))
        # An empty line would give one empty token, and a missing one gives none.
        lists = pc.ascii_split_whitespace(pc.if_else(pc.equal(trimmed, ""), None, trimmed))
        uses = lists.flatten().dictionary_encode()
        arrays = (array.to_numpy().astype(np.int64) for array in (uses.indices, lists.offsets))
        return uses.dictionary.to_numpy(zero_copy_only=False).tolist(), next(arrays), next(arrays)
    numbers: dict[str, int] = defaultdict(count().__next__)
    indices, bounds = list[int](), [0]
    for tokens in split:
        indices += map(numbers.__getitem__, tokens_in(tokens))
        bounds.append(len(indices))
    return list(numbers), np.array(indices, np.int64), np.array(bounds)


def _as_lines(split: Sequence[Split]) -> list[str] | None:
    """Each text's tokens between blanks, unless one is empty or has a blank of its own."""
    listed = [token for own in split if not isinstance(own, str) for token in own]
    if (joined := " ".join(listed)).isprintable() and joined.split() == listed:
        return [own if isinstance(own, str) else " ".join(own) for own in split]
    return None


def _usable(tokens: list[str], rows: np.ndarray, invents: Callable[[str], bool]) -> np.ndarray:
    usable = rows >= 0
    for index in (~usable).nonzero()[0].tolist():
        usable[index] = invents(tokens[index])
    return usable


class Texts(NamedTuple):
    """Texts, with each distinct token looked up once.

    given: the texts as they were passed. tokens: the distinct ones.
    rows: the row of each of those in the space, or -1. usable: which of them get a vector, and
    occur in these texts. units: hold indices into `tokens`.
    """

    given: Sequence[str | Text]
    tokens: list[str]
    rows: np.ndarray
    usable: np.ndarray
    units: Units

    @classmethod
    def of(
        cls,
        given: Sequence[str | Text],
        split: Sequence[Split],
        trees: Mapping[int, Shape],
        lexicon: Lexicon,
        invents: Callable[[str], bool],
    ) -> "Texts":
        """split: each text's tokens. invents: whether one that has no row gets a vector."""
        tokens, indices, bounds = _numbered(split)
        rows = np.array(lexicon.rows(tokens), np.int64)
        usable = _usable(tokens, rows, invents)
        return cls(given, tokens, rows, usable, Units(indices, bounds, trees))

    def under(self, invents: Callable[[str], bool]) -> "Texts":
        """The same texts, for a composer that `invents` vectors for other tokens."""
        return self._replace(usable=_usable(self.tokens, self.rows, invents))

    def take(self, chosen: np.ndarray) -> "Texts":
        """The texts where `chosen`, a mask, is true."""
        if np.count_nonzero(chosen) == len(chosen):
            return self
        indices, lengths = np.flatnonzero(chosen).tolist(), np.diff(self.units.bounds)
        trees = self.units.trees
        units = Units(
            self.units.rows[np.repeat(chosen, lengths)],
            np.append(0, np.cumsum(lengths[chosen])),
            {new: trees[old] for new, old in enumerate(indices) if old in trees} if trees else {},
        )
        return self._some([self.given[index] for index in indices], units)

    def between(self, first: int, end: int) -> "Texts":
        return self._some(self.given[first:end], self.units.between(first, end))

    def _some(self, given: Sequence[str | Text], units: Units) -> "Texts":
        occurs = np.zeros(len(self.tokens), bool)
        occurs[units.rows] = True
        return self._replace(given=given, usable=self.usable & occurs, units=units)

    def used(self) -> tuple[list[str], np.ndarray, Units]:
        """The usable tokens, their rows in the space, and units that hold indices into those."""
        used = self.usable.nonzero()[0]
        if len(used) == len(self.tokens):
            return self.tokens, self.rows, self.units
        # The space's parts are read in their order.
        used = used[self.rows[used].argsort(kind="stable")]
        indices = np.full(len(self.tokens), -1)
        indices[used] = np.arange(len(used))
        units = Units(indices[self.units.rows], self.units.bounds, self.units.trees)
        return list(map(self.tokens.__getitem__, used.tolist())), self.rows[used], units

    def having(self, marked: np.ndarray) -> np.ndarray:
        """Which texts have any of the tokens that are `marked`, a mask over `tokens`."""
        before = marked[self.units.rows].nonzero()[0].searchsorted(self.units.bounds)
        return before[1:] > before[:-1]

    def occurrences(self, marked: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """For each use of a marked token, the text that it is in, and the token."""
        places = np.flatnonzero(marked[self.units.rows])
        owners = np.searchsorted(self.units.bounds, places, "right") - 1
        return owners, [self.tokens[index] for index in self.units.rows[places].tolist()]
