"""A weighted matrix A as sparse tiles in scratch, and its products with tall dense matrices."""

from collections.abc import Generator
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
from semdist.pipeline.shuffle import Piece, Shuffle, as_row, from_row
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
    transposed: the tiles of the core's Aᵀ, which each panel of words sent to each of contexts.
    """

    bounds: tuple[list[int], list[int]]
    squares: float
    transposed: Shuffle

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
        return cls(([0, *(stop for _, stop in ranges)], columns), sum(squares), transposed)

    def head(self, core: int) -> "Tiles":
        """Only the rows of the core."""
        words = [bound for bound in self.bounds[WORDS] if bound <= core]
        return replace(self, bounds=(words, self.bounds[CONTEXTS]))

    def panels(self, side: int) -> range:
        return range(len(self.bounds[side]) - 1)

    def rows(self, side: int, panel: int) -> np.ndarray:
        """The numbers of a panel's rows."""
        return np.arange(*self.bounds[side][panel : panel + 2])

    def _read(self, scratch: Folder, side: int, panel: int) -> list[list[np.ndarray]]:
        """The CSR tiles that make a panel's rows of A or of Aᵀ."""
        with threads.waiting():
            if side == CONTEXTS:
                return list(self.transposed.arrays(panel))
            (rows,) = scratch.read_pieces([(f"tiles-{panel}", self.panels(CONTEXTS))])
            return [[array.to_numpy() for array in from_row(row).values()] for row in rows]

    def empty_rows(self, scratch: Folder, panel: int) -> np.ndarray:
        """A mask of a panel's words that have no cells."""
        return ~np.any([np.diff(ends) for ends, _, _ in self._read(scratch, WORDS, panel)], axis=0)

    def column_means(self, scratch: Folder, panel: int) -> np.ndarray:
        sums = np.zeros(len(self.rows(CONTEXTS, panel)))
        for ends, _, values in self._read(scratch, CONTEXTS, panel):
            sums += np.diff(np.append(0, np.cumsum(values, dtype=np.float64))[ends])
        return sums / self.bounds[WORDS][-1]

    def multiply(
        self, scratch: Folder, side: int, panel: int, source: Folder, width: int
    ) -> np.ndarray:
        """One panel of A or Aᵀ times `source`, which lies on the other side."""
        from semdist.kernels.simd import aligned_zeros
        from semdist.spaces.kernels import svd

        if not scratch.is_local:
            threads.make_room()
        rows, strips = len(self.rows(side, panel)), -(-width // svd.STRIP)
        sizes = np.diff(self.bounds[1 - side]) * (4 * strips * svd.STRIP)
        with shared_panels(scratch, source, sizes.tolist()) as dense:
            tiles = self._read(scratch, side, panel)
            out = aligned_zeros(strips * rows, svd.STRIP).reshape(strips, rows, svd.STRIP)
            for other, tile in enumerate(tiles):
                if len(tile[1]):
                    svd.add_product(out, *tile, dense(other))
        del tiles, tile
        return svd.from_strips(out, width)


def _join_ranges(
    bounds: list[int], cells: list[int], most: int, core: int
) -> list[tuple[int, int]]:
    """Panels of words: stored ranges, joined while they are small and split if they are long."""
    limit = shuffle.RANGE_CELLS // 2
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
    transposed = _write_tiles(model, counts, columns, task, panel)
    for start, stop in pairwise(columns):
        yield _as_piece(transposed[start:stop])
    return float(np.square(transposed.data, dtype=np.float64).sum())


def _keep_tiles(
    model: WeightedSpace, counts: Artifact, columns: list[int], task: Task, panel: _Panel
) -> None:
    _write_tiles(model, counts, columns, task, panel)


def _write_tiles(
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
    tiles = [as_row(_as_piece(transposed[a:b].T.tocsr())) for a, b in pairwise(columns)]
    task.scratch.write_pieces(f"tiles-{number}", tiles)
    return transposed


def _as_piece(tile: Rows) -> Piece:
    ends, columns = (np.asarray(array, np.int32) for array in (tile.indptr, tile.indices))
    return {"end": ends, "column": columns, "value": tile.data}
