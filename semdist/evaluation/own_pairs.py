"""A user's own table of rated pairs of words, phrases or sentences."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from semdist.composition.text import Text
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile, is_number, number, ungrouped_rows
from semdist.evaluation.rated import RatedPairs, Rating, gather
from semdist.evaluation.tables import (
    MISSING,
    TITLE_ROWS,
    Row,
    column_key,
    evened,
    find_roles,
    read_table,
)

_TEXT = "(?:w|s|word|phrase|sent|sentence|text|item|term|stimulus)"
_PERSON = "(?:rater|participant|subject|subj|annotator|judge|worker)"
_NAMES = {
    "first": rf"first{_TEXT}?|{_TEXT}[1a]|prime|cue",
    "second": rf"second{_TEXT}?|{_TEXT}[2b]|target",
    "rating": r"(?:mean|average|avg|human|gold|similarity|sim|relatedness|rating|score)+",
    "rater": rf"{_PERSON}(?:id|no|nr|number)?",
    "relation": "relation",
    "split": "split",
}
_ONE_RATER = rf"(?:{_PERSON}|rating|r|p|s)\d+"
_COUNTER = r"|(?:item|pair|row|trial)?(?:id|no|nr|number|index)?"
_NO_RATING = r"(?:mean|log|z)?(?:rt|.*time|.*latency|.*freq.*|sd|std.*|se|n|count|.*length)(?:ms)?"
_IS_DEV = {"test": False, "dev": True, "development": True}
_REMEDY = "Name its columns first, second and rating."


class _Columns(NamedTuple):
    """ratings: the place of each column of ratings, and the rater that its name gives, if any."""

    first: int
    second: int
    ratings: dict[int, str]
    rater: int | None
    relation: int | None
    split: int | None


@dataclass(frozen=True)
class OwnPairs(RatedPairs):
    """A row is a pair and one rating, or a rating by each rater. A pair has no order and no case.

    The items' `attrs` name the columns that were read, and count the rows without a rating.
    """

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        (file,) = files
        header, rows = _table(file)
        columns = _columns(file.url, header, rows)
        given = []
        for line, cells in ungrouped_rows(rows, columns.ratings):
            try:
                given.append(_ratings(cells, columns))
            except SemdistError as error:
                raise SemdistError(f"{file.url}, line {line}: {error}") from None
        ratings = [rating for own in given for rating in own]
        pairs = {_caseless(r): r for r in sorted(ratings, key=lambda r: r[:2])}
        if not ratings:
            raise SemdistError(f"{file.url} has no row with two texts and a rating.")
        spelled = ((rating, pairs[_caseless(rating)]) for rating in ratings)
        items = gather(r._replace(first=pair.first, second=pair.second) for r, pair in spelled)
        taken = columns.first, columns.second, *columns.ratings
        items.attrs = {
            "columns": [header[place] if header else f"column {place + 1}" for place in taken],
            "account": {
                "read": len(given),
                "kept": len(given) - given.count([]),
                "dropped.no_rating": given.count([]),
            },
        }
        if (size := self.tested(items).sum()) < 3:
            raise SemdistError(f"{file.url} has {size} pairs to test on; a correlation needs 3.")
        return items


def _caseless(rating: Rating) -> tuple[str, str]:
    return rating.first.casefold(), rating.second.casefold()


def _table(file: DataFile) -> tuple[list[str], list[Row]]:
    """The header, which is empty if there is none, and the rows under it, all of one width."""
    table = read_table(*file).rows
    rows = [Row(line, [" ".join(cell.split()) for cell in cells]) for line, cells in table]
    if _named_header(rows) is None and not any(_is_rated(row.cells) for row in rows):
        raise SemdistError(f"{file.url} has no row with two texts and a rating.")
    start, header = _start(rows)
    body = [row for row in rows[start:] if row.cells != header]
    width = len(header) or Counter(len(row.cells) for row in body).most_common(1)[0][0]
    return header, evened(file.url, body, width)


def _is_rated(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 2 and any(map(is_number, cells))


def _named_header(rows: list[Row]) -> int | None:
    for at, (_, cells) in enumerate(rows[:TITLE_ROWS]):
        roles = find_roles(cells, _NAMES)
        # "first,second,5" is a rated pair.
        if roles["first"] and roles["second"] and (roles["rating"] or not _is_rated(cells)):
            return at
    return None


def _start(rows: list[Row]) -> tuple[int, list[str]]:
    """Where the ratings start, below any titles, and the header above them."""
    if (named := _named_header(rows)) is not None:
        return named + 1, rows[named].cells
    rated = next((at for at, row in enumerate(rows) if _is_rated(row.cells)), len(rows))
    filled = [sum(cell.lower() not in MISSING for cell in row.cells) for row in rows[:rated]]
    if full := [at for at, cells in enumerate(filled) if cells > 2]:
        return full[-1] + 1, rows[full[-1]].cells
    # A row with two cells may be a pair that lacks its rating, so it is not taken for a title.
    return next((at for at, cells in enumerate(filled) if cells > 1), rated), []


def _columns(url: str, header: list[str], rows: list[Row]) -> _Columns:
    """By their names or, where only one reading is possible, by what they hold."""
    if not rows:
        raise SemdistError(f"{url} has no row with two texts and a rating.")
    header = header or [f"column {place + 1}" for place in range(len(rows[0].cells))]
    filled = [
        [cell for row in rows if (cell := row.cells[place]).lower() not in MISSING]
        for place in range(len(header))
    ]
    numeric = [2 * sum(map(is_number, cells)) > len(cells) for cells in filled]
    roles = find_roles(header, _NAMES)
    # S1 and S2 may be two sentences, or two subjects.
    pair = [place for place in roles["first"] + roles["second"] if not numeric[place]]
    named = {*pair, *(p for role in ("rating", "rater", "relation", "split") for p in roles[role])}
    others = [
        place
        for place, name in enumerate(header)
        if filled[place] and place not in named and not re.fullmatch(_COUNTER, column_key(name))
    ]
    numbers = [
        p for p in others if numeric[p] and not re.fullmatch(_NO_RATING, column_key(header[p]))
    ]

    def refuse(what: str, places: list[int]) -> SemdistError:
        among = ", ".join(repr(header[place]) for place in places or range(len(header)))
        return SemdistError(f"{url}: it is not clear which of {among} {what}. {_REMEDY}")

    if len(pair) < 2:
        pair += [place for place in others if not numeric[place]]
    if len(pair) != 2:
        raise refuse("hold the two texts", pair if len(pair) > 2 else [])
    ratings = {p: header[p] for p in numbers if re.fullmatch(_ONE_RATER, column_key(header[p]))}
    if len(ratings) < 2:
        if len(places := roles["rating"] or numbers) != 1:
            raise refuse("holds the rating", places)
        ratings = {places[0]: ""}
    rater, relation, split = (next(iter(roles[r]), None) for r in ("rater", "relation", "split"))
    if not any(" " in text for place in pair for text in filled[place]):
        # Between single words it can only be a condition, such as "synonym".
        relation = None
    return _Columns(pair[0], pair[1], ratings, rater, relation, split)


def _ratings(cells: list[str], columns: _Columns) -> list[Rating]:
    def optional(place: int | None) -> str:
        return "" if place is None else cells[place]

    first, second = sorted([cells[columns.first], cells[columns.second]], key=str.casefold)
    if not first:
        raise SemdistError("a text is missing. Fill it in, or delete the row.")
    relation = optional(columns.relation).lower() or None
    try:
        for text in first, second:
            Text(text.split(), relation)
    except SemdistError as error:
        raise SemdistError(f"{error} If `relation` means something else, rename it.") from None
    if (split := optional(columns.split).lower() or "test") not in _IS_DEV:
        raise SemdistError(f"the split is 'test' or 'dev', not {split!r}.")
    given = {place: cells[place] for place in columns.ratings}
    given = {place: cell for place, cell in given.items() if cell.lower() not in MISSING}
    # A rater may skip a trial. Without raters, the pair itself would go missing.
    if not given and columns.rater is None:
        raise SemdistError(f"{first!r} and {second!r} have no rating. Add one, or delete the row.")
    for cell in given.values():
        if not is_number(cell):
            raise SemdistError(f"the rating {cell!r} is not a number.")
    raters = {place: columns.ratings[place] or optional(columns.rater) for place in given}
    return [
        Rating(first, second, number(cell), raters[place], relation, _IS_DEV[split])
        for place, cell in given.items()
    ]


OWN_PAIRS = OwnPairs({})
