"""`distilled`: vectors for the vocabulary, whose sums follow a sentence encoder's vectors."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pyarrow.compute as pc
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr

from semdist.corpus.shards import offsets_of
from semdist.neural.encoders.stage import StoredEncoder
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.settings import Seed
from semdist.spaces.derived import require_narrow, runs
from semdist.spaces.distilled.encodings import SAMPLE, Encodings
from semdist.spaces.distilled.student import Student
from semdist.spaces.model import SpaceModel, loss_curve, write_matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, dense
from semdist.store.words import read_column, read_words
from semdist.vectors.lookup import vocabulary_rows
from semdist.vectors.rows import scaled, spread, unit
from semdist.vectors.stems import can_stem, stem_families

FITTED_WORDS = 30_000
"""The most frequent words decide the centring and the whitening."""
# The variances are raised to this power. Full whitening, with -1/2, gives noise too much weight.
_WHITENING = -0.25
# Added to each variance, as a share of their mean. A small vocabulary leaves some at zero.
_FLOOR = 0.01
# A word with this probability starts at half the weight of a rare one (Arora et al., 2017).
_HALF_WEIGHT = 2e-3
_LEARNT = "directions", "by_family", "by_meaning", "matrix"


class Distilled(SpaceModel):
    """A word starts from its teacher's vector. Its length ends as its weight in a sentence."""

    kind: ClassVar[str] = "distilled"
    rotated: ClassVar[tuple[str, ...]] = ("vectors/*.npy",)

    teacher: str = Field(min_length=1)
    """A sentence encoder's name on the Hugging Face hub, or its folder."""
    space: str | None = None
    """A `[spaces]` table whose vectors are joined to the teacher's at the start."""
    space_weight: PositiveFloat = 0.7
    """The length of those vectors, where the teacher's have length 1."""
    dimensions: PositiveInt = 300
    """The length of a vector, or that of the teacher's and the space's together if it is less."""
    sentences: PositiveInt = 80_000
    """How many of the corpus's sentences the teacher encodes, at most. Short ones come first."""
    epochs: NonNegativeInt = 6
    """Passes over those sentences. With 0, the words keep the vectors that they start from."""
    seed: Seed = 0
    """Decides the batches."""

    _encodings: str = PrivateAttr("")

    def stages(self, name: str) -> dict[str, Stage]:
        encoder, encodings = f"{name}.encoder", f"{name}.encodings"
        student = self.model_copy()
        student._encodings = encodings
        return {
            encoder: StoredEncoder(name=self.teacher, where=f"[{name}] teacher"),
            encodings: Encodings(encoder=encoder, sentences=self.sentences),
            name: student,
        }

    def inputs(self) -> dict[str, str]:
        roles = {"encodings": self._encodings, "space": self.space and f"spaces.{self.space}"}
        return {"vocabulary": "vocabulary", **{r: stage for r, stage in roles.items() if stage}}

    def identity(self) -> Json:
        return self.model_dump(exclude={"teacher", "sentences", "space"})

    def obstacle(self, previous: Artifact) -> str | None:
        """It may have fewer than `dimensions`. The rotation finds out whether that has changed."""
        return None if previous.kind == self.kind else super().obstacle(previous)

    def check(self, name: str, inputs: Sizes) -> None:
        if self.space:
            remedy = "Name a dense space, such as a `skipgram`."
            require_narrow(name, self.space, inputs["space"].columns, remedy)

    def estimate(self, inputs: Sizes) -> Cost:
        words, teacher = inputs["vocabulary"], inputs["encodings"]
        columns = teacher.columns + (inputs["space"].columns if self.space else 0)
        size = words.matrix(words.rows, min(self.dimensions, columns))
        sentences = min(self.sentences, words.words / 15)
        trained = min(words.rows, 220 * sentences**0.5)
        return Cost(
            size,
            (1.5e-7 * sentences * self.epochs + 1e-7 * words.rows) * size.columns,
            workers=1,
            held=20 * sentences * teacher.columns + 12 * trained * size.columns,
            certain=False,
            stored=size.bytes,
            remedy="lower its sentences",
        )

    def fit(self, job: Job) -> Json:
        start = _Start(dict(job.inputs), self.space_weight)
        columns = job.call("whiten", start.fit, self.dimensions)
        losses = job.call("train", self._train, start)
        spans = runs(job.inputs["vocabulary"].info["size"], columns)
        vectors = write_matrix(job, partial(_rows, start), spans, columns)
        curve = {"loss": loss_curve("divergence", "epoch", losses)} if losses else {}
        return {"vectors": vectors, **curve}

    def _train(self, task: Task, start: "_Start") -> list[float]:
        from scipy.sparse import csr_array

        vocabulary, encodings = start.inputs["vocabulary"], start.inputs["encodings"]
        sample = encodings.folder.read_table(SAMPLE, ["ids"])["ids"]
        ids = pc.list_flatten(sample).to_numpy()
        bounds = offsets_of(ids >= 0)[offsets_of(pc.list_value_length(sample).to_numpy())]
        rows, columns = np.unique(ids[ids >= 0], return_inverse=True)
        directions, priors = start.of(task, rows)
        # Nothing can be learnt of a word that neither the teacher nor the space knows.
        arrays = np.asarray(directions.any(axis=1), np.float32)[columns], columns, bounds
        bags = csr_array(arrays, shape=(len(sample), len(rows)))
        families = np.arange(vocabulary.info["size"])
        if self.epochs and can_stem(vocabulary.info["tokenizer"]["language"]):
            families = stem_families(read_words(vocabulary.folder).to_pylist())
        student = Student(directions, priors, families[rows], families.max() + 1)
        targets = Matrix.of(encodings, "sentences").take(np.arange(len(sample)))
        losses = student.train(bags, targets, self.epochs, self.seed)
        student.by_family = student.by_family[families]
        task.scratch.write_array("rows.npy", rows)
        for name in _LEARNT:
            task.scratch.write_array(f"{name}.npy", getattr(student, name))
        return losses


