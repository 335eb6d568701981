"""Which columns of a user's table hold the texts, the labels and the split."""

import re
from collections import Counter
from typing import NamedTuple

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import is_number
from semdist.evaluation.tables import TITLE_ROWS, Row, column_key, evened

_TEXT = "(?:text|sentence|sent|phrase|tree|question)"
# Matched against `column_key`.
_NAMES = {
    "text": _TEXT,
    "first": rf"first{_TEXT}?|{_TEXT}[1a]|premise",
    "second": rf"second{_TEXT}?|{_TEXT}(?:[2b]|pair)|hypothesis",
    "label": "(?:gold)?(?:label|class|category|sentiment|target)",
    "rating": "(?:mean|gold|similarity|relatedness|rating|score)+",
    "split": "split",
}
# Columns that say something about an example, and are no part of it.
_ABOUT = (
    r"|.*id|idx|index|no|nr|number|item|row|unnamed\d*|title|author|user|date|time.*|url|link|file.*"
    r"|.*(?:source|comment|note|remark|reference|citation|explanation|gloss|translation|original).*"
)
_FLAG = "(?:is|in|for)?(?:train|training|test|testing|holdout|heldout)(?:set)?"
# A cell of this many words is running text.
_PROSE = 4
SPLITS = {
    **dict.fromkeys(("", "train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "trial"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
REMEDY = "Name its columns text (or first and second) and label (or rating)."


class Layout(NamedTuple):
    """places: by role, its column. header: the columns' names. rows: those under the header."""

    places: dict[str, int]
    header: list[str]
    rows: list[Row]


def named_layout(url: str, rows: list[Row]) -> Layout | None:
    """None unless a header names texts and labels."""
    for at, (_, header) in enumerate(rows[:TITLE_ROWS]):
        keys = list(map(column_key, header))
        found = [
            (role, place)
            for place, key in enumerate(keys)
            for role, pattern in _NAMES.items()
            if re.fullmatch(pattern, key)
        ]
        if "question" in keys and "answer" in keys:
            found.append(("second", keys.index("answer")))
        if "second" in dict(found):
            found = [("first" if role == "text" else role, place) for role, place in found]
        roles = Counter(role for role, _ in found)
        texts = [roles[role] for role in ("text", "first", "second")]
        if not (any(texts) and (labels := roles["label"] + roles["rating"])):
            continue
        if labels > 1 or texts not in ([1, 0, 0], [0, 1, 1]):
            names = ", ".join(repr(header[place]) for _, place in found)
            raise SemdistError(f"{url}: it is not clear which of {names} to use. {REMEDY}")
        body = evened(url, [row for row in rows[at + 1 :] if row.cells != header], len(header))
        return _with_others(url, Layout(dict(found), header, body))
    return None


def _with_others(url: str, layout: Layout) -> Layout:
    """Find the split among the columns without a role, and refuse one that may have another."""
    places, header, rows = dict(layout.places), layout.header, layout.rows
    # "target" is also what a word in its sentence is called.
    target = places.get("label")
    in_doubt = (
        target is not None
        and column_key(header[target]) == "target"
        and 2 * sum(is_number(row.cells[target]) for row in rows) < len(rows)
    )
    for place, name in enumerate(header):
        if place in layout.places.values():
            continue
        cells = Counter(row.cells[place].lower() for row in rows)
        filled = len(rows) - cells[""]
        about = re.fullmatch(_ABOUT, key := column_key(name))
        splits = 2 * sum(cells[split] for split in SPLITS if split) > filled and len(cells) > 1
        if splits and "split" not in layout.places and (not about or cells["train"]):
            if (other := places.setdefault("split", place)) != place:
                raise SemdistError(
                    f"{url}: {header[other]!r} and {name!r} both say what to train on. Name the "
                    "one to use split."
                )
        elif about or not filled:
            continue
        elif "split" not in layout.places and re.fullmatch(_FLAG, key) and len(cells) == 2:
            raise SemdistError(
                f"{url}: {name!r} seems to say what to train on. Write train, dev or test in a "
                "column named split, or else name this one comment."
            )
        elif in_doubt and (2 * len(cells) <= filled or 2 * sum(map(is_number, cells)) > len(cells)):
            raise SemdistError(
                f"{url}: it is not clear whether 'target' or {name!r} holds the labels. Name "
                "that column label (or rating), and the other second if it is a text to read, or "
                "else comment."
            )
        elif "text" in places and 2 * sum(len(c.split()) >= _PROSE for c in cells) > len(rows):
            raise SemdistError(
                f"{url}: it is not clear whether {name!r} is to be read with "
                f"{header[places['text']]!r}. Name it second if so, or else comment."
            )
    return Layout(places, header, rows)


def guessed_layout(url: str, rows: list[Row]) -> Layout:
    """By what the columns hold: labels are numbers or repeat, and texts have spaces."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    titles = next((at for at, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
    rows = evened(url, rows[titles:], width)
    roles: dict[bool, list[int]] = {True: [], False: []}
    for place in range(width):
        if cells := [cell for row in rows if (cell := row.cells[place])]:
            numeric = 2 * sum(map(is_number, cells)) > len(cells)
            spaced = 2 * sum(" " in cell for cell in cells) > len(cells)
            roles[spaced or not (numeric or 2 * len(set(cells[1:])) <= len(cells))].append(place)
    texts, labels = roles[True], roles[False]
    wordy = all(any(" " in row.cells[place] for row in rows) for place in texts)
    if len(labels) != 1 or len(texts) not in (1, 2) or not wordy:
        raise SemdistError(f"{url}: it is not clear which columns hold what. {REMEDY}")
    first, *others = (row.cells[labels[0]].casefold() for row in rows)
    has_header = not is_number(first) and first not in others
    sides = ("text",) if len(texts) == 1 else ("first", "second")
    places = {**dict(zip(sides, texts, strict=True)), "unnamed": labels[0]}
    return Layout(places, [f"column {place + 1}" for place in range(width)], rows[has_header:])
