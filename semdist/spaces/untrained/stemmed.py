"""`stemmed`: each word's vector, moved toward those of the words that share its stem."""

from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from semdist.pipeline.cost import Refusal, Sizes
from semdist.pipeline.job import Job, Task
from semdist.spaces.derived import Derived, DerivedSpace, member_rows, require_narrow, runs
from semdist.spaces.model import write_matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows
from semdist.store.words import read_column, read_words
from semdist.vectors.stems import can_stem, family_means, stem_families

_FAMILIES = "families.npy"


class Stemmed(Derived):
    """Stems are Porter's (1980), so the corpus must be English. Every form keeps its own row."""

    kind: ClassVar[str] = "stemmed"
    view = DerivedSpace

    space: str
    """The name of a `[spaces]` table."""
    share: Annotated[float, Field(ge=0, le=1)] = 0.6
    """The weight of the family's mean, in which a word counts by the root of its frequency."""

    def members(self) -> dict[str, str]:
        return {"space": self.space}

    def check(self, name: str, inputs: Sizes) -> None:
        if not can_stem(language := inputs["vocabulary"].language):
            raise Refusal(
                f"[{name}] stems only English, and the corpus is '{language}'.", certain=True
            )
        remedy = "Set its `contexts`, or stem a dense space."
        require_narrow(name, self.space, inputs["space"].columns, remedy)

    def derive(self, job: Job, members: list[Artifact], words: int) -> Json:
        source = Matrix.of(members[0])
        stems = job.call("stems", _write_families, None)
        rows, spans = partial(self._rows, source), runs(words, source.columns)
        layout = write_matrix(job, rows, spans, source.columns, sparse=source.sparse)
        return {"vectors": layout, "stems": stems}

    def _rows(self, source: Matrix, task: Task, span: tuple[int, int]) -> Rows:
        from scipy.sparse import csr_array

        (rows,) = member_rows(task)
        family = task.scratch.read_array(_FAMILIES)
        shares = family_means(family, read_column(task.out, "count")).tocoo()
        cells = shares.data, (shares.row, rows[shares.col])
        means = csr_array(cells, shape=(shares.shape[0], len(source)))
        size = span[1] - span[0]
        selves = csr_array(
            (np.ones(size), (np.arange(size), rows[slice(*span)])), (size, len(source))
        )
        mix = (self.share * means[family[slice(*span)]] + (1 - self.share) * selves).tocsc()
        mix = mix.astype(np.float32)
        # A family's words lie anywhere in the source, which is read one part at a time.
        mixed: Rows = sum(
            mix[:, start : start + block.shape[0]] @ block for start, block in source.blocks()
        )
        return mixed.tocsr() if source.sparse else mixed


def _write_families(task: Task, _: None) -> int:
    """Write each word's family, and return the number of families."""
    families = stem_families(read_words(task.out).to_pylist())
    task.scratch.write_array(_FAMILIES, families)
    return int(families.max()) + 1
