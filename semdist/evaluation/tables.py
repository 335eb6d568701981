"""A small table of text, however it was saved."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from semdist.corpus.delimited import split_rows
from semdist.errors import SemdistError
from semdist.storage import decode

MISSING = {"", "na", "n/a", "nan", "null", "none", "-", ".", "#n/a"}
"""How a cell without a value is written, in lower case."""
TITLE_ROWS = 10
_SAMPLE_ROWS = 40


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    """spaced: whether spaces are what separates its cells."""

    rows: list[Row]
    spaced: bool


def read_table(url: str, data: bytes, comments: bool = True) -> Table:
    """The rows that are neither blank nor comments, with their cells stripped.

    Tabs, semicolons, bars, commas or else spaces separate the cells. comments: whether a row that
    starts with "# " is one.
    """
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise SemdistError(f"{url} is a workbook or an archive. Save its table as CSV.")
    text = re.sub(r"\r+\n|\r", "\n", decode(url, data))

    def split(delimiter: str, name: str = "") -> Iterator[Row]:
        lines = io.StringIO(text)
        if delimiter == " ":
            lines = io.StringIO(re.sub(r"(?m)^ +| +$", "", text.replace("\t", " ")))
        for line, cells in split_rows(lines, delimiter, name, spaced=True):
            if not (comments and delimiter.join(cells).startswith("# ")):
                yield Row(line, [cell.strip() for cell in cells])

    # Without a name nothing is refused: under a wrong mark, a closing quote may seem to open.
    fits = {mark: _fit(list(islice(split(mark), _SAMPLE_ROWS))) for mark in "\t;|,"}
    # No text holds tabs. Among the others, the comma, which may be a decimal one, loses a tie.
    best = "\t" if fits["\t"] else max(fits, key=fits.__getitem__)
    return Table(list(split(best if fits[best] else " ", url)), spaced=not fits[best])


def _fit(rows: list[Row]) -> float:
    """The share of rows with the commonest width; 0 unless most below any titles are split."""
    later = rows[len(rows) // 2 :]
    if 2 * sum(len(row.cells) > 1 for row in later) <= len(later):
        return 0
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values()) / len(rows)


def column_key(name: str) -> str:
    """A column's name in lower case, without spaces, punctuation or a scale such as "(1-7)"."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def find_roles(header: list[str], names: Mapping[str, str]) -> dict[str, list[int]]:
    """By role, the places of the columns whose `column_key` matches that role's pattern."""
    keys = list(map(column_key, header))
    return {
        role: [place for place, key in enumerate(keys) if re.fullmatch(pattern, key)]
        for role, pattern in names.items()
    }


def evened(url: str, rows: list[Row], width: int) -> list[Row]:
    """The rows with `width` cells each. Short ones are filled up, and long ones refused."""
    for line, cells in rows:
        if any(cells[width:]):
            raise SemdistError(
                f"{url}, line {line}: {len(cells)} cells stand in {width} columns. Put quotes "
                "around a text or number that holds the separator."
            )
    return [Row(line, cells[:width] + [""] * (width - len(cells))) for line, cells in rows]
