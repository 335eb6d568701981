"""Files of trees: the Penn Treebank and its kin, and both releases of BLLIP."""

import re
from collections.abc import Iterator

import numpy as np

from semdist.corpus.formats.annotated.lines import (
    Chunks,
    Lines,
    as_strings,
    joined,
    strings,
    whole_records,
)
from semdist.corpus.formats.annotated.stories import Annotated, Sentences, Story, as_lists, count
from semdist.corpus.kernels import trees as kernels
from semdist.corpus.kernels.lines import ASIDE, STARTS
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


def read_trees(chunks: Chunks, tokenizer: Tokenizer) -> Iterator[Annotated]:
    """Yield the trees that have words. Of an n-best list only the first is read."""
    # The last list so far: its story, its length, and how many trees have followed its header.
    story: Story | None = None
    listed = seen = 0
    for lines in whole_records(chunks, _find_roles, MAX_TREE_CHARACTERS, _too_long):
        firsts = np.flatnonzero(lines.roles == STARTS)
        # A file's start is like the header of an empty list.
        is_header = lines.kinds == kernels.HEADER
        headers = np.flatnonzero(is_header | lines.opens)
        stories, lengths = [story or Story(lines.origin(0))], [listed]
        for line, text in zip(headers.tolist(), lines.texts(headers).to_pylist(), strict=True):
            length, id = text.split() if is_header[line] else (0, None)
            stories.append(Story(lines.origin(line), id=id and _SENTENCE_NUMBER.sub("", id)))
            lengths.append(int(length))
        lists = np.searchsorted(headers, firsts, "right")
        list_starts = np.append(-seen, np.searchsorted(firsts, headers))
        ranks = np.arange(len(firsts)) - list_starts[lists]
        story, listed, seen = stories[-1], lengths[-1], len(firsts) - list_starts[-1]
        best = (ranks == 0) | (ranks >= np.array(lengths)[lists])
        count(lines.origins, lines.files[firsts[~best]], "trees", "alternative")
        if best.any():
            yield _parse(lines, best, [stories[at] for at in lists[best].tolist()], tokenizer)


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
        lines.data, lines.starts, lines.ends, lines.indents, lines.opens, lines.kinds, lines.roles
    )


def _kind(line: str) -> int:
    if _LIST_HEADER.fullmatch(line):
        return kernels.HEADER
    if _SCORE.fullmatch(line):
        return kernels.SCORE
    return kernels.COMMENT if line.startswith(COMMENTS) else kernels.WORDS


def _too_long(lines: Lines, first: int) -> SemdistError:
    return SemdistError(
        f"{lines.origin(first).name}: the tree on line {lines.numbers[first]:,} runs past "
        f"{MAX_TREE_CHARACTERS:,} characters. Start each tree on a line of its own."
    )


def _parse(
    lines: Lines, wanted: np.ndarray, stories: list[Story], tokenizer: Tokenizer
) -> Annotated:
    """The trees in the `wanted` records, each of which has one of `stories`."""
    is_first = lines.roles == STARTS
    chosen = np.flatnonzero(wanted[np.cumsum(is_first) - 1] & (lines.roles != ASIDE))
    offsets, text = joined(lines.data, lines.starts[chosen], lines.ends[chosen], spaces=1)
    data, classes = (np.frombuffer(b, np.uint8) for b in (text, brackets.classify(text)))
    bounds, first_lines = offsets[np.append(is_first[chosen], True)], chosen[is_first[chosen]]
    nodes = np.empty((6, len(data)), np.int64)
    first_nodes, faults = np.empty((2, len(first_lines)), np.int64)
    size = kernels.find_nodes(data, classes, bounds, nodes, first_nodes, faults)
    parents, kinds, label_starts, label_ends, word_starts, word_ends = nodes[:, :size]
    for record in np.flatnonzero(faults):
        lines.malformed("trees", first_lines[record], brackets.FAULTS[faults[record]])
    traces = np.searchsorted(first_nodes, np.flatnonzero(kinds == brackets.TRACE), "right") - 1
    count(lines.origins, lines.files[first_lines[traces]], "leaves", "empty")

    roots, leaves = np.flatnonzero(parents < 0), np.flatnonzero(kinds >= brackets.TAGGED)
    trees = Sentences(
        [stories[at - 1] for at in np.searchsorted(first_nodes, roots, "right").tolist()],
        strings(data, word_starts[leaves], word_ends[leaves]),
        np.append(np.searchsorted(leaves, roots), len(leaves)),
        tokenizer,
    )
    sizes, places = np.zeros((2, size), np.int64)
    sizes[leaves] = np.diff(trees.offsets)
    pruned = np.empty((2, size + trees.offsets[-1]), np.int32)
    size = kernels.prune(parents, kinds, sizes, places, pruned)
    (sources, links), bounds = pruned[:, :size], np.append(places[roots], size)
    labels = strings(data, label_starts, label_ends).take(sources)
    trees.columns |= {"labels": as_lists(bounds, labels), "parents": as_lists(bounds, links)}
    return trees.with_tokens("trees")