@dataclass(frozen=True)
class _Start:
    """The words before training: the teacher's vectors beside the space's, whitened and cut."""

    inputs: dict[str, Artifact]
    space_weight: float

    def __str__(self) -> str:
        return self.inputs["encodings"].folder.url

    def fit(self, task: Task, dimensions: int) -> int:
        """Write what `of` needs, and return the number of dimensions."""
        shares = np.sqrt(self._counts[:FITTED_WORDS], dtype=np.float32)
        rows = np.arange(len(shares))
        for index, block in enumerate(self._blocks(rows)):
            filled = shares * block.any(axis=1)
            task.scratch.write_array(f"centre-{index}.npy", filled @ block / (filled.sum() or 1))
        joined = scaled(self._joined(task, rows), np.sqrt(shares / shares.sum()))
        variances, axes = np.linalg.eigh((joined.T @ joined).astype(np.float64))
        variances, axes = variances[-dimensions:].clip(0), axes[:, -dimensions:]
        gains = (variances + (_FLOOR * variances.mean() or 1)) ** _WHITENING
        # Eigenvectors jump with the least change, so the result is turned back as near to the first
        # axes as it goes. If nothing is cut, that is symmetric whitening (ZCA).
        left, _, right = np.linalg.svd(axes[: len(gains)])
        whitening = (axes * gains) @ (left @ right).T
        task.scratch.write_array("whitening.npy", whitening.astype(np.float32))
        return len(gains)

    def of(self, task: Task, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For words of the vocabulary: directions of length 1, and the logs of their weights."""
        whitening, counts = task.scratch.read_array("whitening.npy"), self._counts
        directions = np.empty((len(rows), whitening.shape[1]), np.float32)
        for span in (slice(*span) for span in runs(len(rows), len(whitening))):
            directions[span] = unit(self._joined(task, rows[span]) @ whitening)
        return directions, -np.log1p(counts[rows] / counts.sum() / _HALF_WEIGHT, dtype=np.float32)

    def _joined(self, task: Task, rows: np.ndarray) -> np.ndarray:
        """The blocks side by side, centred and weighted. A zero row stays zero."""
        blocks = []
        for index, block in enumerate(self._blocks(rows)):
            block[block.any(axis=1)] -= task.scratch.read_array(f"centre-{index}.npy")
            blocks.append(unit(block) * (self.space_weight if index else 1))
        return np.hstack(blocks)

    def _blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """The teacher's vectors, and then any space's, each of length 1 or 0."""
        blocks = [Matrix.of(self.inputs["encodings"]).take(rows)]
        if space := self.inputs.get("space"):
            known = np.flatnonzero((own := self._space_rows[rows]) >= 0)
            blocks.append(spread(dense(Matrix.of(space).take(own[known])), known, len(rows)))
        return list(map(unit, blocks))

    @cached_property
    def _counts(self) -> np.ndarray:
        return read_column(self.inputs["vocabulary"].folder, "count")

    @cached_property
    def _space_rows(self) -> np.ndarray:
        return vocabulary_rows(self.inputs["space"], self.inputs["vocabulary"])


def _rows(start: _Start, task: Task, span: tuple[int, int]) -> np.ndarray:
    trained, directions, by_family, by_meaning, matrix = (
        task.scratch.read_array(f"{name}.npy") for name in ("rows", *_LEARNT)
    )
    vectors, priors = start.of(task, np.arange(*span))
    weights = np.exp(priors + by_family[slice(*span)] + vectors @ by_meaning)
    own = slice(*np.searchsorted(trained, span))
    vectors[trained[own] - span[0]] = directions[own]
    return scaled(vectors @ matrix, weights)
