"""Files of trees: the Penn Treebank and its kin, and both releases of BLLIP."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

import numpy as np
import pyarrow as pa

from semdist.corpus.formats.annotated.lines import Lines, as_strings, joined, strings, whole_records
from semdist.corpus.formats.annotated.stories import (
    Annotated,
    Story,
    as_lists,
    read_words,
    with_words,
)
from semdist.corpus.kernels import trees as kernels
from semdist.corpus.kernels.lines import ASIDE, STARTS
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError
from semdist.text import brackets
from semdist.text.tokenizer import Tokenizer
from semdist.text.trees import COMMENTS

MAX_TREE_CHARACTERS = 1_000_000

_LIST_HEADER = re.compile(r"(\d{1,6})\s+([^\s()]+)")
# A list's id ends in the sentence's number within its story.
_SENTENCE_NUMBER = re.compile(r"_\d+$")
_SCORE = re.compile(r"(?:-?\d[\d.]*+(?:[eE][-+]?\d+)?\s*+)++")
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def read_treebank(
    stream: TextIO, name: str, tokenizer: Tokenizer, tally: FileTally
) -> Iterator[Annotated]:
    """Yield the trees that have words. Of an n-best list only the first is read."""
    # The last list so far: its story, its length, and how many trees have followed its header.
    story, listed, seen = Story(), 0, 0
    for lines in whole_records(stream, _find_roles, MAX_TREE_CHARACTERS, partial(_too_long, name)):
        firsts = np.flatnonzero(lines.roles == STARTS)
        headers = np.flatnonzero(lines.kinds == kernels.HEADER)
        stories, lengths = [story], [listed]
        for length, id in map(str.split, lines.texts(headers).to_pylist()):
            stories.append(Story(id=_SENTENCE_NUMBER.sub("", id)))
            lengths.append(int(length))
        lists = np.searchsorted(headers, firsts)
        list_starts = np.append(-seen, np.searchsorted(firsts, headers))
        ranks = np.arange(len(firsts)) - list_starts[lists]
        story, listed, seen = stories[-1], lengths[-1], len(firsts) - list_starts[-1]
        best = (ranks == 0) | (ranks >= np.array(lengths)[lists])
        tally.drop("trees", "alternative", len(best) - int(best.sum()))
        if best.any():
            records, columns = _parse(lines, best, tokenizer, tally)
            owners = [stories[index] for index in lists[best][records].tolist()]
            yield with_words(owners, columns, "trees", tally)


def _find_roles(lines: Lines) -> None:
    others = np.flatnonzero(lines.data[lines.starts] != brackets.OPEN)
    lines.kinds[:] = kernels.BRACKET
    if others.size:
        # Half the lines of an n-best list are scores, and few differ in more than their digits.
        offsets, text = joined(lines.data, lines.starts[others], lines.ends[others])
        shapes = as_strings(offsets, text.translate(_ZEROS)).dictionary_encode()
        kinds = np.array([_kind(shape) for shape in shapes.dictionary.to_pylist()])
        lines.kinds[others] = kinds[shapes.indices.to_numpy()]
    kernels.find_roles(
        lines.data, lines.starts, lines.ends, lines.indents, lines.kinds, lines.roles
    )


def _kind(line: str) -> int:
    if _LIST_HEADER.fullmatch(line):
        return kernels.HEADER
    if _SCORE.fullmatch(line):
        return kernels.SCORE
    return kernels.COMMENT if line.startswith(COMMENTS) else kernels.WORDS


def _too_long(name: str, lines: Lines, first: int) -> SemdistError:
    return SemdistError(
        f"{name}: the tree on line {lines.numbers[first]:,} runs past {MAX_TREE_CHARACTERS:,} "
        "characters. Start each tree on a line of its own."
    )


def _parse(
    lines: Lines, wanted: np.ndarray, tokenizer: Tokenizer, tally: FileTally
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """For each tree in the `wanted` records, its record's index among those, and its columns."""
    is_first = lines.roles == STARTS
    chosen = np.flatnonzero(wanted[np.cumsum(is_first) - 1] & (lines.roles != ASIDE))
    offsets, text = joined(lines.data, lines.starts[chosen], lines.ends[chosen], spaces=1)
    data, classes = (np.frombuffer(b, np.uint8) for b in (text, brackets.classify(text)))
    bounds = offsets[np.append(is_first[chosen], True)]
    nodes = np.empty((6, len(data)), np.int64)
    firsts, faults = np.empty((2, len(bounds) - 1), np.int64)
    count = kernels.find_nodes(data, classes, bounds, nodes, firsts, faults)
    parents, kinds, label_starts, label_ends, word_starts, word_ends = nodes[:, :count]
    numbers = lines.numbers[is_first][wanted]
    for record in np.flatnonzero(faults):
        fault = brackets.FAULTS[faults[record]]
        tally.malformed("trees", f"on line {numbers[record]:,}, where {fault}")
    tally.drop("leaves", "empty", int(np.count_nonzero(kinds == brackets.TRACE)))

    roots, leaves = np.flatnonzero(parents < 0), np.flatnonzero(kinds >= brackets.TAGGED)
    words = strings(data, word_starts[leaves], word_ends[leaves])
    leaf_bounds = np.append(np.searchsorted(leaves, roots), len(leaves))
    offsets, columns = read_words(words, leaf_bounds, tokenizer, tally)
    sizes, places = np.zeros((2, count), np.int64)
    sizes[leaves] = np.diff(offsets)
    pruned = np.empty((2, count + offsets[-1]), np.int32)
    count = kernels.prune(parents, kinds, sizes, places, pruned)
    bounds = np.append(places[roots], count)
    labels = strings(data, label_starts, label_ends).take(pruned[0, :count])
    columns |= {"labels": as_lists(bounds, labels), "parents": as_lists(bounds, pruned[1, :count])}
    return np.searchsorted(firsts, roots, "right") - 1, columns
