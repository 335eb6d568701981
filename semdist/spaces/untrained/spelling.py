"""`spelling`: a word's vector is its character n-grams, hashed (Weinberger et al., 2009)."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from pydantic import Field, model_validator

from semdist.pipeline.job import Job, Task
from semdist.spaces.derived import runs
from semdist.spaces.model import SpaceModel, space_model, write_matrix
from semdist.spaces.space import Space
from semdist.store.artifact import Json
from semdist.store.folder import Folder
from semdist.store.words import read_words
from semdist.vectors.ngrams import hashed_spellings
from semdist.vectors.rows import WIDE, unit

_Length = Annotated[int, Field(ge=1, le=10)]


class SpellingSpace(Space):
    """A `spelling` space, which has a vector for any word."""

    def spelled(self, tokens: Sequence[str]) -> np.ndarray:
        """The vector of each token, whether or not it is in the vocabulary."""
        return stored_spelling(self.artifact.settings).vectors(tokens)

    def resembles_words(self, token: str) -> bool:
        """Its neighbours claim only to share characters, as those of a number or a code do."""
        return self._characters.overlaps(token)


class Spelling(SpaceModel):
    """Words that share letters are near, and a word outside the vocabulary has a vector too."""

    kind: ClassVar[str] = "spelling"
    view = SpellingSpace

    dimensions: Annotated[int, Field(ge=1, le=WIDE)] = 512
    """Chance gives unrelated words a cosine of about 1 / sqrt(dimensions)."""
    shortest: _Length = 2
    """The fewest characters in an n-gram. A word's start and its end each count as one."""
    longest: _Length = 4
    """The most characters in an n-gram."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.shortest > self.longest:
            raise ValueError(f"shortest = {self.shortest} is above longest = {self.longest}.")
        return self

    def fit(self, job: Job) -> Json:
        vocabulary = job.inputs["vocabulary"]
        spans = runs(vocabulary.info["size"], self.dimensions)
        rows = partial(self._rows, vocabulary.folder)
        return {"vectors": write_matrix(job, rows, spans, self.dimensions)}

    def _rows(self, vocabulary: Folder, _: Task, span: tuple[int, int]) -> np.ndarray:
        return self.vectors(read_words(vocabulary)[slice(*span)].to_pylist())

    def vectors(self, words: Sequence[str]) -> np.ndarray:
        """Float32 rows of length 1: each distinct n-gram, and the word, adds ±1 to one column."""
        return unit(hashed_spellings(words, self.dimensions, self.shortest, self.longest).toarray())


def stored_spelling(settings: Json) -> Spelling:
    """The table that made a space with these settings, which may be a plug-in's subclass."""
    model = space_model(settings.get("plugin", Spelling.kind))
    return cast(Spelling, model.model_construct(**settings))
