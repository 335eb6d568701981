"""Which lines of a treebank make one tree, and the parser of trees in its compiled form."""

import numpy as np

from semdist.corpus.kernels.lines import ASIDE, GOES_ON, STARTS, space_at
from semdist.kernels.compiling import kernel
from semdist.text import brackets
from semdist.text.brackets import CLOSE, OPEN

BRACKET, WORDS, COMMENT, SCORE, HEADER = range(5)
"""What a line starts with, or what it is in an n-best list."""

_S1, _ROOT, _TOP = (int.from_bytes(b"\1" + label) for label in (b"S1", b"ROOT", b"TOP"))

find_nodes = kernel()(brackets.find_nodes)
prune = kernel()(brackets.prune)


@kernel()
def find_roles(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    indents: np.ndarray,
    opens: np.ndarray,
    kinds: np.ndarray,
    roles: np.ndarray,
) -> None:
    """Give each line its role.

    Layout tells trees apart as well as brackets do, so that a missing bracket loses only one.
    """
    first, depth = -1, 0
    under_root = closes_early = indented = False
    for line in range(starts.size):
        kind, text = kinds[line], data[starts[line] : ends[line]]
        if opens[line]:
            first, depth = -1, 0
        if kind in (SCORE, HEADER) or (kind == COMMENT and depth <= 0):
            roles[line], first, depth = ASIDE, -1, 0
            continue
        if first < 0 or kind != BRACKET:
            fresh = depth <= 0
        elif indents[line] > indents[first]:
            fresh = depth <= 0 and _is_root(text)
        else:
            # Under a root such as S1 only another root starts a tree, so indenting is optional.
            # It is optional too under a first line that only opens a label, until that comes again.
            fresh = depth <= 0 or _is_root(text)
            if not fresh and not under_root:
                opening = data[starts[first] : ends[first]]
                fresh = indented or closes_early or _start_alike(text, opening)
        opened = closed = 0
        for at in range(text.size):
            opened += text[at] == OPEN
            closed += text[at] == CLOSE
        if fresh:
            first, depth, indented = line, 0, False
            under_root, closes_early = _is_root(text), closed > 0
        indented |= indents[line] > indents[first]
        depth += opened - closed
        roles[line] = STARTS if fresh else GOES_ON


@kernel()
def _is_root(text: np.ndarray) -> bool:
    """Whether a line opens a bracket whose label is S1, ROOT, TOP or none."""
    label = 1
    for at in range(1, text.size):
        if text[at] == OPEN or label >> 40:
            break
        if space_at(text, at):
            if label > 1:
                break
        elif label > 1 or text[at] & 0xC0 != 0x80:
            label = label << 8 | text[at]
    return text[0] == OPEN and label in (1, _S1, _ROOT, _TOP)


@kernel()
def _start_alike(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two lines are the same up to their first white space."""
    at = 0
    while at < one.size and at < other.size and one[at] == other[at] and not space_at(one, at):
        at += 1
    return (at == one.size or space_at(one, at) > 0) and (
        at == other.size or space_at(other, at) > 0
    )
