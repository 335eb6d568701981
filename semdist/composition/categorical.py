"""`categorical`: p = V ⊙ (s ⊗ o) for a verb's matrix V (Grefenstette and Sadrzadeh, 2011)."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from semdist.composition.binary import walk
from semdist.composition.function import Composition, Reads, Words
from semdist.composition.lookup import vocabulary_rows
from semdist.composition.phrases import KEY, MAX_USES
from semdist.composition.relations import RELATIONS, SUBJECT_VERB, VERB_OBJECT
from semdist.composition.tensor import require_one_size
from semdist.composition.units import Dependencies, Steps, Units
from semdist.pipeline.job import Job, Task
from semdist.query.search import unit
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows, dense

if TYPE_CHECKING:
    from semdist.query.space import Space

_CLAUSE = Dependencies([1, -1, 1], [SUBJECT_VERB, None, VERB_OBJECT])


class _Uses:
    """The stored uses of verbs, as rows of the space."""

    def __init__(self, words: Matrix, fitted: Artifact | None) -> None:
        self.words = words
        self._fitted = fitted
        self.places: dict[int, tuple[int, int, int]] = {}
        for part in range(fitted.info.get("use_parts", 0)) if fitted else ():
            assert fitted
            table = fitted.folder.read_table(f"uses/{part:05}.parquet")
            for verb, start, end in zip(*(own.to_pylist() for own in table.columns), strict=True):
                self.places[verb] = part, start, end

    def of(self, verb: int) -> np.ndarray:
        """(3, uses): subjects, objects and counts."""
        assert self._fitted
        part, start, end = self.places[verb]
        return self._fitted.folder.read_array(f"uses/{part:05}.npy")[start:end].T


class _Sum(NamedTuple):
    """A sum of outer products, one of each row of `left` with that of `right`. A vector has one.

    The rows hold only some columns: those where the subject, or the object, is not zero.
    """

    left: np.ndarray
    left_columns: np.ndarray
    right: np.ndarray
    right_columns: np.ndarray

    def inner(self, other: "_Sum") -> float:
        def products(
            a: np.ndarray, of_a: np.ndarray, b: np.ndarray, of_b: np.ndarray
        ) -> np.ndarray:
            _, in_a, in_b = np.intersect1d(of_a, of_b, assume_unique=True, return_indices=True)
            return a[:, in_a] @ b[:, in_b].T

        return float((products(*self[:2], *other[:2]) * products(*self[2:], *other[2:])).sum())


class Categorical(Composition):
    """A transitive clause is a matrix, flattened. Plain text of three words is read as one.

    A verb with too few uses backs off to "kronecker", and any other text to `multiplicative`.
    """

    verb: Literal["relational", "kronecker"] = "relational"
    """The verb's matrix: Σ subject ⊗ object over its uses in the corpus, or verb ⊗ verb."""
    min_examples: PositiveInt = 3
    """How many different uses a verb needs."""
    max_examples: Annotated[int, Field(ge=1, le=MAX_USES)] = 200
    """How many different uses are added up: the most frequent."""

    may_back_off: ClassVar[bool] = True
    in_space: ClassVar[bool] = False
    fixed_size: ClassVar[bool] = False

    @property
    def reads(self) -> Reads:
        return "uses" if self.verb == "relational" else None

    def fit(self, job: Job, info: Json) -> Json:
        if not self.reads:
            return info
        parts = range(job.inputs["phrases"].info["parts"])
        sizes = job.map("uses", partial(self._write_uses, dict(job.inputs)), parts)
        read, kept = map(sum, zip(*sizes, strict=True))
        account = {
            "verbs.read": read,
            "verbs.kept": kept,
            "verbs.dropped.min_examples": read - kept,
        }
        return {**info, "use_parts": len(parts), "account": account}

    def _write_uses(self, inputs: dict[str, Artifact], task: Task, part: int) -> tuple[int, int]:
        """A verb takes its uses from trees if those are enough, and else from adjacent words."""
        rows = vocabulary_rows(inputs["space"], inputs["vocabulary"])
        table = inputs["phrases"].folder.read_table(f"uses/{part:05}.parquet")
        subjects, verbs, objects = (rows[table[name].to_numpy()] for name in KEY[1:])
        known = (subjects >= 0) & (verbs >= 0) & (objects >= 0)
        uses = np.stack([subjects, objects, table["count"].to_numpy()], axis=1)[known]
        verbs, kinds = verbs[known], table["kind"].to_numpy()[known]
        starts = np.flatnonzero(np.diff(verbs, prepend=-1) | np.diff(kinds, prepend=-1))
        chosen: dict[int, np.ndarray] = {}
        for start, own in zip(starts, np.split(uses, starts[1:]), strict=False):
            if len(own) >= self.min_examples:
                chosen.setdefault(int(verbs[start]), own[: self.max_examples])
        bounds = np.cumsum([0, *map(len, chosen.values())])
        index = {"verb": np.array(list(chosen), np.int64), "start": bounds[:-1], "end": bounds[1:]}
        task.out.write_table(f"uses/{part:05}.parquet", pa.table(index))
        task.out.write_array(f"uses/{part:05}.npy", np.concatenate([uses[:0], *chosen.values()]))
        return len(np.unique(verbs)), len(chosen)

    def prepare(self, space: "Space", fitted: Artifact | None) -> _Uses:
        return _Uses(space.matrix, fitted)

    def compose(self, words: Words, units: Units) -> Rows:
        size, clauses = words.vectors.shape[1], _verbs(_as_clauses(units)) >= 0
        require_one_size([size ** (1 + bool(clause)) for clause in clauses])
        result = np.zeros((len(units), size, size if clauses[0] else 1), np.float32)
        for cells, (own, _) in zip(result, self._sums(words, units), strict=True):
            cells[np.ix_(own.left_columns, own.right_columns)] = own.left.T @ own.right
        return result.reshape(len(units), -1)

    def cosines(self, words: Words, units: Units) -> np.ndarray:
        """The matrices are never built."""
        sums, result = self._sums(words, units), []
        for (a, a_is_clause), (b, b_is_clause) in zip(sums, sums, strict=True):
            scale = np.sqrt(max(a.inner(a), 0) * max(b.inner(b), 0))
            result.append(a.inner(b) / scale if scale and a_is_clause == b_is_clause else np.nan)
        return np.clip(result, -1, 1)

    def backs_off(self, words: Words, units: Units) -> np.ndarray:
        verbs = _verbs(_as_clauses(units))
        lacking = [
            bool(self.reads) and row not in words.state.places for row in words.rows[verbs].tolist()
        ]
        return np.where(verbs < 0, np.diff(units.known()[1]) > 1, lacking)

    def _sums(self, words: Words, units: Units) -> Iterator[tuple[_Sum, bool]]:
        """Each unit's value, and whether it is a clause. Subjects and objects are products."""
        units = _as_clauses(units)
        verbs = _verbs(units)
        objects: dict[int, Rows] = {}
        arguments: dict[int, tuple[Rows, Rows]] = {}

        def multiply(steps: Steps, u: Rows, v: Rows) -> Rows:
            relation = RELATIONS[steps.relation[0]]
            for place in np.flatnonzero(verbs[steps.unit] >= 0):
                if relation == VERB_OBJECT:
                    objects[steps.register[place]] = u[[place]]
                elif relation == SUBJECT_VERB and ~steps.head[place] in objects:
                    # The whole clause's step comes last, and replaces any from inside it.
                    arguments[steps.unit[place]] = u[[place]], objects[~steps.head[place]]
            return u * v

        products = walk(words.vectors, units, multiply, keeps_zeros=True, rescaled=True)
        for place, verb in enumerate(verbs):
            if verb < 0:
                left = _times(np.ones((1, products.shape[1])), products[[place]])
                yield _Sum(*left, np.ones((1, 1)), np.zeros(1, np.int64)), False
                continue
            left, right, counts = self._factors(words, verb)
            subjects, columns = _times(left, arguments[place][0])
            yield (
                _Sum(subjects * counts[:, None], columns, *_times(right, arguments[place][1])),
                True,
            )

    def _factors(self, words: Words, verb: int) -> tuple[Rows, Rows, np.ndarray]:
        """Rows whose outer products, each times its count, add up to the verb's matrix."""
        uses: _Uses = words.state
        if (row := int(words.rows[verb])) not in uses.places:
            return words.vectors[[verb]], words.vectors[[verb]], np.ones(1)
        subjects, objects, counts = uses.of(row)
        left, right = uses.words.take(subjects), uses.words.take(objects)
        return (unit(left), unit(right), counts) if self.normalize else (left, right, counts)


