"""Pieces of one large file, which are cut by its bytes alone and read by any worker."""

import codecs
import re
from dataclasses import dataclass, replace
from math import log2
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from semdist.corpus.formats import bzip
from semdist.corpus.formats.batches import groups
from semdist.corpus.formats.gutenberg import NOTICE_GAP, names_gutenberg
from semdist.corpus.formats.opening import File, as_stream, open_file, reading_corpus
from semdist.corpus.formats.wikipedia import Chunks, declared_encoding, whole_chunks
from semdist.corpus.sources.hashes import Source
from semdist.errors import SemdistError
from semdist.files.access import with_retries
from semdist.pipeline.job import Task
from semdist.store.folder import Folder

PIECE_BYTES = 4 * 2**20
# Plain text and Parquet are read several times as fast as a dump.
TEXT_PIECE_BYTES = 32 * 2**20
WHOLE_TEXT_BYTES = 256 * 2**20
# Each piece is an artifact, whose manifest a plan reads.
MAX_PIECES = 1024
_CHUNK_BYTES = 2**18
UNPACKED_BYTES = 2**20
_UNPACKED_PER_FILE = 16
# A document longer than this is split in any case.
_SEARCHED_BYTES = 4 * 2**20
# Where a piece of text may end, the best first: a blank line, a line, a word, a character.
_BREAKS = [
    re.compile(end) for end in (rb"\n[ \t\r]*+\n|\r\r", rb"[\n\r]", b" ", rb"(?![\x80-\xbf])")
]


class Unpacked(NamedTuple):
    """A scratch copy, in `chunks` that can be read alone, of a dump without random access."""

    folder: Folder
    name: str
    chunks: int

    def chunk(self, index: int) -> bytes:
        file, position = divmod(index, _UNPACKED_PER_FILE)
        return self.folder.read_piece(f"{self.name}-{file}", position)["xml"][0].as_py()


@dataclass(frozen=True)
class Piece:
    """One of `count` equal parts of a file: the pages, paragraphs or row groups starting in it."""

    index: int
    count: int

    def _share(self, total: int) -> range:
        return range(total * self.index // self.count, total * (self.index + 1) // self.count)

    def row_groups(self, total: int) -> range:
        """Rounded up, so that the first piece has the file's start, however few groups it has."""
        return range(*(-(-total * index // self.count) for index in (self.index, self.index + 1)))

    def paragraphs(self, file: File, size: int) -> File:
        """This piece of an uncompressed UTF-8 text of `size` bytes, as a file of its own."""
        share, reach = self._share(size), min(_SEARCHED_BYTES, size // self.count)
        start, end = (
            _next_break(file.raw, at, reach) if 0 < at < size else at
            for at in (share.start, share.stop)
        )
        file.raw.seek(start)
        stream = as_stream(lambda wanted: file.raw.read(min(wanted, end - file.raw.tell())))
        return replace(file, stream=stream)

    def chunks(self, file: File, size: int, unpacked: Unpacked | None) -> Chunks:
        """The dump's XML from this piece on, and for each chunk whether it is inside the piece."""
        total = unpacked.chunks if unpacked else size
        start, end = (share := self._share(total)).start, share.stop
        if unpacked:
            yield from ((index < end, unpacked.chunk(index)) for index in range(start, total))
            return
        file.raw.seek(start)
        if file.compression == "bz2":
            yield from ((at < end, content) for at, content in bzip.blocks(file.raw, start))
        else:
            while chunk := file.raw.read(min(_CHUNK_BYTES, end - start if start < end else size)):
                yield start < end, chunk
                start += len(chunk)


def _next_break(raw: BinaryIO, at: int, reach: int) -> int:
    """Where a piece may end, from `at` on. That is clear of Gutenberg's notices, if it can be."""
    before = min(at, 2 * NOTICE_GAP)
    raw.seek(at - before)
    window, start = raw.read(before + reach), before
    for clear in range(before, len(window), NOTICE_GAP):
        around = window[max(clear - 2 * NOTICE_GAP, 0) : clear + 2 * NOTICE_GAP]
        if not names_gutenberg(around.decode("latin-1")):
            start = clear
            break
    return (
        at - before + next(found.end() for end in _BREAKS if (found := end.search(window, start)))
    )


def pieces_of(source: Source, encoding: str) -> list[Piece]:
    """None if one task reads the file. Their number is a power of two, to suit most clusters."""
    dump = source.kind.format == "wikipedia"
    if not dump and (source.size <= WHOLE_TEXT_BYTES or not _can_start_midway(source, encoding)):
        return []
    wanted = source.size / (PIECE_BYTES if dump else TEXT_PIECE_BYTES)
    count = min(2 ** round(log2(max(wanted, 1))), MAX_PIECES)
    return [Piece(index, count) for index in range(count)] if count > 1 else []


def _can_start_midway(source: Source, encoding: str) -> bool:
    text = source.kind.format == "text" and codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    return (text or source.kind.format == "parquet") and not source.kind.compressed


def must_unpack(url: str) -> bool:
    with open_file(url) as file:
        return file.compression not in (None, "bz2") or declared_encoding(file) != "utf-8"


def unpack(task: Task, dump: Source) -> int:
    """Copy a dump to scratch as `Unpacked` chunks, and return their number."""

    def copy() -> int:
        count = 0
        with reading_corpus(), open_file(dump.url) as file:
            chunks = (chunk for _, chunk in whole_chunks(file, UNPACKED_BYTES))
            for index, group in enumerate(groups(chunks, lambda _: 1, _UNPACKED_PER_FILE)):
                pieces = [{"xml": pa.array([chunk], pa.binary())} for chunk in group]
                task.scratch.write_pieces(f"{dump.sha256}-{index}", pieces, compress=True)
                count += len(group)
        return count

    count = with_retries(dump.url, copy)
    if not dump.is_unchanged():
        task.scratch.remove()
        raise SemdistError(f"{dump.url} changed while it was read. Build again.")
    return count
