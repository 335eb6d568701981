"""Files whose records are runs of lines, read many records at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from semdist.corpus.kernels.lines import ASIDE, STARTS, copy_spans, strip_lines
from semdist.errors import SemdistError

# Chunks start small and grow slowly, since a plan judges a file by how far its sample took it.
_LEAST_CHARACTERS, _MOST_CHARACTERS, _GROWTH = 1 << 18, 1 << 20, 1.0625


class Lines(NamedTuple):
    """Lines that are not blank, as arrays.

    data: UTF-8. starts, ends: each line's bytes, less the white space around it.
    indents, sizes: the characters of its indent, and of all of it. numbers: in the file, from 1.
    kinds, roles: what its format makes of it. The roles are those of `kernels.lines`.
    """

    data: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    indents: np.ndarray
    sizes: np.ndarray
    numbers: np.ndarray
    kinds: np.ndarray
    roles: np.ndarray

    def texts(self, which: np.ndarray) -> pa.StringArray:
        return strings(self.data, self.starts[which], self.ends[which])


def whole_records(
    stream: TextIO,
    find_roles: Callable[[Lines], None],
    limit: int,
    too_long: Callable[[Lines, int], SemdistError],
) -> Iterator[Lines]:
    """A file's lines, in runs that end with a record.

    find_roles: fills `kinds` and `roles`. Nothing before a record's first line may matter to it.
    too_long: the error for a record of over `limit` characters, given its first line.
    """
    # The last record of a chunk may go on in the next, so it is held back.
    held_data, held = b"", np.empty((len(Lines._fields) - 1, 0), np.int64)
    number, size, is_last = 1, _LEAST_CHARACTERS, False
    while not is_last:
        text = stream.read(size)
        is_last, size = len(text) < size, min(int(size * _GROWTH), _MOST_CHARACTERS)
        text += stream.readline(limit + 1).removesuffix("\n") + "\n"
        data = np.frombuffer(held_data + text.encode(), np.uint8)
        breaks = np.flatnonzero(data == ord("\n"))
        new = np.zeros((len(held), len(breaks)), np.int64)
        strip_lines(data, breaks, len(held_data), new)
        Lines(data, *new).numbers[:] = np.arange(number, number := number + len(breaks))
        columns = np.hstack([held, new.compress(new[0] < new[1], axis=1)])
        if not columns.size:
            continue
        find_roles(lines := Lines(data, *columns))
        firsts = np.flatnonzero(lines.roles == STARTS)
        sizes = np.add.reduceat(lines.sizes * (lines.roles != ASIDE), firsts)
        for first in firsts[sizes > limit]:
            raise too_long(lines, first)
        whole = len(lines.roles) if is_last or lines.roles[-1] == ASIDE else firsts[-1]
        if whole:
            yield Lines(data, *columns[:, :whole])
        if not is_last:
            held = columns[:, whole:]
            offsets, held_data = joined(data, held[0], held[1])
            held[0], held[1] = offsets[:-1], offsets[1:]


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
