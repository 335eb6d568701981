"""A user's file of labelled texts: a table, or trees like those of the sentiment treebank."""

import re
from collections import Counter
from itertools import accumulate

import pandas as pd

from semdist.corpus.tokenizer import Tokenizer
from semdist.corpus.trees import parse_tree
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, is_number, number
from semdist.evaluation.tables import MISSING, TITLE_ROWS, Row, column_key, evened, read_table
from semdist.storage import decode

MAX_BYTES = 50 * 2**20
MAX_CLASSES = 1000
# In a column whose name does not tell, more whole numbers than this are ratings.
_SCALE = 20
# Among this share of numbers, any other label is a slip.
_NUMERIC = 0.8
_TEXT = "(?:text|sentence|sent|phrase|tree|question)"
# Matched against `column_key`.
_NAMES = {
    "text": _TEXT,
    "first": rf"first{_TEXT}?|{_TEXT}[1a]|premise",
    "second": rf"second{_TEXT}?|{_TEXT}[2b]|hypothesis",
    "label": "(?:gold)?(?:label|class|category|sentiment|target)",
    "rating": "(?:mean|gold|similarity|relatedness|rating|score)+",
    "split": "split",
}
_SPLITS = {
    **dict.fromkeys(("", "train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation", "trial"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_ROOT = re.compile(r"\(\s*([^\s()]+)\s")
_REMEDY = "Name its columns text (or first and second) and label (or rating)."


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
    else:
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


def _read_rows(file: DataFile) -> tuple[pd.DataFrame, str | None]:
    """Also whether the labels' column is named a "label" or a "rating", if either."""
    rows, spaced = read_table(*file, comments=False)
    if spaced or not rows:
        raise SemdistError(f"{file.url} is neither a table nor labelled trees. {_REMEDY}")
    columns, rows = _named(file.url, rows) or _unnamed(file.url, rows)
    sides = [columns[role] for role in ("text", "first", "second") if role in columns]
    named = next((role for role in ("label", "rating") if role in columns), None)
    kept, dropped, at = [], Counter[str](), columns[named or "unnamed"]
    # "none" is often a class, and so is "-" beside "+".
    missing = MISSING - {"none", "-" if any(row.cells[at] == "+" for row in rows) else "none"}
    trees = 2 * sum(row.cells[sides[0]].startswith("(") for row in rows) > len(rows)
    for line, cells in rows:
        texts = [" ".join(cells[side].split()) for side in sides]
        label = " ".join(cells[at].split())
        split = cells[columns["split"]].lower() if "split" in columns else ""
        if split not in _SPLITS:
            raise SemdistError(
                f"{file.url}, line {line}: the split is train, dev or test, not {split!r}."
            )
        if label.lower() in missing:
            dropped["no_label"] += 1
        elif not all(texts):
            dropped["no_words"] += 1
        else:
            kept.append(
                (*(texts if trees else map(_escaped, texts)), label, _SPLITS[split], f"line {line}")
            )
    if not kept:
        raise SemdistError(f"{file.url} has no row with a text and a label.")
    table = pd.DataFrame(
        kept, columns=[*("first", "second")[: len(sides)], "label", "split", "place"]
    )
    table.attrs["dropped"] = dict(dropped)
    return table, named


def _escaped(text: str) -> str:
    """Among plain texts, one that only starts like a tree is plain too: "((SPOILERS)) dull"."""
    try:
        parse_tree(text, Tokenizer())
    except SemdistError:
        return text.replace("(", "-LRB-", 1)
    return text


def _named(url: str, rows: list[Row]) -> tuple[dict[str, int], list[Row]] | None:
    """Each role's column and the rows under the header, if a header names texts and labels."""
    for at, (_, header) in enumerate(rows[:TITLE_ROWS]):
        found = [
            (role, place)
            for place, name in enumerate(header)
            for role, pattern in _NAMES.items()
            if re.fullmatch(pattern, column_key(name))
        ]
        roles = Counter(role for role, _ in found)
        texts = [roles[role] for role in ("text", "first", "second")]
        if not (any(texts) and (labels := roles["label"] + roles["rating"])):
            continue
        if labels > 1 or texts not in ([1, 0, 0], [0, 1, 1]):
            names = ", ".join(repr(header[place]) for _, place in found)
            raise SemdistError(f"{url}: it is not clear which of {names} to use. {_REMEDY}")
        body = [row for row in rows[at + 1 :] if row.cells != header]
        return dict(found), evened(url, body, len(header))
    return None


def _unnamed(url: str, rows: list[Row]) -> tuple[dict[str, int], list[Row]]:
    """The same by what the columns hold: labels are numbers or repeat, and texts have spaces."""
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
    return {**dict(zip(sides, texts, strict=True)), "unnamed": labels[0]}, rows[has_header:]


def _labels(url: str, table: pd.DataFrame, named: str | None) -> "pd.Series":
    """Floats for ratings. Classes are integers, or else strings in their commonest letter case."""
    cells = table["label"]
    numeric = cells.map(is_number).astype(bool)
    if numeric.all():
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
        spellings = {label.casefold(): label for label, _ in Counter(cells).most_common()[::-1]}
        labels = cells.str.casefold().map(spellings)
    if (size := labels.nunique()) > MAX_CLASSES:
        raise SemdistError(
            f"{url} has {size:,} different labels, and a task may have {MAX_CLASSES:,} classes. "
            "For numbers on a scale, name the column rating."
        )
    return labels
