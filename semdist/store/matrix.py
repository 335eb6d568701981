"""Float32 matrices stored as row parts, dense or sparse, and read without loading them whole."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semdist.errors import SemdistError
from semdist.store import npy
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

MAX_DENSE_BYTES = 8 * 2**30
# A mapped file usually holds a descriptor, of which a process may have as few as 256.
_MAPPED = 16
# A query keeps more files mapped, without descriptors, up to these limits. To map them again for
# each search would double its time.
_KEPT_FILES, _KEPT_BYTES = 512, 2**30
# A query only samples a table if the parts that it touches are larger than this, and it takes less
# than that share of their rows. Checking them would be most of its work.
SAMPLED_BYTES = 512 * 2**20
_SAMPLED_SHARE = 0.1
# So few rows of mapped parts are quicker to copy one by one than to sort into their parts.
_FEW = 32

# A NumPy array or a SciPy CSR array, one vector a row.
Rows = Any
# A part's name, its number of rows, and how many of those are not finite.
Part = tuple[str, int, int]

_CSR = {"data": np.float32, "indices": np.int32, "indptr": np.int32}


def write_part(out: Folder, name: str, rows: Rows, matrix: str = "vectors") -> Part:
    """Write the next rows of one of an artifact's matrices."""
    if isinstance(rows, np.ndarray):
        rows = rows.astype(np.float32, copy=False)
        out.write_array(f"{matrix}/{name}.npy", rows)
    else:
        rows = rows.sorted_indices()
        for member, dtype in _CSR.items():
            array = getattr(rows, member).astype(dtype, copy=False)
            out.write_array(f"{matrix}/{name}.{member}.npy", array)
    # A row's sum is finite only if all of it is, and float64 cannot overflow on float32s.
    with np.errstate(invalid="ignore"):
        sums = rows.sum(axis=1, dtype=np.float64)
    return name, rows.shape[0], int((~np.isfinite(sums)).sum())


def layout(parts: Sequence[Part], columns: int, *, sparse: bool = False) -> Json:
    """What a manifest says of a matrix: its parts in order, and their width."""
    return {
        "parts": [[name, rows] for name, rows, _ in parts],
        "columns": columns,
        "sparse": sparse,
        "not_finite": sum(part[2] for part in parts),
    }


def dense(rows: Rows) -> np.ndarray:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def refuse_dense(rows: int, columns: int) -> None:
    """Refuse to make a dense array past the limit."""
    size = 4 * rows * columns
    if size > MAX_DENSE_BYTES:
        raise SemdistError(
            f"{rows:,} vectors of {columns:,} dimensions take {size / 2**30:,.0f} GiB as "
            f"one array, and the limit is {MAX_DENSE_BYTES / 2**30:.0f} GiB. Read some of "
            "them, by word or by slice."
        )


def stack(blocks: Sequence[Rows]) -> Rows:
    if isinstance(blocks[0], np.ndarray):
        return np.concatenate(blocks)
    from scipy.sparse import vstack

    return vstack(blocks, "csr")


