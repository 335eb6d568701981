"""Pairs of texts whose likeness people rated, scored by the correlation with composed cosines."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.composition.phrase import Text
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import Benchmark, item_ids
from semdist.evaluation.metrics import agreement_draws, bootstrap_score, correlation_draws
from semdist.evaluation.scores import Score
from semdist.spaces.space import Space


class Rating(NamedTuple):
    """One rating of a pair. rater: empty if unknown. dev: whether it is for development.

    subset: the part of a user's ratings that it is in, if they have parts.
    """

    first: str
    second: str
    value: float
    rater: str = ""
    relation: str | None = None
    dev: bool = False
    subset: str = ""


def gather(ratings: Iterable[Rating]) -> pd.DataFrame:
    """An item for each pair, whatever the order of the ratings."""
    pairs: dict[tuple[str, str, str], list[Rating]] = {}
    for rating in ratings:
        pairs.setdefault((rating.relation or "", rating.first, rating.second), []).append(rating)
    return tabulate(sorted(pairs[key]) for key in sorted(pairs))


def tabulate(items: Iterable[list[Rating]]) -> pd.DataFrame:
    """A row for each item's ratings.

    `test` and `dev` list their values. `raters` gave those in `test`, and `rating` is their mean.
    If ratings have subsets, `subsets` lists those of the ones in `test`.
    """
    rows = []
    for ratings in items:
        test = [rating for rating in ratings if not rating.dev]
        rows.append(
            {
                "relation": ratings[0].relation,
                "first": ratings[0].first,
                "second": ratings[0].second,
                "rating": sum(r.value for r in test) / len(test) if test else np.nan,
                "test": [rating.value for rating in test],
                "raters": [rating.rater for rating in test],
                "dev": [rating.value for rating in ratings if rating.dev],
                **({"subsets": [rating.subset for rating in test]} if ratings[0].subset else {}),
            }
        )
    table = pd.DataFrame(rows)
    table.insert(0, "item", item_ids(table["first"] + " / " + table["second"]))
    return table


@dataclass(frozen=True)
class RatedPairs(Benchmark):
    """Pairs of texts, as `tabulate` lists them. A model is correlated with every rating."""

    composes: ClassVar[bool] = True
    metric: ClassVar[str] = "spearman"
    phrase_words: ClassVar[int] = 3
    """A text of up to this many words is covered only if all are known. A longer one needs one."""

    def metric_of(self, items: pd.DataFrame) -> str:
        """A user's items may state their own."""
        return items["metric"].iloc[0] if "metric" in items and len(items) else self.metric

    def groups(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        """The rows of each part that is scored alone. The headline is the mean of their scores."""
        return {"all": np.arange(len(items))}

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        composer = composer or space.composer("additive")
        relations = [name if isinstance(name, str) else None for name in items["relation"]]
        read = partial(read_or_empty, composer)
        sides = [list(map(read, items[side], relations)) for side in ("first", "second")]
        lacking = [
            [
                len(text.tokens) <= self.phrase_words and bool(composer.unknown(text))
                for text in side
            ]
            for side in sides
        ]
        return np.where(np.any(lacking, axis=0), np.nan, composer.similarities(*sides))

    def tested(self, items: pd.DataFrame) -> np.ndarray:
        return items["test"].map(len).to_numpy() > 0

    def rows_of(self, items: pd.DataFrame, subset: str) -> np.ndarray:
        group = self.groups(items).get(subset.removeprefix("humans/"))
        if group is not None and subset != "all":
            return np.isin(np.arange(len(items)), group) & self.tested(items)
        own = np.array([subset in names for names in items.get("subsets", [])], bool)
        return own if own.any() else super().rows_of(items, subset)

    def development(self, items: pd.DataFrame) -> pd.DataFrame:
        dev = items[items["dev"].map(len) > 0]
        return dev.drop(columns=["rating", "test", "raters"]).reset_index(drop=True)

    def development_score(self, items: pd.DataFrame, predictions: np.ndarray) -> float:
        return float(np.mean(self._by_group(items, items["dev"], predictions, resampled=False)))

    def development_draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return np.mean(self._by_group(items, items["dev"], predictions), axis=0)

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return np.mean(self._by_group(items, items["test"], predictions), axis=0)

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        tested, groups, headline = self.tested(items), self.groups(items), self.metric_of(items)

        def overall(subset: str, metric: str, draws: list[np.ndarray], rows: np.ndarray) -> Score:
            return bootstrap_score(subset, metric, np.mean(draws, axis=0), predictions[rows])

        def with_groups(subset: str, prefix: str, metric: str, draws: list) -> list[Score]:
            each = zip(groups.items(), draws, strict=True)
            return [
                overall(subset, metric, draws, tested),
                *(overall(prefix + g, metric, [d], rows) for (g, rows), d in each if g != "all"),
            ]

        test = self._by_group(items, items["test"], predictions)
        scores = with_groups("all", "", headline, test)
        if (developed := items["dev"].map(len).to_numpy() > 0).any():
            dev = self._by_group(items, items["dev"], predictions)
            scores.append(overall("dev", headline, dev, developed))
        if headline == "pearson":
            ranks = self._by_group(items, items["test"], predictions, metric="spearman")
            scores.append(overall("ranks", "spearman", ranks, tested))
        if items["test"].map(len).max() > 1:
            means = self._by_group(items, items["rating"], predictions)
            scores.append(overall("means", "spearman_of_means", means, tested))
        if items["raters"].explode().nunique() > 1:
            agreement = self._agreement(items, predictions)
            scores += with_groups("humans", "humans/", "human_agreement", agreement)
        return scores + self._subset_scores(items, predictions)

    def _subset_scores(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        """Ratings are parted, and not items, since two groups of raters may judge one pair."""
        if "subsets" not in items:
            return []
        (item_of, values), (_, subsets) = _flat(items["test"]), _flat(items["subsets"])
        metric, scores = self.metric_of(items), []
        for name in sorted(set(subsets)):
            ratings, rows = values[subsets == name].astype(float), item_of[subsets == name]
            draws = correlation_draws(metric, predictions, ratings, rows, 0)
            scores.append(bootstrap_score(name, metric, draws, predictions[np.unique(rows)]))
        return scores

    def _by_group(
        self,
        items: pd.DataFrame,
        ratings: pd.Series,
        predictions: np.ndarray,
        metric: str | None = None,
        resampled: bool = True,
    ) -> list[np.ndarray]:
        """The draws of each group, which is resampled apart from the others."""
        item_of, values = _flat(ratings)
        draws = []
        for seed, rows in enumerate(self.groups(items).values()):
            mask = np.isin(item_of, rows)
            chosen = values[mask].astype(float), item_of[mask], seed if resampled else None
            draws.append(correlation_draws(metric or self.metric_of(items), predictions, *chosen))
        return draws

    def _agreement(self, items: pd.DataFrame, predictions: np.ndarray) -> list[np.ndarray]:
        """The draws of each group's human agreement, on the items that the model covers."""
        (item_of, values), (_, raters) = _flat(items["test"]), _flat(items["raters"])
        draws = []
        for seed, rows in enumerate(self.groups(items).values()):
            mask = np.isin(item_of, rows) & ~np.isnan(predictions[item_of])
            ratings = values[mask].astype(float), item_of[mask], raters[mask].astype(str)
            draws.append(agreement_draws(*ratings, seed))
        return draws


def read_or_empty(composer: Composer, text: str, relation: str | None) -> Text:
    """A text whose tokens do not fit its relation or its brackets has no words, and no score."""
    try:
        return composer.read(text, relation)
    except SemdistError:
        return Text([])


def _flat(lists: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """For the values of all lists in turn: the index of each one's list, and the values."""
    each = lists.reset_index(drop=True).explode().dropna()
    return each.index.to_numpy(), each.to_numpy()
