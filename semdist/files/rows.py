"""Splitting a delimited text or a workbook into rows of cells."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from semdist.errors import SemdistError

MAX_RECORD_CHARACTERS = 20_000_000
WORKBOOK_STARTS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Row(NamedTuple):
    """The cells of a row, and the number of the line that it starts on."""

    line: int
    cells: list[str]


def read_sheets(url: str, data: bytes, repeat_merged: bool = True) -> dict[str, list[Row]]:
    """The rows of each visible sheet of a workbook, by name. Blank rows and sheets are left out.

    repeat_merged: whether a cell that is merged down several rows belongs to each of them.
    """
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

    def text(cell: object) -> str:
        if isinstance(cell, float):
            # With a fourth decimal, 1.125 cannot be taken for 1,125.
            return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell)).removesuffix(".0")
        return cell.value if isinstance(cell, CellError) else str(cell).strip()

    def rows(name: str) -> list[Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        grid = [list(map(text, cells)) for cells in values]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if repeat_merged else ():
            for cells in grid[top + 1 : bottom + 1]:
                cells[left : left + 1] = grid[top][left : left + 1]
        return [Row(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        return {name: found for name in shown if (found := rows(name))}
    except CalamineError as error:
        raise SemdistError(
            f"{url} is a workbook or an archive that cannot be read ({error}). Save its table "
            "as .xlsx or CSV, without a password."
        ) from None


def split_rows(
    lines: Iterator[str], delimiter: str, name: str = "", spaced: bool = False
) -> Iterator[Row]:
    """Yield each row that is not blank.

    Well-formed quotes are honoured. A row with a stray quote is read as a single line.
    name: the file's, for messages. A sample has none, and may end inside quotes.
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
        # Two stray quotes, rows apart, look like one field that holds those rows.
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
            yield Row(number, row)
        number += len(taken)
