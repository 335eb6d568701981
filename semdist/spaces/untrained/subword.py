"""`subword`: a space with vectors for character n-grams, from which any word gets one.

The n-grams' vectors are fitted to the words' by ridge regression (after Zhao et al., 2018), so
that no model has to be trained again.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeFloat

from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.spaces.derived import Derived, runs
from semdist.spaces.model import copy_file, write_matrix
from semdist.spaces.space import Space
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix, Rows, dense
from semdist.store.words import WORDS_FILE, read_column, read_words
from semdist.vectors.ngrams import NgramIndex, ngram_table
from semdist.vectors.rows import lengths, scaled, unit
from semdist.vectors.words import USUAL_WORDS

FITTED_WORDS = 250_000
"""The n-grams are fitted to this many of the most frequent words, which bounds a task's memory."""
MAX_NGRAMS = 400_000
TASK_COLUMNS = 25
STEPS = 8
SHORTEST, LONGEST = 3, 6
# An n-gram of one word would only learn it by heart.
_FEWEST_WORDS = 2
_RIDGE = 3.0
_NGRAMS, _MEAN = "ngrams.parquet", "mean.npy"
_CSR = "data", "indices", "indptr"


class SubwordSpace(Space):
    """A `subword` space. A word that it lacks gets a vector that is inferred from its n-grams."""

    @cached_property
    def _index(self) -> NgramIndex:
        return _read_index(self.artifact.folder)

    @cached_property
    def _ngrams(self) -> Matrix:
        return Matrix.of(self.artifact, "ngrams")

    @property
    def can_infer(self) -> bool:
        return True

    def infers(self, token: str) -> bool:
        return self._index.covers(token) or self._typos.intended(token) >= 0

    def inferred(self, tokens: Sequence[str]) -> np.ndarray:
        vectors = _predict(self._index, self._ngrams, tokens)
        # A typo spoils most of a word's long n-grams, which are those that tell its meaning.
        rows = np.array(list(map(self._typos.intended, tokens)), np.int64)
        vectors[rows >= 0] += unit(self.matrix.take(rows[rows >= 0]))
        return unit(vectors) * np.float32(self.info["length"])


class Subword(Derived):
    """Each word is mixed with the sum of its character n-grams, which is all that a new one has."""

    kind: ClassVar[str] = "subword"
    view = SubwordSpace

    space: str
    """The name of a `[spaces]` table."""
    share: Annotated[float, Field(ge=0, le=1)] = 0.25
    """The weight of the n-grams in a frequent word's vector."""
    half_count: NonNegativeFloat = 20.0
    """A word with this count gives them half of the remaining weight too, and a rarer one more.

    It has no effect on an `imported` space, whose vectors do not rest on the corpus's counts.
    """

    def members(self) -> dict[str, str]:
        return {"space": self.space}

    def check(self, name: str, inputs: Sizes) -> None:
        if inputs["space"].sparse:
            raise SemdistError(
                f"[{name}] spaces.{self.space} is sparse. Name a dense space, such as an `svd` of "
                "the same counts, or a `skipgram`."
            )

    def estimate(self, inputs: Sizes) -> Cost:
        source = inputs["space"]
        size, fitted = source.matrix(source.rows, source.columns), min(source.rows, FITTED_WORDS)
        seconds = 5e-5 * source.rows + (3e-7 * fitted + 5e-8 * source.rows) * source.columns
        table = 5 * fitted * source.columns
        return Cost(
            size, seconds, stored=size.bytes + table, scratch=table, remedy="use a smaller space"
        )

    def fit(self, job: Job) -> Json:
        """Unlike other derived spaces, it keeps all its source's words, even phrases."""
        source = job.inputs["space"]
        job.call("words", partial(copy_file, source), WORDS_FILE)
        phrases = {"phrases": source.info["phrases"]} if source.info.get("phrases") else {}
        return self.derive(job, [source], len(Matrix.of(source))) | phrases

    def derive(self, job: Job, members: list[Artifact], words: int) -> Json:
        (source,) = members
        columns = Matrix.of(source).columns
        count, length = job.call("n-grams", _write_problem, source)
        # Each dimension is a regression of its own.
        groups = list(pairwise(cut([1] * columns, TASK_COLUMNS)))
        job.map("fit", partial(_fit_columns, source), groups)
        gather = partial(_gather_columns, len(groups))
        table = write_matrix(job, gather, runs(count, columns), columns, "ngrams")
        rows = partial(self._rows, source, table, length)
        vectors = write_matrix(job, rows, runs(words, columns), columns)
        return {"vectors": vectors, "ngrams": table, "length": length}

    def _rows(
        self, source: Artifact, table: Json, length: float, task: Task, span: tuple[int, int]
    ) -> np.ndarray:
        trained = dense(Matrix.of(source).take(np.arange(*span)))
        # A zero row says nothing of its word.
        missing = ~trained.any(axis=1)
        trained[~missing] -= task.scratch.read_array(_MEAN)
        words = read_words(source.folder)[slice(*span)].to_pylist()
        predicted = _predict(_read_index(task.out), Matrix(task.out, **table, name="ngrams"), words)
        doubt = missing.astype(float)
        if self.half_count and source.kind != "imported":
            counts = read_column(source.folder, "count")[slice(*span)]
            doubt = doubt.clip(self.half_count / (self.half_count + counts))
        shares = (self.share + (1 - self.share) * doubt) * predicted.any(axis=1)
        shares = shares.astype(np.float32)
        mixed = scaled(unit(trained), 1 - shares) + scaled(predicted, shares)
        # Lengths weigh words in a sum, and a rare word's is as doubtful as its direction.
        return scaled(unit(mixed), (1 - doubt) * lengths(trained) + doubt * length)


