"""A user's own table of brain activity, with a row for each showing of an adjective-noun phrase."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import is_number, number
from semdist.evaluation.regression import MIN_ROWS
from semdist.evaluation.tables import (
    MISSING,
    TITLE_ROWS,
    Row,
    evened,
    find_roles,
    read_table,
)

MAX_PHRASES, MAX_BYTES = 1000, 100 * 10**6
_NAMES = {
    "first": "adj(ective)?",
    "second": "noun",
    "phrase": "phrase|stimulus",
    "person": "(participant|subject|subj|sub|person)(id|no|nr|num|number|code|name)?|[ps]id",
}
# A column is no voxel if a word of its name is one of these, and none is like "voxel".
_NO_VOXEL = (
    "item|row|trial|run|block|session|scan|rep|repetition|presentation|stimulus|tr|epoch|id|no|nr|"
    "num|number|idx|index|unnamed|order|onset|duration|time|rt|reactiontime|response|acc|accuracy|"
    "correct|age|sex|group|condition|category|label|type"
)
_VOXEL = "v|vox|voxel|roi"
# No voxel varies this many times as much as the median one.
_ODD_SPREAD = 30


def read_activations(url: str, data: bytes) -> pd.DataFrame:
    """An item for each phrase, with the squared `distances` from its image to each phrase's.

    An image is each person's mean over the phrase's rows, side by side. The regression needs no
    more than the distances, so nobody's scans reach a store.
    The items' `attrs` name the columns that were read.
    """
    if len(data) > MAX_BYTES:
        raise SemdistError(
            f"{url} has {len(data) / 1e6:,.0f} MB as text, and the limit is {MAX_BYTES // 10**6}. "
            "Average its repetitions, or keep fewer voxels."
        )
    # NumPy writes its header as a comment.
    data = re.sub(rb"\A(\xef\xbb\xbf)?# ", b"", data)
    header, roles, rows = _start(url, read_table(url, data).rows)
    keys = pd.DataFrame([_key(url, row, roles) for row in rows], columns=["person", "phrase"])
    phrases = sorted(keys["phrase"].unique())
    if not MIN_ROWS <= len(phrases) <= MAX_PHRASES:
        raise SemdistError(
            f"{url} has {len(phrases):,} phrases, and the regression takes {MIN_ROWS} to "
            f"{MAX_PHRASES:,}."
        )
    voxels = {
        place: values
        for place, name in enumerate(header)
        if place not in roles.values()
        and _may_be_voxel(name)
        and (values := _voxel(url, name, place, rows)) is not None
    }
    if not voxels:
        raise SemdistError(f"{url} has no column of numbers beside its phrases.")
    names, images = [header[place] for place in voxels], []
    table = pd.DataFrame(np.transpose(list(voxels.values())))
    _refuse_odd_columns(url, names, table)
    for person, own in table.groupby(keys["person"]):
        # People differ in their number of voxels.
        means = own.groupby(keys["phrase"]).mean().dropna(axis=1, how="all").reindex(phrases)
        if len(gaps := np.argwhere(means.isna().to_numpy())):
            phrase, voxel = phrases[gaps[0, 0]], names[means.columns.to_numpy()[gaps[0, 1]]]
            raise SemdistError(
                f"{url} has no value of {voxel} for {phrase!r}{f' in {person}' if person else ''}. "
                "Fill it in, or delete that phrase or voxel."
            )
        images.append(means.to_numpy())
    if not np.ptp(image := np.hstack(images), axis=0).any():
        raise SemdistError(f"{url} has the same values for every phrase.")
    items = pd.DataFrame([phrase.split() for phrase in phrases], columns=["first", "second"])
    items = items.assign(item=phrases, distances=list(squareform(pdist(image, "sqeuclidean"))))
    items.attrs = {"columns": [*(header[place] for place in roles.values()), *names]}
    return items


def _start(url: str, rows: list[Row]) -> tuple[list[str], dict[str, int], list[Row]]:
    """The header, the places of the columns that are no voxels, and the rows under it."""
    for at, (_, header) in enumerate(rows[:TITLE_ROWS]):
        roles = {role: own[0] for role, own in find_roles(header, _NAMES).items() if own}
        if len(header) > 1 and ({"first", "second"} <= set(roles) or "phrase" in roles):
            body = [row for row in rows[at + 1 :] if row.cells != header]
            # R writes each row's number under no name.
            if all(len(cells) == len(header) + 1 and cells[0].isdigit() for _, cells in body):
                body = [Row(line, cells[1:]) for line, cells in body]
            return header, roles, evened(url, body, len(header))
    raise SemdistError(
        f"{url} needs a header with the columns adjective and noun, and then one for each voxel."
    )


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


def _may_be_voxel(name: str) -> bool:
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word.lower()) for word in words)

    return bool(name) and (has(_VOXEL) or not has(_NO_VOXEL))


def _refuse_odd_columns(url: str, names: list[str], table: pd.DataFrame) -> None:
    """Variance is pooled, so a column of milliseconds or of codes would swamp the voxels."""
    spreads = table.std().fillna(0).to_numpy()
    varied, whole = spreads > 0, (table.fillna(0) % 1 == 0).all().to_numpy()
    odd = spreads > _ODD_SPREAD * np.median(spreads[varied]) if varied.any() else varied
    if 2 * whole[varied].sum() < varied.sum():
        odd |= whole & varied
    if odd.any():
        raise SemdistError(
            f"{url}: the numbers under {names[odd.argmax()]} are unlike the other voxels'. Delete "
            "that column, or name it participant if it says whose row it is."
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
