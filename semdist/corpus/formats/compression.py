"""Decompressing streams, so that one which is cut short or corrupt never seems to end well."""

import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import Any, BinaryIO

import pyarrow as pa

from semdist.corpus.formats import bzip

_READ_BYTES = 2**14
_MAGIC = re.compile(
    rb"(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<gzip>\x1f\x8b)"
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "bz2": lambda stream: _Bz2(stream),
    "gzip": gzip.open,
    # `lzma.open` takes a corrupt later stream for trailing bytes, and stops silently.
    "xz": lambda stream: _Xz(stream),
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def find_compression(head: bytes) -> str | None:
    """The key in DECOMPRESSORS for a stream that starts with these bytes."""
    return found.lastgroup if (found := _MAGIC.match(head)) else None


class _Bz2:
    """All the streams of a bz2 file."""

    def __init__(self, compressed: BinaryIO) -> None:
        self._blocks, self._block = bzip.blocks(compressed), io.BytesIO()
        self._error: Exception | None = None

    def read(self, size: int) -> bytes:
        while not (data := self._block.read(size)):
            # A generator that has failed seems to have ended, to whoever asks again.
            if self._error:
                raise self._error
            try:
                self._block = io.BytesIO(next(self._blocks)[1])
            except StopIteration:
                break
            except Exception as error:
                self._error = error
        return data


class _Xz:
    """All the streams of an xz file. Only zeros may stand between them, or after the last."""

    def __init__(self, compressed: BinaryIO) -> None:
        self._compressed, self._stream = compressed, lzma.LZMADecompressor()

    def read(self, size: int) -> bytes:
        while True:
            more = b""
            if self._stream.eof:
                more = self._stream.unused_data
                while not (more := more.lstrip(b"\0")):
                    if not (more := self._compressed.read(_READ_BYTES)):
                        return b""
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (more := self._compressed.read(_READ_BYTES)):
                raise EOFError("it ends inside an xz stream")
            if data := self._stream.decompress(more, size):
                return data
