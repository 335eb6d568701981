"""What a composition function is, and what it is given."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from semdist.composition.units import Units
from semdist.query.search import paired_cosines
from semdist.settings import Settings
from semdist.store.artifact import Artifact
from semdist.store.matrix import Rows

if TYPE_CHECKING:
    from semdist.query.space import Space


@dataclass(frozen=True)
class Words:
    """The distinct words of a batch, to which its `Units` point.

    vectors: float32, sparse if the space is. rows: their rows in the space, or -1.
    state: what the function's `prepare` returned.
    """

    vectors: Rows
    tokens: Sequence[str]
    rows: np.ndarray
    state: Any = None


class Composition(Settings):
    """A subclass's fields are the model's parameters."""

    def prepare(self, space: "Space", fitted: Artifact | None) -> Any:
        """What `compose` needs beside the words' vectors, such as stored weights."""
        return None

    @abstractmethod
    def compose(self, words: Words, units: Units) -> Rows:
        """One float32 row for each unit. Every unit has a known word."""

    def cosines(self, words: Words, units: Units) -> np.ndarray:
        """The cosine of units 0 and 1, of 2 and 3, and so on. NaN where there is none."""
        vectors = self.compose(words, units)
        return paired_cosines(vectors[::2], vectors[1::2])
