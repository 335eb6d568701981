"""Reading times: what a language model's surprisal explains beyond length and frequency."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.errors import SemdistError
from semdist.evaluation.benchmark import Benchmark, DataFile, pins
from semdist.evaluation.metrics import mean_draws
from semdist.files.cells import number
from semdist.language.model import Predictor
from semdist.language.surprisal import Count, word_surprisals
from semdist.spaces.space import Space

_COLUMNS = ["word", "zone", "item", "meanItemRT"]
# With fewer, two more predictors would gain much by chance.
_FEWEST_WORDS = 50


def _word(fields: list[str]) -> tuple[str, int, int, float]:
    word, zone, story, time = fields
    return word, int(zone), int(story), number(time)


@dataclass(frozen=True)
class ReadingTimes(Benchmark):
    """The words of stories in order, each with its mean reading `time` in milliseconds.

    Two linear regressions predict the times: one from the length and log frequency of a word and
    of the one before it, and one from their surprisals too. A prediction is the gain in the word's
    log likelihood, in nats, and the score is that of 100 words. A word is covered if it and the
    one before it have a surprisal.
    """

    metric: ClassVar[str] = "log_likelihood_gain"
    scores_vectors: ClassVar[bool] = False

    def read(self, files: list[DataFile]) -> pd.DataFrame:
        rows = files[0].rows(_word, f"the columns {', '.join(_COLUMNS)}", _COLUMNS)
        items = pd.DataFrame(rows, columns=["word", "zone", "story", "time"])
        items = items.sort_values(["story", "zone"], ignore_index=True)
        steps = items.groupby("story")["zone"].diff().fillna(1)
        if len(wrong := items[steps != 1]):
            raise SemdistError(
                f"{files[0].url}: story {wrong['story'].iloc[0]} lacks or repeats a word before "
                f"zone {wrong['zone'].iloc[0]}. Each word needs one row."
            )
        ends = items["word"].str.contains(r"[.?!]\W*$").astype(int)
        ids = items["story"].astype(str) + "/" + items["zone"].astype(str)
        return items.assign(sentence=ends.cumsum() - ends, item=ids)

    def predict(self, items: pd.DataFrame, space: Space, composer: Composer | None) -> np.ndarray:
        raise SemdistError("Reading times are predicted by a language model, not by vectors.")

    def complete(self, items: pd.DataFrame, model: Predictor, count: Count) -> np.ndarray:
        stories = [list(words) for _, words in items.groupby("story")["word"]]
        read = word_surprisals(model, count, stories, entropy=False)
        tokens = [spelt.split() for spelt in read["tokens"]]
        counts = count([token for word in tokens for token in word])
        total = model.words.counts[: model.words.end].sum()
        own = pd.DataFrame(
            {
                "length": items["word"].str.len().to_numpy(),
                "frequency": [
                    sum(np.log(counts.get(t, np.nan) / total) for t in w) for w in tokens
                ],
                "surprisal": read["surprisal"],
            }
        )
        previous = own.groupby(items["story"].to_numpy()).shift().add_prefix("previous ")
        both = own.join(previous).assign(intercept=1.0)
        covered, gains = both.notna().all(axis=1).to_numpy(), np.full(len(items), np.nan)
        if covered.sum() >= _FEWEST_WORDS:
            full, times = both[covered], items["time"].to_numpy()[covered]
            baseline = full.drop(columns=["surprisal", "previous surprisal"])
            gains[covered] = _log_likelihoods(full, times) - _log_likelihoods(baseline, times)
        return gains

    def draws(self, items: pd.DataFrame, predictions: np.ndarray) -> np.ndarray:
        """Resamples sentences, since neighbouring words are read at like speeds."""
        covered = ~np.isnan(predictions)
        sentences = np.unique(items["sentence"].to_numpy()[covered], return_inverse=True)[1]
        gains, sizes = np.bincount(sentences, predictions[covered]), np.bincount(sentences)
        return 100 * mean_draws(gains) / mean_draws(sizes)


def _log_likelihoods(predictors: pd.DataFrame, times: np.ndarray) -> np.ndarray:
    """Each time's, under least squares with normal errors, but for a constant."""
    design = predictors.to_numpy(float)
    squares = (times - design @ np.linalg.lstsq(design, times)[0]) ** 2
    return -(np.log(squares.mean()) + squares / squares.mean()) / 2


# Futrell et al. (2021)
NATURALSTORIES = ReadingTimes(
    pins(
        "https://raw.githubusercontent.com/languageMIT/naturalstories/"
        "4700daad696e942f5aba23c957a7423d0de66612/naturalstories_RTS",
        {
            "processed_wordinfo.tsv": (
                "047d2a0b84eff99d90535d1517f7fa7d466b81fbd60e990f2f08caac04d8aa56"
            )
        },
    )
)
