"""Typicality: whether the members that people find typical lie closest to their category's name."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from semdist.evaluation.benchmark import DataFile, pins
from semdist.evaluation.metrics import RESAMPLES, bootstrap_score
from semdist.evaluation.rated import RatedPairs, Rating, tabulate
from semdist.evaluation.scores import Score
from semdist.files.cells import number

_COLUMNS = ["item|member", "category", "rating"]
_SCALE_ENDS = 1, 7


def _rating(fields: list[str]) -> Rating:
    member, category, value = fields
    if not (member and category):
        raise ValueError(fields)
    return Rating(member.lower(), category.lower(), sum(_SCALE_ENDS) - number(value))


@dataclass(frozen=True)
class Typicality(RatedPairs):
    """Members (`first`) and their category (`second`). A member of several words is their sum.

    The file's 1 is the most typical, so its scale is reversed. The headline is the mean Spearman
    of the categories that have one.
    """

    composes: ClassVar[bool] = False

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        ratings = files[0].rows(_rating, "a member, its category and a rating", _COLUMNS)
        return tabulate([rating] for rating in ratings)

    def groups(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        return {
            name: np.flatnonzero(items["second"] == name) for name in sorted({*items["second"]})
        }

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return _mean(self._by_group(items, items["test"], predictions))

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        each = self._by_group(items, items["test"], predictions)
        counted, scores = predictions.copy(), []
        for (name, rows), draws in zip(self.groups(items).items(), each, strict=True):
            scores.append(bootstrap_score(name, self.metric, draws, predictions[rows]))
            if np.isnan(draws[0]):
                counted[rows] = np.nan
        return [bootstrap_score("all", self.metric, _mean(each), counted), *scores]


def _mean(each: list[np.ndarray]) -> np.ndarray:
    scored = [draws for draws in each if not np.isnan(draws[0])]
    return np.mean(scored, axis=0) if scored else np.full(1 + RESAMPLES, np.nan)


# Rosch (1975)
ROSCH1975 = Typicality(
    pins(
        "https://raw.githubusercontent.com/kanishkamisra/typicalityprobing/"
        "d7c523b2f914fa3f6d118d994f53c3c24be677b6/data/rosch1975",
        {
            "rosch1975_ratings.csv": (
                "1d7eed77ed67b0cbc7320ba4f3d9cdbc12f0a91d6445f2c3c360c4cd0502b278"
            )
        },
    )
)
