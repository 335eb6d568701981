"""`joined`: a word's vectors in several spaces, end to end."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from semdist.pipeline.job import Job, Task
from semdist.spaces.derived import Derived, member_rows, runs
from semdist.spaces.model import write_matrix
from semdist.spaces.space import Space
from semdist.spaces.untrained.spelling import Spelling, stored_spelling
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows
from semdist.vectors.rows import lengths, spread


class JoinedSpace(Space):
    """A `joined` space. `info["members"]` lists each member's name, weight and columns."""

    def spelled(self, tokens: Sequence[str]) -> Rows | None:
        """Rows that are zero outside the `spelling` members; None if there is no such member."""
        from scipy.sparse import csr_array, hstack

        members = self.info["members"]
        if not any(member["spelling"] for member in members):
            return None
        blocks = []
        for index, member in enumerate(members):
            block = csr_array((len(tokens), member["columns"]), dtype=np.float32)
            if member["spelling"]:
                rows = stored_spelling(member["spelling"]).vectors(tokens)
                rows -= self.artifact.folder.read_array(_centre_name(index))
                block = csr_array(rows * np.float32(member["scale"]))
            blocks.append(block)
        joined = hstack(blocks, "csr")
        return joined if self.matrix.sparse else joined.toarray()


class Joined(Derived):
    """It is sparse if any member is. A word that a member lacks has zeros there."""

    kind: ClassVar[str] = "joined"
    view = JoinedSpace

    spaces: dict[str, PositiveFloat] = Field(min_length=1)
    """By name, each member's weight: the mean length that its vectors are scaled to."""
    center: bool = False
    """First subtract from each dense member the mean of its words' vectors."""

    def members(self) -> dict[str, str]:
        return {f"spaces.{name}": name for name in self.spaces}

    def identity(self) -> Json:
        # As a list, since their order is that of the columns.
        return {"spaces": [list(member) for member in self.spaces.items()], "center": self.center}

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
        rows = partial(self._rows, matrices, [block["scale"] for block in blocks])
        columns, sparse = sum(m.columns for m in matrices), any(m.sparse for m in matrices)
        return {
            "vectors": write_matrix(job, rows, spans, columns, sparse=sparse),
            "members": blocks,
        }

    def _measure(self, task: Task, member: Matrix) -> float:
        """Write what is subtracted from a member, and return the mean length that is left."""
        centre = np.zeros(0 if member.sparse else member.columns, np.float32)
        if self.center and not member.sparse:
            total = sum(block.sum(axis=0, dtype=np.float64) for _, block in member.blocks())
            centre += total / len(member)
        task.out.write_array(_centre_name(task.index), centre)
        each = np.concatenate(
            [lengths(block if member.sparse else block - centre) for _, block in member.blocks()]
        )
        return float(each.sum() / max(1, np.count_nonzero(each)))

    def _rows(
        self, members: list[Matrix], scales: list[float], task: Task, span: tuple[int, int]
    ) -> Rows:
        from scipy.sparse import csr_array, hstack

        blocks = []
        for index, rows in enumerate(member_rows(task)[:, slice(*span)]):
            member, known = members[index], np.flatnonzero(rows >= 0)
            block = member.take(rows[known])
            if not member.sparse:
                block = block - task.out.read_array(_centre_name(index))
            blocks.append(spread(block * np.float32(scales[index]), known, len(rows)))
        sparse = any(member.sparse for member in members)
        return hstack(list(map(csr_array, blocks)), "csr") if sparse else np.hstack(blocks)


def _centre_name(member: int) -> str:
    return f"centres/{member}.npy"
