"""CSV and TSV files, as programs and spreadsheets save them."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from semdist.corpus.accounts import Tally
from semdist.corpus.passages import MAX_RECORD_CHARACTERS, Passage, record_lines
from semdist.corpus.rows import find_columns, lacks_column, passage
from semdist.errors import SemdistError

DELIMITERS = {"tsv": "\t", "csv": ",;|"}
_MAX_TITLE_ROWS = 10
_COLUMN_NAME = re.compile(r"([^\W\d][\w.:-]*( [\w.:-]+){0,2})?")


class Layout(NamedTuple):
    """skip: the rows before the first text, blank ones aside. names: the first row's fields."""

    delimiter: str
    skip: int
    names: list[str]
    columns: dict[str, int]


def find_layout(head: str, delimiters: str, text_column: str | int, sure: bool) -> Layout | None:
    """How the start of a file is laid out, if it is a table. `sure` says that it is one."""
    tables = {delimiter: _first_rows(head, delimiter) for delimiter in delimiters}
    if not any(tables.values()):
        return None
    if isinstance(text_column, str):
        headers = [
            (len(row) == 1, place, delimiter)
            for delimiter, rows in tables.items()
            for place, row in enumerate(rows[:_MAX_TITLE_ROWS])
            if "text" in find_columns(row, text_column)
            and (sure or _is_regular(rows[place:], delimiter))
            # Under a full row of its width, it is a cell that happens to hold the column's name.
            and not (place and 1 < len(row) == len(rows[0]) and all(map(str.strip, rows[0])))
        ]
        if headers:
            _, place, delimiter = min(headers, key=lambda header: header[:2])
            names = tables[delimiter][place]
            return Layout(delimiter, place + 1, names, find_columns(names, text_column))
    for delimiter, rows in sorted(tables.items(), key=lambda table: _unlikeliness(*table)):
        if sure or _is_regular(rows, delimiter):
            numbered = isinstance(text_column, int) and text_column <= len(rows[0])
            return Layout(delimiter, 0, rows[0], {"text": int(text_column) - 1} if numbered else {})
    return None


def _unlikeliness(delimiter: str, rows: list[list[str]]) -> tuple[float, int]:
    """The likeliest delimiter gives most rows one width, and is the rarest in prose."""
    even = sum(1 < len(row) == len(rows[0]) for row in rows) / max(len(rows), 1)
    return -round(even, 1), "\t|;,".index(delimiter)


def read_delimited(
    stream: TextIO, name: str, head: str, format: str, text_column: str | int, tally: Tally
) -> Iterator[Passage]:
    layout = find_layout(head, DELIMITERS[format], text_column, sure=True)
    if layout is None:
        return
    if "text" not in layout.columns:
        raise SemdistError(f"{name} is a table {lacks_column(layout.names, text_column)}.")
    width = len(layout.names)
    spaced = width > 1 and layout.names[1].startswith(" ")
    rows = split_rows(record_lines(stream, name), layout.delimiter, name, spaced)
    tally.drop("rows", "header", len(list(islice(rows, layout.skip))))
    for number, row in rows:
        if width == 1:
            row = [layout.delimiter.join(row)]
        if len(row) <= layout.columns["text"] or any(map(str.strip, row[width:])):
            tally.malformed(
                "rows", f"on line {number:,}, with {len(row)} fields for {width} columns"
            )
        elif layout.skip and row == layout.names:
            tally.drop("rows", "header")
        else:
            yield passage({role: row[at] for role, at in layout.columns.items() if at < len(row)})


def _first_rows(head: str, delimiter: str) -> list[list[str]]:
    lines = islice(io.StringIO(head, newline=None), 200)
    return [row for _, row in islice(split_rows(lines, delimiter, ""), 50)]


def _is_regular(rows: list[list[str]], delimiter: str) -> bool:
    """Whether rows have equally many fields, between tabs or under a line of column names."""
    # The head may end inside the last row.
    rows = rows[:-1] if len(rows) > 2 else rows
    if len(rows) < 2 or len(rows[0]) < 2:
        return False
    if sum(len(row) == len(rows[0]) for row in rows) <= 0.8 * len(rows):
        return False
    if delimiter == "\t":
        # Indented paragraphs and trailing tabs make no table.
        return sum(map(bool, rows[1])) > 1
    return bool(rows[0][1]) and all(_COLUMN_NAME.fullmatch(field) for field in rows[0])


def split_rows(
    lines: Iterator[str], delimiter: str, name: str, spaced: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, after its line number.

    Quotes count where they are well formed. Many files have bare ones, and there a row is its line.
    spaced: whether a space follows each delimiter.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    returned: deque[str] = deque()
    taken: list[str] = []
    number, read, reread = 1, 0, 0

    def take() -> Iterator[str]:
        size = 0
        while size <= MAX_RECORD_CHARACTERS:
            if not (line := returned.popleft() if returned else next(lines, "")):
                return
            taken.append(line)
            size += len(line)
            yield line

    while True:
        taken.clear()
        try:
            row = next(
                csv.reader(take(), delimiter=delimiter, skipinitialspace=spaced, strict=True), None
            )
        except csv.Error as error:
            if name and delimiter != "\t" and "end of data" in str(error) and taken[-1][-1] != "\n":
                raise SemdistError(
                    f"{name} ends inside the quotes that open on line {number:,}. If it is cut "
                    "short, fetch it again."
                ) from None
            row = None
        if not taken:
            return
        # Two bare quotes, rows apart, look like one field that holds those rows.
        tabbed = delimiter == "\t" and len(taken) > 1 and "\t" in "".join(row or ())
        if row is None or (tabbed and len({line.count("\t") for line in taken}) == 1):
            line, *others = taken
            returned.extendleft(reversed(others))
            del taken[1:]
            reread += sum(map(len, others))
            line = line.rstrip("\n")
            row = (
                line.split("\t")
                if delimiter == "\t"
                else next(csv.reader([line], delimiter=delimiter))
            )
        read += sum(map(len, taken))
        if reread > 20 * read + 2 * MAX_RECORD_CHARACTERS:
            raise SemdistError(f"{name}: its quotes do not pair up, as on line {number:,}.")
        if any(map(str.strip, row)):
            yield number, row
        number += len(taken)
