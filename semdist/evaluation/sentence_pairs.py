"""Sentence similarity: the Pearson correlation of composed cosines with mean ratings."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from semdist.evaluation.benchmark import DataFile, Pin, number
from semdist.evaluation.rated import RatedPairs, Rating, tabulate


@dataclass(frozen=True)
class SentencePairs(RatedPairs):
    """Its files are the test pairs and the development pairs. A repeated pair counts each time.

    columns: the names of the two sentences' and the rating's, for a file with a header.
    places: where those are in a file without one.
    """

    columns: tuple[str, str, str]
    places: tuple[int, int, int]

    metric: ClassVar[str] = "pearson"
    phrase_words: ClassVar[int] = 0

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        expected = "two sentences and a rating"
        test, dev = (file.rows(self._rating, expected, self.columns) for file in files)
        return tabulate([rating] for rating in (*test, *(r._replace(dev=True) for r in dev)))

    def _rating(self, fields: list[str]) -> Rating:
        first, second, value = fields if len(fields) == 3 else (fields[p] for p in self.places)
        if not (first and second):
            raise ValueError(fields)
        return Rating(first, second, number(value))


_SICK = (
    "https://raw.githubusercontent.com/brmson/dataset-sts/"
    "e1d3375f5b3bc24f21aa4e46f96eb379e9fc1081/data/sts/sick2014"
)
_STS = (
    "https://raw.githubusercontent.com/sudha93/semanticTextualSimilarity/"
    "f1ecd82418d9b84e48baef14d499d0fc23430360/stsbenchmark"
)

# Marelli et al. (2014)
SICK = SentencePairs(
    {
        "SICK_test_annotated.txt": Pin(
            f"{_SICK}/SICK_test_annotated.txt",
            "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
        ),
        "SICK_trial.txt": Pin(
            f"{_SICK}/SICK_trial.txt",
            "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56",
        ),
    },
    ("sentence_A", "sentence_B", "relatedness_score"),
    (1, 2, 3),
)
# Cer et al. (2017)
STSBENCHMARK = SentencePairs(
    {
        "sts-test.csv": Pin(
            f"{_STS}/sts-test.csv",
            "affe45928a66ee5a708531233c95b7dacbbdc57f974f002a3d32ea0180cf816a",
        ),
        "sts-dev.csv": Pin(
            f"{_STS}/sts-dev.csv",
            "5d7e944d8b02734b07bfdb5df67db3420c64bed153fcaa1ba47ad03480cf4234",
        ),
    },
    ("sentence1", "sentence2", "score"),
    (5, 6, 4),
)
