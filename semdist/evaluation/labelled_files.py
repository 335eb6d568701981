"""A user's file of labelled texts: a table, or trees like those of the sentiment treebank."""

import re
from collections import Counter
from itertools import accumulate, takewhile
from typing import NamedTuple

import pandas as pd

from semdist.corpus.tokenizer import Tokenizer
from semdist.corpus.trees import parse_tree
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, is_number, may_be_grouped, number, ungrouped
from semdist.evaluation.tables import MISSING, TITLE_ROWS, Row, column_key, evened, read_table
from semdist.storage import decode

MAX_BYTES = 50 * 2**20
MAX_CLASSES = 1000
_START_BYTES = 2**20
# In a column whose name does not tell, more whole numbers than this are ratings.
_SCALE = 20
# Among this share of numbers, any other label is a slip.
_NUMERIC = 0.8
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
_TOTAL = "(?:grand)?total|sum|mean|average|median|sd|count|n"
# A cell of this many words is running text.
_PROSE = 4
_SPLITS = {
    **dict.fromkeys(("", "train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "trial"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ROOT = re.compile(r"\(\s*([^\s()]+)\s")
_BRANCHES = re.compile(r"\(\s*[^\sa-z()]+\s+\([^\sa-z()]+\s")
_REMEDY = "Name its columns text (or first and second) and label (or rating)."


class _Layout(NamedTuple):
    """places: by role, its column. header: the columns' names. rows: those under the header."""

    places: dict[str, int]
    header: list[str]
    rows: list[Row]


def read_labelled(file: DataFile) -> pd.DataFrame:
    """As `Supervised.examples` returns it. Without a `split` column, all is for training."""
    if len(file.data) > MAX_BYTES:
        raise SemdistError(
            f"{file.url} has {len(file.data) / 2**20:,.0f} MiB, and a task may have "
            f"{MAX_BYTES // 2**20}. Train on a sample of it."
        )
    named: str | None
    if (
        re.match(rb"(\xef\xbb\xbf)?\s*\(\s*[^\s()]+\s", file.data)
        and file.data.rstrip()[-1:] == b")"
    ):
        table, named = read_trees(file, "train"), "label"
        # By itself, "(+1 good)" would pass for plain text.
        flat = table["first"].str.count(r"\(") == 1
        table.loc[flat, "first"] = "(" + table["label"] + " " + table["first"] + ")"
        table.attrs["columns"] = {}
    else:
        _limit_first_classes(file)
        table, named = _read_rows(file)
    table["label"] = _labels(file.url, table, named)
    return table


def read_trees(file: DataFile, split: str) -> pd.DataFrame:
    """Trees of one line or several, each with its root's label, as it is written."""
    lines = re.split(r"\r*\n|\r", decode(file.url, file.data))
    depths = accumulate(line.count("(") - line.count(")") for line in lines)
    rows, start = [], 0
    for end, depth in enumerate(depths, 1):
        if depth > 0 and end < len(lines):
            continue
        if tree := " ".join(line.strip() for line in lines[start:end]).strip():
            if depth or not (root := _ROOT.match(tree)):
                raise SemdistError(
                    f"{file.url}, line {start + 1}: expected a labelled tree whose brackets pair "
                    "up, like (3 (2 a) (3 gem))."
                )
            rows.append((tree, root[1], split, f"line {start + 1}"))
        start = end
    table = pd.DataFrame(rows, columns=["first", "label", "split", "place"])
    table.attrs["phrases"] = True
    return table


def _limit_first_classes(file: DataFile) -> None:
    """A large table takes long to read, and its start mostly shows if it has too many classes."""
    if len(file.data) <= _START_BYTES:
        return
    start = file.data[: file.data.rfind(b"\n", 0, _START_BYTES) + 1]
    try:
        layout = _named(file.url, read_table(file.url, start, comments=False).rows)
    except SemdistError:
        # The cut may be to blame. If it is not, reading it all says the same.
        return
    if layout and (at := layout.places.get("label")) is not None:
        cells = {row.cells[at] for row in layout.rows[TITLE_ROWS:-TITLE_ROWS]}
        _limit_names(file.url, [cell for cell in cells if cell.lower() not in MISSING])


def _read_rows(file: DataFile) -> tuple[pd.DataFrame, str | None]:
    """Also whether the labels' column is named a "label" or a "rating", if either."""
    rows, spaced = read_table(*file, comments=False)
    if spaced or not rows:
        raise SemdistError(f"{file.url} is neither a table nor labelled trees. {_REMEDY}")
    places, header, rows = _named(file.url, rows) or _unnamed(file.url, rows)
    sides = [places[role] for role in ("text", "first", "second") if role in places]
    named = next((role for role in ("label", "rating") if role in places), None)
    at = places[named or "unnamed"]
    missing = _missing(file.url, Counter(row.cells[at] for row in rows))
    labelled = [row for row in rows if row.cells[at] not in missing]
    examples = _trimmed(labelled, sides[0], at)
    _limit_names(file.url, list({row.cells[at] for row in examples}))
    trees = 2 * sum(row.cells[sides[0]].startswith("(") for row in examples) > len(examples)
    kept = []
    for line, cells in examples:
        texts = [" ".join(cells[side].split()) for side in sides]
        label = " ".join(cells[at].split())
        split = cells[places["split"]].lower() if "split" in places else ""
        if split not in _SPLITS:
            raise SemdistError(
                f"{file.url}, line {line}: the split is train, dev or test, not {split!r}."
            )
        if all(texts):
            kept.append(
                (*(texts if trees else map(_escaped, texts)), label, _SPLITS[split], f"line {line}")
            )
    if not kept:
        raise SemdistError(f"{file.url} has no row with a text and a label.")
    table = pd.DataFrame(
        kept, columns=[*("first", "second")[: len(sides)], "label", "split", "place"]
    )
    dropped = {
        "no_label": len(rows) - len(labelled),
        "heading_or_total": len(labelled) - len(examples),
        "no_words": len(examples) - len(kept),
    }
    table.attrs["dropped"] = {reason: count for reason, count in dropped.items() if count}
    table.attrs["columns"] = {
        "label" if role == "unnamed" else role: header[place] for role, place in places.items()
    }
    return table, named


def _missing(url: str, labels: Counter[str]) -> set[str]:
    """The cells of the labels' column that stand for no label."""
    # "none" is often a class, and so is "-" beside "+".
    marks = MISSING - {"none", "-" if "+" in labels else "none"}
    missing = {label for label in labels if label.lower() in marks}
    names = [label for label in labels if label not in missing and not is_number(label)]
    for label in sorted(label for label in missing if label.lower() in ("na", "null")):
        # A program writes its mark in one way, whatever the letter case of the classes.
        case = label.isupper(), label.islower()
        if all((name.isupper(), name.islower()) != case for name in names):
            continue
        rare = 2 * labels[label] < min(labels[name] for name in names)
        if rare or (label.isupper() and any(len(name) != len(label) for name in names)):
            raise SemdistError(
                f"{url}: {label!r} may be a class, or mean that a label is missing. Give the "
                "class another name, or empty those cells."
            )
        missing.remove(label)
    return missing


def _trimmed(rows: list[Row], text: int, label: int) -> list[Row]:
    """Without further headings at the top and totals at the foot, whose labels fit no others."""
    counts = Counter(row.cells[label].casefold() for row in rows)
    numbers = {
        c for c, plain in zip(counts, ungrouped(list(counts)), strict=True) if is_number(plain)
    }
    numeric = 2 * sum(counts[cell] for cell in numbers) > len(rows)

    def is_odd(row: Row) -> bool:
        cell = row.cells[label].casefold()
        return counts[cell] == 1 and not (numeric and cell in numbers)

    def is_total(row: Row) -> bool:
        if row.cells[label] not in numbers:
            return False
        # Among single words, "total" is one more.
        return is_odd(row) or bool(
            re.fullmatch(_TOTAL, column_key(row.cells[text]))
            and 2 * sum(" " in other.cells[text] for other in rows) > len(rows)
        )

    end = len(rows) - len(list(takewhile(is_total, rows[: -TITLE_ROWS - 1 : -1])))
    start = len(list(takewhile(is_odd, rows[:TITLE_ROWS])))
    # Where other classes have one example too, so may the first row's.
    if start and (start >= end or (not numeric and any(map(is_odd, rows[start:end])))):
        start = 0
    return rows[start:end]


def _escaped(text: str) -> str:
    """Among plain texts, one that only starts like a tree is plain too: "((SPOILERS)) dull"."""
    if not text.startswith("(") or _BRANCHES.match(text):
        return text
    try:
        parse_tree(text, Tokenizer())
    except SemdistError:
        return text.replace("(", "-LRB-", 1)
    return text


def _named(url: str, rows: list[Row]) -> _Layout | None:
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
            raise SemdistError(f"{url}: it is not clear which of {names} to use. {_REMEDY}")
        body = evened(url, [row for row in rows[at + 1 :] if row.cells != header], len(header))
        return _with_others(url, _Layout(dict(found), header, body))
    return None


def _with_others(url: str, layout: _Layout) -> _Layout:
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
        splits = 2 * sum(cells[split] for split in _SPLITS if split) > filled and len(cells) > 1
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
    return _Layout(places, header, rows)


def _unnamed(url: str, rows: list[Row]) -> _Layout:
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
        raise SemdistError(f"{url}: it is not clear which columns hold what. {_REMEDY}")
    first, *others = (row.cells[labels[0]].casefold() for row in rows)
    has_header = not is_number(first) and first not in others
    sides = ("text",) if len(texts) == 1 else ("first", "second")
    places = {**dict(zip(sides, texts, strict=True)), "unnamed": labels[0]}
    return _Layout(places, [f"column {place + 1}" for place in range(width)], rows[has_header:])


def _labels(url: str, table: pd.DataFrame, named: str | None) -> "pd.Series":
    """Floats for ratings. Classes are integers, or else strings in their commonest letter case."""
    written = table["label"].unique().tolist()
    cells = table["label"].map(dict(zip(written, plain := ungrouped(written), strict=True)))
    numeric = cells.isin(list(filter(is_number, plain)))
    if numeric.all():
        if may_be_grouped(plain, ","):
            label, place = table[cells.str.contains(",")].iloc[0][["label", "place"]]
            raise SemdistError(
                f"{url}, {place}: the comma in {label!r} may part thousands or decimals. Save the "
                "numbers without thousands separators, and with decimal points."
            )
        values = cells.map(number).astype(float)
        many = named is None and values.nunique() > _SCALE
        if named == "rating" or many or (values % 1).any() or values.abs().max() > 2**53:
            return values
        labels = values.astype(int)
    elif named == "rating" or numeric.mean() > _NUMERIC:
        label, place = table[~numeric].iloc[0][["label", "place"]]
        raise SemdistError(
            f"{url}, {place}: {label!r} is not a number. Mend it, or give every class a name."
        )
    else:
        cells = table["label"]
        spellings = {label.casefold(): label for label, _ in Counter(cells).most_common()[::-1]}
        labels = cells.str.casefold().map(spellings)
    _limit_classes(url, set(map(str, labels.unique())))
    return labels


def _limit_names(url: str, labels: list[str]) -> None:
    """Numbers do not count, since they may be ratings."""
    _limit_classes(url, {label for label in ungrouped(labels) if not is_number(label)})


def _limit_classes(url: str, labels: set[str]) -> None:
    if (size := len({" ".join(label.casefold().split()) for label in labels})) > MAX_CLASSES:
        raise SemdistError(
            f"{url} has at least {size:,} different labels, and a task may have {MAX_CLASSES:,} "
            "classes. For numbers on a scale, name the column rating."
        )
