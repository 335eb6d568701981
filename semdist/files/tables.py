"""The reader of users' tables: a file's rows, and which of its columns has each role."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from semdist.errors import SemdistError, suggest
from semdist.files.access import decode
from semdist.files.cells import MISSING, is_number, number, ungrouped
from semdist.files.layouts import (
    SAMPLE_ROWS,
    CountNames,
    Layout,
    filled,
    find_header,
    has_columns,
    header_by_contents,
    likely_layouts,
    usual_width,
)
from semdist.files.rows import WORKBOOK_STARTS, Row, read_sheets, split_rows

Named = Mapping[str, Any]
"""What a user says of a table: its `sheet`, and by role a column or a list of columns.

A column is a name, a number from 1, a range "first:last", or a template of names or numbers,
such as "{adjective} {noun}" or "{4} {5}".
"""
_FIELD = re.compile(r"\{([^{}]+)\}")


@dataclass
class Table:
    """A user's table, as rows of one width. Columns are indexed from 0.

    names: the header's cells, or "column 1" and so on. titles: the rows above the header.
    roles: by role, the columns that the user named, or else those that have one of its aliases.
    used: the columns that the user named, in templates too.
    """

    url: str
    names: list[str]
    rows: list[Row]
    has_header: bool
    titles: list[Row]
    delimiter: str
    roles: dict[str, list[int]] = field(default_factory=dict)
    used: set[int] = field(default_factory=set)

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def numbers(self, indices: list[int]) -> np.ndarray:
        """These columns, which share one number format, as (rows, columns) with NaN for gaps."""
        written = [cells[index] for _, cells in self.rows for index in indices]
        values = np.full(len(written), np.nan)
        for position, cell in enumerate(ungrouped(written)):
            try:
                if cell.lower() not in MISSING:
                    values[position] = number(cell)
            except ValueError:
                row, column = divmod(position, len(indices))
                raise SemdistError(
                    f"{self.url}, line {self.rows[row].line}: {cell!r} under "
                    f"{self.names[indices[column]]} is not a number."
                ) from None
        return values.reshape(len(self.rows), len(indices))

    def joined(self, indices: list[int], between: list[str], name: str) -> int:
        """Add a column of texts: these columns' cells, with `between` around each. Its index."""
        for _, cells in self.rows:
            values = [cells[index] for index in indices]
            text = "".join(map("".join, zip(between, [*values, ""], strict=True)))
            # Half a phrase is a missing text, not a shorter one.
            cells.append(text if all(values) else "")
        self.names.append(name)
        self.used.update([*indices, len(self.names) - 1])
        return len(self.names) - 1

    def others(self) -> list[int]:
        """The columns that have no role, and are not empty."""
        free = set(range(len(self.names))).difference(self.used, *self.roles.values())
        return [n for n in sorted(free) if any(c.lower() not in MISSING for c in self.column(n))]

    def one(self, role: str) -> int | None:
        """The column of a role, if it has one. Several are refused."""
        if len(indices := self.roles[role]) > 1:
            raise self.unclear(f"holds the {role}", indices, role)
        return indices[0] if indices else None

    def unclear(self, question: str, indices: list[int], *roles: str) -> SemdistError:
        """The error that asks which of these columns (by default all) have these roles."""
        names = [repr(self.names[index][:40]) for index in indices or range(len(self.names))]
        among = ", ".join(names if len(names) <= 12 else [*names[:8], "...", *names[-3:]])
        keys = ", ".join(f"{role} = ..." for role in roles)
        return SemdistError(
            f"{self.url}: it is not clear which of {among} {question}. Say which, by name or "
            f"number, as in {{ path = ..., {keys} }}."
        )


