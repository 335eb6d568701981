"""What a benchmark is: pinned files, their items, a model's answers, and scores for those."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import shorten
from types import MappingProxyType
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.errors import SemdistError
from semdist.evaluation.metrics import bootstrap_score, mean_draws
from semdist.evaluation.scores import Score
from semdist.files.tables import Named, read_rows
from semdist.registry import BENCHMARKS
from semdist.spaces.space import Space

T = TypeVar("T")


class Pin(NamedTuple):
    """Where a file is published, and its hash. archive: that of the zip at `url` that holds it."""

    url: str
    sha256: str
    archive: str | None = None


def pins(folder: str, hashes: Mapping[str, str]) -> dict[str, Pin]:
    """Files that are published side by side, under their own names."""
    return {name: Pin(f"{folder}/{name}", sha256) for name, sha256 in hashes.items()}


class DataFile(NamedTuple):
    """The contents of a file. named: the columns that the recipe names, if it is a user's."""

    url: str
    data: bytes
    named: Named = MappingProxyType({})

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    def rows(
        self, parse: Callable[[list[str]], T | None], expected: str, columns: Sequence[str] = ()
    ) -> list[T]:
        """Parse each row's fields. Titles, comments and empty rows are skipped.

        expected: what a row should hold, for messages.
        columns: a pattern for the name of each field. Under a header that has them all, `parse`
        gets just those fields, in that order.
        `parse` raises ValueError for a line that is no row, and returns None to skip one.
        """
        delimiter, lines, header = read_rows(
            self.url, self.data, lambda fields: len(_find_columns(fields, columns))
        )
        indices = [] if header is None else _find_columns(lines[header].cells, columns)
        rows: list[T] = []
        for line, fields in lines[header:]:
            if fields[0].startswith("#") or _find_columns(fields, columns):
                continue
            try:
                if (row := parse([fields[n] for n in indices] if indices else fields)) is not None:
                    rows.append(row)
            except (ValueError, IndexError):
                # A title has one cell, unless spaces separate the cells.
                if rows or indices or (sum(map(bool, fields)) > 1 and delimiter != " "):
                    shown = shorten(" | ".join(fields), 200, placeholder=" …")
                    raise SemdistError(
                        f"{self.url}, line {line}: expected {expected}, not {shown!r}."
                    ) from None
        if not rows:
            raise SemdistError(f"{self.url} has no line with {expected}.")
        return rows


def _find_columns(fields: list[str], columns: Sequence[str]) -> list[int]:
    """The index of the first field that matches each pattern, or nothing if one has no match."""
    indices = []
    for name in columns:
        found = (n for n, field in enumerate(fields) if re.fullmatch(name, field, re.IGNORECASE))
        if (index := next(found, None)) is None:
            return []
        indices.append(index)
    return indices


def item_ids(names: Iterable[str]) -> list[str]:
    """Ids that do not depend on the order of other items. A repeated item is numbered."""
    seen: Counter[str] = Counter()
    ids = []
    for name in map(str.lower, names):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


class Result(NamedTuple):
    """A model's scores, and its answers: columns by item, with the headline's "prediction"."""

    answers: dict[str, np.ndarray]
    scores: list[Score]


@dataclass(frozen=True)
class Benchmark(ABC):
    """A set of test items, and the way to answer and score them.

    A subclass writes `read`, which turns the files into items, and `predict`, which answers them
    with a model. The score is then the mean prediction, with a bootstrap interval. For another
    statistic, override `draws`; for scores of parts of the items, `subsets`. A recipe names an
    instance, as "module:INSTANCE".

    files: the `Pin` of each file, by its name in the benchmark's folder.
    """

    files: Mapping[str, Pin]

    metric: ClassVar[str] = "mean"
    """What the scores call the statistic of `draws`."""
    version: ClassVar[int] = 1
    """Raise it whenever the same files and model would give other items, answers or scores."""
    composes: ClassVar[bool] = False
    """Whether its items are phrases or sentences, which need a composition function."""
    also_uncomposed: ClassVar[bool] = False
    """Whether a benchmark that `composes` also scores each space without a function."""
    scores_vectors: ClassVar[bool] = True
    """False if it is only for language models, which answer any benchmark that has `complete`."""
    task_items: ClassVar[int | None] = None
    """How many items one task gives to `complete`; None if they must stay together."""
    text_columns: ClassVar[tuple[str, ...]] = ("first", "second")
    """Where the items of a benchmark that `composes` have the texts for `token_coverage`."""
    lower_is_better: ClassVar[frozenset[str]] = frozenset()
    """The metrics in which a lower score is the better one."""
    folder: ClassVar[str | None] = None
    """The folder of its files under `[evaluation] data`, if that is not its name."""

    @abstractmethod
    def read(self, files: list[DataFile]) -> pd.DataFrame:
        """A row for each item, with a stable id in `item`. `files` are ordered as their pins."""

    @abstractmethod
    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        """A float for each item; NaN where the model does not cover it.

        composer: what makes the vectors of phrases, if the benchmark `composes`.
        """

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        """The headline score, and then that of each bootstrap resample.

        The resamples depend only on which items are covered, so two models' can be paired.
        """
        return mean_draws(predictions)

    def subsets(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        """By name, a mask of the items of each subset that gets a score of its own."""
        return {}

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        """The headline score, whose subset is "all", and then any others."""
        masks = {"all": self.tested(items), **self.subsets(items)}
        return [self.score_subset(n, items[mask], predictions[mask]) for n, mask in masks.items()]

    def score_subset(self, subset: str, items: pd.DataFrame, predictions: np.ndarray) -> Score:
        """The score of just these items."""
        return bootstrap_score(subset, self.metric, self.draws(items, predictions), predictions)

    def evaluate(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> Result:
        """All that is stored of one model. Override it to add answers, and scores of those."""
        predictions = self.predict(items, space, composer)
        return Result({"prediction": predictions}, self.score(items, predictions))

    def tested(self, items: pd.DataFrame) -> np.ndarray:
        """A mask of the items behind the headline score."""
        return np.ones(len(items), bool)

    def rows_of(self, items: pd.DataFrame, subset: str) -> np.ndarray:
        """A mask of the items behind the score of a subset."""
        if subset in (masks := self.subsets(items)):
            return masks[subset]
        if subset.partition("/")[0] == "dev":
            return items["item"].isin(self.development(items)["item"]).to_numpy()
        return self.tested(items)

    def development(self, items: pd.DataFrame) -> pd.DataFrame:
        """The items that parameters may be tuned on, numbered from 0. There may be none."""
        return items[:0]

    def development_draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        """As `draws`, for the rows of `development`."""
        return self.draws(items, predictions)

    def development_score(self, items: pd.DataFrame, predictions: np.ndarray) -> float:
        """The score on any rows of `development`, from no test rating. Higher is better."""
        return np.nan


def benchmark_named(name: object, where: str = "[evaluation] benchmarks") -> Benchmark:
    """The benchmark that the scores call by this name."""
    return BENCHMARKS.get(name, where)
