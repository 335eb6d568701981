"""The training data of a rotation's tiles, in files from which any group can read its share.

Tiles are numbered in Z-order, so those where two aligned runs of blocks meet are one range of a
file, however long the runs are. Each tile is one of its pieces (see `store/pieces.py`).

Every reader needs a range of every file, and both grow in number with the data. So many files are
first merged: each bundle of files is cut into strips of tiles, and a reader needs only one strip.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import log2
from typing import Any

import numpy as np

from semdist.errors import DamagedError
from semdist.pipeline import threads
from semdist.store import pieces
from semdist.store.folder import Folder

# More files than this are merged.
MAX_FILES = 64
# A task reads at most about this much at a time, for each thread of its worker.
READ_BYTES = 2**24


@cache
def _spread_bits() -> np.ndarray:
    """Each number of up to 8 bits, with a zero before every bit."""
    return np.array([int(f"{number:b}", 4) for number in range(256)])


def tile_keys(rows: Any, columns: Any) -> tuple[Any, Any]:
    """Keys for row and column blocks, or arrays of them. The sum of two is their tile's number."""
    return 2 * _spread_bits()[rows], _spread_bits()[columns]


@dataclass(frozen=True)
class TileData:
    """Each tile's records, from `files` writers in their order. size: about their bytes in all."""

    folder: Folder
    partitions: int
    files: int
    size: float

    @property
    def _strips(self) -> int:
        """How many strips the tiles are cut into. With one, nothing is merged."""
        wanted = 2 ** int(log2(self.files) / 2) if self.files > MAX_FILES else 1
        return min(wanted, self.partitions**2)

    @property
    def _bundles(self) -> list[range]:
        """The runs of files that are merged. One strip of a bundle is as large as two files."""
        files, size = range(self.files), 2 * self._strips if self._strips > 1 else 1
        return [files[first : first + size] for first in files[::size]]

    @property
    def _strip_tiles(self) -> int:
        return self.partitions**2 // self._strips

    @property
    def unmerged(self) -> Folder:
        """The writers' files, which are of no use after `merges`, if there are any."""
        return self.folder / "unmerged"

    def write(self, file: int, records: np.ndarray, bounds: np.ndarray) -> None:
        """records: sorted by tile, each a multiple of 4 bytes. bounds: the tiles' among them."""
        _write(self.unmerged if self._strips > 1 else self.folder, f"{file}-0", records, bounds)

    @property
    def merges(self) -> range:
        """The items to call `merge` on, between writing and reading."""
        return range(len(self._bundles) * self._strips if self._strips > 1 else 0)

    def merge(self, item: int) -> None:
        bundle, strip = divmod(item, self._strips)
        names = [f"{file}-0" for file in self._bundles[bundle]]
        tiles = range(strip * self._strip_tiles, (strip + 1) * self._strip_tiles)
        merged = _read(self.unmerged, names, _offsets(self.unmerged, names, tiles))
        _write(self.folder, f"{bundle}-{strip}", *merged)

    def square_side(self, most: int) -> int:
        """How many blocks of each side this worker should read the tiles of at a time."""
        tiles = min(self._strip_tiles, self._tiles_at_once)
        return min(most, 2 ** int(log2(max(tiles, 1)) / 2))

    def squares_ahead(self, side: int) -> int:
        """How many such squares it may read while it trains one."""
        return max(1, int(self._tiles_at_once / side**2))

    @property
    def _tiles_at_once(self) -> float:
        return threads.count() * READ_BYTES / max(self.size, 1) * self.partitions**2

    @cached_property
    def _headers(self) -> dict[int, np.ndarray]:
        """The offsets of each strip that was read, so that a square takes one request a file."""
        return {}

    def read(self, row: int, column: int, side: int) -> list[list[np.ndarray]]:
        """The records, as uint32, of each tile of the square that starts at these two blocks."""
        strip, first = divmod(int(sum(tile_keys(row, column))), self._strip_tiles)
        names = [f"{bundle}-{strip}" for bundle in range(len(self._bundles))]
        if strip not in self._headers:
            self._headers[strip] = _offsets(self.folder, names, range(self._strip_tiles))
        offsets = self._headers[strip][:, first : first + side**2 + 1]
        records, bounds = _read(self.folder, names, offsets)
        ends, numbers = bounds.tolist(), np.add.outer(*tile_keys(range(side), range(side)))
        return [[records[ends[n] : ends[n + 1]] for n in line] for line in numbers.tolist()]


def _write(folder: Folder, name: str, records: np.ndarray, bounds: np.ndarray) -> None:
    size = records.itemsize * int(np.prod(records.shape[1:]))
    data = pieces.cut(records.reshape(-1).view(np.uint8), size * bounds)
    with threads.waiting():
        folder.create(name, data)


def _offsets(folder: Folder, names: Sequence[str], tiles: range) -> np.ndarray:
    """Where each of these files has a run of tiles, as (files, tiles + 1)."""
    with threads.waiting():
        offsets = np.array(folder.piece_offsets([(name, tiles) for name in names]))
    # The kernel checks no index.
    if (offsets % 4).any():
        raise DamagedError.of(folder.url)
    return offsets


def _read(
    folder: Folder, names: Sequence[str], offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tiles at these files' `_offsets`, as one array of uint32 and their bounds in it."""
    from semdist.kernels.scatter import append_runs

    used = np.flatnonzero(offsets[:, -1] > offsets[:, 0]).tolist()
    starts, stops = offsets[:, 0].tolist(), offsets[:, -1].tolist()
    with threads.waiting():
        found = folder.read_ranges([(names[i], starts[i], stops[i]) for i in used])
    lengths = np.diff(offsets[used]) // 4
    bounds = np.append(0, np.cumsum(lengths.sum(axis=0)))
    records, ends = np.empty(bounds[-1], np.uint32), bounds[:-1].copy()
    for data, runs in zip(found, lengths, strict=True):
        append_runs(np.frombuffer(data, np.uint32), runs, records, ends)
    return records, bounds
