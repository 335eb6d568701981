"""A space, a composition function and whatever was fitted for it: all that composes texts."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from semdist.composition.function import Composition, Words
from semdist.composition.relations import STEM_AFFIX, is_affix
from semdist.composition.text import Text
from semdist.composition.units import Units
from semdist.corpus.trees import parse_tree
from semdist.errors import NotFoundError, SemdistError, UnknownWordsWarning
from semdist.query.lexicon import require_text
from semdist.registry import COMPOSITIONS
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows, dense, stack

if TYPE_CHECKING:
    from semdist.query.space import Space

BATCH_CELLS = 2**20


class Composer:
    """`vectors` and `similarities` take batches, and leave unknown words out in silence.

    `vector` and `similarity` answer one query, with a warning or an error that says what is amiss.

    >>> composer = space.composer("dilation", lam=8)
    >>> composer.vectors([composer.read("solve problems", "verb-object"), "old person"])
    """

    def __init__(
        self, space: "Space", function: Composition, fitted: Artifact | None = None
    ) -> None:
        self.space = space
        self.function = function
        self.fitted = fitted

    @classmethod
    def stored(cls, space: "Space", artifact: Artifact) -> "Composer":
        """The composer of an artifact that names its function, such as a composed table."""
        return cls(space, composition_of(artifact.info["function"]))

    @cached_property
    def state(self) -> Any:
        return self.function.prepare(self.space, self.fitted)

    def read(self, text: str | Text, relation: str | None = None) -> Text:
        """Tokenise a text or a bracketed tree the way that the corpus was."""
        if isinstance(text, Text):
            return text if relation is None else replace(text, relation=relation)
        require_text(text)
        lexicon = self.space.lexicon
        if tree := parse_tree(text, lexicon.tokenizer):
            return Text(tree.tokens, relation, tree.labels, tree.parents)
        if relation is None:
            return Text(lexicon.tokens(text))
        words = (
            [word.lower()] if relation == STEM_AFFIX and is_affix(word) else lexicon.tokens(word)
            for word in text.split()
        )
        return Text([token for tokens in words for token in tokens], relation)

    def unknown(self, text: str | Text) -> list[str]:
        """The distinct tokens that composing leaves out."""
        tokens = list(dict.fromkeys(self.read(text).tokens))
        rows = self.space.lexicon.rows(tokens)
        return [token for token, row in zip(tokens, rows, strict=True) if row < 0]

    def vectors(self, texts: Sequence[str | Text]) -> Rows:
        """Float32, a row for each text, which is zero if it is not covered. May be sparse."""
        read = [self.read(text) for text in texts]
        covered = np.flatnonzero([self._has_word(text) for text in read])
        blocks = [self.function.compose(*b) for b in self._batches([read[i] for i in covered])]
        if not blocks:
            return np.zeros((len(read), self.space.matrix.columns), np.float32)
        return _spread(stack(blocks), covered, len(read))

    def similarities(self, a: Sequence[str | Text], b: Sequence[str | Text]) -> np.ndarray:
        """The cosine of each text of `a` with the same one of `b`; NaN if it is not covered."""
        if len(a) != len(b):
            raise SemdistError(f"{len(a):,} texts cannot be paired with {len(b):,}.")
        pairs = [(self.read(first), self.read(second)) for first, second in zip(a, b, strict=True)]
        covered = np.flatnonzero([all(map(self._has_word, pair)) for pair in pairs])
        batches = self._batches([text for place in covered for text in pairs[place]])
        result = np.full(len(pairs), np.nan)
        result[covered] = np.concatenate([[], *(self.function.cosines(*b) for b in batches)])
        return result

    def checked(self, text: str | Text, relation: str | None = None, stacklevel: int = 4) -> Text:
        """`read`, with a warning for unknown words, and an error if there are no others."""
        read, lexicon = self.read(text, relation), self.space.lexicon
        if not read.tokens:
            raise SemdistError(f"{str(text)!r} has no words.")
        unknown = self.unknown(read)
        if not self._has_word(read):
            if len(unknown) == 1:
                raise lexicon.unknown(unknown[0])
            raise NotFoundError(f"No word of {str(text)!r} is in {lexicon.owner}.")
        if unknown:
            message = f"Left out, as not in {lexicon.owner}: {', '.join(map(repr, unknown))}."
            warnings.warn(message, UnknownWordsWarning, stacklevel=stacklevel)
        return read

    def vector(self, text: str | Text, relation: str | None = None) -> np.ndarray:
        return dense(self.vectors([self.checked(text, relation)]))[0]

    def similarity(self, a: str | Text, b: str | Text, relation: str | None = None) -> float:
        first, second = self.checked(a, relation), self.checked(b, relation)
        (cosine,) = self.similarities([first], [second])
        if np.isnan(cosine):
            for text, read in (a, first), (b, second):
                if np.isnan(self.similarities([read], [read])[0]):
                    raise SemdistError(
                        f"The vector of {str(text)!r} in {self.space.lexicon.owner} is zero, so "
                        "nothing is like it."
                    )
            raise SemdistError(
                f"This model gives {str(a)!r} and {str(b)!r} tensors of different orders, which "
                "cannot be compared. Give texts of one length and form."
            )
        return float(cosine)

    def words(self, tokens: Sequence[str], rows: np.ndarray) -> Words:
        """The table for distinct tokens, which have these rows in the space."""
        return Words(self.space.matrix.take(rows), tokens, rows, self.state)

    def _has_word(self, text: Text) -> bool:
        return max(self.space.lexicon.rows(text.tokens), default=-1) >= 0

    def _batches(self, texts: list[Text]) -> Iterator[tuple[Words, Units]]:
        """Runs of an even number of texts, so that no pair is parted."""
        size = 2 * max(1, BATCH_CELLS // (2 * self.space.matrix.columns))
        for first in range(0, len(texts), size):
            batch = texts[first : first + size]
            distinct = list(dict.fromkeys(token for text in batch for token in text.tokens))
            rows = np.array(self.space.lexicon.rows(distinct), np.int64)
            tokens = [token for token, row in zip(distinct, rows, strict=True) if row >= 0]
            places = {token: place for place, token in enumerate(tokens)}
            units = Units.of(
                ([places.get(token, -1) for token in text.tokens] for text in batch),
                {unit: shape for unit, text in enumerate(batch) if (shape := text.shape())},
            )
            yield self.words(tokens, rows[rows >= 0]), units


class Composers:
    """One space's composers. A build tells it where their tuned and fitted parameters are."""

    def __init__(self, space: "Space") -> None:
        self._space = space
        self._stages: Mapping[str, Json] = {}
        self._load: Callable[[str], Artifact] | None = None

    def look_in(self, stages: Mapping[str, Json], load: Callable[[str], Artifact]) -> None:
        """stages: a build's entries by name. load: gives the artifact of one of those."""
        self._stages, self._load = stages, load

    def get(self, model: str, parameters: Json) -> Composer:
        return Composer(self._space, COMPOSITIONS.get(model, "model").parse(parameters, model))


def composition_of(settings: Json) -> Composition:
    """The function with this `model` and these `parameters`."""
    return COMPOSITIONS.get(settings["model"], "model")(**settings["parameters"])


def _spread(rows: Rows, places: np.ndarray, size: int) -> Rows:
    """`size` rows, of which those at `places` are `rows` and the rest are zero."""
    if len(places) == size:
        return rows
    from scipy.sparse import csr_array

    ones = np.ones(len(places), np.float32)
    return csr_array((ones, (places, np.arange(len(places)))), shape=(size, len(places))) @ rows
