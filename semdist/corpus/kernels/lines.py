"""Lines and other spans of UTF-8 text."""

import numpy as np

from semdist.kernels.compiling import kernel

GOES_ON, STARTS, ASIDE = range(3)
"""A line's role: it continues a record, starts one, or belongs to none."""

_BLANK = ord(" ")
# The ideographic space is the last of Unicode's white space.
_IS_SPACE = np.array([chr(point).isspace() for point in range(ord("\u3000") + 1)])


@kernel()
def space_at(data: np.ndarray, at: int) -> int:
    """The number of bytes of the white-space character that starts at `at`, or else 0."""
    lead = int(data[at])
    if lead < 0x80:
        point, size = lead, 1
    elif 0xC0 <= lead < 0xE0:
        point, size = (lead & 0x1F) << 6 | data[at + 1] & 0x3F, 2
    elif 0xE0 <= lead < 0xF0:
        point, size = (lead & 0xF) << 12 | (data[at + 1] & 0x3F) << 6 | data[at + 2] & 0x3F, 3
    else:
        point, size = 0, 0
    return size if point < _IS_SPACE.size and _IS_SPACE[point] else 0


@kernel()
def strip_lines(data: np.ndarray, breaks: np.ndarray, begin: int, out: np.ndarray) -> None:
    """Describe the lines from the byte `begin` on, each of which ends at one of `breaks`.

    out: int64 (4, lines). Gets where each starts and ends without white space and leading byte
    order marks, and how many characters its indent and all of it have.
    """
    for line in range(breaks.size):
        start, end, indent, size = begin, breaks[line], 0, 1
        whole = data[start:end]
        for at in range(whole.size):
            size += whole[at] & 0xC0 != 0x80
        # Half of an indented treebank is blanks, and a call for each would be slow.
        while start < end and data[start] == _BLANK:
            start, indent = start + 1, indent + 1
        while start < end:
            width = space_at(data, start)
            if width:
                start, indent = start + width, indent + 1
            elif data[start] == 0xEF and data[start + 1] == 0xBB and data[start + 2] == 0xBF:
                start += 3
            else:
                break
        for at in range(end - 1, start, -1):
            if data[at] & 0xC0 != 0x80:
                if not space_at(data, at):
                    break
                end = at
        out[0, line], out[1, line], out[2, line], out[3, line] = start, end, indent, size
        begin = breaks[line] + 1


@kernel()
def copy_spans(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """Copy each span of `data` to its offset in `out`."""
    for span in range(starts.size):
        # Unsigned indices spare Numba's test for negative ones.
        source, target = np.uint64(starts[span]), np.uint64(offsets[span])
        for at in range(np.uint64(ends[span] - starts[span])):
            out[target + at] = data[source + at]
