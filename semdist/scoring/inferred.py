"""Scoring a space that infers vectors: a benchmark's unknown words count, and are set apart."""

import numpy as np
import pandas as pd

from semdist.composition.composer import Composer
from semdist.evaluation.benchmark import Benchmark, Result
from semdist.evaluation.benchmarks.analogies import Analogies
from semdist.evaluation.benchmarks.word_pairs import WordPairs
from semdist.evaluation.rated import RatedPairs
from semdist.spaces.in_memory import with_inferred
from semdist.spaces.space import Space
from semdist.vectors.lexicon import tokens_in

TEXT_COLUMNS = ["first", "second", "word", "target", "related", "unrelated"]
"""Where benchmarks keep their words and texts."""


def evaluate_inferring(
    benchmark: Benchmark, items: pd.DataFrame, space: Space, composer: Composer | None
) -> Result:
    """`benchmark.evaluate`, with the answer `inferred`, which marks the items with such a word.

    Rated pairs also get the score "without_inferred", whose coverage tells how many they are.
    """
    cells = items.filter(TEXT_COLUMNS)
    # An analogy's words must be among its candidates, which are frequent.
    if not space.can_infer or cells.empty or isinstance(benchmark, Analogies):
        return benchmark.evaluate(items, space, composer)
    reader = composer or space.composer()
    texts = [cell if isinstance(cell, str) else "" for cell in cells.to_numpy().flat]
    split = list(map(tokens_in, reader.split(texts)))
    words = reader.inferred([token for tokens in split for token in tokens])
    plain = np.fromiter(map(set(words).isdisjoint, split), bool).reshape(cells.shape).all(axis=1)
    # A composer infers by itself. Other benchmarks read the rows of the space.
    reads_rows = composer is None and not isinstance(benchmark, RatedPairs)
    answers, scores = benchmark.evaluate(
        items, with_inferred(space, words) if reads_rows else space, composer
    )
    if isinstance(benchmark, WordPairs | RatedPairs):
        headline = benchmark.score(items, np.where(plain, answers["prediction"], np.nan))[0]
        scores.append(headline._replace(subset="without_inferred"))
    return Result({**answers, "inferred": np.asarray(~plain)}, scores)
