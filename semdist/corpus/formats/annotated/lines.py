"""Files whose records are runs of lines, read many records, and many small files, at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from semdist.corpus.formats.annotated.stories import Origin
from semdist.corpus.formats.batches import groups
from semdist.corpus.kernels.lines import ASIDE, STARTS, copy_spans, strip_lines
from semdist.errors import SemdistError
from semdist.files.rows import MAX_RECORD_CHARACTERS

Chunks = Iterable[tuple[Origin, str]]
"""The text of some files, in whole lines."""

# Chunks start small and grow slowly, since a plan judges a file by how far its sample took it.
_LEAST_CHARACTERS, _MOST_CHARACTERS, _GROWTH = 1 << 18, 1 << 20, 1.0625


class Lines(NamedTuple):
    """Lines that are not blank, as arrays.

    data: UTF-8. starts, ends: each line's bytes, less the white space around it.
    indents, sizes: the characters of its indent, and of all of it.
    files: its index in `origins`. numbers: in that file, from 1. opens: 1 for a file's first line.
    kinds, roles: what its format makes of it. The roles are those of `kernels.lines`.
    """

    origins: list[Origin]
    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    indents: np.ndarray
    sizes: np.ndarray
    files: np.ndarray
    numbers: np.ndarray
    opens: np.ndarray
    kinds: np.ndarray
    roles: np.ndarray

    def texts(self, which: np.ndarray) -> pa.StringArray:
        return strings(self.data, self.starts[which], self.ends[which])

    def origin(self, line: int) -> Origin:
        return self.origins[self.files[line]]

    def malformed(self, unit: str, line: int, fault: str) -> None:
        """Count the record that starts with this line."""
        self.origin(line).tally.malformed(unit, f"on line {self.numbers[line]:,}, where {fault}")


_ARRAYS = len(Lines._fields) - 2


def line_chunks(stream: TextIO) -> Iterator[str]:
    size = _LEAST_CHARACTERS
    while len(text := stream.read(size)) == size:
        yield text + stream.readline(MAX_RECORD_CHARACTERS + 1).removesuffix("\n") + "\n"
        size = min(int(size * _GROWTH), _MOST_CHARACTERS)
    if text:
        yield text + "\n"


def whole_records(
    chunks: Chunks,
    find_roles: Callable[[Lines], None],
    limit: int,
    too_long: Callable[[Lines, int], SemdistError],
) -> Iterator[Lines]:
    """The files' lines, in runs that end with a record.

    find_roles: fills `kinds` and `roles`. Nothing before a record's first line may matter to it.
    too_long: the error for a record of over `limit` characters, given its first line.
    """
    # The last record may go on in the next chunk, so it is held back.
    origins: list[Origin] = []
    held_data, held = b"", np.empty((_ARRAYS, 0), np.int64)
    number = 1
    for group in chain(groups(chunks, lambda chunk: len(chunk[1]), _LEAST_CHARACTERS), [[]]):
        encoded = [text.encode() for _, text in group]
        data = np.frombuffer(b"".join([held_data, *encoded]), np.uint8)
        breaks = np.flatnonzero(data == ord("\n"))
        columns = np.ones((_ARRAYS, len(breaks)), np.int64)
        strip_lines(data, breaks, len(held_data), columns)
        new, start = Lines(origins, data, *columns), 0
        ends = np.searchsorted(breaks, np.cumsum([len(held_data), *map(len, encoded)])[1:])
        for (origin, _), end in zip(group, ends.tolist(), strict=True):
            if origin not in origins[-1:]:
                origins.append(origin)
                number = 1
            new.files[start:end] = len(origins) - 1
            new.numbers[start:end] = np.arange(number, number + end - start)
            number, start = number + end - start, end
        columns = np.hstack([held, columns.compress(new.starts < new.ends, axis=1)])
        if not columns.size:
            continue
        lines = Lines(origins, data, *columns)
        lines.opens[1:] = np.diff(lines.files) > 0
        find_roles(lines)
        firsts = np.flatnonzero(lines.roles == STARTS)
        sizes = np.add.reduceat(lines.sizes * (lines.roles != ASIDE), firsts)
        for first in firsts[sizes > limit]:
            raise too_long(lines, first)
        if sum(len(text) for _, text in group) < _LEAST_CHARACTERS:
            yield lines
            return
        whole = len(lines.roles) - 1 if lines.roles[-1] == ASIDE else firsts[-1]
        if whole:
            yield Lines(origins, data, *columns[:, :whole])
        origins, held = origins[lines.files[whole] :], columns[:, whole:].copy()
        rest = Lines(origins, data, *held)
        offsets, held_data = joined(data, rest.starts, rest.ends)
        rest.starts[:], rest.ends[:], rest.files[:] = offsets[:-1], offsets[1:], 0


def joined(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, spaces: int = 0
) -> tuple[np.ndarray, bytes]:
    """The n + 1 offsets and the bytes of n spans of `data`, each followed by `spaces` spaces."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(ends - starts + spaces, out=offsets[1:])
    out = np.full(offsets[-1], ord(" "), np.uint8)
    copy_spans(data, starts, ends, offsets, out)
    return offsets, out.tobytes()


def strings(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> pa.StringArray:
    """Spans of `data`, which hold whole characters."""
    return as_strings(*joined(data, starts, ends))


def as_strings(offsets: np.ndarray, text: bytes) -> pa.StringArray:
    buffers = pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(text)
    return pa.StringArray.from_buffers(len(offsets) - 1, *buffers)