def _read_index(folder: Folder) -> NgramIndex:
    return NgramIndex(folder.read_table(_NGRAMS)["ngram"].to_pylist(), SHORTEST, LONGEST)


def _predict(index: NgramIndex, table: Matrix, words: Sequence[str]) -> np.ndarray:
    """Float32 rows of length 1, or zero for a word that has none of the n-grams."""
    features = index.features(words)
    used = np.unique(features.indices)
    sums = np.zeros((len(words), table.columns), np.float32)
    for rows in np.split(used, np.searchsorted(used, table.starts[1:-1])):
        if len(rows):
            sums += features[:, rows] @ table.take(rows)
    return unit(sums)


def _shared_ngrams(words: Sequence[str]) -> list[str]:
    """The n-grams that several words have, the commonest first, and among equals the shorter."""
    ngrams, table = ngram_table(words, SHORTEST, LONGEST)
    uses = np.bincount(table.indices, minlength=len(ngrams))
    order = np.argsort(-uses, kind="stable")[:MAX_NGRAMS]
    return [ngrams[index] for index in order[uses[order] >= _FEWEST_WORDS].tolist()]


def _write_problem(task: Task, source: Artifact) -> tuple[int, float]:
    """List the n-grams, and leave in scratch what all the regressions share.

    Returns the number of n-grams, and the usual length of a word's centred vector.
    """
    vectors, words = Matrix.of(source), read_words(source.folder)[:FITTED_WORDS].to_pylist()
    listed = _shared_ngrams(words)
    task.out.write_table(_NGRAMS, pa.table({"ngram": pa.array(listed, pa.string())}))

    filled = np.concatenate([lengths(block) > 0 for _, block in vectors.blocks()])
    total = np.sum([block.sum(axis=0, dtype=np.float64) for _, block in vectors.blocks()], axis=0)
    mean = (total / max(1, filled.sum())).astype(np.float32)
    spans = runs(len(words), vectors.columns)
    sizes = np.concatenate([lengths(dense(vectors.take(np.arange(*s))) - mean) for s in spans])
    # Weighted least squares: both sides of a word's equation are scaled by the root of its weight.
    counts = read_column(source.folder, "count")[: len(words)]
    fitted = filled[: len(words)] & (sizes > 0)
    roots = np.sqrt(np.log(counts.clip(2)) * fitted, dtype=np.float32)
    features = NgramIndex(listed, SHORTEST, LONGEST).features(words)
    features.data *= np.repeat(roots, np.diff(features.indptr))
    for name in _CSR:
        task.scratch.write_array(f"features.{name}.npy", getattr(features, name))
    task.scratch.write_array("scales.npy", roots / np.where(sizes > 0, sizes, 1).astype(np.float32))
    task.scratch.write_array("shape.npy", np.array(features.shape))
    task.scratch.write_array(_MEAN, mean)
    return len(listed), float(np.median(sizes[fitted][:USUAL_WORDS])) if fitted.any() else 1.0


def _fit_columns(source: Artifact, task: Task, span: tuple[int, int]) -> None:
    from scipy.sparse import csr_array

    read, columns = task.scratch.read_array, slice(*span)
    arrays = tuple(read(f"features.{name}.npy") for name in _CSR)
    features = csr_array(arrays, shape=tuple(read("shape.npy")))
    vectors, words = Matrix.of(source), features.shape[0]
    parts = range(np.searchsorted(vectors.starts, words))
    targets = np.concatenate([dense(vectors.part(part)[:, columns]).copy() for part in parts])
    targets = (targets[:words] - read(_MEAN)[columns]) * read("scales.npy")[:, None]
    task.scratch.write_array(f"columns-{task.index}.npy", _solve(features, targets))


def _solve(features: Rows, targets: np.ndarray) -> np.ndarray:
    """Ridge regression of each column, by conjugate gradients with a diagonal preconditioner."""
    squares = np.bincount(features.indices, features.data**2, features.shape[1])
    inverse = (1 / (squares + _RIDGE)).astype(np.float32)[:, None]
    residual = features.T @ targets
    solution, direction = np.zeros_like(residual), residual * inverse
    dot = partial(np.einsum, "ij,ij->j")
    # A column that is already solved would otherwise divide zero by zero.
    tiny, size = np.finfo(np.float32).tiny, dot(residual, direction)
    for _ in range(STEPS):
        image = features.T @ (features @ direction)
        image += _RIDGE * direction
        step = size / (dot(direction, image) + tiny)
        solution += step * direction
        residual -= step * image
        scaled = residual * inverse
        size, last = dot(residual, scaled), size
        direction *= size / (last + tiny)
        direction += scaled
    return solution


def _gather_columns(groups: int, task: Task, span: tuple[int, int]) -> np.ndarray:
    files = (task.scratch.read_array(f"columns-{group}.npy") for group in range(groups))
    return np.hstack([columns[slice(*span)].copy() for columns in files])
