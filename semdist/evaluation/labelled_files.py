"""A user's file of labelled texts: a table, or trees like those of the sentiment treebank."""

import re
from collections import Counter
from itertools import accumulate, takewhile

import pandas as pd

from semdist.corpus.tokenizer import Tokenizer
from semdist.corpus.trees import parse_tree
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, is_number, ungrouped
from semdist.evaluation.labelled_columns import REMEDY, SPLITS, guessed_layout, named_layout
from semdist.evaluation.labels import limit_names, missing_marks, read_labels
from semdist.evaluation.tables import MISSING, TITLE_ROWS, Row, column_key, read_table
from semdist.storage import decode

MAX_BYTES = 50 * 2**20
_START_BYTES = 2**20
_TOTAL = "(?:grand)?total|sum|mean|average|median|sd|count|n"
_ROOT = re.compile(r"\(\s*([^\s()]+)\s")
_BRANCHES = re.compile(r"\(\s*[^\sa-z()]+\s+\([^\sa-z()]+\s")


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
    table["label"] = read_labels(file.url, table, named)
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
        layout = named_layout(file.url, read_table(file.url, start, comments=False).rows)
    except SemdistError:
        # The cut may be to blame. If it is not, reading it all says the same.
        return
    if layout and (at := layout.places.get("label")) is not None:
        cells = {row.cells[at] for row in layout.rows[TITLE_ROWS:-TITLE_ROWS]}
        limit_names(file.url, [cell for cell in cells if cell.lower() not in MISSING])


def _read_rows(file: DataFile) -> tuple[pd.DataFrame, str | None]:
    """Also whether the labels' column is named a "label" or a "rating", if either."""
    rows, spaced = read_table(*file, comments=False)
    if spaced or not rows:
        raise SemdistError(f"{file.url} is neither a table nor labelled trees. {REMEDY}")
    places, header, rows = named_layout(file.url, rows) or guessed_layout(file.url, rows)
    sides = [places[role] for role in ("text", "first", "second") if role in places]
    named = next((role for role in ("label", "rating") if role in places), None)
    at = places[named or "unnamed"]
    missing = missing_marks(file.url, Counter(row.cells[at] for row in rows))
    labelled = [row for row in rows if row.cells[at] not in missing]
    examples = _trimmed(labelled, sides[0], at)
    limit_names(file.url, list({row.cells[at] for row in examples}))
    trees = 2 * sum(row.cells[sides[0]].startswith("(") for row in examples) > len(examples)
    kept = []
    for line, cells in examples:
        texts = [" ".join(cells[side].split()) for side in sides]
        label = " ".join(cells[at].split())
        split = cells[places["split"]].lower() if "split" in places else ""
        if split not in SPLITS:
            raise SemdistError(
                f"{file.url}, line {line}: the split is train, dev or test, not {split!r}."
            )
        if all(texts):
            kept.append(
                (*(texts if trees else map(_escaped, texts)), label, SPLITS[split], f"line {line}")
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
