"""A shuffle: each sender writes a piece for every reducer, which then reads one from each.

That takes senders × reducers requests. Where they would be many and small, the files of runs of
senders are first merged, so that a reducer finds their pieces side by side.
"""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from semdist.pipeline.ranges import cut
from semdist.store import pieces as piece_files
from semdist.store.folder import Folder

# A sender writes its pieces to a new file whenever it holds this much.
FILE_BYTES = 2**24
# Pieces are merged if there are more than this many, and they are smaller than this on average.
FEW_PIECES = 2**12
SMALL_PIECE_BYTES = 2**18
# The most senders whose files are merged, and about what one task merges.
MERGED_SENDERS = 64
MERGE_BYTES = 2**27

Piece = Mapping[str, np.ndarray | pa.Array]
"""Named arrays of one axis and any lengths. A sender's pieces all share names and types."""


class Merge(NamedTuple):
    """One task's share of merging: what the senders of a bundle have for some reducers."""

    bundle: int
    senders: range
    reducers: range


@dataclass(frozen=True)
class Shuffle:
    """The pieces that `Job.shuffle` wrote. It only says where they are, so tasks may take it.

    A bundle is a run of senders whose pieces share files, by reducer and then by sender.

    files: for each bundle, the first reducer of each of its files, and then the number of reducers.
    bundle_size: how many senders each bundle has, except the last.
    """

    folder: Folder
    files: list[list[int]]
    senders: int
    bundle_size: int = 1

    def pieces(
        self, reducer: int, senders: Iterable[int] | None = None
    ) -> Iterator[dict[str, pa.Array]]:
        """A reducer's piece from each sender in order, or from only `senders`, a few at a time."""
        return (piece for _, _, piece in self.read(range(reducer, reducer + 1), senders))

    def arrays(
        self, reducer: int, senders: Iterable[int] | None = None
    ) -> Iterator[list[np.ndarray]]:
        """`pieces` of numbers, each as read-only arrays in their written order."""
        for piece in self.pieces(reducer, senders):
            yield [array.to_numpy() for array in piece.values()]

    def read(
        self, reducers: range, senders: Iterable[int] | None = None
    ) -> Iterator[tuple[int, int, dict[str, pa.Array]]]:
        """Each (reducer, sender, piece) for a run of reducers, in as few requests as for one.

        Each reducer's pieces come in the order of their senders.
        """
        wanted = set(range(self.senders) if senders is None else senders)
        bundles = sorted({sender // self.bundle_size for sender in wanted})
        runs = [(bundle, *run) for bundle in bundles for run in self._runs(bundle, reducers)]
        found = self.folder.read_pieces([(name, pieces) for _, name, _, pieces in runs])
        for (bundle, _, first, numbers), rows in zip(runs, found, strict=True):
            members = self._members(bundle, self.bundle_size)
            for number, row in zip(numbers, rows, strict=True):
                reducer, member = divmod(number, len(members))
                if members[member] in wanted:
                    yield first + reducer, members[member], _from_row(row)

    def _members(self, bundle: int, size: int) -> range:
        return range(bundle * size, min((bundle + 1) * size, self.senders))

    def _runs(self, bundle: int, reducers: range) -> Iterator[tuple[str, int, range]]:
        """A bundle's files for `reducers`: each one's name, first reducer, and their pieces."""
        bounds, size = self.files[bundle], len(self._members(bundle, self.bundle_size))
        for first, end in pairwise(bounds[bisect_right(bounds, reducers.start) - 1 :]):
            if first >= reducers.stop:
                break
            start, stop = max(first, reducers.start) - first, min(end, reducers.stop) - first
            yield f"{bundle}-{first}", first, range(start * size, stop * size)

    def merges(self, sizes: Sequence[int]) -> list[Merge]:
        """The tasks that should merge these files, if any. sizes: the bytes of each sender."""
        pieces = sum(bounds[-1] for bounds in self.files)
        many = pieces > FEW_PIECES and self.senders > 1
        if not many or sum(sizes) > pieces * SMALL_PIECE_BYTES:
            return []
        bundles, reducers = -(-self.senders // MERGED_SENDERS), self.files[0][-1]
        merges = []
        for bundle in range(bundles):
            senders = self._members(bundle, -(-self.senders // bundles))
            size = sum(sizes[sender] for sender in senders)
            bounds = cut(np.full(reducers, size / reducers), MERGE_BYTES)
            merges += [Merge(bundle, senders, range(*span)) for span in pairwise(bounds)]
        return merges

    def merge(self, target: Folder, merge: Merge) -> list[int]:
        """Write one task's share to `target`. Returns the first reducer of each of its files."""
        runs = [run for sender in merge.senders for run in self._runs(sender, merge.reducers)]
        offsets = self.folder.piece_offsets([(name, pieces) for name, _, pieces in runs])
        sizes = np.concatenate([np.diff(bounds) for bounds in offsets])
        bands = cut(sizes.reshape(len(merge.senders), -1).sum(axis=0), 2 * FILE_BYTES)
        bands = [merge.reducers.start + bound for bound in bands]
        for start, stop in pairwise(bands):
            spans = []
            for (name, first, pieces), bounds in zip(runs, offsets, strict=True):
                low, high = (max(0, reducer - first - pieces.start) for reducer in (start, stop))
                if len(inside := bounds[low : high + 1]) > 1:
                    spans.append((name, inside))
            by_sender = list(chain.from_iterable(self.folder.read_encoded(spans)))
            by_reducer = [p for at in range(stop - start) for p in by_sender[at :: stop - start]]
            target.create(f"{merge.bundle}-{start}", piece_files.join(by_reducer))
        return bands[:-1]

    def merged(self, target: Folder, merges: list[Merge], firsts: list[list[int]]) -> "Shuffle":
        """The shuffle that these tasks wrote, given what each returned."""
        files: list[list[int]] = [[] for _ in range(merges[-1].bundle + 1)]
        for merge, written in zip(merges, firsts, strict=True):
            files[merge.bundle] += written
        ended = [[*bounds, merges[-1].reducers.stop] for bounds in files]
        return Shuffle(target, ended, self.senders, len(merges[0].senders))


def partition(columns: Mapping[str, np.ndarray], keys: np.ndarray, parts: int) -> Iterator[Piece]:
    """A table as `parts` pieces. Rows keep their order, and go to the reducer `key % parts`."""
    reducers = keys % parts
    order = np.argsort(reducers, kind="stable")
    for rows in np.split(order, np.searchsorted(reducers[order], np.arange(1, parts))):
        yield {name: column[rows] for name, column in columns.items()}


def send(folder: Folder, sender: int, pieces: Iterable[Piece]) -> tuple[list[int], int, Any]:
    """Write one sender's pieces.

    Returns its entry of `files`, its bytes, and what its generator returned.
    """
    result, firsts, size, total = None, [0], 0, 0
    held: list[dict[str, pa.Array]] = []

    def keeping_result() -> Iterator[Piece]:
        nonlocal result
        result = yield from cast(Generator[Piece, None, Any], pieces)

    def write() -> None:
        folder.write_pieces(f"{sender}-{firsts[-1]}", held)
        firsts.append(firsts[-1] + len(held))

    for piece in keeping_result():
        held.append(_as_row(piece))
        size += sum(row.nbytes for row in held[-1].values())
        if size >= FILE_BYTES:
            write()
            held, size, total = [], 0, total + size
    if held:
        write()
    return firsts, total + size, result


def _as_row(piece: Piece) -> dict[str, pa.Array]:
    """Arrow wants columns of one length, so each array is stored as a single list."""
    return {name: pa.LargeListArray.from_arrays([0, len(a)], a) for name, a in piece.items()}


def _from_row(row: pa.RecordBatch) -> dict[str, pa.Array]:
    return {name: row[name].values for name in row.column_names}
