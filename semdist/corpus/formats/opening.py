"""Opening corpus files, local or remote, plain or compressed."""

import codecs
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, TextIO
from zipfile import BadZipFile

import pyarrow as pa

from semdist.corpus.formats import bzip
from semdist.errors import DamagedError, SemdistError, StorageError, UnreadableError
from semdist.files.access import is_transient, locate

HEAD_BYTES = 16_384
# How far a remote file is fetched ahead. The default of an object store is far more.
_REMOTE_BYTES = 2**22
# A lost disk sector or an unfinished download reads as zeros. No text has so many in a row.
_HOLE = bytes(512)

_MAGIC = {
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "gzip": rb"\x1f\x8b",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_DECOMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "bz2": lambda stream: _Bz2(stream),
    "gzip": gzip.open,
    # `lzma.open` takes a corrupt later stream for trailing bytes, and stops silently.
    "xz": lambda stream: _Xz(stream),
    "zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def file_name(url: str) -> str:
    """The last part of a path or URL."""
    return url.rstrip("/").rpartition("/")[2]


@dataclass(frozen=True)
class File:
    """An open file, or member of an archive. `stream` gives its decompressed bytes, once."""

    name: str
    compression: str | None
    head: bytes
    """The first bytes of `stream`."""
    stream: BinaryIO
    raw: BinaryIO
    """The bytes as they are stored."""

    @contextmanager
    def text(self, encoding: str) -> Iterator[TextIO]:
        """The file as text, without its byte order mark and with "\\n" for every line end."""
        codec = codecs.lookup(encoding).name
        if not codec.startswith("utf-8") and _is_utf8(self.head):
            raise SemdistError(
                f"{self.name} is UTF-8 text, which `encoding = {encoding!r}` would garble. "
                "Save all the files as UTF-8, and leave out `encoding`."
            )
        # As in browsers, Latin-1 is read as cp1252, which has quotes in place of its control codes.
        errors = "replace" if codec == "iso8859-1" else "strict"
        codec = {"utf-8": "utf-8-sig", "iso8859-1": "cp1252"}.get(codec, codec)

        def read(size: int) -> bytes:
            if _HOLE in (data := self.stream.read(size)):
                raise SemdistError(f"{self.name} is corrupt: part of it is zeros. Fetch it again.")
            return data

        try:
            yield io.TextIOWrapper(as_stream(read), codec, errors)
        except UnicodeError as error:
            likely = "'cp1252' for Western European text from Windows"
            if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                likely = "'utf-32'" if self.head[2:4] == bytes(2) else "'utf-16'"
            raise SemdistError(
                f"{self.name} is not {encoding} text ({getattr(error, 'reason', error)}). "
                f"Save it as UTF-8, or set `encoding` to that of all the files, such as {likely}."
            ) from None

    @contextmanager
    def seekable(self) -> Iterator[BinaryIO]:
        """The file for random access, for which a compressed one is copied to a temporary file."""
        if not self.compression and self.raw.seekable():
            yield self.raw
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self.stream, copy)
            yield copy


def _is_utf8(head: bytes) -> bool:
    """Whether bytes are UTF-8 beyond ASCII, which text in another encoding hardly ever is."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii() and 0 not in head
    except UnicodeDecodeError:
        return False


@contextmanager
def open_file(url: str, read_ahead: int = _REMOTE_BYTES) -> Iterator[File]:
    """Open a file, and decompress it if need be. Failures to read it name it."""
    filesystem, path = locate(url)
    with (
        explained(url),
        filesystem.open(path, "rb", block_size=read_ahead) as raw,
        unpacked(url, raw) as file,
    ):
        yield file


@contextmanager
def unpacked(name: str, raw: BinaryIO) -> Iterator[File]:
    """Decompress a stream, if its first bytes call for it."""
    with explained(name):
        head, stream = peeked(raw)
        compression = next((c for c, magic in _MAGIC.items() if re.match(magic, head)), None)
        if compression:
            head, stream = peeked(_DECOMPRESSORS[compression](stream))
        yield File(name, compression, head, stream, raw)


def peeked(stream: Any) -> tuple[bytes, BinaryIO]:
    """A stream's first HEAD_BYTES, and a stream that still starts with them and cannot seek."""
    head = b""
    # An HTTP response of unknown length gives only what has arrived.
    while len(head) < HEAD_BYTES and (more := stream.read(HEAD_BYTES - len(head))):
        head += more
    replay = io.BytesIO(head)
    return head, as_stream(lambda size: replay.read(size) or stream.read(size))


def as_stream(read: Callable[[int], bytes]) -> BinaryIO:
    """A buffered stream of the bytes that `read(size)` returns. It cannot seek."""
    return io.BufferedReader(_RawStream(read), 1 << 16)


class _RawStream(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._position = read, 0

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        self._position += len(data)
        buffer[: len(data)] = data
        return len(data)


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
                    if not (more := self._compressed.read(HEAD_BYTES)):
                        return b""
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (more := self._compressed.read(HEAD_BYTES)):
                raise EOFError("it ends inside an xz stream")
            if data := self._stream.decompress(more, size):
                return data


@contextmanager
def reading_corpus() -> Iterator[None]:
    """Raise a corpus file's faults as UnreadableError, and leave those of a store as they are."""
    try:
        yield
    except (UnreadableError, StorageError, DamagedError):
        raise
    except SemdistError as error:
        raise UnreadableError([str(error)]) from error


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn a lasting failure to list or read `url` into a message that names it."""
    try:
        yield
    except FileNotFoundError as error:
        if is_transient(error):
            raise
        raise SemdistError(f"{error.filename or url} does not exist. Check the path.") from None
    except ValueError as error:
        # fsspec has no exception class for these.
        if not re.search("support range requests|seek streaming HTTP", str(error)):
            raise
        raise SemdistError(
            f"The server of {url} does not answer range requests, which this file needs. "
            "Download the file, and name the copy."
        ) from None
    except PermissionError as error:
        name = error.filename or url
        raise SemdistError(f"{name} may not be read. Check its permissions.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, BadZipFile) as error:
        if is_transient(error):
            raise
        raise SemdistError(
            f"{url} cannot be read ({error}). If it is cut short or corrupt, fetch it again."
        ) from error
