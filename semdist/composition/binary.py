"""Functions p = f(u, v) that are applied step by step, to all texts of a batch at once."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from semdist.composition.function import Composition, Words
from semdist.composition.relations import RELATIONS
from semdist.composition.units import Steps, Units
from semdist.settings import require_known_keys
from semdist.store.artifact import Json
from semdist.store.matrix import Rows, dense
from semdist.vectors.rows import WIDE, lengths, scaled, spread

# Longer vectors are cut to this length, so that float32 holds them.
_LONGEST = 1e30


class Binary(Composition):
    """A composition function p = f(u, v) of a modifier's vector u and its head's vector v.

    A longer text is composed a pair at a time: from left to right, or bottom-up in its tree.
    A subclass writes `combine`, and has a field for each of its parameters.
    """

    rescaled: ClassVar[bool] = False
    """Whether texts of more than two words are brought to unit length at every step."""

    @abstractmethod
    def combine(self, u: Rows, v: Rows) -> Rows:
        """Compose each row of u with its head, the same row of v.

        Both are float64 (n, dim). They are NumPy arrays, unless the class sets `keeps_zeros` to
        say that it also takes SciPy's sparse ones.
        """

    def step(self, words: Words, steps: Steps, u: Rows, v: Rows) -> Rows:
        """`combine`, for a function that also asks which words these are, or their relation."""
        return self.combine(u, v)

    def compose(self, words: Words, units: Units) -> Rows:
        step = partial(self.step, words)
        return walk(words.vectors, units, step, self.keeps_zeros, self.rescaled)


class Tuned(Binary):
    """A `Binary` function whose parameters a build tunes, for each syntactic relation.

    A subclass has a field with a default for each parameter, and writes `combine` and `grid`.
    A recipe or a query that gives any tuned parameter, or `relations`, turns tuning off.
    """

    relations: dict[str, Json] = Field(default_factory=dict)
    """By relation, the parameters that differ there."""

    @classmethod
    @abstractmethod
    def grid(cls) -> Iterable[Json]:
        """The settings that tuning tries. Each has all the parameters that are tuned."""

    @classmethod
    def _tuned_keys(cls) -> set[str]:
        return {"relations", *next(iter(cls.grid()))}

    @model_validator(mode="after")
    def _check_relations(self) -> Self:
        require_known_keys(self.relations, RELATIONS[1:], "relations")
        for relation, parameters in self.relations.items():
            where = f"relations.{relation}"
            require_known_keys(parameters, self._tuned_keys() - {"relations"}, where)
            self.parse(parameters, where)
        return self

    @property
    def tunable(self) -> bool:
        return not self.model_fields_set & self._tuned_keys()

    def stated(self) -> Json:
        return self.model_dump(exclude=self._tuned_keys() if self.tunable else None)

    def for_relation(self, steps: Steps) -> Self:
        """This function with the parameters for the relation of `steps`."""
        parameters = self.relations.get(RELATIONS[steps.relation[0]])
        return self.model_copy(update=parameters) if parameters else self

    def step(self, words: Words, steps: Steps, u: Rows, v: Rows) -> Rows:
        return self.for_relation(steps).combine(u, v)


def walk(
    table: Rows,
    units: Units,
    step: Callable[[Steps, Rows, Rows], Rows],
    keeps_zeros: bool = False,
    rescaled: bool = False,
) -> Rows:
    """Take all the steps of `units`, and return their float32 vectors.

    Holds a float64 row for each unit and each branch of its tree.
    """
    steps, roots = units.steps()
    long = np.diff(units.known()[1]) > 2
    sparse = keeps_zeros and not isinstance(table, np.ndarray) and table.shape[1] > WIDE
    size = steps.register.max(initial=-1) + 1
    registers = _SparseRegisters(table, size) if sparse else _DenseRegisters(table, size)
    for group in steps.groups():
        result = step(group, registers.read(group.modifier), registers.read(group.head))
        if (limited := long[group.unit]).any():
            length = lengths(result)
            wanted = np.ones_like(length) if rescaled else np.minimum(length, _LONGEST)
            limited &= (length > 0) & (length != wanted)
            if limited.any():
                result = scaled(
                    result, np.divide(wanted, length, np.ones_like(length), where=limited)
                )
        registers.write(group.register, result)
    return registers.read(roots).astype(np.float32)


class _DenseRegisters:
    def __init__(self, table: Rows, size: int) -> None:
        self._table = table
        self._held = np.empty((size, table.shape[1]))

    def read(self, operands: np.ndarray) -> np.ndarray:
        is_word = operands >= 0
        if not is_word.any():
            return self._held[~operands]
        if is_word.all():
            return dense(self._table[operands]).astype(np.float64)
        vectors = np.empty((len(operands), self._held.shape[1]))
        vectors[is_word] = dense(self._table[operands[is_word]])
        vectors[~is_word] = self._held[~operands[~is_word]]
        return vectors

    def write(self, registers: np.ndarray, vectors: np.ndarray) -> None:
        self._held[registers] = vectors


class _SparseRegisters:
    def __init__(self, table: Rows, size: int) -> None:
        self._table = table
        self._held = type(table)((size, table.shape[1]), dtype=np.float64)

    def read(self, operands: np.ndarray) -> Rows:
        words, results = np.flatnonzero(operands >= 0), np.flatnonzero(operands < 0)
        fresh = spread(self._table[operands[words]].astype(np.float64), words, len(operands))
        return fresh + spread(self._held[~operands[results]], results, len(operands))

    def write(self, registers: np.ndarray, vectors: Rows) -> None:
        kept = np.ones(self._held.shape[0])
        kept[registers] = 0
        self._held = scaled(self._held, kept) + spread(vectors, registers, len(kept))
