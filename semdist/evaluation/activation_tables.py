"""A user's own table of brain activity, with a row for each showing of an adjective-noun phrase."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import is_number, number, ungrouped_rows
from semdist.evaluation.regression import MIN_ROWS
from semdist.evaluation.tables import (
    MISSING,
    TITLE_ROWS,
    Row,
    evened,
    find_roles,
    read_table,
)
from semdist.evaluation.voxel_columns import (
    describes_design,
    describes_trial,
    measure,
    named_as_voxels,
    names_of,
    without_covariates,
    without_design,
)

MAX_PHRASES, MAX_BYTES = 1000, 100 * 10**6
_ID = "(id|no|nr|num|number|code|name|label|idx|index)?"
_NAMES = {
    "first": "adj(ective)?",
    "second": "noun",
    "phrase": "phrase|stimulus",
    "person": f"(participant|subject|subj|sub|sbj|person|ppt|pp|patient|volunteer){_ID}|[ps]id",
    "site": f"(voxel|vox|roi|region|parcel|vertex|channel|electrode|sensor|hemi(sphere)?){_ID}",
}


def read_activations(url: str, data: bytes) -> pd.DataFrame:
    """An item for each phrase, with the squared `distances` from its image to each phrase's.

    An image is each person's mean over the phrase's rows, side by side. The regression needs no
    more than the distances, so nobody's scans reach a store.
    The items' `attrs` name the `columns` that were read, and those `left_out`.
    """
    if len(data) > MAX_BYTES:
        raise SemdistError(
            f"{url} has {len(data) / 1e6:,.0f} MB as text, and the limit is {MAX_BYTES // 10**6}. "
            "Average its repetitions, or keep fewer voxels."
        )
    # NumPy writes its header as a comment.
    data = re.sub(rb"\A(\xef\xbb\xbf)?# ", b"", data)
    header, found, rows = _start(url, read_table(url, data).rows)
    roles = {role: own[0] for role, own in found.items() if own and role != "site"}
    keys = pd.DataFrame([_key(url, row, roles) for row in rows], columns=["person", "phrase"])
    keys["site"] = [" ".join(row.cells[place] for place in found["site"]) for row in rows]
    phrases = sorted(keys["phrase"].unique())
    if not MIN_ROWS <= len(phrases) <= MAX_PHRASES:
        raise SemdistError(
            f"{url} has {len(phrases):,} phrases, and the regression takes {MIN_ROWS} to "
            f"{MAX_PHRASES:,}."
        )
    taken = [*roles.values(), *found["site"]]
    table, images = _voxels(url, header, found, rows, keys), []
    for person, own in table.groupby(keys["person"]):
        means = pd.DataFrame(own.groupby([keys["phrase"], keys["site"]]).mean().unstack())
        # People differ in their number of voxels.
        means = means.dropna(axis=1, how="all").reindex(phrases)
        if len(gaps := np.argwhere(means.isna().to_numpy())):
            place, site = means.columns.to_numpy()[gaps[0, 1]]
            phrase, voxel = phrases[gaps[0, 0]], f"{site} {header[place]}".strip()
            raise SemdistError(
                f"{url} has no value of {voxel} for {phrase!r}{f' in {person}' if person else ''}. "
                "Fill it in, or delete that phrase or voxel."
            )
        images.append(means.to_numpy())
    if not np.ptp(image := np.hstack(images), axis=0).any():
        raise SemdistError(f"{url} has the same values for every phrase.")
    items = pd.DataFrame([phrase.split() for phrase in phrases], columns=["first", "second"])
    items = items.assign(item=phrases, distances=list(squareform(pdist(image, "sqeuclidean"))))
    read = dict.fromkeys([*taken, *map(int, table.columns)])
    items.attrs = {
        "columns": [header[place] for place in read],
        "left_out": [name for place, name in enumerate(header) if name and place not in read],
    }
    return items


def _start(url: str, rows: list[Row]) -> tuple[list[str], dict[str, list[int]], list[Row]]:
    """The header, the places of the columns that have each role, and the rows under it."""
    for at, (_, header) in enumerate(rows[:TITLE_ROWS]):
        roles = find_roles(header, _NAMES)
        if len(header) > 1 and ((roles["first"] and roles["second"]) or roles["phrase"]):
            body = [row for row in rows[at + 1 :] if row.cells != header]
            # R writes each row's number under no name.
            if all(len(cells) == len(header) + 1 and cells[0].isdigit() for _, cells in body):
                body = [Row(line, cells[1:]) for line, cells in body]
            body = evened(url, body, len(header))
            # PP and Sub are also parts of the brain.
            for role in "person", "site":
                roles[role] = [place for place in roles[role] if not _measured(place, body)]
            return header, roles, body
    raise SemdistError(
        f"{url} needs a header with the columns adjective and noun, and then one for each voxel."
    )


def _measured(place: int, rows: list[Row]) -> bool:
    """Whether a column has fractions that hardly recur, as no names or codes do."""
    cells = {row.cells[place] for row in rows}
    return len(cells) * MIN_ROWS > len(rows) and any(is_number(c) and number(c) % 1 for c in cells)


def _key(url: str, row: Row, roles: dict[str, int]) -> tuple[str, str]:
    """The person, if any, and the phrase."""
    cells = {role: row.cells[place].lower() for role, place in roles.items()}
    apart = "first" in cells and "second" in cells
    words: Sequence[str] = [cells["first"], cells["second"]] if apart else cells["phrase"].split()
    if [len(word.split()) for word in words] != [1, 1]:
        raise SemdistError(
            f"{url}, line {row.line}: expected one adjective and one noun, not {' '.join(words)!r}."
        )
    if cells.get("person") == "":
        raise SemdistError(f"{url}, line {row.line}: the participant is missing. Fill it in.")
    return cells.get("person", ""), " ".join(words)


def _voxels(
    url: str, header: list[str], roles: dict[str, list[int]], rows: list[Row], keys: pd.DataFrame
) -> pd.DataFrame:
    """The columns of activity, under their places in the header."""
    others = sorted(set(range(len(header))).difference(*roles.values()))
    rows, numbers = ungrouped_rows(rows, set(others)), {}
    for place in others:
        try:
            if (values := _voxel(url, header[place], place, rows)) is not None:
                numbers[place] = values
        except SemdistError:
            # A covariate may hold anything, such as "timeout" among reaction times.
            if not describes_design(header[place]):
                raise
    table = without_design(header, pd.DataFrame(numbers))
    if table.empty:
        raise SemdistError(
            f"{url} has no column of numbers beside its phrases and trials. Start the name of "
            "each column of activity with roi_."
        )
    if keys.duplicated().any():
        named = table.columns[named_as_voxels(names_of(header, table))]
        for place in others:
            if place not in named and not describes_trial(header[place]):
                cells = pd.Series([row.cells[place] for row in rows])
                _refuse_mixing(url, header[place], cells, keys, place in table.columns)
    if keys["site"].nunique() > 1:
        table = measure(url, header, table, keys["site"])
    return without_covariates(url, header, table)


def _refuse_mixing(
    url: str, name: str, cells: pd.Series, keys: pd.DataFrame, numeric: bool
) -> None:
    """Refuse a column that may tell whose brain, or which voxel, each repeat of a phrase is from.

    Its values recur from phrase to phrase, unlike a row's id. A voxel's numbers may recur by
    chance, so it takes more to suspect those.
    """
    own = keys.assign(value=cells)[~cells.str.lower().isin(MISSING)].drop_duplicates()
    least = 0.9 * keys["phrase"].nunique() if numeric else 2
    recur = len(own[["phrase", "value"]].drop_duplicates()) >= least * own["value"].nunique()
    if recur and (again := own[own.duplicated(list(keys.columns))]).size:
        raise SemdistError(
            f"{url}: the rows of {again['phrase'].iloc[0]!r} differ under {name}, whose role is "
            "unknown. Name that column participant if it says whose row it is, voxel if it says "
            "where in the brain, or trial if those rows are to be averaged."
        )


def _voxel(url: str, name: str, place: int, rows: list[Row]) -> list[float] | None:
    """A column's numbers, with NaN for its gaps; None if it is empty or holds only text."""
    cells = [row.cells[place] for row in rows]
    try:
        values = [np.nan if cell.lower() in MISSING else number(cell) for cell in cells]
    except ValueError:
        if not any(map(is_number, cells)):
            return None
        bad = next(n for n, c in enumerate(cells) if c.lower() not in MISSING and not is_number(c))
        raise SemdistError(
            f"{url}, line {rows[bad].line}: {cells[bad]!r} under {name} is not a number."
        ) from None
    return None if np.isnan(values).all() else values
