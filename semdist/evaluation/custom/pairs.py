"""A user's own table of rated pairs of words, phrases or sentences."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from semdist.composition.phrase import Text
from semdist.composition.relations import RELATIONS, TRANSITIVE
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import DataFile
from semdist.evaluation.rated import RatedPairs, Rating, gather
from semdist.files.cells import folded, is_number, mostly_numbers, resembles_number
from semdist.files.tables import Named, Table, column_key, read_table
from semdist.pipeline.tally import Tally

_TEXT = "(?:w|s|word|phrase|sent|sentence|text|item|term|stimulus)"
_PERSON = "(?:rater|participant|subject|subj|annotator|judge|worker)"
_ALIASES = {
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
_LETTER = re.compile(r"[^\W\d_]")
_IS_DEV = {"test": False, "dev": True, "development": True}
_PART_OF_SPEECH = re.compile(
    r"[nvajrs]|(?:nn|vb|jj|rb)\w?|noun|verb|adj|adjective|adv|adverb|propn", re.IGNORECASE
)
_TAGGED = re.compile(r"\S+[-_][nvajr]")
_OWN_SUBSETS = {"all", "dev", "ranks", "means", "humans", "fitted", "without_inferred"}
MAX_SUBSETS = 200


class _Columns(NamedTuple):
    """The index of each role's column. ratings: one column, or one for each rater."""

    first: int
    second: int
    ratings: list[int]
    rater: int | None
    relation: int | None
    split: int | None
    by: list[int]


@dataclass(frozen=True)
class OwnPairs(RatedPairs):
    """A user's rated pairs. A row has a pair and one rating, or a rating by each rater.

    Letter case and the order within a pair do not matter.
    The items' `attrs` name the columns that were read, and count the rows without a rating.
    """

    version: ClassVar[int] = 2

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        (file,) = files
        named = dict(file.named)
        metric = named.pop("metric", self.metric)
        table = read_table(file.url, file.data, named, _ALIASES, _is_header)
        if not table.rows:
            raise SemdistError(f"{file.url} has no row with two texts and a rating.")
        columns = _columns(table, named)
        # A template says exactly what the text is.
        if "{" not in str(named.get("first")):
            _remove_tags(table, [columns.first, columns.second])
        raters = [table.names[index] for index in columns.ratings]
        by_row = []
        numbers, subsets = table.numbers(columns.ratings), _subsets(table, columns.by)
        for (line, cells), values, subset in zip(table.rows, numbers, subsets, strict=True):
            try:
                by_row.append(_ratings(cells, columns, raters, values, subset))
            except SemdistError as error:
                raise SemdistError(f"{file.url}, line {line}: {error}") from None
        ratings = [rating for row in by_row for rating in row]
        if not ratings:
            raise SemdistError(f"{file.url} has no row with two texts and a rating.")
        pairs = {_caseless(r): r for r in sorted(ratings, key=lambda r: r[:2])}
        spelled = ((rating, pairs[_caseless(rating)]) for rating in ratings)
        items = gather(r._replace(first=pair.first, second=pair.second) for r, pair in spelled)
        if metric != self.metric:
            items["metric"] = metric
        roles = {
            role.removesuffix("s"): [" ".join(table.names[n].split()) for n in np.ravel(indices)]
            for role, indices in columns._asdict().items()
            if indices not in (None, [])
        }
        unrated = by_row.count([])
        items.attrs = {
            "columns": [*roles["first"], *roles["second"], *roles["rating"]],
            "roles": roles,
            "tally": Tally.of("rows", len(by_row) - unrated, no_rating=unrated),
        }
        if (size := self.tested(items).sum()) < 3:
            raise SemdistError(f"{file.url} has {size} pairs to test on; a correlation needs 3.")
        return items


def _caseless(rating: Rating) -> tuple[str, str]:
    return folded(rating.first), folded(rating.second)


def _is_header(roles: set[str], cells: list[str]) -> bool:
    # "first,second,5" is a rated pair.
    rated = any(map(is_number, cells))
    return "first" in roles and "second" in roles and ("rating" in roles or not rated)


