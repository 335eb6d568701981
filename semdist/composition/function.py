"""What a composition function is, and what it is given."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, ValidationError

from semdist.composition.units import Units
from semdist.pipeline.cost import Size
from semdist.pipeline.job import Job
from semdist.registry import COMPOSITIONS
from semdist.registry.plugins import Version, version_of
from semdist.settings import Settings
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows
from semdist.vectors.rows import paired_cosines
from semdist.vectors.words import WordVectors

Reads = Literal["space", "sentences", "phrases", "uses", "examples"] | None


@dataclass(frozen=True)
class Words:
    """The distinct words of a batch of texts. The batch's `Units` hold indices into these.

    vectors: float32, sparse if the space is. rows: their rows in the space, or -1.
    state: what the function's `prepare` returned. product: multiplies sparse rows by `vectors`.
    """

    vectors: Rows
    tokens: Sequence[str]
    rows: np.ndarray
    state: Any = None
    product: Callable[[Rows, Rows], Rows] = operator.matmul


class Composition(Settings):
    """A function from the vectors of a text's words to a vector for the text.

    Its fields are its parameters: keys of a `[composed]` table, or keywords of a query. All have
    `normalize`, `unknown` and `unknown_length`.

    A subclass writes `compose`. One that learns from data also writes `reads` to say from what,
    `fit` to store what it learnt, and `prepare` to load that. For a function of two vectors,
    subclass `Binary` instead.
    """

    normalize: bool = False
    """Bring each word's vector to length 1 first."""
    unknown: Literal["drop", "spelling"] = "drop"
    """Leave an unknown word out, or give it a vector that is hashed from its spelling."""
    unknown_length: PositiveFloat = 1.0
    """The length of such a vector, as a multiple of that of the space's rarest words."""

    version: ClassVar[int] = 1
    """Raise it whenever the same parameters and words would give other vectors, or another fit."""
    may_back_off: ClassVar[bool] = False
    """Whether `backs_off` is ever true."""
    is_sum: ClassVar[bool] = False
    """Whether it takes no steps, and so needs little memory beside its result."""
    prepares_words: ClassVar[bool] = False
    """Whether it spends long on each distinct word of a batch, so that a large one is quicker."""
    in_space: ClassVar[bool] = True
    """Whether a text's vector has the dimensions of the words', and can be compared with them."""
    fixed_size: ClassVar[bool] = True
    """Whether all texts get vectors of one size, which a table of `units` needs."""
    token_rules: ClassVar[Json] = {}
    """Settings of the corpus's tokeniser that it overrides when it reads a text."""

    @property
    def reads(self) -> Reads:
        """What `fit` learns from. With None, it is called only if there is something to tune.

        "space": the word vectors alone. "sentences": the training text too. "phrases": observed
        phrase vectors. "uses": verbs with their arguments. "examples": a network's labelled texts.
        """
        return None

    @property
    def needs_fit(self) -> bool:
        """Whether it composes nothing until a build has fitted it."""
        return self.reads is not None

    @property
    def keeps_zeros(self) -> bool:
        """Whether texts in a sparse space get sparse vectors, which saves memory in a wide one."""
        return False

    @property
    def tunable(self) -> bool:
        """Whether it has parameters that are tuned, and was given none of them."""
        return False

    def stated(self) -> Json:
        """Its parameters, defaults included, less those that are left to tuning."""
        return self.model_dump()

    def versions(self, model: str) -> dict[str, Version]:
        """Its version under its name `model`, and those of the functions that it is made of."""
        return {model: version_of(type(self))}

    def width(self, columns: int) -> int:
        """The size of a text's vector, in a space of this many dimensions."""
        return columns

    def word_seconds(self, space: Size, cells: float) -> float:
        """For a plan: about what one core takes for a word, where a text has so many numbers."""
        return cells * (3e-10 if self.is_sum else 1e-8) * (6 if space.sparse else 1)

    def fit(self, job: Job, info: Json) -> Json:
        """Write what `prepare` reads, and return the stage's `info` with its own keys added.

        The job's inputs are "space" and those that `reads` asks for.
        """
        return info

    def prepare(self, space: WordVectors, fitted: Artifact | None) -> Any:
        """What `compose` needs beside the words' vectors. Tuned parameters must not change it."""
        return None

    @abstractmethod
    def compose(self, words: Words, units: Units) -> Rows:
        """One float32 row for each unit, which is a phrase or sentence with a known word."""

    def cosines(self, words: Words, units: Units) -> np.ndarray:
        """The cosine of units 0 and 1, of 2 and 3, and so on. NaN where there is none."""
        vectors = self.compose(words, units)
        return paired_cosines(vectors[::2], vectors[1::2])

    def backs_off(self, words: Words, units: Units) -> np.ndarray:
        """For each unit, whether a simpler model stands in at any step."""
        return np.zeros(len(units), bool)


def composition_of(settings: Json) -> Composition:
    """The function with this stored `model` and these `parameters`."""
    model = composition_model(settings["model"])
    # Not strictly, since JSON has made a list of any tuple. `parse` says what else is wrong.
    with suppress(ValidationError):
        return model.model_validate(settings["parameters"], strict=False)
    return model.parse(settings["parameters"], settings["model"])


def composition_model(name: object, where: str = "model") -> type[Composition]:
    """The class of the composition function with this name."""
    return COMPOSITIONS.get(name, where)
