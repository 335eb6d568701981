"""Scoring a function from texts to vectors, which has no vocabulary and composes by itself."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from semdist.errors import SemdistError
from semdist.evaluation.benchmark import benchmark_named
from semdist.evaluation.benchmarks.analogies import Analogies
from semdist.evaluation.benchmarks.completion import Completion
from semdist.evaluation.rated import RatedPairs
from semdist.evaluation.scores import Score
from semdist.scoring.inferred import TEXT_COLUMNS
from semdist.spaces.in_memory import space_in_memory
from semdist.store.matrix import Rows
from semdist.vectors.rows import has_direction, paired_cosines, spread

Encoder = Callable[[list[str]], Any]
"""A function from texts to an array with a row for each."""


def encoded_scores(
    encode: Encoder, name: str, items: pd.DataFrame, candidates: list[str] | None
) -> list[Score]:
    """The scores on the benchmark `name`. candidates: the words that may answer an analogy."""
    benchmark, cosines = benchmark_named(name), partial(_cosines, encode)
    if isinstance(benchmark, RatedPairs):
        return benchmark.score(items, cosines(items["first"].tolist(), items["second"].tolist()))
    if isinstance(benchmark, Completion):
        return benchmark.score(items, benchmark.choose(items, cosines))
    if isinstance(benchmark, Analogies):
        # A word in another letter case would be a candidate for its own question.
        own = {word.lower(): word for word in sorted(benchmark.words(items))}
        words = candidates or list(own.values())
    else:
        words = sorted(
            {c for c in items.filter(TEXT_COLUMNS).to_numpy().flat if isinstance(c, str)}
        )
    if not words or (benchmark.composes and not benchmark.also_uncomposed):
        raise SemdistError(f"{name} needs word vectors to compose. Pass a space or gensim's.")
    space = space_in_memory("function", words, _encoded(encode, words))
    scores = benchmark.evaluate(items, space, None).scores
    if isinstance(benchmark, Analogies) and not candidates:
        # So few candidates make an easier test than a space's, whose scores do not compare.
        return [score._replace(metric=f"closed_{score.metric}") for score in scores]
    return scores


def _cosines(encode: Encoder, first: Sequence[str], second: Sequence[str]) -> np.ndarray:
    rows, texts = pd.factorize(np.array([*first, *second], object))
    vectors = _encoded(encode, texts.tolist())
    return paired_cosines(*(vectors[side] for side in rows.reshape(2, -1)))


def _encoded(encode: Encoder, texts: list[str]) -> Rows:
    """Float32, and sparse if the function's answer is. A row that is not finite becomes zero."""
    from scipy.sparse import csr_array, issparse

    answer = encode(list(texts))
    wanted = f"The function was given a list of {len(texts):,} texts, and must return a row of"
    try:
        convert = csr_array if issparse(answer) else np.asarray
        vectors = convert(answer, dtype=np.float32)
    except (TypeError, ValueError) as error:
        raise SemdistError(f"{wanted} numbers for each, all of one length: {error}") from None
    if vectors.ndim != 2 or vectors.shape[0] != len(texts):
        raise SemdistError(f"{wanted} numbers for each, not the shape {vectors.shape}.")
    known = np.flatnonzero(has_direction(vectors))
    return spread(vectors[known], known, len(texts))
