"""Phrase similarity: the rank correlation of composed cosines with each person's ratings."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.evaluation.benchmark import Benchmark, DataFile, Pin, number
from semdist.evaluation.metrics import coverage, interval, spearman_draws
from semdist.evaluation.scores import Score
from semdist.query.space import Space

_RELATIONS = {
    "adjectivenouns": "adjective-noun",
    "compoundnouns": "noun-noun",
    "verbobjects": "verb-object",
}
_LAST_TEST_PARTICIPANT = 108
_COLUMNS = ["participant", "type", "ver", "s1lemma1", "s1lemma2", "s2lemma1", "s2lemma2", "rating"]


def _rating(fields: list[str]) -> tuple[str, str, str, bool, float]:
    participant, kind, _, a, b, c, d, rating = map(str.lower, fields)
    if kind not in _RELATIONS:
        raise ValueError(kind)
    # The file puts a verb after its object.
    phrases = (f"{b} {a}", f"{d} {c}") if kind == "verbobjects" else (f"{a} {b}", f"{c} {d}")
    is_test = int(participant.removeprefix("participant")) <= _LAST_TEST_PARTICIPANT
    return _RELATIONS[kind], *phrases, is_test, number(rating)


@dataclass(frozen=True)
class Ml2010(Benchmark):
    """Mitchell and Lapata (2010). A pair is covered if all its words are known.

    Participants 1 to 108 are the test set, and the rest are for development.
    """

    composes: ClassVar[bool] = True

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        items: dict[tuple[str, str, str], dict[str, list[float]]] = {}
        expected = "a participant, a phrase type, a list, four words and a rating"
        for relation, first, second, is_test, rating in files[0].rows(_rating, expected, _COLUMNS):
            # People saw a pair's two phrases in either order.
            key = relation, min(first, second), max(first, second)
            ratings = items.setdefault(key, {"test": [], "dev": []})
            ratings["test" if is_test else "dev"].append(rating)
        return pd.DataFrame(
            {"item": f"{a} / {b}", "relation": relation, "first": a, "second": b, **ratings}
            for (relation, a, b), ratings in sorted(items.items())
        )

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        assert composer
        first, second = (
            list(map(composer.read, items[side], items["relation"])) for side in ("first", "second")
        )
        known = [
            not (composer.unknown(a) or composer.unknown(b))
            for a, b in zip(first, second, strict=True)
        ]
        return np.where(known, composer.similarities(first, second), np.nan)

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return np.mean(_by_type(items, items["test"], predictions), axis=0)

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        def overall(subset: str, metric: str, by_type: list[np.ndarray]) -> Score:
            return Score(subset, metric, *interval(np.mean(by_type, axis=0)), coverage(predictions))

        test = _by_type(items, items["test"], predictions)
        means = items["test"].map(lambda ratings: np.mean(ratings) if len(ratings) else np.nan)
        return [
            overall("all", "spearman", test),
            *(
                Score(name, "spearman", *interval(own), coverage(predictions[rows]))
                for (name, rows), own in zip(_types(items).items(), test, strict=True)
            ),
            overall("dev", "spearman", _by_type(items, items["dev"], predictions)),
            overall("means", "spearman_of_means", _by_type(items, means, predictions)),
        ]


def _types(items: pd.DataFrame) -> dict[str, np.ndarray]:
    return {str(name): np.asarray(rows) for name, rows in items.groupby("relation").indices.items()}


def _by_type(
    items: pd.DataFrame, ratings: "pd.Series", predictions: np.ndarray
) -> list[np.ndarray]:
    """The draws of each phrase type, which is resampled apart from the others."""
    each = ratings.explode().dropna()
    owners, values = each.index.to_numpy(), each.to_numpy(np.float64)
    masks = (np.isin(owners, rows) for rows in _types(items).values())
    return [spearman_draws(predictions, values[m], owners[m], seed) for seed, m in enumerate(masks)]


ML2010 = Ml2010(
    {
        "phrase_similarities.txt": Pin(
            "https://raw.githubusercontent.com/tianran/vecdcs/"
            "481dcbea42ff3f77a5ec647e63e47188a4c0d84c/"
            "acl2016_eval/phrase_similarity/original/mitchell_data.txt",
            "dfe02577b0aa0b85a2c9d26e94d224d52d10e32fafa467dbc4f4c65f9d089800",
        )
    }
)
