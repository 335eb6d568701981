"""The stage that stores a compact code for each of a `[composed]` table's vectors."""

from functools import partial
from typing import ClassVar

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix
from semdist.vectors.codes import Quantizer, checksums, groups_of

_WIDEST = 4096
# The quantiser is fitted on runs of rows from all over the table, each of which is one read.
_SAMPLE_RUNS, _RUN_ROWS = 1024, 16
_BATCH_CELLS = 2**18


class SearchIndex(Stage):
    """The stage that indexes a table's vectors. composed: the stage that stores those."""

    kind: ClassVar[str] = "index"

    composed: str

    def inputs(self) -> dict[str, str]:
        return {"composed": self.composed}

    def estimate(self, inputs: Sizes) -> Cost:
        table = inputs["composed"]
        groups, _ = groups_of(int(table.columns))
        seconds = table.cells * (1.5e-8 + 3e-11 * table.columns)
        stored = table.rows * (groups // 2 + 4)
        return Cost(table, seconds, stored=stored, remedy="set or lower its table's max_units")

    def check(self, name: str, inputs: Sizes) -> None:
        self._require_dense(inputs["composed"].sparse, inputs["composed"].columns)

    def _require_dense(self, sparse: bool, columns: float) -> None:
        if sparse or columns > _WIDEST:
            raise SemdistError(
                f"[{self.composed}] index = true takes dense vectors of up to {_WIDEST:,} "
                f"dimensions, and these are {'sparse' if sparse else 'dense'} with "
                f"{columns:,.0f}. Remove `index`, or compose in a space such as svd or skipgram."
            )

    def run(self, job: Job) -> Json:
        table = job.inputs["composed"]
        vectors = Matrix.of(table)
        self._require_dense(vectors.sparse, vectors.columns)
        if len(vectors):
            job.call("fit", _fit, table)
            job.map("encode", partial(_encode, table), range(len(vectors.parts)))
        return {"rows": len(vectors)}


def _fit(task: Task, table: Artifact) -> None:
    vectors = Matrix.of(table)
    starts = np.arange(_SAMPLE_RUNS) * len(vectors) // _SAMPLE_RUNS
    rows = np.unique(starts[:, None] + np.arange(_RUN_ROWS))
    Quantizer.fit(vectors.read_rows(rows[rows < len(vectors)])).write(task.out)


def _encode(table: Artifact, task: Task, part: int) -> None:
    vectors, quantizer = Matrix.of(table), Quantizer.read(task.out)
    rows, name = vectors.part(part), vectors.parts[part][0]
    step = max(1, _BATCH_CELLS // vectors.columns)
    codes = [quantizer.encode(rows[first : first + step]) for first in range(0, len(rows), step)]
    task.out.write_array(f"codes/{name}.npy", np.concatenate(codes))
    task.out.write_array(f"checksums/{name}.npy", checksums(rows))
