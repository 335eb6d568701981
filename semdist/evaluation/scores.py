"""The shape of a score."""

from typing import NamedTuple

import pyarrow as pa

LOW_COVERAGE = 0.8
"""A figure marks a score that is over less than this share of the items or of their tokens."""

SCORES = pa.schema(
    [
        *(
            (name, pa.string())
            for name in ("model", "composition", "benchmark", "subset", "metric")
        ),
        *((name, pa.float64()) for name in ("score", "low", "high", "coverage", "token_coverage")),
    ]
)


class Score(NamedTuple):
    """A score with its 95% interval.

    coverage: the share of the subset's items that it is over.
    token_coverage: for phrases and sentences, the share of those items' tokens that are known.
    """

    subset: str
    metric: str
    score: float
    low: float
    high: float
    coverage: float
    token_coverage: float | None = None


def predictions_name(benchmark: str, composition: str | None) -> str:
    """The file of a model's answers to a benchmark's items."""
    return f"items/{'.'.join(filter(None, [benchmark, composition]))}.parquet"
