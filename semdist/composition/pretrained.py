"""`pretrained`: a sentence encoder's vector for the whole text, as it was written."""

import warnings
from collections.abc import Sequence
from copy import copy
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from semdist.composition.composer import Composer
from semdist.composition.function import Composition, Words
from semdist.composition.functions.additive import Additive
from semdist.composition.phrase import Text
from semdist.composition.relations import require_relation
from semdist.errors import NotFoundError, SemdistError, UnknownWordsWarning
from semdist.neural.encoders.encoder import Encoder, open_encoder
from semdist.store.artifact import Artifact, Json
from semdist.text.trees import parse_tree
from semdist.vectors.lexicon import require_text
from semdist.vectors.words import WordVectors

NEEDS_ENCODER = (
    "pretrained composes no word vectors. Give it a [composed] table of its own, with an "
    '`encoder` such as "Xenova/all-MiniLM-L6-v2" and no `space`.'
)


class Pretrained(Additive):
    """Each text is a single token, whose vector `EncoderComposer` gets from the encoder."""

    is_sum: ClassVar[bool] = False
    token_rules: ClassVar[Json] = {"lowercase": False, "punctuation": "keep"}

    @model_validator(mode="after")
    def _has_no_words(self) -> Self:
        for key, field in Composition.model_fields.items():
            if getattr(self, key) != field.default:
                raise ValueError(
                    f"`{key}` is for word vectors, and pretrained has none. Remove it."
                )
        return self

    def prepare(self, space: WordVectors, fitted: Artifact | None) -> Encoder:
        if space.artifact.kind != "encoder":
            raise SemdistError(NEEDS_ENCODER)
        return open_encoder(space.artifact)


class EncoderComposer(Composer):
    """The composer of `Pretrained`. Its space is a stored encoder, and its `state` runs that."""

    def read(self, text: str | Text, relation: str | None = None) -> Text:
        """Of a tree only the words are read, and a relation changes nothing."""
        if relation is not None:
            require_relation(relation)
        if not isinstance(text, Text):
            require_text(text)
            tree = parse_tree(text, self.tokenizer)
            text = Text(tree.tokens) if tree else text
        return Text(self.split([str(text)])[0])

    def split(self, texts: Sequence[str]) -> Sequence[Sequence[str]]:
        return [[text] if text.strip() else [] for text in texts]

    def searching_texts(self) -> Composer:
        # Not `varied`, which loads the encoder: a search by vector needs none.
        other = copy(self)
        other._searching = True
        return other

    def invents(self, token: str) -> bool:
        return not self._searching or self.state.knows(token)

    def checked(self, text: str | Text, relation: str | None = None, stacklevel: int = 4) -> Text:
        if (read := self.read(text, relation)).tokens and not self.has_word(read):
            raise NotFoundError(f"The encoder knows no word of {str(read)!r:.60}.")
        return super().checked(text, relation, stacklevel + 1)

    def known(self, tokens: pa.Array, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows), bool)

    def words(self, tokens: Sequence[str], rows: np.ndarray) -> Words:
        encoder: Encoder = self.state
        # A task counts these instead.
        if self.space.artifact.folder.cached and (long := list(filter(encoder.truncates, tokens))):
            warnings.warn(
                f"The encoder reads only the first {encoder.max_tokens:,} tokens of a text, and "
                f"leaves out the rest of {len(long):,}, such as {long[0][:40]!r}…",
                UnknownWordsWarning,
                stacklevel=2,
            )
        return Words(encoder.encode(tokens), tokens, rows)
