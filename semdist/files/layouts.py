"""Finding a table's delimiter and its header, from its first rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import NamedTuple

from semdist.errors import SemdistError
from semdist.files.cells import MISSING, mostly_numbers, resembles_number
from semdist.files.rows import Row

SAMPLE_ROWS = 50
"""How many rows show a table's layout."""
TITLE_ROWS = 10
"""A header is among this many first rows."""
_RAREST_IN_TEXT = "\t|;,"

CountNames = Callable[[list[str]], int]
"""How many of a row's cells name a wanted column, or 0 if the row is not the header."""


class Layout(NamedTuple):
    """One way to read a table: its delimiter, its first rows, and the header's index among them."""

    delimiter: str
    rows: list[Row]
    header: int | None


def likely_layouts(samples: Mapping[str, list[Row]], count_names: CountNames) -> list[Layout]:
    """The ways to read a table, the likeliest first. samples: its first rows, by delimiter.

    A header that names the wanted columns settles the delimiter. Without one, tabs win, since no
    text holds them, and then the delimiter that gives the most rows one width.
    """

    def evenness(delimiter: str) -> tuple[bool, float, int]:
        widths = [len(row.cells) for row in samples[delimiter]]
        usual, count = Counter(widths).most_common(1)[0]
        width = usual if usual > 1 and 2 * count > len(widths) else widths[0]
        share = widths.count(width) / len(widths) if width > 1 else 0
        tabbed = delimiter == "\t" and has_columns(samples[delimiter])
        return tabbed, round(share, 1), -_RAREST_IN_TEXT.find(delimiter)

    headed = [
        ((len(rows[at].cells) == 1, at), Layout(delimiter, rows, at))
        for delimiter, rows in samples.items()
        if (at := find_header(rows, count_names)) is not None
    ]
    delimiters = sorted(filter(samples.get, samples), key=evenness, reverse=True)
    return [
        *(layout for _, layout in sorted(headed, key=lambda ranked: ranked[0])),
        *(Layout(delimiter, samples[delimiter], None) for delimiter in delimiters),
    ]


def has_columns(rows: list[Row]) -> bool:
    """Whether most rows below any titles have several cells."""
    later = rows[len(rows) // 2 :]
    return 2 * sum(len(row.cells) > 1 for row in later) > len(later)


def find_header(rows: list[Row], count_names: CountNames) -> int | None:
    """The index of the first row that names the wanted columns. Those above it are titles."""
    for at, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        top = rows[0].cells
        # Under a full row of its width, a single name may be data that happens to spell it.
        may_be_data = at and 1 < len(cells) == len(top) and all(map(str.strip, top))
        if count_names(cells) >= (2 if may_be_data else 1):
            return at
    return None


def header_by_contents(url: str, rows: list[Row]) -> int | None:
    """The index of a header whose names are unknown: the one row with words above numbers.

    A table is refused if several rows could be that, or if it has no numbers and its first row
    looks unlike the rest.
    """
    width = usual_width(rows)
    columns = [[cells[n] for _, cells in rows if n < len(cells)] for n in range(width)]
    numeric = [n for n, cells in enumerate(columns) if mostly_numbers(cells[len(cells) // 2 :])]
    full = [row for row in rows[:TITLE_ROWS] if filled(row) >= min(width, 3)]

    def above_numbers(row: Row) -> list[str]:
        cells = (cell for n in numeric for cell in row.cells[n : n + 1])
        return [cell for cell in cells if cell.lower() not in MISSING]

    def is_new_among_repeats(cell: str, column: list[str]) -> bool:
        counts = Counter(map(str.casefold, column))
        return counts[cell.casefold()] == 1 and 2 * (len(counts) - 1) <= len(column)

    worded = takewhile(lambda row: not any(map(resembles_number, above_numbers(row))), full)
    headers = list(filter(above_numbers, worded))
    doubtful = headers[1:]
    if width > 1 and full and not numeric:
        doubtful = full[:1] if any(map(is_new_among_repeats, full[0].cells, columns)) else []
    if doubtful:
        line, cells = doubtful[0]
        raise SemdistError(
            f"{url}: it is not clear whether line {line} is the header. If it is, give each role "
            f'its column by name, as in {{ path = ..., ROLE = "{cells[-1][:40]}" }}. If it is '
            "data, give the table a header with the usual names."
        )
    return rows.index(headers[0]) if headers else None


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells, not counting rows of one cell if there are others."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (width > 1, widths[width]), default=0)


def filled(row: Row) -> int:
    """How many of a row's cells have a value."""
    return sum(cell.lower() not in MISSING for cell in row.cells)
