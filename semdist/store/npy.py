"""The store's `.npy` files: version 1.0, C order, plain numbers.

`np.load` evaluates a header with Python's parser, which before Python 3.11.8 raises SystemError
at random when two threads use it (CPython's gh-106905). A lock would not hold back the threads of
Dask, Numba or a notebook, so headers are matched here instead. `DataFrame.query` parses too,
and is likewise not used.
"""

import io
import math
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

_PLAIN = rb"[<>|](?:b1|[iu][1248]|f[248])"
_HEADER = re.compile(
    rb"\{'descr': '(%b)', 'fortran_order': False, 'shape': \(([\d, ]*)\), \} *\n" % _PLAIN
)


def header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """What `np.save` writes before such an array's cells."""
    if not re.fullmatch(_PLAIN, dtype.str.encode()):
        raise TypeError(f"A stored array holds plain numbers, not {dtype}. Write a table instead.")
    file = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def mapped(path: Path) -> np.memmap:
    """A file's array, mapped and read-only. Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        dtype, shape = _read_header(file)
        return np.memmap(file, dtype, "r", file.tell(), shape)


def mapped_and_closed(path: Path) -> np.ndarray:
    """As `mapped`, but without the open descriptor that Python keeps for each of its maps."""
    with pa.memory_map(str(path)) as file:
        dtype, shape = _read_header(file)
        return np.frombuffer(file.read_buffer(), dtype, math.prod(shape)).reshape(shape)


def parsed(data: bytes) -> np.ndarray:
    """A read-only view of the array in a file's bytes. Raises ValueError if they are damaged."""
    file = io.BytesIO(data)
    dtype, shape = _read_header(file)
    return np.frombuffer(data, dtype, offset=file.tell()).reshape(shape)


def _read_header(file: BinaryIO) -> tuple[np.dtype, tuple[int, ...]]:
    np.lib.format.read_magic(file)
    found = _HEADER.fullmatch(file.read(int.from_bytes(file.read(2), "little")))
    if not found:
        raise ValueError("The header is not that of a stored array.")
    return np.dtype(found[1].decode()), tuple(map(int, found[2].replace(b",", b" ").split()))
