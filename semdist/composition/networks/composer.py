"""A trained network at work, on NumPy alone."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from semdist.composition.composer import Composer
from semdist.composition.function import Composition, Words
from semdist.composition.functions.additive import Additive
from semdist.composition.networks.inputs import Reduction, parts
from semdist.composition.networks.outputs import Outputs, log_probabilities
from semdist.composition.phrase import Text, read_text
from semdist.neural.weights import read_arrays
from semdist.store.artifact import Artifact, Json
from semdist.store.words import read_words
from semdist.vectors.lexicon import require_text
from semdist.vectors.words import WordVectors

REDUCTION = "reduction"


def plain_composer(space: WordVectors, function: Composition) -> Composer:
    """Gives words' vectors as they are in the space, under the options that all functions share."""
    return Composer(space, Additive(**function.model_dump(include=set(Composition.model_fields))))


class NetworkComposer(Composer):
    """A network's composer. It reads punctuation and clitics, and knows its task's words too."""

    fitted: Artifact
    _fate_of_unknown = "Read as an unknown word"

    @cached_property
    def task(self) -> str:
        """The name of the benchmark that it was trained for."""
        return self.fitted.info["task"]

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(**self.fitted.info["outputs"])

    def read(self, text: str | Text, relation: str | None = None) -> Text:
        if isinstance(text, Text):
            return super().read(text, relation)
        require_text(text)
        return read_text(text, self.tokenizer, relation)

    def split(self, texts: Sequence[str]) -> Sequence[Sequence[str]]:
        return self.tokenizer.tokens_each(texts)

    def content(self, tokens: Sequence[str]) -> Sequence[str]:
        """Punctuation is known in any language, so it cannot cover a text. An emoji can."""
        return [t for t in tokens if any(c.isalnum() or unicodedata.category(c) == "So" for c in t)]

    def invents(self, token: str) -> bool:
        in_parts = max(self.space.lexicon.rows(parts(token)), default=-1) >= 0
        if token in self._trained_rows or in_parts:
            return True
        return self._plain.invents(token) and self._admits(token)

    def varied(self, parameters: Json) -> Composer:
        other = super().varied(parameters)
        # It holds the old `unknown`.
        vars(other).pop("_plain", None)
        return other

    def known(self, tokens: pa.Array, rows: np.ndarray) -> np.ndarray:
        return (rows >= 0) | np.fromiter(map(self.invents, tokens.to_pylist()), bool, len(rows))

    def words(self, tokens: Sequence[str], rows: np.ndarray) -> Words:
        trained = np.array([self._trained_rows.get(token, 0) for token in tokens], np.int64)
        vectors, unseen = self.state["words"][trained], np.flatnonzero(trained == 0)
        vectors[unseen] = self._reduction.inputs(self._plain, [tokens[n] for n in unseen.tolist()])
        return Words(vectors, tokens, rows, self.state)

    def probabilities(self, *sides: Sequence[str | Text]) -> np.ndarray:
        """A row for each text, or each pair of two sides, over `outputs.values`.

        It is NaN where a text has no known word.
        """
        read = [[self.read(text) for text in side] for side in sides]
        vectors = np.stack([self.vectors(side) for side in read], axis=1)
        result = np.exp(log_probabilities(self.state, vectors), dtype=np.float64)
        result /= result.sum(axis=1, keepdims=True)
        result[[not all(map(self.has_word, texts)) for texts in zip(*read, strict=True)]] = np.nan
        return result

    def one_row(self, *texts: str | Text) -> np.ndarray:
        """`probabilities` for one query, with a warning or an error that says what is amiss."""
        return self.probabilities(*zip(map(self.checked, texts)))

    @cached_property
    def _trained_rows(self) -> dict[str, int]:
        # These have a vector of their own, in the rows of the weights "words" after the first.
        words = read_words(self.fitted.folder).to_pylist()
        return {word: row for row, word in enumerate(words, 1)}

    @cached_property
    def _plain(self) -> Composer:
        return plain_composer(self.space, self.function)

    @cached_property
    def _reduction(self) -> Reduction:
        return Reduction(**read_arrays(self.fitted.folder, REDUCTION, Reduction._fields))
