"""Scratch files of pieces, any run of which can be read by its range of bytes.

A file of n pieces starts with n + 1 offsets, as int64. `encode` makes each piece an Arrow stream of
one batch, and `cut` takes raw bytes.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

_OFFSET = np.dtype("<i8")
# No task holds a piece this large, so such offsets are damaged.
_MAX_BYTES = 2**34
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def encode(pieces: Iterable[Mapping[str, Any]], compress: bool) -> memoryview:
    """The file for these sets of columns."""
    batches = [pa.record_batch(dict(piece)) for piece in pieces]
    options = pa.ipc.IpcWriteOptions(compression="lz4" if compress else None, use_threads=False)

    def write(batch: pa.RecordBatch, sink: Any) -> Any:
        with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
            writer.write_batch(batch)
        return sink

    if compress:
        return join([write(batch, pa.BufferOutputStream()).getvalue() for batch in batches])
    # A buffer that grew would be copied several times, so a dry run finds the sizes.
    data, parts = _allocate([write(batch, pa.MockOutputStream()).size() for batch in batches])
    for batch, part in zip(batches, parts, strict=True):
        write(batch, pa.FixedSizeBufferWriter(pa.py_buffer(part)))
    return data


def join(encoded: Sequence[Any]) -> memoryview:
    """The file for pieces that are encoded already."""
    data, parts = _allocate([len(piece) for piece in encoded])
    for piece, part in zip(encoded, parts, strict=True):
        part[:] = np.frombuffer(piece, np.uint8)
    return data


def cut(data: np.ndarray, bounds: np.ndarray) -> memoryview:
    """The file whose pieces lie between these bounds in an array of bytes. They may be empty."""
    offsets = (_OFFSET.itemsize * len(bounds) + bounds).astype(_OFFSET)
    return np.concatenate([offsets.view(np.uint8), data]).data


def _allocate(sizes: list[int]) -> tuple[memoryview, list[np.ndarray]]:
    """A file's bytes with only the offsets filled in, and the part of them for each piece."""
    offsets = np.cumsum([_OFFSET.itemsize * (len(sizes) + 1), *sizes], dtype=_OFFSET)
    data = np.empty(offsets[-1], np.uint8)
    data[: offsets[0]] = offsets.view(np.uint8)
    return data.data, [data[start:stop] for start, stop in pairwise(offsets)]


def offsets_span(pieces: range) -> tuple[int, int]:
    """Where a file has the offsets of a run of pieces."""
    return _OFFSET.itemsize * pieces.start, _OFFSET.itemsize * (pieces.stop + 1)


def parse_offsets(data: bytes) -> np.ndarray:
    """Raises ValueError if they are damaged."""
    offsets = np.frombuffer(data, _OFFSET)
    if offsets[0] <= 0 or offsets[-1] > _MAX_BYTES or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("The offsets are not those of pieces.")
    return offsets


def split(data: bytes, offsets: np.ndarray) -> Iterator[memoryview]:
    """The encoded pieces in the bytes between the first and the last of `offsets`."""
    view = memoryview(data)
    return (view[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist()))


def decode(piece: memoryview) -> pa.RecordBatch:
    """Raises ValueError or OSError if it does not parse."""
    (batch,) = pa.ipc.open_stream(pa.py_buffer(piece), options=_ONE_THREAD)
    return batch
