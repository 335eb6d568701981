"""The sentences and fields of CoNLL-U."""

import numpy as np

from semdist.corpus.kernels.lines import GOES_ON, STARTS
from semdist.kernels.compiling import kernel

WORD, COMMENT, NO_WORD = range(3)
"""What a line is. A range such as 3-4 spells several words, and 8.1 is an empty node."""
ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)

_TAB, _HASH, _HYPHEN, _PERIOD, _ZERO = b"\t#-.0"
_LARGE = 10**9


@kernel()
def find_roles(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    numbers: np.ndarray,
    opens: np.ndarray,
    kinds: np.ndarray,
    roles: np.ndarray,
) -> None:
    """Give each line its kind and its role. A gap in their `numbers` is a blank line.

    A word numbered 1 or a comment starts a sentence too, so blank lines too few or too many cost
    nothing.
    """
    last = 0
    for line in range(starts.size):
        start, end = starts[line], ends[line]
        word, at = _number(data, start, end)
        after = data[at] if at < end else _TAB
        kind = COMMENT if data[start] == _HASH else WORD
        if at > start and after in (_HYPHEN, _PERIOD):
            stop = _number(data, at + 1, end)[1]
            kind = NO_WORD if at + 1 < stop < end and data[stop] == _TAB else WORD
        if after not in (_TAB, _HYPHEN) or word == _LARGE:
            word = 0
        blank = line > 0 and numbers[line] > numbers[line - 1] + 1
        goes_on = word == last + 1 or kind == NO_WORD
        ends_last = kind == COMMENT or word == 1 or (blank and not goes_on)
        fresh = line == 0 or opens[line] > 0 or (last > 0 and ends_last)
        if fresh:
            last = 0
        if kind == WORD:
            last = word if word else last + 1
        kinds[line], roles[line] = kind, STARTS if fresh else GOES_ON


@kernel()
def find_fields(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, edges: np.ndarray, values: np.ndarray
) -> None:
    """Cut words' lines at their tabs.

    edges: int64 (10, words). Gets the byte at which each field starts, as far as there are any.
    values: int64 (3, words). Gets the number of fields, the id and the head; -1 for no number.
    """
    for word in range(starts.size):
        fields, edges[ID, word] = 1, starts[word]
        text = data[starts[word] : ends[word]]
        for at in range(text.size):
            if text[at] == _TAB:
                edges[min(fields, MISC), word] = starts[word] + at + 1
                fields += 1
        id = head = -1
        if fields > DEPREL:
            id, at = _number(data, starts[word], ends[word])
            id = id if data[at] == _TAB and text[0] != _ZERO else -1
            head, at = _number(data, edges[HEAD, word], ends[word])
            head = head if data[at] == _TAB and at > edges[HEAD, word] else -1
        values[0, word], values[1, word], values[2, word] = fields, id, head


@kernel()
def _number(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The value of the digits from `at` on, up to _LARGE, and where they end."""
    value = 0
    while at < end and _ZERO <= data[at] <= _ZERO + 9:
        value = min(10 * value + data[at] - _ZERO, _LARGE)
        at += 1
    return value, at
