"""`nmf`: weighted counts as a product of two non-negative matrices."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import REFERENCE
from semdist.settings import Seed
from semdist.spaces.alignment import reference_rows
from semdist.spaces.counted.panels import add_up, read_panel, write_panel
from semdist.spaces.counted.sketch import Sketch, power, sketch_cost
from semdist.spaces.counted.tiles import CONTEXTS, WORDS, Tiles
from semdist.spaces.counted.view import NmfSpace
from semdist.spaces.counted.weighted import WeightedSpace
from semdist.spaces.model import loss_curve, write_matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix

_OVERSAMPLING, _POWER_ITERATIONS = 14, 3
_SWEEPS, _TOLERANCE = 4, 0.02
_LAST_SWEEPS, _LAST_TOLERANCE = 1000, 1e-12
_NOISE, _START_TOLERANCE = 1e-3, 1e-6
_OVERRELAXATION = 1.7
# The loss can rest on a plateau, so its fall is judged over several iterations.
_PATIENCE = 5
_USUAL_ITERATIONS = 30


class Nmf(WeightedSpace):
    """For the weighted matrix A ≈ W Hᵀ, the word vectors are the rows of W.

    It minimises the squared error by accelerated HALS (Gillis and Glineur 2012), from the NNDSVD
    start (Boutsidis and Gallopoulos 2008) or from the reference build's W. H's columns end at
    unit length.
    """

    kind: ClassVar[str] = "nmf"
    version: ClassVar[int] = 4
    view = NmfSpace
    seed_spread: ClassVar[float] = 0.04
    least_agreement: ClassVar[float] = 0.6

    dimensions: PositiveInt = 100
    """The length of a vector."""
    iterations: PositiveInt = 200
    """The most updates of both matrices."""
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 1e-5
    """Stop once an iteration lowers the loss by less than this share of it."""
    seed: Seed = 0
    """Decides its random choices."""

    @model_validator(mode="after")
    def _not_negative(self) -> Self:
        if self.weighting == "pmi":
            raise ValueError(
                'weighting = "pmi" has negative cells, which nmf cannot fit. Use ppmi.'
            )
        return self

    def follows_reference(self) -> bool:
        return True

    def estimate(self, inputs: Sizes) -> Cost:
        size, rank = self.weighted_size(inputs), self.dimensions
        start = sketch_cost(size, size, rank + _OVERSAMPLING, _POWER_ITERATIONS)
        numbers = rank * (size.rows + size.columns)
        iteration = 7e-10 * size.cells * rank + 2e-9 * numbers * rank
        return replace(
            start,
            size=size.matrix(size.rows, rank),
            seconds=start.seconds + min(self.iterations, _USUAL_ITERATIONS) * iteration,
            stored=4 * numbers,
        )

    def fit_columns(self, job: Job, width: int) -> Json:
        words, rank = job.inputs["counts"].info["shape"][0], self.dimensions
        sketch_width = min(rank + _OVERSAMPLING, words, width)
        tiles = Tiles.write(job, self, sketch_width, words)
        factors = _Factors(tiles, rank)
        if reference := job.inputs.get(REFERENCE):
            factors.start_from(job, reference, self.seed)
        else:
            factors.start(job, Sketch(tiles, sketch_width, _POWER_ITERATIONS), self.seed)

        losses: list[float] = []
        while len(losses) < self.iterations and not self._has_settled(losses):
            losses.append(factors.iterate(job, len(losses) + 1))
        last = len(losses)
        job.call("gram", factors.write_gram, last)
        vectors, projection = partial(factors.vectors, last), partial(factors.projection, last)
        return {
            "vectors": write_matrix(job, vectors, tiles.panels(WORDS), rank),
            "projection": write_matrix(job, projection, tiles.panels(CONTEXTS), rank, "projection"),
            "loss": loss_curve("relative error", "iteration", losses),
            "converged": self._has_settled(losses),
        }

    def _has_settled(self, losses: list[float]) -> bool:
        return len(losses) > _PATIENCE and (
            losses[-1 - _PATIENCE] - losses[-1] <= _PATIENCE * self.tolerance * losses[-1]
        )


@dataclass(frozen=True)
class _Factors:
    """W and H in row panels. Given one of them, each row of the other is its own problem."""

    tiles: Tiles
    rank: int

    def start(self, job: Job, sketch: Sketch, seed: int) -> None:
        """NNDSVD: of each pair of singular vectors, take the larger part, positive or negative."""
        values = sketch.run(job, self.rank, seed)
        rows = {
            WORDS: partial(sketch.left, power(values, -0.5)),
            CONTEXTS: partial(sketch.right, power(values, 0.5)),
        }
        sizes = np.ones((2, self.rank))
        for side, name in (WORDS, "words"), (CONTEXTS, "contexts"):
            halves = partial(_measure_halves, rows[side])
            sizes *= np.sum(job.map(f"measure {name}", halves, self.tiles.panels(side)), axis=0)
        signs = np.where(sizes[0] >= sizes[1], 1, -1).astype(np.float32)
        for side, name in (WORDS, "words"), (CONTEXTS, "contexts"):
            write = partial(self._write_half, side, rows[side], signs)
            job.map(f"start {name}", write, self.tiles.panels(side))

    def start_from(self, job: Job, reference: Artifact, seed: int) -> None:
        """W is the reference's, so the topics keep their numbers, and H is the best for it."""
        inherit = partial(self._inherit, reference, job.inputs["vocabulary"].folder, seed)
        job.map("start words", inherit, self.tiles.panels(WORDS))
        job.map("start contexts", self._solve_contexts, self.tiles.panels(CONTEXTS))

    def _inherit(
        self, reference: Artifact, vocabulary: Folder, seed: int, task: Task, panel: int
    ) -> None:
        rows = reference_rows(reference, vocabulary)[self.tiles.rows(WORDS, panel)]
        known = Matrix.of(reference).take(rows[rows >= 0])
        # A topic that is all zero would stay so for good.
        start = np.random.default_rng([seed, panel]).random((len(rows), self.rank), np.float32)
        start *= _NOISE * (known.mean() if known.any() else 1)
        start[rows >= 0] += known
        _write(_panels(task.scratch, 0, WORDS), panel, start)

    def _solve_contexts(self, task: Task, panel: int) -> None:
        from semdist.spaces.kernels.nmf import solve

        source = _panels(task.scratch, 0, WORDS)
        targets = self.tiles.multiply(task.scratch, CONTEXTS, panel, source, self.rank)
        gram = self._gram(source, WORDS).astype(np.float32)
        rows = solve(np.zeros_like(targets), targets, gram, _LAST_SWEEPS, _START_TOLERANCE)
        _write(_panels(task.scratch, 0, CONTEXTS), panel, rows)

    def iterate(self, job: Job, iteration: int) -> float:
        """Update W and then H. Returns |A − W Hᵀ| / |A|."""
        for side, name in (WORDS, "words"), (CONTEXTS, "contexts"):
            update = partial(self._update, iteration, side)
            losses = job.map(f"{name}, iteration {iteration}", update, self.tiles.panels(side))
            _panels(job.scratch, iteration - 1, side).remove()
        return max(1 + sum(losses) / self.tiles.squares, 0) ** 0.5

    def _write_half(
        self, side: int, rows: partial[np.ndarray], signs: np.ndarray, task: Task, panel: int
    ) -> None:
        half = np.maximum(rows(task, panel) * signs, 0)
        _write(_panels(task.scratch, 0, side), panel, half)

    def _gram(self, folder: Folder, side: int) -> np.ndarray:
        return add_up(folder, "gram", self.tiles.panels(side), self.rank)

    def _problem(
        self, scratch: Folder, side: int, panel: int, iteration: int, other: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A panel after `iteration`, with its targets and Gram matrix after iteration `other`."""
        source = _panels(scratch, other, 1 - side)
        return (
            read_panel(_panels(scratch, iteration, side), panel, self.rank),
            self.tiles.multiply(scratch, side, panel, source, self.rank),
            self._gram(source, 1 - side).astype(np.float32),
        )

    def _update(self, iteration: int, side: int, task: Task, panel: int) -> float:
        """Returns the panel's squared error, less the squares of its part of A."""
        from semdist.spaces.kernels.nmf import losses, solve

        other = iteration - (side == WORDS)
        old, targets, gram = self._problem(task.scratch, side, panel, iteration - 1, other)
        rows = solve(old, targets, gram, _SWEEPS, _TOLERANCE)
        # Alternating steps zigzag, so each overshoots, unless that raises its row's error.
        if iteration > 1:
            beyond = np.maximum(old + np.float32(_OVERRELAXATION) * (rows - old), 0)
            safe = losses(beyond, targets, gram) <= losses(old, targets, gram)
            np.copyto(rows, beyond, where=safe[:, None])
        _write(_panels(task.scratch, iteration, side), panel, rows)
        return float(losses(rows, targets, gram).sum()) if side == CONTEXTS else 0.0

    def write_gram(self, task: Task, last: int) -> None:
        gram = self._gram(_panels(task.scratch, last, CONTEXTS), CONTEXTS)
        inverse = power(np.diag(gram), -0.5)
        task.out.write_array("gram.npy", gram * np.outer(inverse, inverse))
        task.scratch.write_array("lengths.npy", np.sqrt(np.diag(gram)))

    def vectors(self, last: int, task: Task, panel: int) -> np.ndarray:
        """Solved in full, so that a word's row projects to its vector."""
        from semdist.spaces.kernels.nmf import solve

        problem = self._problem(task.scratch, WORDS, panel, last, last)
        return solve(*problem, _LAST_SWEEPS, _LAST_TOLERANCE) * task.scratch.read_array(
            "lengths.npy"
        )

    def projection(self, last: int, task: Task, panel: int) -> np.ndarray:
        rows = read_panel(_panels(task.scratch, last, CONTEXTS), panel, self.rank)
        return rows * power(task.scratch.read_array("lengths.npy"), -1)


def _panels(scratch: Folder, iteration: int, side: int) -> Folder:
    return scratch / f"factor-{side}-{iteration}"


def _write(folder: Folder, panel: int, rows: np.ndarray) -> None:
    write_panel(folder, panel, rows, gram=(rows.T @ rows).astype(np.float64))


def _measure_halves(rows: partial[np.ndarray], task: Task, panel: int) -> list[list[float]]:
    """The squared lengths of each column's positive part, and of its negative part."""
    values = rows(task, panel)
    halves = np.maximum(values, 0), np.minimum(values, 0)
    return [np.square(half).sum(axis=0, dtype=np.float64).tolist() for half in halves]
