"""Word analogies, answered by 3CosAdd among the most frequent words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.evaluation.benchmark import Benchmark, DataFile, Pin, item_ids
from semdist.evaluation.metrics import accuracy, coverage, mean_draws
from semdist.evaluation.scores import Score
from semdist.query.space import Space

CANDIDATES = 30_000
_BATCH = 32
_WORDS = ["a", "b", "c", "answer"]


@dataclass(frozen=True)
class Analogies(Benchmark):
    """A question is covered if all four of its words are candidates."""

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        sections = []

        def question(fields: list[str]) -> tuple[str, ...] | None:
            fields = list(filter(None, fields))
            if fields[0].startswith(":"):
                sections.append("".join(fields).removeprefix(":").lower())
                return None
            if len(fields) != 4 or not sections:
                raise ValueError(fields)
            return sections[-1], *fields

        rows = files[0].rows(question, "four words under a ': section' line")
        items = pd.DataFrame(rows, columns=["section", *_WORDS])
        return items.assign(item=item_ids(map(" ".join, rows)))

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        """1 for a right answer and 0 for a wrong one."""
        found = {word: space.lexicon.find(word) for word in set(items[_WORDS].to_numpy().flat)}
        rows = items[_WORDS].map(found.__getitem__).to_numpy()
        asked = np.flatnonzero(((rows >= 0) & (rows < CANDIDATES)).all(axis=1))
        # Questions share few words, so each word's cosines are computed once and then added.
        words, places = np.unique(rows[asked, :3], return_inverse=True)
        cosines = space.search.cosines(space.matrix.take(words), CANDIDATES)
        zero = np.isnan(cosines).all(axis=0)
        cosines[:, zero] = 0

        predictions = np.full(len(items), np.nan)
        for start in range(0, len(asked), _BATCH):
            batch, (a, b, c) = asked[start : start + _BATCH], places[start : start + _BATCH].T
            totals = cosines[b]
            totals -= cosines[a]
            totals += cosines[c]
            totals[:, zero] = -np.inf
            np.put_along_axis(totals, rows[batch, :3], -np.inf, axis=1)
            right = totals.argmax(axis=1) == rows[batch, 3]
            predictions[batch] = np.where(zero[rows[batch]].any(axis=1), np.nan, right)
        return predictions

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        return mean_draws(predictions)

    def score(self, items: pd.DataFrame, predictions: np.ndarray) -> list[Score]:
        syntactic = items["section"].str.startswith("gram").to_numpy(bool)
        subsets = {
            "all": predictions,
            "semantic": predictions[~syntactic],
            "syntactic": predictions[syntactic],
        }
        return [Score(name, "accuracy", *accuracy(p), coverage(p)) for name, p in subsets.items()]


# Mikolov, Chen, Corrado and Dean (2013)
GOOGLE = Analogies(
    {
        "questions-words.txt": Pin(
            "https://raw.githubusercontent.com/tmikolov/word2vec/"
            "20c129af10659f7c50e86e3be406df663beff438/questions-words.txt",
            "8c29b3332afc46f3fb8be04cb5297bf96f39aa7131272dff57869b4485b22a36",
        )
    }
)
