"""A distributed randomized SVD of tiles (Halko, Martinsson and Tropp 2011)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.cost import Cost, Size
from semdist.pipeline.job import Job, Task, background_remover
from semdist.spaces.counted.panels import (
    add_up,
    read_panel,
    read_shared,
    read_strips,
    write_arrays,
    write_strips,
)
from semdist.spaces.counted.tiles import CONTEXTS, WORDS, Tiles
from semdist.spaces.model import SMALLER
from semdist.store.folder import Folder

# A panel's moments are one row of weighted column sums, and then its Gram matrix. The contexts'
# sums are what centring subtracts from the next product. The words' sums decide the axes' signs.
_SUMS, _GRAM = 0, slice(1, None)
# Up to this ratio of squared singular values, float32 is exact enough for two products in a row.
_FLAT = 1e4
# Each flat iteration's shift, as a share of the sketch's least eigenvalue. Like the roots of a
# Chebyshev polynomial they spread over the unwanted eigenvalues, which are densest near 0.
_SHIFTS = 0.5, 0.7, 0.9
# The least and the greatest weight of a column's random numbers, where a usual column has 1.
_START_WEIGHTS = 0.1, 10
# A task adds up the moments of this many panels at most.
SUM_PANELS = 32


@dataclass(frozen=True)
class Sketch:
    """A randomized SVD, A ≈ U Σ Vᵀ, by subspace iteration on a dense matrix of `width` columns.

    Odd steps multiply that matrix by A, and even steps by Aᵀ. With `center`, A stands for A less
    its column means, which is never formed.

    A step's product is stored as it is, with a small `basis` that would make it orthonormal. The
    next step applies that, which saves a pass. A flat spectrum, such as PPMI's, needs a basis only
    at every second step. It also converges slowly, so AᵀA is then shifted by a share of its
    least eigenvalue in the sketch.
    """

    tiles: Tiles
    width: int
    iterations: int
    center: bool = False

    @property
    def _last(self) -> int:
        return 2 * self.iterations + 1

    def run(self, job: Job, rank: int, seed: int) -> np.ndarray:
        """The `rank` largest singular values, with zeros past the rank of A."""
        job.map("start", partial(self._start, seed), self.tiles.panels(CONTEXTS))
        with background_remover() as remove:
            self._iterate(job, remove)
            self._add_moments(job, self._last)
            return np.array(job.call("axes", self._find_axes, rank))

    def _iterate(self, job: Job, remove: Callable[[Folder], None]) -> None:
        shift, shares = 0.0, chain(_SHIFTS, repeat(0.5))
        for step in range(1, self._last + 1, 2):
            extremes = self._find_basis(job, step - 1)
            squares = extremes + shift if shift else extremes**2
            flat = 1 < step < self._last and squares[0] < _FLAT * squares[1]
            shift = float(squares[1] * next(shares)) if flat else 0.0
            self._product(job, step, self._flat_odd if flat else self._multiply)
            if step < self._last:
                if not flat:
                    self._find_basis(job, step)
                self._product(job, step + 1, partial(self._multiply, shift=shift))
                remove(_panels(job.scratch, step - 1))
                remove(_panels(job.scratch, step))

    def extend(self, job: Job, tiles: Tiles) -> None:
        """Project the further rows of `tiles`, so that `left` has their panels too."""
        project = partial(replace(self, tiles=tiles)._multiply, self._last)
        if panels := tiles.panels(WORDS)[len(self.tiles.panels(WORDS)) :]:
            job.map("rarer words", project, panels)

    def _product(self, job: Job, step: int, work: Callable[[int, Task, int], None]) -> None:
        label = f"product {step} of {self._last}"
        job.map(label, partial(work, step), self.tiles.panels(_side(step)))

    def _find_basis(self, job: Job, step: int) -> np.ndarray:
        """Returns the step's largest and smallest singular values."""
        self._add_moments(job, step)
        if not (found := job.call(f"basis {step + 1} of {self._last}", self._orthonormalise, step)):
            raise SemdistError(f"[{job.name}]: all words have the same weights. Add text.")
        return np.array(found)

    def left(self, factors: np.ndarray, task: Task, panel: int) -> np.ndarray:
        """A panel of U Σ, with each column times its factor."""
        axes = (task.scratch.read_array("axes.npy") * factors).astype(np.float32)
        return read_panel(_panels(task.scratch, self._last), panel, len(axes)) @ axes

    def right(self, factors: np.ndarray, task: Task, panel: int) -> np.ndarray:
        """A panel of V, with each column times its factor. A V is exactly U Σ."""
        axes = (self._right_axes(task.scratch) * factors).astype(np.float32)
        return read_panel(_panels(task.scratch, self._last - 1), panel, len(axes)) @ axes

    def offset(self, scratch: Folder) -> np.ndarray:
        """The column means times V."""
        return self._moments(scratch, self._last - 1)[_SUMS] @ self._right_axes(scratch)

    def columns(self, factors: np.ndarray, task: Task, panel: int) -> np.ndarray:
        """A panel of Aᵀ U Σ, with each column times its factor. It takes one more product."""
        from semdist.spaces.kernels.svd import from_strips

        axes = (task.scratch.read_array("axes.npy") * factors).astype(np.float32)
        product = self._times(task.scratch, self._last + 1, panel)
        return from_strips(product, len(axes)) @ axes

    def _right_axes(self, scratch: Folder) -> np.ndarray:
        basis = _panels(scratch, self._last - 1).read_array("basis.npy")
        return basis @ scratch.read_array("axes.npy")

    def _start(self, seed: int, task: Task, panel: int) -> None:
        from semdist.spaces.kernels.svd import to_strips

        if not task.scratch.is_local:
            threads.make_room()
        words, contexts = (bounds[-1] for bounds in self.tiles.bounds)
        if self.center:
            means = self.tiles.column_sums(task.scratch, panel) / words
            task.scratch.write_array(f"means-{panel}.npy", means)
        shape = len(self.tiles.rows(CONTEXTS, panel)), self.width
        noise = np.random.default_rng([seed, panel]).random(shape, np.float32)
        noise -= 0.5
        # Long columns hold most of the leading axes. A nearly square start must stay regular.
        if contexts > 4 * self.width:
            shares = self.tiles.column_sums(task.scratch, panel, 2) / self.tiles.squares
            noise *= (shares * contexts).clip(*_START_WEIGHTS).astype(np.float32)[:, None]
        self._write(task.scratch, 0, panel, to_strips(noise), self.width)

    def _times(self, scratch: Folder, step: int, panel: int) -> np.ndarray:
        """A panel of a step's product, in strips."""
        from semdist.spaces.kernels.svd import to_strips

        source, side = _panels(scratch, step - 1), _side(step)
        product = self.tiles.multiply_strips(scratch, side, panel, source, self.width)
        # On the way back the centred columns sum to zero, so the means take nothing away.
        if self.center and side == WORDS:
            product -= to_strips(read_shared(source, "sums.npy")[None])
        return product

    def _multiply(self, step: int, task: Task, panel: int, shift: float = 0) -> None:
        """With a `shift`, it ends a flat iteration, whose first product has no basis."""
        from semdist.spaces.kernels.svd import change_basis

        origin = _panels(task.scratch, step - (2 if shift else 1))
        product = self._times(task.scratch, step, panel)
        basis = read_shared(origin, "basis.npy")
        if shift:
            for strip, before in zip(product, read_strips(origin, panel), strict=True):
                strip -= np.float32(shift) * before
        self._write(task.scratch, step, panel, change_basis(product, basis), basis.shape[1])

    def _flat_odd(self, step: int, task: Task, panel: int) -> None:
        write_strips(_panels(task.scratch, step), panel, self._times(task.scratch, step, panel))

    def _write(
        self, scratch: Folder, step: int, panel: int, strips: np.ndarray, width: int
    ) -> None:
        from semdist.spaces.kernels.svd import moments

        side, target = _side(step), _panels(scratch, step)
        if not self.center:
            weights = np.full(strips.shape[1], float(side == WORDS))
        elif side == WORDS:
            # Centred columns sum to zero, so the frequent words decide their signs.
            weights = 1 / (self.tiles.rows(side, panel) + 1)
        else:
            weights = scratch.read_array(f"means-{panel}.npy")
        write_strips(target, panel, strips, moments=moments(strips, width, weights))

    def _runs(self, step: int) -> list[range]:
        """The runs of a step's panels whose moments are added first, if they are many."""
        panels = self.tiles.panels(_side(step))
        return [panels[at : at + SUM_PANELS] for at in panels[::SUM_PANELS]]

    def _add_moments(self, job: Job, step: int) -> None:
        if len(runs := self._runs(step)) > 1:
            job.map(f"moments {step + 1} of {self._last + 1}", partial(self._add_run, step), runs)

    def _add_run(self, step: int, task: Task, panels: range) -> None:
        folder = _panels(task.scratch, step)
        task_sum = add_up(folder, "moments", panels, self.width)
        write_arrays(folder, {f"run-{task.index}.npy": task_sum})

    def _moments(self, scratch: Folder, step: int) -> np.ndarray:
        folder, runs = _panels(scratch, step), self._runs(step)
        if len(runs) > 1:
            return add_up(folder, "run", range(len(runs)), self.width)
        return add_up(folder, "moments", runs[0], self.width)

    def _orthonormalise(self, task: Task, step: int) -> list[float]:
        from semdist.spaces.kernels.svd import principal_axes

        moments, folder = self._moments(task.scratch, step), _panels(task.scratch, step)
        values, axes = principal_axes(moments[_GRAM])
        found = {"basis.npy": axes / values, "sums.npy": moments[_SUMS]}
        write_arrays(folder, {name: array.astype(np.float32) for name, array in found.items()})
        return [*values[:1].tolist(), *values[-1:].tolist()]

    def _find_axes(self, task: Task, rank: int) -> list[float]:
        """The last product is A Q, for an orthonormal Q. Its own SVD gives U and Σ."""
        from semdist.spaces.kernels.svd import principal_axes

        moments = self._moments(task.scratch, self._last)
        values, axes = principal_axes(moments[_GRAM])
        values, axes = values[:rank], axes[:, :rank]
        # Each dimension's sign is the one that makes its sum over the words positive.
        axes = axes * np.where(moments[_SUMS] @ axes < 0, -1, 1)
        missing = rank - len(values)
        task.scratch.write_array("axes.npy", np.pad(axes, ((0, 0), (0, missing))))
        return np.pad(values, (0, missing)).tolist()


def sketch_cost(size: Size, core: Size, width: float, iterations: int) -> Cost:
    """For a plan: tiling a matrix of this size, and sketching its `core`."""
    width = min(width, core.rows, core.columns)
    product = 3e-10 * core.cells * width + 1e-10 * max(core.rows, core.columns) * width**2
    return Cost(
        size,
        (2e-7 + 3e-10 * width) * size.cells + 2 * iterations * product,
        # A Gram matrix in float64, its eigenvectors and LAPACK's workspace.
        held=32 * width**2,
        scratch=8 * (size.cells + core.cells) + 4 * width * (size.rows + 2 * core.columns),
        remedy=SMALLER,
    )


def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Singular values to a power, with zeros left as they are."""
    return np.power(values, exponent, out=np.zeros(len(values)), where=values > 0)


def _side(step: int) -> int:
    return WORDS if step % 2 else CONTEXTS


def _panels(scratch: Folder, step: int) -> Folder:
    return scratch / f"step-{step}"
