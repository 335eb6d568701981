"""A distributed randomized SVD of tiles (Halko, Martinsson and Tropp 2011)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline.job import Job, Task
from semdist.spaces.tiles import CONTEXTS, WORDS, Tiles, add_up, read_panel, write_panel
from semdist.store.folder import Folder

# The rows of a panel's moments: its weighted sums, and then its Gram matrix.
_CENTRING, _SIGNING, _GRAM = 0, 1, slice(2, None)


@dataclass(frozen=True)
class Sketch:
    """Finds A ≈ U Σ Vᵀ with a dense matrix of `width` columns, which odd steps multiply by A and
    even steps by Aᵀ. With `center`, A stands for A less its column means, which is never formed.

    A panel is stored as it comes, and the step's `basis` orthonormalises it inside the next
    product, which saves a pass.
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
        for step in range(1, self._last + 1):
            if not job.call(f"basis {step} of {self._last}", self._orthonormalise, step - 1):
                raise SemdistError(f"[{job.name}]: all words have the same weights. Add text.")
            label = f"product {step} of {self._last}"
            job.map(label, partial(self._multiply, step), self.tiles.panels(_side(step)))
            if step < self._last:
                _panels(job.scratch, step - 1).remove()
        return np.array(job.call("axes", self._find_axes, rank))

    def left(self, scratch: Folder, panel: int, factors: np.ndarray) -> np.ndarray:
        """A panel of U Σ, with each column times its factor."""
        axes = (scratch.read_array("axes.npy") * factors).astype(np.float32)
        return read_panel(_panels(scratch, self._last), panel, len(axes)) @ axes

    def right(self, scratch: Folder, panel: int, factors: np.ndarray) -> np.ndarray:
        """A panel of V, with each column times its factor. A V is exactly U Σ."""
        axes = (self._right_axes(scratch) * factors).astype(np.float32)
        return read_panel(_panels(scratch, self._last - 1), panel, len(axes)) @ axes

    def offset(self, scratch: Folder) -> np.ndarray:
        """The column means times V."""
        return self._moments(scratch, self._last - 1)[_CENTRING] @ self._right_axes(scratch)

    def columns(self, scratch: Folder, panel: int, factors: np.ndarray) -> np.ndarray:
        """A panel of Aᵀ U Σ, with each column times its factor. It takes one more product."""
        axes = (scratch.read_array("axes.npy") * factors).astype(np.float32)
        source = _panels(scratch, self._last)
        # Centred columns of U sum to zero, so the means add nothing here.
        return self.tiles.multiply(scratch, CONTEXTS, panel, source, len(axes)) @ axes

    def _right_axes(self, scratch: Folder) -> np.ndarray:
        basis = _panels(scratch, self._last - 1).read_array("basis.npy")
        return basis @ scratch.read_array("axes.npy")

    def _start(self, seed: int, task: Task, panel: int) -> None:
        if self.center:
            means = self.tiles.column_means(task.scratch, panel)
            task.scratch.write_array(f"means-{panel}.npy", means.astype(np.float32))
        shape = len(self.tiles.rows(CONTEXTS, panel)), self.width
        noise = np.random.default_rng([seed, panel]).standard_normal(shape, np.float32)
        self._write(task.scratch, 0, panel, noise)

    def _multiply(self, step: int, task: Task, panel: int) -> None:
        source, side = _panels(task.scratch, step - 1), _side(step)
        basis = source.read_array("basis.npy")
        product = self.tiles.multiply(task.scratch, side, panel, source, len(basis))
        if self.center:
            sums = source.read_array("sums.npy")
            product -= np.outer(self._centring(task.scratch, side, panel), sums)
        self._write(task.scratch, step, panel, product @ basis)

    def _centring(self, scratch: Folder, side: int, panel: int) -> np.ndarray:
        """Centring subtracts the outer product of ones and the means. This is one side of it."""
        if side == CONTEXTS and self.center:
            return scratch.read_array(f"means-{panel}.npy")
        return np.full(len(self.tiles.rows(side, panel)), self.center, np.float32)

    def _write(self, scratch: Folder, step: int, panel: int, rows: np.ndarray) -> None:
        from semdist.spaces.kernels.svd import moments

        side, target = _side(step), _panels(scratch, step)
        # Centred columns sum to zero, so there the frequent words decide the signs.
        signing = (self.tiles.rows(side, panel) + 1.0) ** -float(self.center)
        weights = np.stack([self._centring(scratch, side, panel), signing])
        write_panel(target, panel, rows)
        target.write_array(f"moments-{panel}.npy", moments(rows, weights))

    def _moments(self, scratch: Folder, step: int) -> np.ndarray:
        return add_up(_panels(scratch, step), "moments", self.tiles.panels(_side(step)))

    def _orthonormalise(self, task: Task, step: int) -> int:
        from semdist.spaces.kernels.svd import principal_axes

        moments, folder = self._moments(task.scratch, step), _panels(task.scratch, step)
        values, axes = principal_axes(moments[_GRAM])
        folder.write_array("basis.npy", (axes / values).astype(np.float32))
        folder.write_array("sums.npy", moments[_CENTRING].astype(np.float32))
        return len(values)

    def _find_axes(self, task: Task, rank: int) -> list[float]:
        """The last product is A Q, for an orthonormal Q. Its own SVD gives U and Σ."""
        from semdist.spaces.kernels.svd import principal_axes

        moments = self._moments(task.scratch, self._last)
        values, axes = principal_axes(moments[_GRAM])
        values, axes = values[:rank], axes[:, :rank]
        # Each dimension's sign is the one that makes its sum over the words positive.
        axes = axes * np.where(moments[_SIGNING] @ axes < 0, -1, 1)
        spare = rank - len(values)
        task.scratch.write_array("axes.npy", np.pad(axes, ((0, 0), (0, spare))))
        return np.pad(values, (0, spare)).tolist()


def power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Singular values to a power, with zeros left as they are."""
    return np.power(values, exponent, out=np.zeros(len(values)), where=values > 0)


def _side(step: int) -> int:
    return WORDS if step % 2 else CONTEXTS


def _panels(scratch: Folder, step: int) -> Folder:
    return scratch / f"step-{step}"
