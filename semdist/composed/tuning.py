"""Choosing a function's parameters by grid search on benchmarks' development items."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from semdist.composition.binary import Tuned
from semdist.composition.composer import Composer
from semdist.composition.function import Words
from semdist.composition.functions.dilation import Dilation
from semdist.composition.functions.weighted import WeightedAdditive
from semdist.composition.phrase import Text
from semdist.composition.relations import OTHER, RELATIONS
from semdist.composition.texts import Texts
from semdist.evaluation.benchmark import benchmark_named
from semdist.pipeline.job import Job, Task
from semdist.spaces.space import open_space
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows
from semdist.vectors.ridge import gram, root
from semdist.vectors.words import WordVectors

MAX_PAIRS = 400
# Sentences are not tuned on in a wider space, where one setting alone would take minutes.
_WIDEST_FOR_SENTENCES = 10_000
# The cosines that these give stay the same when the space is rotated. A subclass's may not.
_ISOTROPIC = Dilation, WeightedAdditive
_ROUNDING = 1e-7


def tune(job: Job, function: Tuned) -> Json:
    """By relation, the best `parameters`, their `score` and the `benchmarks` that gave it.

    A relation without enough development items is left out. OTHER stands for plain text.
    """
    data, space = job.inputs["data"], job.inputs["space"]
    narrow = space.info["vectors"]["columns"] <= _WIDEST_FOR_SENTENCES
    relations = [r for r in RELATIONS if (narrow or r != OTHER) and _development(data, r)]
    found = job.map("tune", partial(_search, data, space, function), relations)
    return {relation: best for relation, best in zip(relations, found, strict=True) if best}


def with_tuned(function: Tuned, tuned: Json) -> Tuned:
    chosen = {relation: best["parameters"] for relation, best in tuned.items()}
    return function.model_copy(update={**chosen.pop(OTHER, {}), "relations": chosen})


def _development(data: Artifact, relation: str) -> dict[str, pd.DataFrame]:
    """By benchmark, up to MAX_PAIRS evenly spaced development items with this relation."""
    found = {}
    for name in data.info["phrasal"]:
        items = data.folder.read_table(f"{name}.parquet").to_pandas()
        items = benchmark_named(name).development(items)
        if len(items) and len(items := items[items["relation"].fillna(OTHER) == relation]):
            found[name] = items[:: -(-len(items) // MAX_PAIRS)].reset_index(drop=True)
    return found


class _Repeating(Composer):
    """Composes the same texts under many settings. Its `varied` copies share what it has read."""

    def __init__(self, space: WordVectors, function: Tuned) -> None:
        super().__init__(space, function)
        self._is_isotropic = type(function) in _ISOTROPIC and not space.matrix.not_finite
        self._texts: dict[tuple[str, str | None], Text] = {}
        self._words: dict[tuple[str, ...], Words] = {}

    def read(self, text: str | Text, relation: str | None = None) -> Text:
        if isinstance(text, Text):
            return super().read(text, relation)
        if (text, relation) not in self._texts:
            self._texts[text, relation] = super().read(text, relation)
        return self._texts[text, relation]

    def words(self, tokens: Sequence[str], rows: np.ndarray) -> Words:
        if words := self._words.get(key := tuple(tokens)):
            return words
        words = super().words(tokens, rows)
        if self._is_isotropic and 4 * len(tokens) < self.space.matrix.columns:
            words = replace(words, vectors=_in_their_span(words.vectors))
        if words.vectors.shape[1] <= _WIDEST_FOR_SENTENCES:
            self._words[key] = words
        return words

    def cosines(self, pairs: Texts) -> np.ndarray:
        """Texts that share no context still tie at 0 when their words were rotated."""
        cosines = super().cosines(pairs)
        return np.where(self._is_isotropic & (abs(cosines) < _ROUNDING), 0, cosines)


def _in_their_span(vectors: Rows) -> np.ndarray:
    """Vectors with the same lengths and angles, in no more dimensions than there are vectors."""
    products = gram(vectors, vectors)
    lengths = np.sqrt(products.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    return root(products / np.outer(divisors, divisors)) * lengths[:, None]


def _search(
    data: Artifact, artifact: Artifact, function: Tuned, task: Task, relation: str
) -> Json | None:
    space, development = open_space(artifact), _development(data, relation)
    # Each batch of texts takes rows from most parts.
    space.matrix = replace(space.matrix, kept=True)
    composer = _Repeating(space, function)

    def rate(parameters: Json) -> tuple[int, float]:
        """Coverage comes first, so that no setting wins by losing the hard items."""
        varied = composer.varied(parameters)
        covered, scores = 0, []
        for name, items in development.items():
            benchmark = benchmark_named(name)
            predictions = benchmark.predict(items, space, varied)
            if not np.isnan(score := benchmark.development_score(items, predictions)):
                covered += int((~np.isnan(predictions)).sum())
                scores.append(score)
        return covered, float(np.mean(scores)) if scores else 0.0

    grid = list(function.grid())
    # The defaults stand unless something is better.
    grid.insert(0, function.model_dump(include=set(grid[0])))
    ratings = list(map(rate, grid))
    covered, score = best = max(ratings)
    if not covered:
        return None
    return {
        "parameters": grid[ratings.index(best)],
        "score": score,
        "benchmarks": list(development),
    }
