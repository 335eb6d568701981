"""Bracketed trees in the notation of the Penn Treebank."""

import re
from dataclasses import dataclass

import numpy as np

from semdist.errors import SemdistError
from semdist.text import brackets
from semdist.text.leaves import recall_leaves
from semdist.text.tokenizer import Tokenizer

COMMENTS = ("*x*", "#", "<", "%", ";")
"""How the lines between trees start that are not trees."""

_INDENT = r"\n *+[^\S\n]*+"
_COMMENT = re.compile(rf"{_INDENT}(?:{'|'.join(map(re.escape, COMMENTS))}).*")
_NESTED = re.compile(r"\(\s*+[^\s()]*+\s*+\(")
_NESTED_LINE = re.compile(_INDENT + _NESTED.pattern)
_WORDS_FIRST = re.compile(r"\(\s*(?:[A-Z][^\sa-z()]*|\d)\s++[^()]++\(")
# Without inner brackets, only a treebank's label tells a tree from "(I loved it)" or "(NOT good)".
_PENN = (
    r"S|SBARQ?|SINV|SQ|(?:WH)?(?:NP|PP|ADJP|ADVP)|VP|QP|NX|NAC|NML|CONJP|FRAG|INTJ|LST|PRN|PRT|RRC"
    r"|UCP|X|ROOT|NNP?S?|JJ[RS]?|RB[RS]?|VB[DGNPZ]?|CC|CD|DT|EX|FW|IN|LS|MD|PDT|POS|PRP\$?|RP|SYM"
    r"|TO|UH|WDT|WP\$?|WRB"
)
_FLAT = re.compile(rf"\(\s*(?:(?:{_PENN})(?:[-=][A-Z\d]+)*|\d)\s++[^()]++(?:\)[\s)]*+(?:\(|$)|$)")
_PRETERMINAL = re.compile(r"\([^\s()]+\s+[^\s()][^()]*\)")


@dataclass(frozen=True)
class Tree:
    """A constituency tree, as nodes in preorder. The childless ones have one token each."""

    tokens: list[str]
    labels: list[str]
    parents: list[int]
    """Each node's parent, or -1 for the root."""


class _BrokenTreeError(Exception):
    """Brackets that make no tree."""


def parse_tree(text: str, tokenizer: Tokenizer) -> Tree | None:
    """Read a query as a tree, or give None if it is ordinary text, such as "(barn) owl"."""
    text = text.strip()
    if not any(shape.match(text) for shape in (_NESTED, _WORDS_FIRST, _FLAT)):
        return None
    try:
        return _parse(text, tokenizer)
    except _BrokenTreeError as error:
        shown = text if len(text) <= 80 else text[:77] + "..."
        raise SemdistError(
            f"'{shown}' is not a tree: {error}. Write one like (NP (JJ old) (NN person))."
        ) from None


def looks_like_trees(head: str) -> bool:
    """Whether the start of a file is mostly nested, labelled brackets."""
    if "(" not in head:
        return False
    body = _COMMENT.sub("", f"\n{head}")
    if not _NESTED_LINE.search(body):
        return False
    data = np.frombuffer(body.encode(errors="replace"), np.uint8)
    opened, printed = np.count_nonzero(data == brackets.OPEN), data > ord(" ")
    words = np.count_nonzero(printed[1:] > printed[:-1])
    # The head of a very deep tree holds no preterminal.
    return bool(words <= 3 * opened and (opened > 100 or _PRETERMINAL.search(body)))


def _parse(text: str, tokenizer: Tokenizer) -> Tree:
    """One tree, less its punctuation and empty elements."""
    data = f"{text} ".encode(errors="surrogatepass")
    nodes, faults = [[0] * len(data) for _ in range(6)], [0]
    count = brackets.find_nodes(data, brackets.classify(data), [0, len(data)], nodes, [0], faults)
    parents, kinds, label_starts, label_ends, word_starts, word_ends = (n[:count] for n in nodes)
    if faults[0]:
        raise _BrokenTreeError(brackets.FAULTS[faults[0]])
    if (roots := parents.count(-1)) > 1:
        raise _BrokenTreeError(f"it has {roots} roots")

    def texts(starts: list[int], ends: list[int], which: list[int]) -> list[str]:
        return [data[starts[n] : ends[n]].decode("utf-8", "surrogatepass") for n in which]

    leaves = [node for node, kind in enumerate(kinds) if kind >= brackets.TAGGED]
    words = recall_leaves(texts(word_starts, word_ends, leaves), tokenizer)
    sizes, tokens = [0] * count, []
    for node, (_, leaf_tokens) in zip(leaves, words, strict=True):
        sizes[node] = len(leaf_tokens)
        tokens += leaf_tokens
    if not tokens:
        raise _BrokenTreeError("it has no words")
    sources, links = pruned = [[0] * (count + len(tokens)) for _ in range(2)]
    count = brackets.prune(parents, kinds, sizes, [0] * count, pruned)
    labels = texts(label_starts, label_ends, sources[:count])
    # Otherwise "((old person) (elderly lady))" would lose two words as labels.
    for label in (label for label in labels if label != label.upper()):
        raise _BrokenTreeError(f"'{label}' stands where a label in capitals should")
    return Tree(tokens, labels, links[:count])
