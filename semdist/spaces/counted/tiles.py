"""A weighted matrix A as sparse tiles in scratch, and its products with tall dense matrices."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from semdist.counts import shuffle
from semdist.counts.weighting import context_totals
from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.shuffle import Piece, Shuffle
from semdist.spaces.counted.panels import shared_panels
from semdist.spaces.counted.weighted import WeightedSpace
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder
from semdist.store.matrix import Rows

WORDS, CONTEXTS = 0, 1
PANEL_CELLS = 2**23
"""The most numbers in a panel of a dense matrix."""
# A panel's number, and the bounds of its words.
_Panel = tuple[int, tuple[int, int]]


@dataclass(frozen=True)
class Tiles:
    """A in scratch, cut into tiles where a panel of words meets a panel of contexts.

    A dense matrix that it multiplies has a `side`: a row for each word, or for each context. It is
    a folder of panels, which are runs of rows. A task holds one panel, and its row of tiles.

    bounds: those of the panels on each side.
    squares: the sum of the squares in A's core: its first rows, from which the axes are found.
    """

    bounds: tuple[list[int], list[int]]
    squares: float

    @classmethod
    def write(cls, job: Job, model: WeightedSpace, width: int, core: int) -> "Tiles":
        """width: that of the widest dense matrix. core: how many words Aᵀ is needed for."""
        counts = job.inputs["counts"]
        most = max(PANEL_CELLS // width, 1)
        ranges = _join_ranges(counts.info["bounds"], counts.info["cells"], most, core)
        columns = job.call("cut", partial(_cut_columns, model, most), counts)
        panels, head = list(enumerate(ranges)), sum(start < core for start, _ in ranges)
        send = partial(_send_tiles, model, counts, columns)
        transposed, squares = job.shuffle("tile", send, panels[:head])
        if panels[head:]:
            job.map("tile rarer words", partial(_keep_tiles, model, counts, columns), panels[head:])
        if not sum(squares):
            raise SemdistError(
                f"[{job.name}]: every weighted count is 0. Add text, or choose another weighting."
            )
        job.map("transpose", partial(_gather_tiles, transposed), range(len(columns) - 1))
        transposed.folder.remove()
        # Cutting tiles takes SciPy a Python call for each, but products are kernels and BLAS.
        job.releases_gil = True
        return cls(([0, *(stop for _, stop in ranges)], columns), sum(squares))

    def head(self, core: int) -> "Tiles":
        """Only the rows of the core."""
        words = [bound for bound in self.bounds[WORDS] if bound <= core]
        return replace(self, bounds=(words, self.bounds[CONTEXTS]))

    def panels(self, side: int) -> range:
        return range(len(self.bounds[side]) - 1)

    def rows(self, side: int, panel: int) -> np.ndarray:
        """The numbers of a panel's rows."""
        return np.arange(*self.bounds[side][panel : panel + 2])

    def _read(self, scratch: Folder, side: int, panel: int) -> list[np.ndarray]:
        """A panel's rows of A or of Aᵀ, as the `ends`, columns and values of `write_tiles`."""
        with threads.waiting():
            numbers = scratch.read_array(f"tiles-{side}-{panel}.npy")
        width = len(self.rows(side, panel)) + 1
        cells = numbers[0]
        columns, values, ends = np.split(numbers[1:], [cells, 2 * cells])
        return [ends.reshape(-1, width), columns, values.view(np.float32)]

    def empty_rows(self, scratch: Folder, panel: int) -> np.ndarray:
        """A mask of a panel's words that have no cells."""
        return np.diff(self._read(scratch, WORDS, panel)[0]).sum(axis=0) == 0

    def column_sums(self, scratch: Folder, panel: int, power: int = 1) -> np.ndarray:
        """For each of a panel's contexts, the sum of its cells to this power."""
        ends, _, values = self._read(scratch, CONTEXTS, panel)
        totals = np.zeros(1 + len(values))
        np.cumsum(values**power, dtype=np.float64, out=totals[1:])
        return np.diff(totals[ends]).sum(axis=0)

    def multiply(
        self, scratch: Folder, side: int, panel: int, source: Folder, width: int
    ) -> np.ndarray:
        """One panel of A or Aᵀ times `source`, which lies on the other side."""
        from semdist.spaces.kernels.svd import from_strips

        return from_strips(self.multiply_strips(scratch, side, panel, source, width), width)

    def multiply_strips(
        self, scratch: Folder, side: int, panel: int, source: Folder, width: int
    ) -> np.ndarray:
        """`multiply`, with the result in strips. `source` may be narrower than `width`."""
        from semdist.kernels.simd import aligned_zeros
        from semdist.spaces.kernels import svd

        sizes = np.diff(self.bounds[1 - side]) * (4 * -(-width // svd.STRIP) * svd.STRIP)
        with shared_panels(scratch, source, sizes.tolist()) as dense:
            ends, columns, values = self._read(scratch, side, panel)
            rows, strips = len(self.rows(side, panel)), len(dense(0))
            out = aligned_zeros(strips * rows, svd.STRIP).reshape(strips, rows, svd.STRIP)
            others = np.flatnonzero(ends[:, -1] > ends[:, 0]).tolist()
            for other in others if scratch.is_local else threads.giving_way(others):
                svd.add_product(out, ends[other], columns, values, dense(other))
        return out


def write_tiles(
    scratch: Folder, side: int, panel: int, tiles: Sequence[Sequence[np.ndarray]]
) -> None:
    """Save a panel's CSR tiles, each (ends, columns, values), as one array of int32.

    That holds the number of cells, all the columns, all the values' bits, and then for each tile
    the `ends` of its rows among all the cells.
    """
    ends, columns, values = zip(*tiles, strict=True)
    starts = np.cumsum([0, *map(len, values)])
    bits = (np.asarray(part, np.float32).view(np.int32) for part in values)
    ends = tuple(part + np.int32(start) for part, start in zip(ends, starts, strict=False))
    numbers = np.concatenate([starts[-1:], *columns, *bits, *ends], dtype=np.int32)
    scratch.write_array(f"tiles-{side}-{panel}.npy", numbers)


def _gather_tiles(transposed: Shuffle, task: Task, panel: int) -> None:
    write_tiles(task.scratch, CONTEXTS, panel, list(transposed.arrays(panel)))


def _join_ranges(
    bounds: list[int], cells: list[int], most: int, core: int
) -> list[tuple[int, int]]:
    """Panels of words: stored ranges, joined while they are small and split if they are long."""
    # A small matrix still keeps a few cores busy.
    limit = min(max(sum(cells) // 6, 2**20), shuffle.RANGE_CELLS // 2)
    runs, held = [0], 0
    for start, stop, size in zip(bounds, bounds[1:], cells, strict=False):
        if start > runs[-1] and (held + size > limit or stop - runs[-1] > most):
            runs.append(start)
            held = 0
        held += size
    edges = {0}
    for start, stop in pairwise(sorted({*runs, core, bounds[-1]})):
        pieces = -(-(stop - start) // most)
        edges |= {start + (stop - start) * (piece + 1) // pieces for piece in range(pieces)}
    return list(pairwise(sorted(edges)))


def _cut_columns(model: WeightedSpace, most: int, task: Task, counts: Artifact) -> list[int]:
    """Panels of about even work. A column's cells grow more slowly than its total."""
    totals = context_totals(counts)
    cells = totals**0.6
    cells *= sum(counts.info["cells"]) / cells.sum()
    limit = shuffle.RANGE_CELLS // 2
    return cut(np.maximum(cells[model.columns(counts)], limit / most), limit)


def _send_tiles(
    model: WeightedSpace, counts: Artifact, columns: list[int], task: Task, panel: _Panel
) -> Generator[Piece, None, float]:
    """Write a panel's tiles of A, and yield their transposes. Returns the sum of its squares."""
    transposed = _cut_tiles(model, counts, columns, task, panel)
    for start, stop in pairwise(columns):
        yield _as_piece(transposed[start:stop])
    return float(np.square(transposed.data, dtype=np.float64).sum())


def _keep_tiles(
    model: WeightedSpace, counts: Artifact, columns: list[int], task: Task, panel: _Panel
) -> None:
    _cut_tiles(model, counts, columns, task, panel)


def _cut_tiles(
    model: WeightedSpace, counts: Artifact, columns: list[int], task: Task, panel: _Panel
) -> Rows:
    """Returns the panel's transpose."""
    from scipy.sparse import vstack

    number, (start, stop) = panel
    blocks = [
        model.weigh(counts, part)[max(start - first, 0) : stop - first]
        for part, (first, end) in enumerate(pairwise(counts.info["bounds"]))
        if first < stop and start < end
    ]
    transposed = vstack(blocks, "csr").T.tocsr()
    blocks.clear()
    tiles = [[*_as_piece(transposed[a:b].T.tocsr()).values()] for a, b in pairwise(columns)]
    write_tiles(task.scratch, WORDS, number, tiles)
    return transposed


def _as_piece(tile: Rows) -> dict[str, np.ndarray]:
    ends, columns = (np.asarray(array, np.int32) for array in (tile.indptr, tile.indices))
    return {"end": ends, "column": columns, "value": tile.data}
