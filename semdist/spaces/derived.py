"""The base of spaces that are made from other spaces, and train nothing."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.spaces.model import SpaceModel, write_words
from semdist.spaces.space import Space
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows
from semdist.vectors.lookup import open_vectors, vocabulary_rows
from semdist.vectors.rows import WIDE
from semdist.vectors.words import WordVectors

PART_CELLS = 2**22
_ROWS = "rows.npy"


class DerivedSpace(Space):
    """A space that infers a word's vector if any of its members does."""

    @cached_property
    def inferring(self) -> dict[int, WordVectors]:
        """By their positions, the members that infer vectors."""
        opened = map(open_vectors, self.artifact.load_needs())
        return dict(zip(self.info.get("inferring", ()), opened, strict=False))

    @property
    def can_infer(self) -> bool:
        return "inferring" in self.info

    def infers(self, token: str) -> bool:
        return any(member.infers(token) for member in self.inferring.values())

    def inferred(self, tokens: Sequence[str]) -> Rows:
        """The member's vectors as they are. A space of several members overrides this."""
        return self.inferring[0].inferred(tokens)


class Derived(SpaceModel):
    """A model made of other spaces, its members. A subclass writes `members` and `derive`.

    Its words are those of the vocabulary that any member has.
    """

    # Low, since a member may vary as much as LDA. The gate also checks each member by itself.
    least_agreement: ClassVar[float] = 0.5

    @abstractmethod
    def members(self) -> dict[str, str]:
        """By role, the name of each `[spaces]` table that it is made of."""

    def estimate(self, inputs: Sizes) -> Cost:
        members = [inputs[role] for role in self.members()]
        columns, cells = sum(m.columns for m in members), sum(m.cells for m in members)
        size = inputs["vocabulary"].matrix(max(m.rows for m in members), columns, cells)
        return Cost(size, 1e-7 * cells, stored=size.bytes, remedy="make it of smaller spaces")

    @abstractmethod
    def derive(self, job: Job, members: list[Artifact], words: int) -> Json:
        """As `fit`. Its tasks find the words in the members by `member_rows`."""

    def inputs(self) -> dict[str, str]:
        members = {role: f"spaces.{name}" for role, name in self.members().items()}
        return {**members, "vocabulary": "vocabulary"}

    def fit(self, job: Job) -> Json:
        members = [job.inputs[role] for role in self.members()]
        words = job.call("words", partial(_find_words, members), job.inputs["vocabulary"])
        inferring = [n for n, member in enumerate(members) if open_vectors(member).can_infer]
        job.needs += [members[n] for n in inferring]
        return self.derive(job, members, words) | ({"inferring": inferring} if inferring else {})


def require_narrow(name: str, space: str, columns: float, remedy: str) -> None:
    """Refuse the table `name` if its member `space` is too wide for dense rows."""
    if columns > WIDE:
        raise SemdistError(
            f"[{name}] spaces.{space} has {columns:,.0f} dimensions, and the limit is {WIDE:,}. "
            + remedy
        )


def _find_words(members: Sequence[Artifact], task: Task, vocabulary: Artifact) -> int:
    rows = np.array([vocabulary_rows(member, vocabulary)[:-1] for member in members])
    ids = np.flatnonzero((rows >= 0).any(axis=0))
    write_words(task, vocabulary.folder, ids)
    task.scratch.write_array(_ROWS, rows[:, ids])
    return len(ids)


def member_rows(task: Task) -> np.ndarray:
    """(members, words): each word's row in each member, or -1."""
    return task.scratch.read_array(_ROWS)


def runs(words: int, columns: int, cuts: Sequence[int] = ()) -> list[tuple[int, int]]:
    """Runs of words, of up to PART_CELLS numbers, that also end at `cuts`."""
    steps = range(0, words, max(1, PART_CELLS // max(1, columns)))
    bounds = sorted({*steps, *(cut for cut in cuts if cut < words), words})
    return list(pairwise(bounds))