@dataclass(frozen=True)
class Matrix:
    """A lazy, read-only matrix that slices like an array and reads only the parts it needs.

    kept: whether the first parts that are read stay mapped. A query's all do, unless the matrix is
    large. A task's are unmapped by default, since mapped pages count against its worker's memory.
    checked: whether `part` checks files against the manifest. Only a query's sample skips that.
    """

    folder: Folder
    parts: Sequence[tuple[str, int]]
    columns: int
    sparse: bool
    not_finite: int
    name: str = "vectors"
    kept: bool = False
    checked: bool = True

    dtype = np.dtype(np.float32)
    ndim = 2

    @classmethod
    def of(cls, artifact: Artifact, name: str = "vectors") -> "Matrix":
        """The matrix whose parts are in the folder `name`, and whose layout is `info[name]`."""
        return cls(artifact.folder, **artifact.info[name], name=name)

    def __getstate__(self) -> Json:
        """Without what is mapped, which would travel to a worker by value."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _mapped(self) -> dict[int, Rows]:
        return {}

    @cached_property
    def starts(self) -> np.ndarray:
        """Each part's first row, and then the number of rows."""
        return np.cumsum([0, *(rows for _, rows in self.parts)])

    @cached_property
    def _starts(self) -> list[int]:
        return self.starts.tolist()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.columns

    def __len__(self) -> int:
        return self._starts[-1]

    def __repr__(self) -> str:
        return f"<Matrix {len(self):,} x {self.columns:,}, float32, {len(self.parts)} parts>"

    def part(self, index: int) -> Rows:
        if (rows := self._mapped.get(index)) is None:
            rows = self._map(index, check=self.checked)
            if self.keeps_all or (self.kept and len(self._mapped) < _MAPPED):
                self._mapped[index] = rows
        return rows

    @cached_property
    def _file_count(self) -> int:
        return len(self.parts) * (len(_CSR) if self.sparse else 1)

    @cached_property
    def keeps_all(self) -> bool:
        if not self.folder.cached or self._file_count <= _MAPPED:
            return self.folder.cached
        is_listed = bool(self.folder.digest) and self._file_count <= _KEPT_FILES
        return is_listed and self._bytes(range(len(self.parts))) <= _KEPT_BYTES

    def _bytes(self, parts: Iterable[int]) -> int:
        return sum(self.folder.listed(n)["bytes"] for part in parts for n in self._files(part))

    def _files(self, index: int) -> list[str]:
        stem = f"{self.name}/{self.parts[index][0]}"
        return [f"{stem}.{member}.npy" for member in _CSR] if self.sparse else [f"{stem}.npy"]

    def _map(self, index: int, *, check: bool = True) -> Rows:
        arrays = tuple(self.folder.read_array(name, check=check) for name in self._files(index))
        if self.keeps_all and self._file_count > _MAPPED:
            paths = (self.folder.local(name, check=False) for name in self._files(index))
            arrays = tuple(map(npy.mapped_and_closed, paths))
        if not self.sparse:
            return arrays[0]
        from scipy.sparse import csr_array

        return csr_array(arrays, shape=(self.parts[index][1], self.columns))

    @cached_property
    def _is_never_sampled(self) -> bool:
        """Whether a query checks each part that it touches, and keeps it mapped."""
        is_listed = self.keeps_all and bool(self.folder.digest)
        return is_listed and self._bytes(range(len(self.parts))) <= SAMPLED_BYTES

    def _is_sample(self, parts: np.ndarray) -> bool:
        """Whether a query for one row of each of `parts` only samples a large table."""
        if not (self.folder.cached and self.folder.digest):
            return False
        touched = np.unique(parts)
        rows = sum(self.parts[part][1] for part in touched)
        return self._bytes(touched) > SAMPLED_BYTES and len(parts) < _SAMPLED_SHARE * rows

    def blocks(self) -> Iterator[tuple[int, Rows]]:
        """Each part, with the number of its first row."""
        for index, start in enumerate(self._starts[:-1]):
            yield start, self.part(index)

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's part, and its index in that part.

        No row counts from the end, since -1 is the row of an unknown word.
        """
        if (outside := rows[(rows < 0) | (rows >= len(self))]).size:
            raise IndexError(f"row {outside[0]} is out of range for {len(self):,} rows")
        parts = np.searchsorted(self.starts, rows, side="right") - 1
        return parts, rows - self.starts[parts]

    def row(self, row: int) -> np.ndarray:
        """One row, dense. It may be a read-only view."""
        index = bisect_right(self._starts, row) - 1
        part, offset = self.part(index), row - self._starts[index]
        return dense(part[offset : offset + 1])[0] if self.sparse else part[offset]

    def take(self, rows: np.ndarray | Sequence[int]) -> Rows:
        """A copy of these rows, in this order; sparse if the matrix is."""
        rows = np.asarray(rows, np.int64)
        is_mapped = len(self._mapped) == len(self.parts)
        is_at_hand = is_mapped or (0 in self._mapped and self._is_never_sampled)
        if is_at_hand and len(rows) and not self.sparse and rows[rows.argmin()] >= 0:
            # Most words of a text are frequent, and so in the first part.
            later = (rows >= self._starts[1]).nonzero()[0]
            if len(later) <= _FEW and self._starts[1] and rows[rows.argmax()] < len(self):
                taken = self.part(0).take(rows, axis=0, mode="clip")
                for at, row in zip(later.tolist(), rows[later].tolist(), strict=True):
                    taken[at] = self.row(row)
                return taken
        parts, indices = self.locate(rows)
        if self.checked and not is_mapped and self._is_sample(parts):
            return replace(self, checked=False).take(rows)
        touched = np.bincount(parts).nonzero()[0].tolist()
        if self.sparse and touched:
            pieces = [self.part(part)[indices[parts == part]] for part in touched]
            return stack(pieces)[np.argsort(np.argsort(parts, kind="stable"))]
        taken = np.empty((len(parts), self.columns), self.dtype)
        for part in touched:
            own = (parts == part).nonzero()[0]
            if own[-1] - own[0] < len(own):
                # Rows that come together are copied once, straight into the result.
                self.part(part).take(indices[own], 0, taken[own[0] : own[-1] + 1], "clip")
            else:
                taken[own] = self.part(part).take(indices[own], axis=0)
        return taken

    def read_rows(self, rows: np.ndarray) -> np.ndarray:
        """Some rows of a dense matrix, distinct and in order, read by their ranges of bytes.

        No part is mapped or downloaded, and so none is checked against the manifest.
        """
        parts, indices = self.locate(rows)
        firsts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (indices == 0))
        width = self.columns * self.dtype.itemsize
        starts = self._headers[parts[firsts]] + indices[firsts] * width
        stops = starts + np.diff(firsts, append=len(rows)) * width
        names = map(self._names.__getitem__, parts[firsts].tolist())
        data = self.folder.read_ranges(
            list(zip(names, starts.tolist(), stops.tolist(), strict=True))
        )
        return np.frombuffer(b"".join(data), self.dtype).reshape(len(rows), self.columns)

    @cached_property
    def _names(self) -> list[str]:
        return [self._files(part)[0] for part in range(len(self.parts))]

    @cached_property
    def _headers(self) -> np.ndarray:
        """The bytes before the first row in each part's file."""
        sizes = [len(npy.header(self.dtype, (rows, self.columns))) for _, rows in self.parts]
        return np.array(sizes, np.int64)

    def url_of(self, row: int) -> str:
        """The file that holds a row."""
        return f"{self.folder.url}/{self._names[bisect_right(self._starts, row) - 1]}"

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(first, int | np.integer):
            if not -len(self) <= first < len(self):
                raise IndexError(f"row {first} is out of range for {len(self):,} rows")
            return np.array(self.row(int(first) % len(self))[(*rest,)])[()]
        rows = np.arange(len(self))[first]
        refuse_dense(rows.size, self.columns)
        taken = dense(self.take(rows.ravel()))
        if isinstance(first, slice) or first is Ellipsis:
            return taken[(first if first is Ellipsis else slice(None), *rest)]
        return taken[(np.arange(rows.size).reshape(rows.shape), *rest)]

    def __iter__(self) -> Iterator[np.ndarray]:
        for _, block in self.blocks():
            for row in range(block.shape[0]):
                yield dense(block[row : row + 1])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def assembled(self) -> np.ndarray:
        """The whole matrix, dense and read-only, mapped from one file on this machine."""
        if len(self.parts) == 1 and not self.sparse:
            return self.part(0)
        refuse_dense(*self.shape)
        return npy.mapped(self.folder.derived(f"{self.name}.npy", self._assemble))

    def _assemble(self, path: Path) -> None:
        step = max(1, 2**22 // self.columns)
        with path.open("wb") as file:
            file.write(npy.header(self.dtype, self.shape))
            for _, block in self.blocks():
                for row in range(0, block.shape[0], step):
                    file.write(dense(block[row : row + step]).data)