def read_table(
    url: str,
    data: bytes,
    named: Named,
    aliases: Mapping[str, str],
    is_header: Callable[[set[str], list[str]], bool],
    prose: bool = False,
) -> Table:
    """Read delimited text or a workbook, and find the columns of each role.

    aliases: for every role, a pattern that the `column_key` of its usual names matches.
    is_header: whether a row is the header, given the roles whose aliases it has, and its cells.
    prose: whether cells are running text. Then a line that starts with "# " is no comment, and
    spaces separate nothing.
    """
    given = {
        role: columns if isinstance(columns, list) else [columns]
        for role, columns in named.items()
        if role != "sheet"
    }
    patterns = {role: re.compile(alias) for role, alias in aliases.items()}
    wanted = [
        column
        for columns in given.values()
        for column in columns
        if isinstance(column, str) and not _is_numbered(column)
    ]

    def aliased(cells: list[str]) -> dict[str, list[int]]:
        keys = list(enumerate(map(column_key, cells)))
        return {r: [n for n, key in keys if alias.fullmatch(key)] for r, alias in patterns.items()}

    def count_names(cells: list[str]) -> int:
        found = {role for role, indices in aliased(cells).items() if indices} - given.keys()
        if not wanted:
            # "score,goal,5" is data, also where the other roles have their columns by number.
            roles = found if any(map(is_number, cells)) else {*found, *given}
            return len(found) * is_header(roles, cells)
        parts = [p for column in wanted for p in _parts(column, cells) if isinstance(p, str)]
        return len(parts) + len(found) if all(_matches(part, cells) for part in parts) else 0

    def count_numbered(cells: list[str]) -> int:
        """How many of the columns that were given by number have a usual name for their role."""
        found = aliased(cells)
        count = sum(index + 1 in given[role] for role in given for index in found.get(role, ()))
        return 0 if any(map(is_number, cells)) else count

    delimiter, rows, header_row = read_rows(url, data, count_names, named.get("sheet"), prose)
    if header_row is None:
        header_row = find_header(rows, count_numbered)
    table = _table(url, Layout(delimiter, rows, header_row), bool(given))
    found, header = aliased(table.names), list(table.names)
    for role, columns in given.items():
        table.roles[role] = [n for column in columns for n in _resolve(table, header, column)]
    for role in aliases:
        table.roles.setdefault(role, [index for index in found[role] if index not in table.used])
    return table


def read_rows(
    url: str, data: bytes, count_names: CountNames, sheet: str | None = None, prose: bool = False
) -> Layout:
    """All rows that are not blank, with their cells stripped. A workbook's delimiter is "".

    Of several sheets, the one is read that is called `sheet`, or else has the wanted columns.
    """
    if data.startswith(WORKBOOK_STARTS):
        sheets = read_sheets(url, data)
        headers = {name: find_header(rows, count_names) for name, rows in sheets.items()}
        names = [sheet] if sheet else [n for n in sheets if headers[n] is not None] or list(sheets)
        if len(names) != 1 or names[0] not in sheets:
            raise SemdistError(
                f"{url}: say which sheet to read, as in {{ path = ..., sheet = ... }}. "
                f"{suggest('', sheets)}"
            )
        return Layout("", sheets[names[0]], headers[names[0]])
    if sheet:
        raise SemdistError(f"{url} is no workbook, so it has no sheets. Remove `sheet`.")
    text = re.sub(r"\r+\n|\r", "\n", decode(url, data))
    numbered = enumerate([] if prose else text.split("\n"), 1)
    comments = {number for number, line in numbered if line.lstrip(" ").startswith("# ")}

    def split(delimiter: str, name: str = "") -> Iterator[Row]:
        lines = re.sub(r"(?m)^ +| +$", "", text.replace("\t", " ")) if delimiter == " " else text
        width = 0
        for line, cells in split_rows(io.StringIO(lines), delimiter, name, spaced=True):
            if line not in comments:
                width = len(cells)
                yield Row(line, [cell.strip() for cell in cells])
            elif name and delimiter != " " and len(cells) == width and any(map(is_number, cells)):
                raise SemdistError(
                    f'{url}, line {line}: it starts with "# ", like a comment, but is a full row. '
                    "Delete it, or put quotes around its first cell."
                )

    samples = {mark: list(islice(split(mark), SAMPLE_ROWS)) for mark in "\t,;|"}
    for delimiter, sample, header in likely_layouts(samples, count_names):
        if header is not None or has_columns(sample):
            return Layout(delimiter, list(split(delimiter, url)), header)
    delimiter = "\t" if prose else " "
    return Layout(delimiter, rows := list(split(delimiter, url)), find_header(rows, count_names))


