"""Simple texts: words in Latin letters, between blanks and marks that no rule looks at.

Most sentences and nearly all queries are simple. Their tokens are found without the tokeniser's
arrays, which are slow to set up for a short text. A rule that gives one of these marks a meaning
must also take it out of here.
"""

import re
from collections.abc import Sequence

_MARKS, _WIDE_MARKS = '!"$%()/:;?', "–—“”"
_RUN = "[a-zA-Z0-9À-ÖØ-öø-ÿ ]*+"
_JOINING = "['’.,-]"
_SIMPLE = re.compile(
    rf"""{_RUN} (?:
      (?: {_JOINING}++(?![^ {_MARKS}{_WIDE_MARKS}]) | (?!://)[{_MARKS}{_WIDE_MARKS}]
        # Inside a word, but not as the start of the Penn Treebank's -LRB-.
        | (?<=\w)(?!-(?i:[LR][RSC]B)-)['’-](?=\w) | (?<=\d)[.,](?=\d)
      ) {_RUN} )*+""",
    re.VERBOSE,
)
# With a first character of its own, `re` skips ahead faster.
_TRAILING = re.compile(f"{_JOINING}{_JOINING}*+ ")
_BLANKED = bytes.maketrans(_MARKS.encode(), b" " * len(_MARKS))

is_simple = _SIMPLE.fullmatch


def lowered_words(texts: Sequence[str], end: str) -> str:
    """Simple texts' words in lower case, each followed by blanks, and each text by `end`."""
    text = f" {end}".join([*texts, ""]).encode().translate(_BLANKED).decode()
    if not text.isascii():
        for mark in _WIDE_MARKS:
            text = text.replace(mark, " ")
    return _TRAILING.sub(" ", text.lower())
