"""Reading and writing the store's open formats: JSON, Parquet, `.npy` and files of pieces."""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from semdist.store import npy, pieces
from semdist.store.byte_folder import ByteFolder, Bytes

T = TypeVar("T")

READ_AHEAD_BYTES = 2**24


@dataclass(frozen=True)
class Folder(ByteFolder):
    """A folder of the store, whose files are values, tables and arrays. It can be pickled."""

    def _parse(self, name: str, parse: Callable[[Any], T]) -> T:
        """Call `parse` on an open file. An unfinished remote one is read in ranges."""

        def read(filesystem: Any, path: str) -> T:
            if self.is_local or self.digest:
                file = pa.OSFile(str(self.local(name)))
            else:
                file = filesystem.open(path, cache_type="none")
            with file, self._undamaged(name):
                return parse(file)

        return self._use(name, read)

    def read_json(self, name: str) -> Any:
        data = self.read(name)
        with self._undamaged(name):
            return json.loads(data)

    def write_json(self, name: str, value: Any) -> bool:
        text = json.dumps(value, indent=1, sort_keys=True, allow_nan=False)
        return self.create(name, f"{text}\n".encode())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return self._parse(
            name,
            lambda file: pq.ParquetFile(file, pre_buffer=True).read(columns, use_threads=False),
        )

    def read_rows(self, name: str, where: list[tuple[str, str, Any]]) -> pa.Table:
        """The rows of a Parquet file that meet every (column, operator, value)."""
        return self._parse(name, lambda file: pq.read_table(file, filters=where, use_threads=False))

    def read_cells(self, name: str, column: str, rows: np.ndarray) -> list[Any]:
        """A Parquet column's values in these rows. Only the row groups that hold them are read."""

        def read(source: Any) -> list[Any]:
            file = pq.ParquetFile(source)
            # All row groups but the last are written with one size.
            groups, offsets = np.divmod(rows, size := file.metadata.row_group(0).num_rows)
            wanted = sorted(set(groups.tolist()))
            values = file.read_row_groups(wanted, [column], use_threads=False)[0]
            places = np.searchsorted(wanted, groups) * size + offsets
            return [values[place].as_py() for place in places.tolist()]

        return self._parse(name, read)

    def write_table(self, name: str, table: pa.Table, **options: Any) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd", **options)
        self.create(name, memoryview(sink.getvalue()))

    def read_array(self, name: str, *, check: bool = True) -> np.ndarray:
        """A read-only array: mapped if it is local or finished, else read into memory.

        check: as for `local`.
        """
        with self._undamaged(name):
            if self.is_local or self.digest:
                return np.asarray(npy.mapped(self.local(name, check=check)))
            return npy.parsed(self.read(name))

    def write_array(self, name: str, array: np.ndarray) -> None:
        """The bytes of `np.save`, which would copy a large array several times."""
        array = np.ascontiguousarray(array)
        header = np.frombuffer(npy.header(array.dtype, array.shape), np.uint8)
        self.create(name, np.concatenate([header, array.reshape(-1).view(np.uint8)]).data)

    def write_pieces(
        self, name: str, columns: Iterable[Mapping[str, Any]], *, compress: bool = False
    ) -> None:
        """Write sets of columns to one scratch file, from which each can be read alone."""
        self.create(name, pieces.encode(columns, compress))

    def piece_offsets(self, runs: Sequence[tuple[str, range]]) -> list[np.ndarray]:
        """The bounds in bytes of the pieces of each (file, run of pieces)."""
        heads = self.read_ranges([(name, *pieces.offsets_span(run)) for name, run in runs])
        offsets = []
        for (name, _), head in zip(runs, heads, strict=True):
            with self._undamaged(name):
                offsets.append(pieces.parse_offsets(head))
        return offsets

    def read_encoded(self, runs: Iterable[tuple[str, np.ndarray]]) -> Iterator[list[memoryview]]:
        """The undecoded pieces of each (file, offsets). It fetches READ_AHEAD_BYTES at a time."""
        held: list[tuple[str, np.ndarray]] = []

        def fetch() -> Iterator[list[memoryview]]:
            spans = [(name, int(offsets[0]), int(offsets[-1])) for name, offsets in held]
            found = deque(self.read_ranges(spans))
            for _, offsets in held:
                yield list(pieces.split(found.popleft(), offsets))
            held.clear()

        size = 0
        for name, offsets in runs:
            size += offsets[-1] - offsets[0]
            if held and size > READ_AHEAD_BYTES:
                yield from fetch()
                size = offsets[-1] - offsets[0]
            held.append((name, offsets))
        yield from fetch()

    def read_pieces(self, runs: Sequence[tuple[str, range]]) -> Iterator[list[pa.RecordBatch]]:
        """The pieces of each (file, run of pieces), in two requests a run, many at once."""
        names = [name for name, _ in runs]
        found = self.read_encoded(zip(names, self.piece_offsets(runs), strict=True))
        for name, encoded in zip(names, found, strict=True):
            with self._undamaged(name):
                batches = [pieces.decode(piece) for piece in encoded]
            yield batches

    def read_piece(self, name: str, index: int) -> pa.RecordBatch:
        return next(self.read_pieces([(name, range(index, index + 1))]))[0]

    def read_arrays(self, name: str, index: int) -> list[np.ndarray]:
        """A piece's numeric columns, read-only and in their written order."""
        return [column.to_numpy() for column in self.read_piece(name, index).columns]


@dataclass(frozen=True)
class Output(Folder):
    """An unfinished artifact's folder, which notes each file's size and hash for the manifest.

    Its subfolders share `written`.
    """

    written: dict[str, dict[str, Any]] = field(default_factory=dict)

    def create(self, name: str, data: Bytes) -> bool:
        created = super().create(name, data)
        # An earlier attempt's file is kept, and another CPU type may have rounded it differently.
        kept = data if created else self.read(name)
        sha256 = hashlib.sha256(kept).hexdigest()
        self.written[self.prefix + name] = {"bytes": len(kept), "sha256": sha256}
        return created
