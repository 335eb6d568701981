"""`joined`: a word's vectors in several spaces, end to end."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from semdist.errors import suggest
from semdist.pipeline.job import Job, Task
from semdist.spaces.derived import Derived, DerivedSpace, member_rows, runs
from semdist.spaces.model import write_matrix
from semdist.spaces.untrained.spelling import Spelling, stored_spelling
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, Rows, stack
from semdist.store.words import read_words
from semdist.vectors.lookup import open_vectors
from semdist.vectors.rows import lengths, scaled, spread, unit
from semdist.vectors.words import WordVectors


class JoinedSpace(DerivedSpace):
    """A `joined` space. `info["members"]` lists each member's name, weight and columns."""

    def spelled(self, tokens: Sequence[str]) -> Rows | None:
        """None if no member is a `spelling` space."""
        has_letters = any(member["spelling"] for member in self.info["members"])
        return self.inferred(tokens) if has_letters else None

    def inferred(self, tokens: Sequence[str]) -> Rows:
        """Rows that are zero outside the members that spell or infer each token."""
        from scipy.sparse import csr_array, hstack

        blocks = []
        for index, member in enumerate(self.info["members"]):
            found, rows = np.arange(len(tokens)), None
            if member["spelling"]:
                rows = stored_spelling(member["spelling"]).vectors(tokens)
            elif space := self.inferring.get(index):
                found, rows = _infer(space, tokens)
            block = csr_array((len(tokens), member["columns"]), dtype=np.float32)
            if rows is not None:
                rows = unit(rows) if self.artifact.settings.get("normalize") else rows
                rows = _placed(rows, self.artifact.folder, index, member["scale"])
                block = csr_array(spread(rows, found, len(tokens)))
            blocks.append(block)
        joined = hstack(blocks, "csr")
        return joined if self.matrix.sparse else joined.toarray()


class Joined(Derived):
    """It is sparse if any member is. A word has zeros where a member has no vector for it."""

    kind: ClassVar[str] = "joined"
    view = JoinedSpace

    spaces: dict[str, PositiveFloat] = Field(min_length=1)
    """By name, each member's weight: the mean length that its vectors are scaled to."""
    normalize: bool = False
    """First bring each vector to length 1, so that the weights hold for every word."""
    center: bool = False
    """Before scaling, subtract from each dense member the mean of its words' vectors."""

    weigh_by: str | None = None
    """A member whose lengths are the words' weights. A word's other blocks are scaled alike."""

    @model_validator(mode="after")
    def _check_member(self) -> Self:
        if self.weigh_by is not None and self.weigh_by not in self.spaces:
            hint = suggest(self.weigh_by, self.spaces)
            raise ValueError(f'weigh_by = "{self.weigh_by}" is none of its `spaces`. {hint}')
        return self

    def members(self) -> dict[str, str]:
        return {f"spaces.{name}": name for name in self.spaces}

    def identity(self) -> Json:
        # As a list, since their order is that of the columns.
        spaces = [list(member) for member in self.spaces.items()]
        stated = self.model_dump(include={"normalize", "weigh_by"}, exclude_defaults=True)
        return {"spaces": spaces, "center": self.center, **stated}

    def obstacle(self, previous: Artifact) -> str | None:
        names = [member["name"] for member in previous.info.get("members", ())]
        if names != list(self.spaces) and set(names) == set(self.spaces):
            return "its members are in another order"
        return super().obstacle(previous)

    def derive(self, job: Job, members: list[Artifact], words: int) -> Json:
        matrices = list(map(Matrix.of, members))
        mean_lengths = job.map("measure", self._measure, matrices)
        blocks = [
            {
                "name": name,
                "weight": weight,
                "columns": member.info["vectors"]["columns"],
                "scale": weight / (length or 1),
                "spelling": member.settings if member.kind == Spelling.kind else None,
            }
            for (name, weight), member, length in zip(
                self.spaces.items(), members, mean_lengths, strict=True
            )
        ]
        # A sparse member's own parts are known to fit in memory, however its cells are spread.
        cuts = [start for m in matrices if m.sparse for start in m.starts.tolist()]
        spans = runs(words, sum(m.columns for m in matrices if not m.sparse), cuts)
        rows = partial(self._rows, members, [block["scale"] for block in blocks])
        columns, sparse = sum(m.columns for m in matrices), any(m.sparse for m in matrices)
        return {
            "vectors": write_matrix(job, rows, spans, columns, sparse=sparse),
            "members": blocks,
        }

    def _measure(self, task: Task, member: Matrix) -> float:
        """Write what is subtracted from a member, and return the mean length that is left."""
        centre = np.zeros(0 if member.sparse else member.columns, np.float32)
        if self.center and not member.sparse:
            total = sum(self._sized(b).sum(axis=0, dtype=np.float64) for _, b in member.blocks())
            centre += total / len(member)
        task.out.write_array(_centre_name(task.index), centre)
        blocks = (self._sized(block) for _, block in member.blocks())
        each = np.concatenate([lengths(b if member.sparse else b - centre) for b in blocks])
        return float(each.sum() / max(1, np.count_nonzero(each)))

    def _sized(self, rows: Rows) -> Rows:
        return unit(rows) if self.normalize else rows

    def _rows(
        self, members: list[Artifact], scales: list[float], task: Task, span: tuple[int, int]
    ) -> Rows:
        from scipy.sparse import csr_array, hstack

        blocks, spaces = [], list(map(open_vectors, members))
        for index, rows in enumerate(member_rows(task)[:, slice(*span)]):
            space = spaces[index]
            known, lacking = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
            block = space.matrix.take(rows[known])
            if space.can_infer and len(lacking):
                tokens = read_words(task.out).take(span[0] + lacking).to_pylist()
                found, more = _infer(space, tokens)
                block = stack([block, more]) if len(known) else more
                known = np.append(known, lacking[found])
            block = _placed(self._sized(block), task.out, index, scales[index])
            blocks.append(spread(block, known, len(rows)))
        if self.weigh_by:
            own = list(self.spaces).index(self.weigh_by)
            sizes = lengths(blocks[own]).astype(np.float32) / self.spaces[self.weigh_by]
            # A word that it lacks keeps the usual weight, as an unknown word in a query does.
            sizes = np.where(sizes > 0, sizes, 1)
            blocks = [block if n == own else scaled(block, sizes) for n, block in enumerate(blocks)]
        sparse = any(space.matrix.sparse for space in spaces)
        return hstack(list(map(csr_array, blocks)), "csr") if sparse else np.hstack(blocks)


def _infer(space: WordVectors, tokens: Sequence[str]) -> tuple[np.ndarray, Rows]:
    """The positions of the tokens that a member infers, and their vectors there."""
    found = np.flatnonzero([space.infers(token) for token in tokens])
    return found, space.inferred([tokens[index] for index in found.tolist()])


def _placed(rows: Rows, folder: Folder, member: int, scale: float) -> Rows:
    """A member's rows as a block of the joined space: less its centre, if dense, and scaled."""
    centre = folder.read_array(_centre_name(member))
    return (rows - centre if len(centre) else rows) * np.float32(scale)


def _centre_name(member: int) -> str:
    return f"centres/{member}.npy"
