"""Writing vectors in the formats that other programs read."""

import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import PurePath
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semdist.errors import SemdistError, suggest
from semdist.files.access import locate
from semdist.files.locations import resolve
from semdist.store.matrix import Matrix, dense, refuse_dense

FORMATS = {".txt": "word2vec", ".vec": "word2vec", ".bin": "word2vec-binary", ".parquet": "parquet"}
_PACKED = ".gz", ".bz2", ".xz", ".zst", ".zip"
_BATCH_CELLS = 2**21
# Readers of word2vec files end a key at any of these.
_KEY_END = re.compile(r"[ \t\n\r\v\f\0]")

Labels = Callable[[int, slice], pa.Table]
"""From a part's number and rows to its labels, whose first column is the key."""


def export_vectors(
    labels: Labels,
    matrix: Matrix,
    path: str | os.PathLike[str],
    format: str | None,
    overwrite: bool,
) -> None:
    url = resolve(path)
    format = _format(url, format)
    if matrix.sparse:
        refuse_dense(*matrix.shape)
    if format != "parquet":
        _require_keys(_tables(labels, matrix), format)
    with created(url, overwrite) as file:
        if format == "parquet":
            _write_parquet(file, labels, matrix)
            return
        file.write(f"{len(matrix)} {matrix.columns}\n".encode())
        for table, rows in _batches(labels, matrix):
            values = _spelled(rows) if format == "word2vec" else np.ascontiguousarray(rows, "<f4")
            keys = table[0].cast("binary").to_pylist()
            file.write(b"".join(b"%b %b\n" % line for line in zip(keys, values, strict=True)))


def _format(url: str, format: str | None) -> str:
    names = set(FORMATS.values())
    if PurePath(url).suffix.lower() in _PACKED:
        raise SemdistError(f"An export is not compressed, so its name cannot be {url}.")
    if format is None:
        if (suffix := PurePath(url).suffix.lower()) not in FORMATS:
            raise SemdistError(
                f"The name {url} does not tell a format. End it in {', '.join(FORMATS)}, or give "
                f"a format: {', '.join(sorted(names))}."
            )
        return FORMATS[suffix]
    if format not in names:
        raise SemdistError(f"There is no format {format!r} for vectors. {suggest(format, names)}")
    return format


def _tables(labels: Labels, matrix: Matrix) -> Iterator[pa.Table]:
    for part, rows in enumerate(pairwise(matrix.starts.tolist())):
        yield labels(part, slice(*rows))


def _require_keys(tables: Iterator[pa.Table], format: str) -> None:
    seen = set()
    for key in (key for table in tables for key in table[0].to_pylist()):
        if not key or _KEY_END.search(key) or key in seen:
            raise SemdistError(
                f"The {format} format cannot hold the key {key!r:.80}: its keys are unique and "
                "have no blanks. Export to Parquet, which holds any."
            )
        seen.add(key)


@contextmanager
def created(url: str, overwrite: bool) -> Iterator[BinaryIO]:
    """A file for the user, which appears whole or not at all."""
    filesystem, path = locate(url)
    if filesystem.isdir(path):
        raise SemdistError(f"{url} is a folder. Name a file.")
    if filesystem.exists(path) and not overwrite:
        raise SemdistError(f"{url} exists. Name another file, or ask to overwrite it.")
    folder = path.rpartition("/")[0]
    if "://" not in url:
        filesystem.makedirs(folder or "/", exist_ok=True)
    draft = f"{folder}/.{uuid.uuid4().hex}.tmp"
    try:
        with filesystem.open(draft, "wb") as file:
            yield file
        filesystem.mv(draft, path)
    finally:
        with suppress(FileNotFoundError):
            filesystem.rm_file(draft)


def _batches(labels: Labels, matrix: Matrix) -> Iterator[tuple[pa.Table, np.ndarray]]:
    step = max(1, _BATCH_CELLS // matrix.columns)
    for table, (_, block) in zip(_tables(labels, matrix), matrix.blocks(), strict=True):
        for row in range(0, len(table), step):
            yield table[row : row + step], dense(block[row : row + step])


def _lists(rows: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


def _spelled(rows: np.ndarray) -> list[bytes]:
    """Each row in the fewest digits that give back its float32 values."""
    return pc.binary_join(_lists(rows).cast(pa.list_(pa.string())), " ").cast("binary").to_pylist()


def _write_parquet(file: BinaryIO, labels: Labels, matrix: Matrix) -> None:
    vector = pa.field("vector", pa.list_(pa.float32(), matrix.columns))
    schema = next(_tables(labels, matrix)).schema.append(vector)
    with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=False) as writer:
        for table, rows in _batches(labels, matrix):
            writer.write_table(table.append_column("vector", _lists(rows)))
