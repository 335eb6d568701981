"""Recognising "king - man + woman", whose signs the tokeniser would drop."""

import re

from semdist.errors import SemdistError

SIGNS = "+", " - ", " – ", "−"
"""A text with none of these is no arithmetic."""
_WORD = r"[^\W\d][\w'’]*+"
_TERM = rf"{_WORD}(?: {_WORD}){{0,2}}"
# A dash also parts the clauses of a sentence, so without a plus the terms must be single words.
_DIFFERENCE = re.compile(rf"{_WORD}(?:(?: +[-–] +| *− *){_WORD})+")
_MIXED = re.compile(rf"(?=.*\+)(?=.*[-–−])(?:[-+−] *)?{_TERM}(?: *[-+–−] *{_TERM})+")


def refuse_arithmetic(text: str) -> None:
    text = text.strip()
    if any(map(text.__contains__, SIGNS)) and (
        _DIFFERENCE.fullmatch(text) or _MIXED.fullmatch(text)
    ):
        raise SemdistError(
            f"{text!r:.80} looks like arithmetic, but the signs in a text are not read. Use "
            'space.analogy("man", "king", "woman"), or pass a vector such as space["she"] - '
            'space["he"]. If it is ordinary text, leave out the signs.'
        )
