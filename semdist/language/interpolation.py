"""`interpolation`: a weighted mean of other language models' probabilities."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from semdist.errors import SemdistError
from semdist.language.model import (
    SECTION,
    LanguageModelTable,
    Predictions,
    Predictor,
    adopt_words,
    open_predictor,
    predictions_stage,
    probabilities_name,
)
from semdist.language.sentences import HELD_OUT_TEXT, Text, tuning_pieces
from semdist.language.vocabulary import candidates
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json
from semdist.store.words import WORDS_FILE

_MOST_STEPS = 1000
_TOLERANCE = 1e-9


def best_weights(probabilities: np.ndarray) -> np.ndarray:
    """The mixture of models (rows) that makes the tokens (columns) likeliest, by EM."""
    weights = np.full(len(probabilities), 1 / len(probabilities))
    before = -np.inf
    for _ in range(_MOST_STEPS):
        mixed = weights @ probabilities
        likelihood = np.log(mixed).mean()
        if likelihood - before < _TOLERANCE:
            break
        weights, before = weights * (probabilities / mixed).mean(axis=1), likelihood
    return weights / weights.sum()


class Interpolation(LanguageModelTable):
    kind: ClassVar[str] = "interpolation"

    models: list[str] = Field(min_length=2)
    """The names of other `[language_models]` tables, which must share a vocabulary."""
    weights: list[PositiveFloat] | None = None
    """One for each model, scaled to sum to 1. If unset, the best on the development text,
    or equal without any."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights and len(self.weights) != len(self.models):
            raise ValueError(f"it has {len(self.models)} models and {len(self.weights)} weights.")
        return self

    def _members(self) -> dict[str, str]:
        return {f"models[{n}]": f"{SECTION}.{name}" for n, name in enumerate(self.models)}

    def _predictions(self) -> list[str]:
        return [predictions_stage(member) for member in self._members().values()]

    def inputs(self) -> dict[str, str]:
        return {**self._members(), **_roles(self._predictions()), "text": HELD_OUT_TEXT}

    def identity(self) -> Json:
        return {"weights": self.weights}

    @classmethod
    def predictor(cls, artifact: Artifact) -> "Mixture":
        return Mixture(artifact)

    def predictions(self, name: str) -> Predictions:
        return _MixedPredictions(model=name, members=self._predictions())

    def run(self, job: Job) -> Json:
        members = [job.inputs[role] for role in self._members()]
        words = [member.manifest["files"][WORDS_FILE]["sha256"] for member in members]
        _require_same(job.name, dict(zip(self.models, words, strict=True)))
        job.needs += members
        weights = self.weights or [1.0] * len(members)
        pieces = [] if self.weights else tuning_pieces(job.inputs["text"], 1_000_000)
        if pieces:
            predictions = [job.inputs[role] for role in _roles(self._predictions())]
            weights = job.call("tune", partial(_tune, predictions), pieces)
        return {
            **adopt_words(job, members[0]),
            "parameters": {"weights": [weight / sum(weights) for weight in weights]},
            "tuned": ["weights"] if pieces else [],
        }


class SameWords(Stage):
    """Fails as soon as the words are counted, and so stops the training of models that cannot mix.

    The recipe alone cannot tell: different limits give the same words if they do not bind.
    """

    kind: ClassVar[str] = "same_words"

    table: str
    limits: dict[str, tuple[int, int]]
    """By member, its max_words and min_count."""

    def inputs(self) -> dict[str, str]:
        return {"vocabulary": "vocabulary"}

    def run(self, job: Job) -> Json:
        sizes = job.call("words", self._sizes, job.inputs["vocabulary"])
        _require_same(self.table, {name: sizes[name] for name in self.limits})
        return {}

    def _sizes(self, task: Task, vocabulary: Artifact) -> dict[str, int]:
        """Every vocabulary is the start of one ranking, so its size decides its words."""
        counts = dict.fromkeys((least for _, least in self.limits.values()), 0)
        for part in candidates(vocabulary):
            frequencies = part["count"].to_numpy()
            for least in counts:
                counts[least] += int((frequencies >= least).sum())
        return {name: min(most, counts[least]) for name, (most, least) in self.limits.items()}


def _require_same(table: str, vocabularies: Mapping[str, object]) -> None:
    first, *others = vocabularies
    for name in others:
        if vocabularies[name] != vocabularies[first]:
            raise SemdistError(
                f"[{table}]: {first} and {name} have different vocabularies. "
                "Give the tables that they are trained from the same max_words and min_count."
            )


def _roles(predictions: list[str]) -> dict[str, str]:
    return {f"predictions[{n}]": stage for n, stage in enumerate(predictions)}


def _read(predictions: list[Artifact], role: str, piece: int) -> np.ndarray:
    return np.array([p.folder.read_array(probabilities_name(role, piece)) for p in predictions])


def _tune(predictions: list[Artifact], task: Task, pieces: list[int]) -> list[float]:
    return best_weights(np.hstack([_read(predictions, "dev", piece) for piece in pieces])).tolist()


class _MixedPredictions(Predictions):
    """Mixes what the members have predicted already, so that no text is parsed twice."""

    members: list[str]

    def inputs(self) -> dict[str, str]:
        return {**super().inputs(), **_roles(self.members)}

    def identity(self) -> Json:
        return {}

    def predict(self, inputs: dict[str, Artifact], role: str, piece: int) -> np.ndarray:
        weights = np.array(inputs["model"].info["parameters"]["weights"])
        return weights @ _read([inputs[member] for member in _roles(self.members)], role, piece)


class Mixture(Predictor):
    @cached_property
    def _members(self) -> list[tuple[float, Predictor]]:
        weights = self.artifact.info["parameters"]["weights"]
        return list(zip(weights, map(open_predictor, self.needs), strict=True))

    def score(self, text: Text) -> np.ndarray:
        return np.sum([weight * model.score(text) for weight, model in self._members], axis=0)

    def following(self, text: Text) -> np.ndarray:
        return self.distributions(text, np.array([len(text.ids) - 1]))[0]

    def distributions(self, text: Text, tokens: np.ndarray) -> np.ndarray:
        each = [weight * model.distributions(text, tokens) for weight, model in self._members]
        return np.sum(each, axis=0)
