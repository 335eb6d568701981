"""What models share that train two vectors for a word by gradient descent: word2vec and GloVe."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.spaces.model import SMALLER, SpaceModel, copy_file, write_matrix
from semdist.spaces.trained.view import EmbeddingSpace
from semdist.store.artifact import Artifact, Json, Spec
from semdist.store.matrix import Matrix
from semdist.store.words import WORDS_FILE

Vectors = Literal["input", "output", "sum"]

# What a task needs beside its block and the copy that it trains or saves.
BESIDE_BLOCK = 130e6
# Sound vectors have components near 1.
_LARGEST_COMPONENT = 1e3
# With more blocks than this, a task's copy of one is a small part of what its worker holds.
_FEW_BLOCKS = 4


class Embedding(SpaceModel):
    """A model that trains an input and an output vector for each word.

    A subclass's `fit` stores the first as the matrix "vectors", and the second as "outputs".
    """

    view = EmbeddingSpace
    rotated = "vectors/*.npy", "outputs/*.npy"

    vectors: Vectors = "input"
    """Which vectors the space uses: `input`, `output` or their `sum`. A change trains nothing."""

    def identity(self) -> Json:
        return {key: value for key, value in super().identity().items() if key != "vectors"}

    def stages(self, name: str) -> dict[str, Stage]:
        if self.vectors == "input":
            return {name: self}
        trained = f"{name}.trained"
        settings = self.spec({}).settings
        choice = _ChosenVectors(
            trained=trained, model=self.kind, settings=settings, vectors=self.vectors
        )
        return {trained: self, name: choice}


class _ChosenVectors(Stage):
    """The stage that makes a space of a trained model's output or summed vectors.

    Its artifact has the model's kind and settings, since queries and the nightly gate read those.
    """

    trained: str
    model: str
    settings: Json
    vectors: Literal["output", "sum"]

    def inputs(self) -> dict[str, str]:
        return {"trained": self.trained}

    def identity(self) -> Json:
        return {**self.settings, "vectors": self.vectors}

    def spec(self, inputs: Mapping[str, Artifact]) -> Spec:
        digests = {role: artifact.digest for role, artifact in inputs.items()}
        return Spec(self.model, self.version, self.identity(), digests)

    def estimate(self, inputs: Sizes) -> Cost:
        size = inputs["trained"]
        return Cost(size, 3e-8 * size.cells, stored=size.bytes)

    def run(self, job: Job) -> Json:
        trained = job.inputs["trained"]
        job.needs.append(trained)
        parts, columns = range(len(Matrix.of(trained).parts)), Matrix.of(trained).columns
        job.call("words", partial(copy_file, trained), WORDS_FILE)
        info = {key: value for key, value in trained.info.items() if key != "outputs"}
        return {
            **info,
            "vectors": write_matrix(job, partial(self._rows, trained), parts, columns),
            "trained": {name: trained.info[name] for name in ("vectors", "outputs")},
        }

    def _rows(self, trained: Artifact, _: Task, part: int) -> np.ndarray:
        rows = Matrix.of(trained, "outputs").part(part)
        return rows + Matrix.of(trained).part(part) if self.vectors == "sum" else rows


def smaller_blocks(blocks: int) -> str:
    """The remedy for a model that is trained in this many blocks."""
    return (
        f"raise its partitions above {blocks}, or {SMALLER}" if blocks <= _FEW_BLOCKS else SMALLER
    )


def require_bounded(name: str, learning_rate: float, *blocks: np.ndarray) -> None:
    """Stop the stage `name` if any of these parameters is huge, infinite or NaN."""
    for block in blocks:
        if not np.maximum(block.max(initial=0), -block.min(initial=0)) < _LARGEST_COMPONENT:
            raise diverged(name, learning_rate, "its vectors grow without bound")


def diverged(name: str, learning_rate: float, sign: str) -> SemdistError:
    return SemdistError(f"[{name}] diverged: {sign}. Lower learning_rate = {learning_rate}.")
