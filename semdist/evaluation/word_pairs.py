"""Word similarity: the rank correlation of cosines with people's mean ratings."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import Benchmark, DataFile, Pin, item_ids, number
from semdist.evaluation.metrics import coverage, interval, spearman_draws
from semdist.evaluation.scores import Score
from semdist.query.search import paired_cosines
from semdist.query.space import Space

_PARTS_OF_SPEECH = {"A", "N", "V"}
_COLUMNS = r"w(ord)?[ _]?1", r"w(ord)?[ _]?2", r"simlex.?999|human.*|rating|score|similarity|mean"


def _pair(fields: list[str]) -> tuple[str, str, float]:
    first, second, rating, *rest = fields
    if not (first and second):
        raise ValueError(fields)
    # SimLex-999 without its header.
    if rating.upper() in _PARTS_OF_SPEECH and rest:
        rating = rest[0]
    return first, second, number(rating)


def _read_pairs(file: DataFile) -> pd.DataFrame:
    rows = file.rows(_pair, "two words and a rating", _COLUMNS)
    items = pd.DataFrame(rows, columns=["first", "second", "rating"])
    return items.assign(item=item_ids(items["first"] + " " + items["second"]))


@dataclass(frozen=True)
class WordPairs(Benchmark):
    def read(self, files: list[DataFile]) -> pd.DataFrame:
        return _read_pairs(files[0])

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        rows = np.array(
            [[space.lexicon.find(word) for word in items[c]] for c in ("first", "second")]
        )
        known = (rows >= 0).all(axis=0)
        predictions = np.full(len(items), np.nan)
        predictions[known] = paired_cosines(*map(space.matrix.take, rows[:, known]))
        return predictions

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return spearman_draws(predictions, items["rating"].to_numpy(), np.arange(len(items)))

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        subsets = {"all": np.arange(len(items))}
        if "subset" in items:
            subsets |= {
                str(name): np.asarray(rows)
                for name, rows in items.groupby("subset").indices.items()
            }
        ratings = items["rating"].to_numpy()
        return [
            Score(
                name,
                "spearman",
                *interval(spearman_draws(predictions, ratings[rows], rows)),
                coverage(predictions[rows]),
            )
            for name, rows in subsets.items()
        ]


@dataclass(frozen=True)
class Men(WordPairs):
    """The natural forms, split into dev and test as the lemma files, row for row, are."""

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        natural, lemmas, dev = map(_read_pairs, files)
        if not natural["rating"].equals(lemmas["rating"]):
            raise SemdistError(
                f"{files[0].url} and {files[1].url} must list the same pairs in order."
            )
        return natural.assign(subset=np.where(lemmas["item"].isin(dev["item"]), "dev", "test"))


_COPIES = (
    "https://raw.githubusercontent.com/benathi/word2gm/"
    "56bda7d964b2eede9b0280e7b9a3b9cdbb06fa38/evaluation_data"
)


def _pins(folder: str, hashes: dict[str, str]) -> dict[str, Pin]:
    return {name: Pin(f"{_COPIES}/{folder}/{name}", sha256) for name, sha256 in hashes.items()}


# Finkelstein et al. (2002)
WORDSIM353 = WordPairs(
    _pins(
        "wordsim353",
        {"combined.tab": "1edf400ed472e796b3be562cf7970b10d749a07874a96ddc77e75fd1006b446c"},
    )
)
# Hill, Reichart and Korhonen (2015)
SIMLEX999 = WordPairs(
    _pins(
        "SimLex-999",
        {"SimLex-999.txt": "ca00ff8515a36cde32d13c2b83def23f5a167b67db93ebfcfb7dae039ba22c0b"},
    )
)
# Bruni, Tran and Baroni (2014)
MEN = Men(
    _pins(
        "MEN",
        {
            "MEN_dataset_natural_form_full": (
                "4596e169dd237228ca7701dde33585ca93263506ce7fca9de0f951aaab1aae36"
            ),
            "MEN_dataset_lemma_form_full": (
                "d13c9c666691944c29aa4bdee7128fa69eb5f9734603f8c6048d1bc2ca08465a"
            ),
            "MEN_dataset_lemma_form.dev": (
                "d7b1b92001d901dc152fa6ab019f061e6494115141f96215ed0bc88dd98f65c1"
            ),
        },
    )
)
