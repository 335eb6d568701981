"""`svd`: weighted counts reduced by SVD. Centred it is PCA, and over documents it is LSA."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from semdist.counts.documents import document_parts
from semdist.counts.stage import CountsTable
from semdist.pipeline.job import Job, Task
from semdist.spaces.model import Seed, require_room
from semdist.spaces.sketch import Sketch, power
from semdist.spaces.tiles import CONTEXTS, WORDS, Tiles
from semdist.spaces.weighted import WeightedSpace, times_projection, unscaled_part
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows

if TYPE_CHECKING:
    from semdist.query.space import Space

# The spectrum of PPMI is flat, so the sketch must be much wider than the rank sought.
_SPARE = 84


class Svd(WeightedSpace):
    """For the weighted matrix A ≈ U Σ Vᵀ, the word vectors are the rows of U Σ^exponent."""

    kind: ClassVar[str] = "svd"
    version: ClassVar[int] = 3

    dimensions: PositiveInt = 300
    """The length of a vector."""
    exponent: Annotated[float, Field(ge=0, le=1)] = 0.25
    """How far the singular values weigh the dimensions: 0 ignores them."""
    center: bool = False
    """Subtract each column's mean first. With an exponent of 1, that is PCA."""
    iterations: NonNegativeInt = 4
    """Power iterations. More of them make the last singular values more exact."""
    seed: Seed = 0
    """The recipe's by default."""

    @classmethod
    def view(cls, name: str, artifact: Artifact) -> "Space":
        from semdist.query.lsa import LsaSpace

        lsa = "document_vectors" in artifact.info
        return LsaSpace(name, artifact) if lsa else super().view(name, artifact)

    @classmethod
    def project(cls, artifact: Artifact, weighted: Rows) -> Rows:
        return times_projection(artifact, weighted) - artifact.folder.read_array("offset.npy")

    def fit_columns(self, job: Job, width: int) -> Json:
        counts = job.inputs["counts"]
        words = counts.info["shape"][0]
        require_room(job, "dimensions", self.dimensions, words)
        require_room(job, "dimensions", self.dimensions, width, "contexts")
        wide = min(self.dimensions + _SPARE, words, width)
        sketch = Sketch(Tiles.write(job, self, wide), wide, self.iterations, self.center)
        values = sketch.run(job, self.dimensions, self.seed)

        factors = power(values, self.exponent - 1)
        matrices = {
            "vectors": (WORDS, sketch.left, factors),
            "projection": (CONTEXTS, sketch.right, factors),
        }
        info: Json = {"singular_values": values.tolist()}
        if (table := CountsTable.of(counts)).context == "document":
            matrices["document_vectors"] = CONTEXTS, sketch.columns, power(values, -1)
            job.map("documents", partial(_copy, counts), document_parts(counts))
            job.call("word statistics", self._write_statistics, counts)
            info["sample"] = table.sample
        for name, (side, rows, scales) in matrices.items():
            write = partial(_write_part, name, partial(rows, factors=scales))
            parts = job.map(name.replace("_", " "), write, sketch.tiles.panels(side))
            info[name] = matrix.layout(parts, self.dimensions)
        job.call("offset", partial(_write_offset, sketch), factors)
        return info

    def _write_statistics(self, task: Task, counts: Artifact) -> None:
        weigher, parts = self.weigher(counts), range(len(counts.info["cells"]))
        statistics = [weigher.row_statistics(unscaled_part(counts, part)) for part in parts]
        task.out.write_array("word_statistics.npy", np.concatenate(statistics))


def _write_part(name: str, rows: partial[np.ndarray], task: Task, panel: int) -> matrix.Part:
    return matrix.write_part(task.out, f"{panel:05}", rows(task.scratch, panel), name)


def _write_offset(sketch: Sketch, task: Task, factors: np.ndarray) -> None:
    task.out.write_array("offset.npy", (sketch.offset(task.scratch) * factors).astype(np.float32))


def _copy(counts: Artifact, task: Task, name: str) -> None:
    task.out.create(name, counts.folder.read(name))
