"""CSV files, TSV files and workbooks, as programs and spreadsheets save them."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TextIO

from semdist.corpus.fields import cells_of
from semdist.corpus.formats.opening import File
from semdist.corpus.formats.passages import Passage, record_lines
from semdist.corpus.formats.rows import find_columns, lacks_column, passage
from semdist.corpus.tally import FileTally
from semdist.errors import SemdistError
from semdist.files.cells import is_number
from semdist.files.layouts import SAMPLE_ROWS, likely_layouts, usual_width
from semdist.files.rows import Row, read_sheets, split_rows

DELIMITERS = {"tsv": "\t", "csv": ",;|"}
_COLUMN_NAME = re.compile(r"([^\W\d][\w.:-]*( [\w.:-]+){0,2})?")
_ROW_ID = re.compile(r"(?=\D*\d)[\w:-]+")


class Layout(NamedTuple):
    """skip: the rows before the first text, blank ones aside. names: the first row's fields."""

    delimiter: str
    skip: int
    names: list[str]
    columns: dict[str, int]
    lack: str = ""
    """If `columns` has no "text", the end of a message that says how to choose it."""


def find_layout(head: str, delimiters: str, text_column: str | int, sure: bool) -> Layout | None:
    """How the start of a file is laid out, if it is a table. `sure` says that it is one."""
    samples = {delimiter: _first_rows(head, delimiter) for delimiter in delimiters}
    return _layout(samples, text_column, sure)


def sheet_layouts(file: File, text_column: str | int) -> list[tuple[Layout, list[Row]]]:
    """The layout and the rows of each visible sheet of a workbook."""
    with file.seekable() as stream:
        stream.seek(0)
        sheets = read_sheets(file.name, stream.read(), repeat_merged=False).values()
    layouts = ((_layout({",": rows[:SAMPLE_ROWS]}, text_column, True), rows) for rows in sheets)
    return [(layout, rows) for layout, rows in layouts if layout]


def read_workbook(file: File, text_column: str | int, tally: FileTally) -> Iterator[Passage]:
    """Yield the rows of every sheet that has the text column."""
    for layout, rows in sheet_layouts(file, text_column):
        if "text" in layout.columns:
            yield from _passages(iter(rows), layout, tally)
        else:
            tally.drop("rows", "other_sheet", len(rows))


def read_delimited(
    stream: TextIO, name: str, head: str, format: str, text_column: str | int, tally: FileTally
) -> Iterator[Passage]:
    layout = find_layout(head, DELIMITERS[format], text_column, sure=True)
    if layout is None:
        return
    if "text" not in layout.columns:
        raise SemdistError(f"{name} is a table {layout.lack}.")
    spaced = len(layout.names) > 1 and layout.names[1].startswith(" ")
    rows = split_rows(record_lines(stream, name), layout.delimiter, name, spaced)
    yield from _passages(rows, layout, tally)


def _layout(samples: dict[str, list[Row]], text_column: str | int, sure: bool) -> Layout | None:
    def count_names(cells: list[str]) -> int:
        columns = find_columns(cells, text_column)
        return len(columns) if isinstance(text_column, str) and "text" in columns else 0

    for delimiter, sample, header in likely_layouts(samples, count_names):
        rows = [row.cells for row in sample[header:]]
        numbered = delimiter == "\t" and _are_numbered_texts(rows)
        if not (sure or numbered or _is_regular(rows, delimiter)):
            continue
        if header is not None:
            return Layout(delimiter, header + 1, rows[0], find_columns(rows[0], text_column))
        width = usual_width(sample)
        first = next((row for row in rows if len(row) == width and any(row[1:])), rows[0])
        if isinstance(text_column, int) and text_column <= len(first):
            return Layout(delimiter, 0, first, {"text": text_column - 1})
        if numbered:
            return Layout(delimiter, 0, first, {"id": 0, "text": 1})
        return Layout(delimiter, 0, first, {}, _lack(first, rows, text_column))
    return None


def _are_numbered_texts(rows: list[list[str]]) -> bool:
    """Whether rows are an id and a text, with no header, as in the Leipzig corpora."""
    fitting = [len(row) == 2 and bool(_ROW_ID.fullmatch(row[0])) for row in rows]
    several_words = sum(" " in row[-1].strip() for row in rows)
    return fitting[0] and sum(fitting) > 0.8 * len(rows) and 2 * several_words >= len(rows)


def _lack(first: list[str], rows: list[list[str]], text_column: str | int) -> str:
    """How to choose the text column. Naming a cell of data would lose its row, as the header."""
    sizes = [sum(len(row[n]) for row in rows if n < len(row)) for n in range(len(first))]
    longest = sizes.index(max(sizes))
    by_number = f"to a column's number, such as {longest + 1}"
    name = first[longest].strip()
    if (
        not name
        or not _COLUMN_NAME.fullmatch(name)
        or name[-1] == "."
        or any(map(is_number, first))
    ):
        return f"without a header that names `{text_column}` (set `text_column` {by_number})"
    return f"{lacks_column(first, text_column)[:-1]}; or, if that row is data, {by_number})"


def _passages(rows: Iterator[Row], layout: Layout, tally: FileTally) -> Iterator[Passage]:
    width = len(layout.names)
    # Without a header, the other columns have no names.
    others = [at for at in range(width) if layout.skip and at not in layout.columns.values()]
    names = [layout.names[at] for at in others]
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
            roles = {role: row[at] for role, at in layout.columns.items() if at < len(row)}
            yield passage(roles, cells_of(names, [row[at] for at in others if at < len(row)]))


def _first_rows(head: str, delimiter: str) -> list[Row]:
    lines = islice(io.StringIO(head, newline=None), 200)
    return list(islice(split_rows(lines, delimiter), SAMPLE_ROWS))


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
