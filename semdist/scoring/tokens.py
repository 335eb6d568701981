"""The share of a benchmark's tokens that a model knows. One known word covers a whole sentence."""

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.composition.phrase import Text
from semdist.evaluation.benchmark import Benchmark
from semdist.evaluation.rated import read_or_empty
from semdist.evaluation.scores import Score


def with_token_coverage(
    scores: list[Score], benchmark: Benchmark, items: pd.DataFrame, composer: Composer
) -> list[Score]:
    """The scores, each with the share over all its items, covered or not."""
    cells = items.filter(benchmark.text_columns)
    if cells.empty:
        return scores
    counts = _counts(composer, list(cells.to_numpy().flat))
    known, total = (count.reshape(cells.shape).sum(axis=1) for count in counts)

    def share(rows: np.ndarray) -> float:
        return float(known[rows].sum() / total[rows].sum()) if total[rows].any() else np.nan

    return [s._replace(token_coverage=share(benchmark.rows_of(items, s.subset))) for s in scores]


def _counts(composer: Composer, cells: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each text, how many of its tokens are known, and how many it has.

    A vector that is hashed or inferred from a spelling makes no word known. A network also knows
    its task's words, and an encoder any text.
    """
    given: list[str | Text] = [
        read_or_empty(composer, cell, None) if cell.startswith("(") else cell for cell in cells
    ]
    texts = composer.read_all(given)
    known = texts.rows >= 0 if type(composer) is Composer else texts.usable.copy()
    inferred = set(composer.inferred(texts.tokens))
    known &= np.fromiter((token not in inferred for token in texts.tokens), bool, len(known))
    words = composer.is_content(texts)
    first, second = (
        np.bincount(texts.occurrences(marked)[0], minlength=len(cells))
        for marked in (known & words, words)
    )
    return first, second
