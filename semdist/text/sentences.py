"""Where sentences end."""

import runpy
from functools import cache
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np

from semdist.text import characters as ch
from semdist.text.stopwords import stop_words

_MAX_CLOSERS = 3
_POINT_BITS = 21

# English abbreviations that Moses does not list. The first kind often ends a sentence too.
_ENGLISH_FINAL = "Inc Ltd Co Corp Bros Jr Sr Esq etc al Ave Blvd Rd Dept Univ Calif Mass Fla"
_ENGLISH_ALWAYS = "Mt Ft Fr Pres cf viz approx esp"
_ENGLISH_NUMERIC = "no nos Fig Figs fig figs Vol vol vols ca ch Ch Eq op Sept fl est"
_TURKISH_ALWAYS = "Av Alb Bkz bkz Cad Doç Gen Hz Mah Müh Op Org Öğr Sn Sok Uzm Yrd Yzb örn"
_TITLES = "Dr Prof dr prof"
# Languages that write "2nd" as "2.", and "Henry II" as "II. Henry" or "Henry II.".
_DOTTED_ORDINALS = "az bs cs da de et fi fo hr hu is lb lv nb nn no pl sh sk sl sr tr"
_ORDINALS = [str(n) for n in range(1, 100)] + [
    tens + units
    for tens in ("", "X", "XX")
    for units in ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
    if tens + units
]


class _Abbreviations(NamedTuple):
    always: set[str]
    numeric: set[str]
    """Those that are abbreviations only before a number, as in "No. 5"."""
    final: set[str]
    """Those that, like initials, end a sentence if one of `openers` follows."""
    openers: set[str]
    ordinals: set[str]
    """Numbers that a period makes ordinal, unless a function word opens a sentence after it."""
    shapes: np.ndarray
    """The length and last code point of each abbreviation, packed into an int64."""


def sentence_ends(
    characters: ch.Characters, starts: np.ndarray, ends: np.ndarray, language: str
) -> np.ndarray:
    """The sorted positions at which sentences end: every line break, and after most stops.

    starts, ends: int64 (words,), the span of each word in `characters`.
    No rule looks beyond its own line, so a text reads the same in any batch.
    """
    text, points, classes = characters
    lines = np.flatnonzero(classes == ch.LINE)
    is_stop = (classes >= ch.PERIOD) & (classes <= ch.WIDE_STOP)
    if language.partition("-")[0] in ("el", "grc"):
        is_stop |= points == ord(";")  # The Greek question mark, in NFC.
    stops = np.flatnonzero(is_stop)
    cuts = stops + 1
    for _ in range(_MAX_CLOSERS):
        cuts += (classes[cuts] == ch.CLOSER) | (classes[cuts] == ch.APOSTROPHE)
    following = np.searchsorted(starts, stops)
    keep = (classes[cuts] == ch.SPACE) | (classes[stops] == ch.WIDE_STOP)
    keep &= (following > 0) & (following < starts.size)
    stops, cuts, following = stops[keep], cuts[keep], following[keep]

    # Of the stops between two words of one line, only the last can end a sentence.
    line = np.searchsorted(lines, stops)
    keep = (ends[following - 1] > lines[line - 1]) & (starts[following] < lines[line])
    keep[:-1] &= ~keep[1:] | (following[:-1] != following[1:])

    # A small letter carries the sentence on, unless the line has had no capital to contrast with.
    capitals = np.flatnonzero(classes == ch.UPPER)
    cased = np.searchsorted(capitals, stops) > np.searchsorted(capitals, lines[line - 1])
    next_classes = classes[starts[following]]
    keep &= ~(cased & (next_classes == ch.LOWER))

    doubtful = np.flatnonzero(keep & (classes[stops] == ch.PERIOD) & (ends[following - 1] == stops))
    known = _abbreviations(language)
    # Most words differ from every abbreviation in their length or last letter, and skip the loop.
    lengths = stops[doubtful] - starts[following[doubtful] - 1]
    shapes = lengths << _POINT_BITS | points[stops[doubtful] - 1]
    doubtful = doubtful[(lengths == 1) | np.isin(shapes, known.shapes)]
    if doubtful.size:
        after, function_words = following[doubtful], stop_words(language)
        columns = (doubtful, starts[after - 1], stops[doubtful], starts[after], ends[after])
        for i, start, stop, next_start, next_end in zip(
            *(c.tolist() for c in columns), strict=True
        ):
            word = text[start:stop]
            if not cased[i] and word not in known.always and word not in known.final:
                word = word.capitalize()
            opener = text[next_start:next_end]
            if word in known.final or (len(word) == 1 and word.isupper()):
                keep[i] = opener in known.openers
            elif word in known.ordinals and classes[start - 1] == ch.LINE:
                keep[i] = False  # It numbers an item of a list.
            elif word in known.ordinals or (len(word) == 1 and word in function_words):
                # A function word starts a sentence after "wurde 25." or Portuguese "o que é.".
                keep[i] = len(opener) > 1 and opener.istitle() and opener.lower() in function_words
            elif word in known.always or (len(word) == 1 and word.islower()):
                keep[i] = False
            elif word in known.numeric:
                keep[i] = next_classes[i] != ch.DIGIT
    return np.sort(np.concatenate([lines, cuts[keep]]))


def moses_prefixes(code: str) -> list[str]:
    """A language's list of what a full stop may follow inside a sentence, if Moses has one.

    Importing sacremoses takes a third of a second, so this runs only its file of these lists.
    """
    file = distribution("sacremoses").locate_file("sacremoses/_data_nonbreaking_prefixes.py")
    lists = runpy.run_path(str(file))["NONBREAKING_PREFIXES"]
    lines = map(str.strip, lists.get(f"nonbreaking_prefix.{code}", "").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


@cache
def _abbreviations(language: str) -> _Abbreviations:
    code = language.partition("-")[0]
    entries = moses_prefixes(code)
    always = {entry for entry in entries if "#" not in entry}
    numeric = {entry.split()[0] for entry in entries if "#NUMERIC_ONLY#" in entry}
    final: set[str] = set()
    openers: set[str] = set()
    if not entries:
        always.update(_TITLES.split())
    ordinals = set(_ORDINALS if code in _DOTTED_ORDINALS.split() else ())
    if code in ("az", "tr"):
        always.update(_TURKISH_ALWAYS.split())
    if code == "en":
        always.update(_ENGLISH_ALWAYS.split())
        numeric.update(_ENGLISH_NUMERIC.split())
        final.update(_ENGLISH_FINAL.split())
        openers.update(word.capitalize() for word in stop_words(code) if len(word) > 1)
    words = always | numeric | final | ordinals
    shapes = [len(word) << _POINT_BITS | ord(word[-1]) for word in words]
    return _Abbreviations(always, numeric, final, openers, ordinals, np.array(shapes, np.int64))