def _times(rows: Rows, factor: Rows) -> tuple[np.ndarray, np.ndarray]:
    """`rows` times the single row `factor`, in the columns where that is not zero, and those."""
    factor = dense(factor)[0].astype(np.float64)
    columns = np.flatnonzero(factor)
    rows = rows if isinstance(rows, np.ndarray) else rows.tocsr()
    return dense(rows[:, columns]) * factor[columns], columns


def _as_clauses(units: Units) -> Units:
    three = (np.diff(units.bounds) == 3) & (np.diff(units.known()[1]) == 3)
    return Units(
        units.rows,
        units.bounds,
        {**dict.fromkeys(np.flatnonzero(three).tolist(), _CLAUSE), **units.trees},
    )


def _verbs(units: Units) -> np.ndarray:
    """Each unit's verb, if the unit is just a verb with its object and its subject; else -1."""
    steps, _ = units.steps()
    verbs = np.full(len(units), -1)
    # By register, the verb of the phrase in it, if that is just a verb with its object.
    held: dict[int, int] = {}
    columns = steps.relation, steps.head, steps.register, steps.unit
    for relation, head, register, owner in np.transpose(columns).tolist():
        verbs[owner] = held.get(~head, -1) if RELATIONS[relation] == SUBJECT_VERB else -1
        held[register] = head if RELATIONS[relation] == VERB_OBJECT and head >= 0 else -1
    return verbs
