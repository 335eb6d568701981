"""The parser of bracketed trees, as two loops that fill sequences of integers.

A corpus runs them compiled, on arrays. A query, which loads no Numba, runs them as they are, on
lists. So they keep to what Numba can compile.
"""

from typing import Any

Integers = Any
"""A list, a `bytes` or an array."""

OPEN, CLOSE = b"()"
PHRASE, TRACE, TAGGED, BARE = range(4)
"""The kinds of node: (NP ...), (-NONE- *T*), (NN owl), and words beside brackets, without a tag."""
FAULTS = (
    "",
    "it closes a bracket that is not open",
    "a pair of its brackets holds no word",
    "it has words outside its brackets",
    "a bracket is never closed",
)
_NOT_OPEN, _CHILDLESS, _OUTSIDE, _NEVER_CLOSED = range(1, 5)

_LETTER, _BRACKET, _SPACE = range(3)
_STAR, _HYPHEN = b"*-"
# The Penn historical corpora add CODE and ID, and put their traces under ordinary labels.
_NO_WORD = tuple(int.from_bytes(b"\1" + tag) for tag in (b"-NONE-", b"CODE", b"ID"))
_CLASSES = bytes(
    _BRACKET if byte in b"()" else _SPACE if bytes([byte]).isspace() else _LETTER
    for byte in range(256)
)


def classify(data: bytes) -> bytes:
    """For `find_nodes`: which bytes are brackets, and which white space."""
    return data.translate(_CLASSES)


def find_nodes(
    data: Integers,
    classes: Integers,
    bounds: Integers,
    nodes: Integers,
    firsts: Integers,
    faults: Integers,
) -> int:
    """List in preorder the nodes of each text, which is a run of trees. Returns their number.

    data: UTF-8, in which each text ends with a space. bounds: (texts + 1,), where they lie.
    nodes: (6, len(data)). Gets each node's parent or -1, its kind, and the bytes at which its
        label starts and ends, and its words.
    firsts, faults: (texts,). Get each text's first node, and its index in FAULTS. A text with a
        fault has no nodes.
    """
    parents, kinds, label_starts, label_ends = nodes[0], nodes[1], nodes[2], nodes[3]
    word_starts, word_ends = nodes[4], nodes[5]
    count = 0
    for text in range(len(bounds) - 1):
        at, end = bounds[text], bounds[text + 1] - 1
        firsts[text], parent, fault = count, -1, 0
        while at < end and not fault:
            if classes[at] == _SPACE:
                at += 1
                continue
            if data[at] == CLOSE:
                if parent < 0 or parent == count - 1:
                    fault = _NOT_OPEN if parent < 0 else _CHILDLESS
                else:
                    parent = parents[parent]
                at += 1
                continue
            kind, label, label_end = BARE, at, at
            if data[at] == OPEN:
                kind, at = PHRASE, at + 1
                while at < end and classes[at] == _SPACE:
                    at += 1
                label = at
                while classes[at] == _LETTER:
                    at += 1
                label_end = at
                while at < end and classes[at] == _SPACE:
                    at += 1
            elif parent < 0:
                fault = _OUTSIDE
            word = at
            while at < end and classes[at] != _BRACKET:
                at += 1
            word_end = at
            if kind == PHRASE and at > word and data[at] == CLOSE:
                tag = 1
                for byte in range(label, min(label_end, label + 7)):
                    tag = tag << 8 | data[byte]
                kind, at = TRACE if tag in _NO_WORD else TAGGED, at + 1
                if data[word] == _STAR:
                    # A trace is letters between stars, and perhaps an index: *ICH*-1.
                    star = word + 1
                    while ord("a") <= data[star] | 32 <= ord("z"):
                        star += 1
                    stop = star + 1
                    if star > word + 1 and data[star] == _STAR:
                        digit = stop + 1
                        while data[stop] == _HYPHEN and ord("0") <= data[digit] <= ord("9"):
                            digit += 1
                        if word_end == (digit if digit > stop + 1 else stop):
                            kind = TRACE
            parents[count], kinds[count] = parent, kind
            label_starts[count], label_ends[count] = label, label_end
            word_starts[count], word_ends[count] = word, word_end
            if kind == PHRASE:
                parent, at = count, word
            count += 1
        faults[text] = fault if fault or parent < 0 else _NEVER_CLOSED
        if faults[text]:
            count = firsts[text]
    return count


def prune(
    parents: Integers, kinds: Integers, sizes: Integers, places: Integers, out: Integers
) -> int:
    """Give each token a node of its own, and drop nodes without any. Returns how many are left.

    sizes: each leaf's number of tokens, and 0 for other nodes, which get the sum of their leaves'.
    places: gets for each node the number of new nodes before it.
    out: (2, nodes + tokens). Gets for each new node the old one whose label it has, and its parent
        in its own tree.
    """
    sources, links = out[0], out[1]
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            sizes[parents[node]] += sizes[node]
    count = root = 0
    for node in range(len(parents)):
        parent, kind, size = parents[node], kinds[node], sizes[node]
        places[node], link = count, -1
        if parent < 0:
            root = count
        else:
            link = places[parent] - root
        if size and kind != BARE:
            sources[count], links[count] = node, link
            link, count = count - root, count + 1
        if kind == BARE or (kind == TAGGED and size > 1):
            for _ in range(size):
                sources[count], links[count] = parent if kind == BARE else node, link
                count += 1
    return count
