"""What a benchmark is: pinned files, their items, a model's answers, and scores for those."""

import csv
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

import numpy as np

from semdist.errors import SemdistError
from semdist.evaluation.scores import Score
from semdist.storage import decode

if TYPE_CHECKING:
    import pandas as pd

    from semdist.composition.composer import Composer
    from semdist.query.space import Space

T = TypeVar("T")

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class Pin(NamedTuple):
    """Where a file is published, and its hash there."""

    url: str
    sha256: str


class DataFile(NamedTuple):
    url: str
    data: bytes

    def rows(
        self, parse: Callable[[list[str]], T | None], expected: str, columns: Sequence[str] = ()
    ) -> list[T]:
        """Parse each line's fields, which tabs, semicolons, commas or else spaces separate.

        columns: a pattern for the name of each field. Under a header that has them all, `parse`
        gets just those fields, in that order. Titles, comments and empty rows are passed over.
        `parse` raises ValueError for a line that is no row, and returns None to pass over one.
        """
        lines = re.split(r"\r*\n|\r", decode(self.url, self.data))
        rows: list[T] = []
        places = None
        # A sentence may hold a semicolon, so the mark that most lines have is tried first.
        marks = sorted("\t;,", key=lambda mark: -sum(mark in line for line in lines))
        for number, line in enumerate(lines, 1):
            separator = next((mark for mark in marks if mark in line), None)
            fields = _split(line, separator)
            filled = sum(map(bool, fields))
            if not filled or line.startswith("#"):
                continue
            if header := _find_columns(fields, columns):
                places = header
                continue
            try:
                if (row := parse([fields[p] for p in places] if places else fields)) is not None:
                    rows.append(row)
            except (ValueError, IndexError):
                if rows or places or (filled > 1 and separator):
                    raise SemdistError(
                        f"{self.url}, line {number}: expected {expected}, not {line.strip()!r}."
                    ) from None
        if not rows:
            raise SemdistError(f"{self.url} has no line with {expected}.")
        return rows


def _split(line: str, separator: str | None) -> list[str]:
    if separator in (",", ";"):
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        return [field.strip() for field in fields]
    # Between tabs, a quote that does not enclose its whole field is part of the text.
    fields = [field.strip() for field in line.split(separator)]
    return [f[1:-1].replace('""', '"') if _QUOTED.fullmatch(f) else f for f in fields]


def _find_columns(fields: list[str], columns: Sequence[str]) -> list[int] | None:
    places = [
        next((p for p, field in enumerate(fields) if re.fullmatch(name, field, re.IGNORECASE)), -1)
        for name in columns
    ]
    return None if -1 in places else places


def number(field: str) -> float:
    if not math.isfinite(value := float(field.replace(",", "."))):
        raise ValueError(field)
    return value


def item_ids(names: Iterable[str]) -> list[str]:
    """Ids that do not depend on the order of other items. A repeated item is numbered."""
    seen: Counter[str] = Counter()
    ids = []
    for name in map(str.lower, names):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


@dataclass(frozen=True)
class Benchmark(ABC):
    files: Mapping[str, Pin]
    """By name in the benchmark's folder."""

    composes: ClassVar[bool] = False
    """Whether its items are phrases or sentences, which need a composition function."""
    folder: ClassVar[str | None] = None
    """The folder of its files under `[evaluation] data`, if that is not its name."""

    @abstractmethod
    def read(self, files: list[DataFile]) -> "pd.DataFrame":
        """One row an item, with a stable id in the column `item`. `files` are in their order."""

    @abstractmethod
    def predict(
        self, items: "pd.DataFrame", space: "Space", composer: "Composer | None"
    ) -> np.ndarray:
        """A float for each item; NaN where the model does not cover it."""

    @abstractmethod
    def draws(self, items: "pd.DataFrame", predictions: np.ndarray) -> np.ndarray:
        """The headline score, and then that of each bootstrap resample.

        The resamples depend only on which items are covered, so two models' can be paired.
        """

    @abstractmethod
    def score(self, items: "pd.DataFrame", predictions: np.ndarray) -> list[Score]:
        """The headline score, whose subset is "all", and then any others."""

    def tested(self, items: "pd.DataFrame") -> np.ndarray:
        """A mask of the items behind the headline score."""
        return np.ones(len(items), bool)

    def development(self, items: "pd.DataFrame") -> "pd.DataFrame":
        """The items that parameters may be tuned on, numbered from 0. There may be none."""
        return items[:0]

    def development_draws(self, items: "pd.DataFrame", predictions: np.ndarray) -> np.ndarray:
        """As `draws`, for the rows of `development`."""
        return self.draws(items, predictions)

    def development_score(self, items: "pd.DataFrame", predictions: np.ndarray) -> float:
        """The score on any rows of `development`, from no test rating. Higher is better."""
        return np.nan
