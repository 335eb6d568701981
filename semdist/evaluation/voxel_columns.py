"""Which columns of a table of brain activity are voxels, by their names and their numbers.

Variance is pooled over voxels, so one covariate among them can decide the result.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd

from semdist.errors import SemdistError

# What a showing or its stimulus may have. Repeats of a phrase may differ in these.
_TRIAL = (
    "item|row|trial|run|block|session|scan|rep|repeat|repetition|presentation|stimulus|stim|tr|"
    "epoch|idx|index|unnamed|order|onset|offset|duration|time|latency|rt|reactiontime|response|"
    "resp|button|key|acc|accuracy|correct|rating|familiarity|frequency|freq|zipf|length|letters|"
    "concreteness|imageability|plausibility|valence|arousal|aoa"
)
# No voxels either, but they may tell one brain or voxel from another.
_VAGUE = "id|no|nr|num|number|age|sex|gender|group|condition|category|label|type"
_FILLER = "ms|s|sec|log|mean|of|in|word|phrase|adj|adjective|noun|reaction|subject|participant"
# These also stand for right, triangular and anterior cingulate.
_ANATOMY = {"rt", "tr", "acc"}
_MARKED = re.compile(r"v\d+$|(vox|voxel|roi)(?![a-z])", re.IGNORECASE)
_STATISTIC = "se|sem|sd|std|stderr|error|[tzp]|val|value|stat|score"
_LEAST_SERIES, _LEAST_MODELS = 3, 10
# How many times the usual spread a column may have: in a numbered series, and on its own.
_SERIES_SPREAD, _LONE_SPREAD = 30, 4


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])", name)]


def _among(pattern: str, name: str) -> list[str]:
    return [word for word in _words(name) if re.fullmatch(pattern, word)]


def _only(pattern: str, name: str) -> bool:
    return _among(pattern, name) == _words(name) != []


def describes_trial(name: str) -> bool:
    return not name or bool(_among(_TRIAL, name))


def describes_design(name: str) -> bool:
    """Whether the whole name is about the experiment, as `response_time` is and `IFG_tr` is not."""
    design = f"{_TRIAL}|{_VAGUE}"
    return not name or (bool(_among(design, name)) and _only(f"{design}|{_FILLER}", name))


def named_as_voxels(names: list[str]) -> np.ndarray:
    """Which names say that they are a voxel's, or differ from others only in their numbers."""
    stems = [re.sub(r"\d+", "0", name) for name in names]
    sizes = Counter(stem for stem in stems if "0" in stem)
    series = [sizes[stem] >= _LEAST_SERIES for stem in stems]
    return np.array(series, bool) | _marked(names)


def _marked(names: list[str]) -> np.ndarray:
    return np.array([bool(_MARKED.match(name)) for name in names], bool)


def names_of(header: list[str], table: pd.DataFrame) -> list[str]:
    return [header[int(place)] for place in table.columns]


def without_design(header: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """`table`, whose columns are places in `header`, less those that their names rule out."""
    names = names_of(header, table)
    voxel_like = named_as_voxels(names) | (table < 0).any().to_numpy()

    def may_be_voxel(name: str, like: bool) -> bool:
        anatomical = bool(name) and set(_words(name)) <= _ANATOMY
        return not describes_design(name) or (anatomical and (like or "acc" in _words(name)))

    return table.loc[:, np.array(list(map(may_be_voxel, names, voxel_like)), bool)]


def measure(url: str, header: list[str], table: pd.DataFrame, sites: pd.Series) -> pd.DataFrame:
    """The activity in a table with a row for each voxel, without coordinates and statistics."""
    varied = (table.groupby(sites).nunique() > 1).any()
    table = table.loc[:, varied] if varied.any() else table
    plain = [name == "value" or not _only(_STATISTIC, name) for name in names_of(header, table)]
    table = table.loc[:, plain] if any(plain) else table
    names = names_of(header, table)
    if len(names) > 1 and not named_as_voxels(names).any():
        raise SemdistError(
            f"{url} has a row for each voxel, and numbers under both {names[0]} and {names[1]}. "
            "Keep only the column with the activity."
        )
    return table


def without_covariates(url: str, header: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """`table` less the columns whose name and numbers are both odd. One of the two is refused."""
    names = names_of(header, table)
    named, varied = named_as_voxels(names), (table.std() > 0).to_numpy()
    if not varied.any():
        return table
    words = [_among(f"{_TRIAL}|{_VAGUE}", name) for name in names]
    # Abbreviations mean too many things, and a word of most names tells what was measured.
    uses = Counter(word for own in words for word in set(own))
    telling = {w for w, n in uses.items() if len(w) > 3 and 2 * n <= len(names)}
    hinted = np.array([bool(telling.intersection(own)) for own in words]) & ~named
    whole = (table.fillna(0) % 1 == 0).all().to_numpy() & varied
    counted = whole & (2 * whole.sum() < varied.sum())
    unlike = (counted | _outlying(table, named, varied)) & ~_marked(names)
    left_out = (hinted & unlike) | (counted & ~named & np.array(list(map(bool, words))))
    if (unclear := (hinted | unlike) & varied & ~left_out).any():
        name = names[first := unclear.argmax()]
        cause = (
            f"the numbers under {name} are unlike the other voxels'"
            if unlike[first]
            else f"{name} has a voxel's numbers and a covariate's name"
        )
        raise SemdistError(
            f"{url}: {cause}. Delete that column, or name it roi_{name} if it is brain activity, "
            "or participant if it says whose row it is."
        )
    return table.loc[:, ~left_out]


def _outlying(table: pd.DataFrame, named: np.ndarray, varied: np.ndarray) -> np.ndarray:
    """Which columns vary far more than the voxels, or lie far from all the `named` ones."""
    means, spreads = table.mean().to_numpy(), table.std().fillna(0).to_numpy()
    models = named & varied if (named & varied).sum() >= _LEAST_MODELS else varied
    upper = np.quantile(spreads[models], 0.75, method="lower")
    slack = np.ptp(means[models]) + 2 * upper
    apart = (means < means[models].min() - slack) | (means > means[models].max() + slack)
    lone = ~named & (apart | (spreads > _LONE_SPREAD * upper))
    return lone | (spreads > _SERIES_SPREAD * np.median(spreads[varied]))
