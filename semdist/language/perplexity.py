"""Perplexity on held-out sentences, with intervals from resampling those sentences."""

from typing import TYPE_CHECKING

import numpy as np

from semdist.evaluation.metrics import mean_draws
from semdist.store.artifact import Json

if TYPE_CHECKING:
    import pandas as pd

HELD_OUT, METRIC = "held-out", "perplexity"
# Vocabularies may differ in size by this share, as a growing corpus's do from night to night.
_LEEWAY = 0.03


def comparable(one: Json, other: Json) -> bool:
    """Whether two models' scores are over like vocabularies. A smaller one is easier to predict."""
    return abs(one["vocabulary"] - other["vocabulary"]) <= _LEEWAY * other["vocabulary"]


class Perplexity:
    """The part of a `Benchmark` that pairs two models. An item is a sentence with its `tokens`,
    the end included, and a prediction is its surprisal in bits."""

    def tested(self, items: "pd.DataFrame") -> np.ndarray:
        return np.ones(len(items), bool)

    def draws(self, items: "pd.DataFrame", predictions: np.ndarray) -> np.ndarray:
        tokens = np.where(np.isnan(predictions), np.nan, items["tokens"].to_numpy(float))
        return 2 ** (mean_draws(predictions) / mean_draws(tokens))
