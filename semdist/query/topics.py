"""A stored topic model."""

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.query.space import Space
from semdist.store.matrix import Matrix

_SCAN_ROWS = 2048
_MAX_PASSES = 500
_TOLERANCE = 1e-7


class TopicSpace(Space):
    """A space whose dimensions are topics: a word's vector is p(word | topic)."""

    @property
    def topic_words(self) -> np.ndarray:
        """Float32 (topics, words); each row sums to 1."""
        return self.vectors.T

    def topics(self, k: int = 10) -> pd.DataFrame:
        """A row for each topic. Columns: topic, share (of the tokens), words (a list of `k`).

        >>> build.space("topics").topics().nlargest(5, "share")
        """
        tokens = np.array(self.info["topic_tokens"])
        rows, _ = _highest(self.matrix, np.arange(len(tokens)), k)
        words = [[self.words[row] for row in own] for own in rows]
        shares = tokens / tokens.sum()
        return pd.DataFrame({"topic": range(len(tokens)), "share": shares, "words": words})

    def top_words(self, topic: int, k: int = 10) -> pd.DataFrame:
        """A topic's `k` likeliest words. Columns: word, probability."""
        rows, values = _highest(self.matrix, self._column(topic), k)
        words = [self.words[row] for row in rows[0]]
        return pd.DataFrame({"word": words, "probability": values[0]})

    def _column(self, topic: int) -> np.ndarray:
        if not isinstance(topic, int | np.integer) or not 0 <= topic < self.matrix.columns:
            raise SemdistError(
                f"Space {self.name} has no topic {topic!r}: its topics are numbered 0 to "
                f"{self.matrix.columns - 1}."
            )
        return np.array([topic])

    def infer(self, text: str) -> np.ndarray:
        """A text's topic mixture, which sums to 1. Unknown words are left out, with a warning.

        It is the sampler's expectation with the topics held fixed (CVB0; Asuncion et al. 2009),
        so the same text always gives the same mixture.

        >>> build.space("topics").infer("owls hunt voles at night").argmax()
        """
        rows = np.array(self._read(text)[0])
        words, counts = np.unique(rows[rows >= 0], return_counts=True)
        likelihood = self.matrix[words].astype(np.float64)
        alpha = self.artifact.settings["alpha"]
        shares = likelihood / likelihood.sum(axis=1, keepdims=True)
        for _ in range(_MAX_PASSES):
            fresh = likelihood * (alpha + np.maximum(counts @ shares - shares, 0))
            fresh /= fresh.sum(axis=1, keepdims=True)
            change = np.abs(fresh - shares).max()
            # All words move at once, and without damping two of them can swap topics for ever.
            shares = (shares + fresh) / 2
            if change < _TOLERANCE:
                break
        mixture = alpha + counts @ shares
        return mixture / mixture.sum()


def _highest(matrix: Matrix, columns: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each column's `k` highest rows and their values, (columns, k). Earlier rows win ties."""
    if not isinstance(k, int | np.integer) or k < 1:
        raise SemdistError(f"k = {k!r} is not a number of rows; pass 1 or more.")
    rows = np.empty((len(columns), 0), np.int64)
    values = np.empty((len(columns), 0), np.float32)
    for start, part in matrix.blocks():
        # Once the first rows have set a floor, few of the later ones pass it.
        for first in range(0, len(part), _SCAN_ROWS):
            block = part[first : first + _SCAN_ROWS, columns]
            floor = values[:, -1] if values.shape[1] == k else -np.inf
            fresh = np.flatnonzero((block > floor).any(axis=1))
            rows = np.hstack([rows, np.tile(start + first + fresh, (len(columns), 1))])
            values = np.hstack([values, block[fresh].T])
            order = np.argsort(-values, axis=1, kind="stable")[:, :k]
            rows, values = np.take_along_axis(rows, order, 1), np.take_along_axis(values, order, 1)
    return rows, values
