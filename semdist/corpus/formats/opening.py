"""Opening corpus files, local or remote, plain or compressed."""

import codecs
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

from semdist.corpus.formats.compression import DECOMPRESSORS, find_compression
from semdist.errors import DamagedError, SemdistError, StorageError, UnreadableError
from semdist.files.access import is_transient, open_bytes

HEAD_BYTES = 16_384
# How far a remote file is fetched ahead. The default of an object store is far more.
_REMOTE_BYTES = 2**22
# A lost disk sector or an unfinished download reads as zeros. No text has so many in a row.
_HOLE = bytes(512)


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
    with explained(url), open_bytes(url, block_size=read_ahead) as raw, unpacked(url, raw) as file:
        yield file


@contextmanager
def unpacked(name: str, raw: BinaryIO) -> Iterator[File]:
    """Decompress a stream, if its first bytes call for it."""
    with explained(name):
        head, stream = peeked(raw)
        if compression := find_compression(head):
            head, stream = peeked(DECOMPRESSORS[compression](stream))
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