def _columns(table: Table, named: Named) -> _Columns:
    """Find the columns by name or, where only one reading is possible, by what they hold."""
    roles = table.roles
    for side in "first", "second":
        if side in named and len(parts := roles[side]) > 1:
            name = " + ".join(table.names[index] for index in parts)
            roles[side] = [table.joined(parts, ["", *" " * (len(parts) - 1), ""], name)]
    keys, by = list(map(column_key, table.names)), roles.get("by", [])
    for role in {"rater", "relation", "split"}.difference(named):
        roles[role] += [index for index in by if re.fullmatch(_ALIASES[role], keys[index])]
    for side in {"first", "second"}.difference(named):
        # S1 and S2 may be two sentences, or two subjects.
        roles[side] = [index for index in roles[side] if not mostly_numbers(table.column(index))]
    others = [index for index in table.others() if not re.fullmatch(_COUNTER, keys[index])]
    numeric = [index for index in others if mostly_numbers(table.column(index))]
    if len(pair := roles["first"] + roles["second"]) < 2:
        texts = [index for index in others if index not in numeric]
        pair += [n for n in texts if not all(map(_PART_OF_SPEECH.fullmatch, table.column(n)))]
    # A column of dates or codes is no text.
    if len(pair) != 2 or not all(
        _LETTER.search("".join(table.column(index))) for index in pair if index in others
    ):
        doubt = table.unclear("hold the two texts", pair * (len(pair) > 2), "first", "second")
        raise SemdistError(f'{doubt} A text may span columns, as in first = "{{2}} {{3}}".')
    raters = [
        index
        for index in others
        if re.fullmatch(_ONE_RATER, keys[index])
        and index not in pair
        and any(map(resembles_number, table.column(index)))
    ]
    if "rating" in named:
        ratings = roles["rating"]
    elif len(raters) > 1:
        # Beside a score that is no mean, p1 and p2 need not be people.
        if any(not re.search("mean|average|avg", keys[index]) for index in roles["rating"]):
            raise table.unclear("hold the ratings", [*roles["rating"], *raters], "rating")
        ratings = raters
    else:
        ratings = roles["rating"] or numeric
        if len(ratings) != 1 or re.fullmatch(_NO_RATING, keys[ratings[0]]):
            raise table.unclear("holds the rating", ratings if len(ratings) > 1 else [], "rating")
    # Between single words a relation can only be a condition, such as "synonym".
    phrasal = any(len(text.split()) > 1 for index in pair for text in table.column(index))
    relation = table.one("relation") if phrasal else None
    if relation is not None and "relation" not in named and not _is_syntactic(table, relation):
        relation = None
    rater, split = table.one("rater"), table.one("split")
    return _Columns(pair[0], pair[1], ratings, rater, relation, split, by)


def _is_syntactic(table: Table, index: int) -> bool:
    """Whether a column has relations such as "verb-object", even misspelt, and not conditions."""
    known = [*RELATIONS[1:], TRANSITIVE]
    values = {cell.lower() for cell in table.column(index) if re.search("[-_ ]", cell)}
    return any(get_close_matches(value, known, cutoff=0.7) for value in values)


def _remove_tags(table: Table, pair: list[int]) -> None:
    """If every word ends in its part of speech, as in MEN's "sun-n", keep only the words."""
    if all(_TAGGED.fullmatch(cell) for index in pair for cell in table.column(index) if cell):
        for _, cells in table.rows:
            for index in set(pair):
                cells[index] = cells[index][:-2]


def _subsets(table: Table, by: list[int]) -> list[str]:
    """The name of each row's subset, which is empty without `by`."""
    values = ["/".join(cells[index] or "(blank)" for index in by) for _, cells in table.rows]
    spellings = {folded(value): value for value in sorted(values)}
    column = "/".join(table.names[index] for index in by)
    if len(spellings) > MAX_SUBSETS:
        raise SemdistError(
            f"{table.url}: `by` names {column}, which has {len(spellings):,} values, and the limit "
            f"is {MAX_SUBSETS}. Name a column of conditions."
        )
    names = (spellings[folded(value)] for value in values)
    return [f"{column}/{name}" if name in _OWN_SUBSETS else name for name in names]


def _ratings(
    cells: list[str], columns: _Columns, raters: list[str], values: np.ndarray, subset: str
) -> list[Rating]:
    """One row's ratings. raters, values: the name of each column of ratings, and its number."""
    cells = [" ".join(cell.split()) for cell in cells]

    def optional(index: int | None) -> str:
        return "" if index is None else cells[index]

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
    # A rater may skip a trial. Without raters, the pair itself would go missing.
    if np.isnan(values).all() and columns.rater is None:
        raise SemdistError(f"{first!r} and {second!r} have no rating. Add one, or delete the row.")
    if len(raters) == 1:
        raters = [optional(columns.rater)]
        if columns.rater is not None and not raters[0]:
            raise SemdistError("the rater is missing. Fill it in, or delete that column.")
    return [
        Rating(first, second, value, rater, relation, _IS_DEV[split], subset)
        for rater, value in zip(raters, values.tolist(), strict=True)
        if not np.isnan(value)
    ]


OWN_PAIRS = OwnPairs({})
