"""The difference between two builds' headline scores, by a paired bootstrap over shared items."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from semdist.evaluation.metrics import interval
from semdist.evaluation.perplexity import HELD_OUT, Perplexity, comparable
from semdist.evaluation.scores import predictions_name
from semdist.evaluation.supervised import ITEMS, OWN
from semdist.registry import BENCHMARKS
from semdist.store.artifact import Artifact


class Key(NamedTuple):
    model: str
    composition: str | None
    benchmark: str

    def __str__(self) -> str:
        composed = f" ({self.composition})" if self.composition else ""
        return f"{self.model}{composed} on {self.benchmark}"


@dataclass(frozen=True)
class Headline:
    """One model's headline score. scores, data: the artifacts of its predictions and its items."""

    key: Key
    metric: str
    score: float
    coverage: float
    scores: Artifact
    data: Artifact

    @property
    def sign(self) -> int:
        """Multiplied by this, a higher score is a better one."""
        return 1 if self.scores.info["higher_is_better"][self.metric] else -1

    @property
    def items(self) -> pd.DataFrame:
        with_texts = self.key.benchmark == OWN and not self.data.folder.is_left_out(ITEMS)
        name = ITEMS if with_texts else f"{self.key.benchmark}.parquet"
        return self.data.folder.read_table(name).to_pandas()

    @cached_property
    def answers(self) -> pd.DataFrame:
        """By item, the `prediction` and whatever else the benchmark stored."""
        name = predictions_name(self.key.benchmark, self.key.composition)
        return self.scores.folder.read_table(name).to_pandas().set_index("item")

    @property
    def predictions(self) -> pd.Series:
        return self.answers["prediction"]


class Difference(NamedTuple):
    """Two scores on the items that both cover. error: the standard error of their `difference`."""

    before: float
    after: float
    difference: float
    low: float
    high: float
    error: float
    items: int


def headlines(model: str, scores: Artifact, data: Artifact | None) -> Iterator[Headline]:
    """A model's headline scores. data: the items, but for those that are kept with the scores."""
    for row in scores.info["scores"]:
        if row["subset"] == "all":
            key = Key(model, row["composition"], row["benchmark"])
            score = np.nan if row["score"] is None else row["score"]
            has_items = f"{key.benchmark}.parquet" in scores.manifest["files"]
            items = data if data and not has_items else scores
            yield Headline(key, row["metric"], score, row["coverage"], scores, items)


def difference(after: Headline, before: Headline) -> Difference:
    name = after.key.benchmark
    benchmark = Perplexity() if name == HELD_OUT else BENCHMARKS.find(name)
    if benchmark is None:
        # Only a plug-in's own code could score the shared items.
        return Difference(before.score, after.score, np.nan, np.nan, np.nan, np.nan, 0)
    return _paired(after, before, after.items, benchmark.tested(after.items), benchmark.draws)


def development_difference(after: Headline, before: Headline) -> Difference | None:
    """The same on the benchmark's development items; None if it has none."""
    benchmark = None if after.key.benchmark == HELD_OUT else BENCHMARKS.find(after.key.benchmark)
    if not benchmark or not len(items := benchmark.development(after.items)):
        return None
    return _paired(after, before, items, np.ones(len(items), bool), benchmark.development_draws)


def _paired(
    after: Headline,
    before: Headline,
    items: pd.DataFrame,
    chosen: np.ndarray,
    resample: Callable[[pd.DataFrame, np.ndarray], np.ndarray],
) -> Difference:
    ids = earlier = items["item"]
    # An export has no texts, and is paired by its ids.
    if after.key.benchmark == OWN and "first" in items and "first" in before.items:
        from semdist.evaluation.custom.labelled import same_items

        earlier = ids.map(same_items(after.items, before.items))
    both = np.array([after.predictions.reindex(ids), before.predictions.reindex(earlier)], float)
    shared = ~np.isnan(both).any(axis=0) & chosen & (after.metric == before.metric)
    if after.key.benchmark == HELD_OUT:
        shared &= comparable(after.scores.info, before.scores.info)
    # The same items are covered, so the two are resampled alike.
    ours, theirs = np.where(shared, both, np.nan)
    new = resample(items, ours)
    old = new if np.array_equal(ours, theirs, equal_nan=True) else resample(items, theirs)
    draws = new - old
    finite = draws[1:][np.isfinite(draws[1:])]
    error = float(finite.std()) if len(finite) else np.nan
    return Difference(float(old[0]), float(new[0]), *interval(draws), error, int(shared.sum()))