def column_key(name: str) -> str:
    """A column's name in lower case, without spaces, punctuation or a scale such as "(1-7)"."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", name.lower())


def _table(url: str, layout: Layout, is_named: bool) -> Table:
    """The rows under the header, without its repeats. Short rows are padded, long ones refused.

    is_named: whether the user says which columns to read.
    """
    delimiter, rows, header = layout
    if header is None:
        header = header_by_contents(url, rows)
    if header is None:
        # A row with two cells may be data that lacks a value, so it is not taken for a title.
        start = next((at for at, row in enumerate(rows) if filled(row) > 1), 0)
        titles, rows = rows[:start], rows[start:]
        names = [f"column {index + 1}" for index in range(usual_width(rows))]
    else:
        titles, names = rows[:header], rows[header].cells
        rows = [row for row in rows[header + 1 :] if row.cells != names]
        numbered = {c[0] for _, c in rows if len(c) == len(names) + 1 and c[0].isdigit()}
        # R's write.table numbers the rows, and gives that column no cell in the header.
        if delimiter != "," and len(numbered) == len(rows) and any(c[-1] for _, c in rows):
            names = ["", *names]
        if len(names) == 1:
            rows = [Row(line, [delimiter.join(cells)]) for line, cells in rows]
    # A name such as HyperLex's "SCORES.." says that the last column runs on to the row's end.
    if header is not None and names[-1].endswith(("..", "…")):
        last = len(names) - 1
        rows = [Row(line, [*c[:last], " ".join(c[last:])]) for line, c in rows]
    # No text holds a tab, so further cells have moved no numbered column. STS has notes there.
    if is_named and header is None and delimiter == "\t":
        rows = [Row(line, cells[: len(names)]) for line, cells in rows]
    rows = [_padded(url, row, len(names)) for row in rows]
    return Table(url, names, rows, header is not None, titles, delimiter)


def _padded(url: str, row: Row, width: int) -> Row:
    line, cells = row
    if any(cells[width:]):
        raise SemdistError(
            f"{url}, line {line}: {len(cells)} cells stand in {width} columns. Put quotes "
            "around a text or number that holds the separator."
        )
    return Row(line, cells[:width] + [""] * (width - len(cells)))


def _matches(name: str, header: list[str]) -> list[int]:
    """The columns of exactly this name, or else of this name but for case and punctuation."""
    exact = [index for index, cell in enumerate(header) if cell == name]
    if exact or not (key := column_key(name)):
        return exact
    return [index for index, cell in enumerate(header) if column_key(cell) == key]


def _is_numbered(column: str) -> bool:
    """Whether it is a template or range of numbers alone, which needs no header."""
    return all(isinstance(part, int) for part in _parts(column, []))


def _parts(column: str, header: list[str]) -> list[str | int]:
    """The columns in a template, the two ends of a range, or else the one name."""
    if column in header or not (_FIELD.search(column) or ":" in column):
        return [column]
    parts = _FIELD.findall(column) or column.split(":", 1)
    return [int(part) if part.isdecimal() and part not in header else part for part in parts]


def _resolve(table: Table, header: list[str], column: str | int) -> list[int]:
    """The columns that the user named. A template's texts are added to the table as a new one."""

    def index_of(name: str | int) -> int:
        if isinstance(name, int):
            if not 1 <= name <= len(header):
                raise SemdistError(f"{table.url} has columns 1 to {len(header)}, and no {name}.")
            return name - 1
        if len(indices := _matches(name, header)) > 1:
            raise SemdistError(f"{table.url} has {len(indices)} columns {name!r}. Give a number.")
        if not indices:
            raise SemdistError(f"{table.url} has no column {name!r}. {suggest(name, header[:50])}")
        return indices[0]

    indices = [
        index_of(name) for name in ([column] if isinstance(column, int) else _parts(column, header))
    ]
    if isinstance(column, int) or column in header or not _FIELD.search(column):
        indices = list(range(min(indices), max(indices) + 1))
        table.used.update(indices)
        return indices
    return [table.joined(indices, _FIELD.split(column)[::2], column)]
