"""Reading word vectors in the formats of word2vec (text and binary), GloVe and fastText's .vec."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from semdist.corpus.formats.opening import File, peeked
from semdist.errors import SemdistError

MAX_DIMENSIONS = 100_000
_MAX_KEY_BYTES = 10_000
_CUT_KEY_BYTES = 48
_MAX_LINE_BYTES = 32 * MAX_DIMENSIONS
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_OTHER_FILES = {
    b"\xba\x16\x4f\x2f": "a fastText model. Name its .vec file",
    b"PK\x03\x04": "a zip archive. Unpack it, and name the file of vectors",
    b"PAR1": "a Parquet file. Name a word2vec, GloVe or .vec file",
    b"\x80\x02": "a pickle, which is never opened. Save it with gensim's save_word2vec_format",
    b"\x80\x04": "a pickle, which is never opened. Save it with gensim's save_word2vec_format",
    codecs.BOM_UTF16_LE: "UTF-16 text. Save it as UTF-8",
    codecs.BOM_UTF16_BE: "UTF-16 text. Save it as UTF-8",
}

Entry = tuple[bytes, np.ndarray]


def read_vectors(file: File, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each key with its float32 vector, in the file's order."""
    for magic, what in _OTHER_FILES.items():
        if file.head.startswith(magic):
            raise SemdistError(f"{file.name} is {what}.")
    rows, entries = _entries(file)
    count = 0
    for count, (key, vector) in enumerate(entries, 1):
        try:
            word = key.decode(encoding)
        except UnicodeDecodeError as error:
            # word2vec cuts a long key at a fixed number of bytes, even inside a character.
            if error.end == len(key) >= _CUT_KEY_BYTES and encoding == "utf-8":
                word = key[: error.start].decode()
            else:
                raise SemdistError(
                    f"{file.name}: the key of vector {count:,}, {key!r:.60}, is not {encoding}. "
                    "Set `encoding` to the one it was saved in, such as 'cp1252'."
                ) from None
        if not np.isfinite(vector).all():
            raise SemdistError(
                f"{file.name}: the vector of {word!r} has a value that is not finite."
            )
        yield word, vector
    if rows is not None and count != rows:
        raise SemdistError(
            f"{file.name} has {count:,} vectors, but its first line says {rows:,}. If it is cut "
            "short, fetch it again; if you edited it, correct that line."
        )
    if not count:
        raise SemdistError(f"{file.name} has no vectors.")


def _entries(file: File) -> tuple[int | None, Iterator[Entry]]:
    """The number of rows that a header promises, if there is one, and the rows."""
    lines = _lines(file)
    number, first = next(lines, (0, b""))
    if not first:
        return None, iter(())
    if not (header := _HEADER.fullmatch(first)):
        values = first.split()[1:]
        if len(values) > 1 and values == [b"%d" % n for n in range(len(values))]:
            raise SemdistError(
                f"{file.name} starts with a row of column numbers, not a vector. Save it without."
            )
        return None, _text(file, chain([(number, first)], lines), _width(file, len(values)))
    rows, width = int(header[1]), _width(file, int(header[2]))
    head, stream = peeked(file.stream)
    rest = File(file.name, None, head, stream, file.raw)
    if _is_text(head, width):
        return rows, _text(rest, _lines(rest, number), width)
    return rows, _binary(rest, width)


def _width(file: File, width: int) -> int:
    if not 1 <= width <= MAX_DIMENSIONS:
        raise SemdistError(
            f"{file.name} does not start with a word and 1 to {MAX_DIMENSIONS:,} numbers between "
            "blanks, nor with the numbers of words and dimensions."
        )
    return width


def _is_text(head: bytes, width: int) -> bool:
    """Whether the rows after a header are written out. Packed floats soon hold a control byte."""
    first = head.lstrip().partition(b"\n")[0].split()[1:]
    if len(first) == width > 1 and all(map(_is_number, first)):
        return True
    if _CONTROL.search(head):
        return False
    values = head.lstrip().partition(b" ")[2][: 4 * width]
    return values.isascii() or _is_number(next(iter(values.split()), b""))


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _lines(file: File, before: int = 0) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    lines = iter(lambda: file.stream.readline(_MAX_LINE_BYTES), b"")
    for number, line in enumerate(lines, before + 1):
        if len(line) == _MAX_LINE_BYTES or b"\r" in line.strip():
            raise SemdistError(
                f"{file.name}, line {number:,}: it does not end in a line feed after one vector."
            )
        if line := line.removeprefix(codecs.BOM_UTF8 if number == 1 else b"").strip():
            yield number, line


def _text(file: File, lines: Iterator[tuple[int, bytes]], width: int) -> Iterator[Entry]:
    for number, line in lines:
        # GloVe's largest file has keys with spaces, so the numbers are counted from the end.
        key, *values = line.rsplit(None, width)
        try:
            if len(values) != width or any(map(_is_number, key.split()[1:][-1:])):
                raise ValueError(line)
            with np.errstate(over="ignore"):
                vector = np.array(list(map(float, values)), np.float32)
        except ValueError:
            raise SemdistError(
                f"{file.name}, line {number:,}: expected a word and {width:,} numbers, as the "
                f"first line has it, not {line.decode(errors='replace')!r:.80}."
            ) from None
        yield key, vector


def _binary(file: File, width: int) -> Iterator[Entry]:
    size, data, at = 4 * width, b"", 0
    while True:
        if len(data) - at < size + _MAX_KEY_BYTES:
            data, at = data[at:] + file.stream.read(2**20 + size), 0
            if not data.strip():
                return
        space = data.find(b" ", at, at + _MAX_KEY_BYTES)
        end = space + 1 + size
        # word2vec ends a row with a line feed, and gensim does not.
        if space < 0 or end > len(data) or not (key := data[at:space].lstrip(b"\n")):
            raise SemdistError(
                f"{file.name} is cut short, or is not word2vec's binary format with {width:,} "
                "dimensions. Fetch it again."
            )
        yield key, np.frombuffer(data, "<f4", width, space + 1)
        at = end
