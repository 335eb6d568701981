"""`svd`: weighted counts reduced by SVD. Centred it is PCA, and over documents it is LSA."""

from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from semdist.counts.stage import CountsTable
from semdist.pipeline.cost import Cost, Refusal, Sizes
from semdist.pipeline.job import Job, Task
from semdist.settings import Seed
from semdist.spaces.counted.lsa import LsaSpace
from semdist.spaces.counted.sketch import Sketch, power, sketch_cost
from semdist.spaces.counted.tiles import CONTEXTS, WORDS, Tiles
from semdist.spaces.counted.view import SvdSpace
from semdist.spaces.counted.weighted import WeightedSpace, most_frequent, unscaled_part
from semdist.spaces.model import write_matrix
from semdist.store.artifact import Artifact, Json

# The sketch is at least this much wider than the rank sought, and fills the product's last strip.
# That is the kernel's `STRIP`, whose import would load Numba into every query.
_OVERSAMPLING, _STRIP = 20, 64


class Svd(WeightedSpace):
    """For the weighted matrix A ≈ U Σ Vᵀ, the word vectors are the rows of U Σ^exponent."""

    kind: ClassVar[str] = "svd"
    version: ClassVar[int] = 5
    rotated = "vectors/*.npy", "projection/*.npy", "document_vectors/*.npy", "offset.npy"

    dimensions: PositiveInt = 300
    """The length of a vector."""
    exponent: Annotated[float, Field(ge=0, le=1)] = 0.25
    """How far the singular values weigh the dimensions: 0 ignores them."""
    center: bool = False
    """Subtract each column's mean first. With an exponent of 1, that is PCA."""
    core: PositiveInt | None = None
    """Find the axes from this many of the most frequent words and contexts, and project the rest.

    Rare words are many and their PMI is high, so they otherwise claim many of the dimensions.
    """
    iterations: NonNegativeInt = 4
    """Power iterations. More of them make the last singular values more exact."""
    seed: Seed = 0
    """Decides its random choices."""

    @model_validator(mode="after")
    def _core_has_room(self) -> Self:
        if self.core and self.core < self.dimensions:
            raise ValueError(
                f"core = {self.core} cannot span {self.dimensions} dimensions. Raise it."
            )
        return self

    def identity(self) -> Json:
        return {k: v for k, v in super().identity().items() if self.core or k != "core"}

    def columns(self, counts: Artifact) -> np.ndarray:
        columns = super().columns(counts)
        return most_frequent(counts, columns, self.core) if self.core else columns

    @staticmethod
    def view(name: str, artifact: Artifact) -> SvdSpace:
        return (LsaSpace if "document_vectors" in artifact.info else SvdSpace)(name, artifact)

    @property
    def _sketch_width(self) -> int:
        least = self.dimensions + max(_OVERSAMPLING, self.dimensions // 15)
        return -(-least // _STRIP) * _STRIP

    def estimate(self, inputs: Sizes) -> Cost:
        whole = self.weighted_size(inputs)
        weighted = whole.head(whole.rows, self.core or whole.columns)
        core = weighted.head(self.core or whole.rows, weighted.columns)
        cost = sketch_cost(weighted, core, self._sketch_width, self.iterations)
        stored = 4 * self.dimensions * (weighted.rows + weighted.columns)
        remedy = cost.remedy if self.core else f"set its core or contexts, or {cost.remedy}"
        size = whole.matrix(whole.rows, self.dimensions)
        return replace(cost, size=size, stored=stored, remedy=remedy)

    def check(self, name: str, inputs: Sizes) -> None:
        if self.core and CountsTable(**inputs["counts"].settings).context == "document":
            raise Refusal(
                f"[{name}] core would leave the rarer words out of every document's vector. "
                "Remove it.",
                certain=True,
            )
        super().check(name, inputs)

    def fit_columns(self, job: Job, width: int) -> Json:
        counts = job.inputs["counts"]
        words = counts.info["shape"][0]
        core = min(self.core or words, words)
        sketch_width = min(self._sketch_width, core, width)
        tiles = Tiles.write(job, self, sketch_width, core)
        sketch = Sketch(tiles.head(core), sketch_width, self.iterations, self.center)
        values = sketch.run(job, self.dimensions, self.seed)
        sketch.extend(job, tiles)

        factors = power(values, self.exponent - 1)
        matrices = [
            ("vectors", WORDS, partial(_word_vectors, sketch, tiles, factors)),
            ("projection", CONTEXTS, partial(sketch.right, factors)),
        ]
        info: Json = {"singular_values": values.tolist()}
        if (table := CountsTable.of(counts)).context == "document":
            documents = partial(sketch.columns, power(values, -1))
            matrices.append(("document_vectors", CONTEXTS, documents))
            job.call("word statistics", self._write_statistics, counts)
            info["sample"] = table.sample
        for name, side, rows in matrices:
            info[name] = write_matrix(job, rows, tiles.panels(side), self.dimensions, name)
        job.call("offset", partial(_write_offset, sketch), factors)
        return info

    def _write_statistics(self, task: Task, counts: Artifact) -> None:
        weigher, parts = self.weigher(counts), range(len(counts.info["cells"]))
        statistics = [weigher.row_statistics(unscaled_part(counts, part)) for part in parts]
        task.out.write_array("word_statistics.npy", np.concatenate(statistics))


def _word_vectors(
    sketch: Sketch, tiles: Tiles, factors: np.ndarray, task: Task, panel: int
) -> np.ndarray:
    vectors = sketch.left(factors, task, panel)
    if sketch.center:
        # Words without contexts would all get minus the mean, and so seem to be synonyms.
        vectors[tiles.empty_rows(task.scratch, panel)] = 0
    return vectors


def _write_offset(sketch: Sketch, task: Task, factors: np.ndarray) -> None:
    task.out.write_array("offset.npy", (sketch.offset(task.scratch) * factors).astype(np.float32))
