"""What all language models have in common: a table that trains one, and what then predicts."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from semdist.language.sentences import HELD_OUT_TEXT, ROLES, Text, Words, read_piece
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.registry import LANGUAGE_MODELS
from semdist.store.artifact import Artifact, Json
from semdist.store.words import WORDS_FILE

SECTION = "language_models"


class Predictor(ABC):
    """A stored language model, which gives probabilities. Ids are indices into `words`.

    A subclass writes `score` and `following`, and `distributions` if it is quicker in a batch.
    """

    def __init__(self, artifact: Artifact) -> None:
        self.artifact = artifact
        self.words = Words(artifact.folder)

    @cached_property
    def needs(self) -> list[Artifact]:
        """The artifacts that its stage put in `job.needs`."""
        return self.artifact.load_needs()

    @abstractmethod
    def score(self, text: Text) -> np.ndarray:
        """float64 (tokens,): each one's probability, given those before it in its sentence."""

    @abstractmethod
    def following(self, text: Text) -> np.ndarray:
        """float64 (words,): the distribution at the last token of a text of one sentence."""

    def distributions(self, text: Text, tokens: np.ndarray) -> np.ndarray:
        """(len(tokens), words): the distribution at each of these indices into `text.ids`."""
        rows = []
        for token, position in zip(tokens, text.positions[tokens], strict=True):
            ids = np.append(text.ids[token - position : token], np.int32(self.words.end))
            rows.append(self.following(Text(ids, np.array([0, len(ids)]))))
        return np.array(rows)


def open_predictor(artifact: Artifact) -> Predictor:
    return language_model(artifact.model_name).predictor(artifact)


class LanguageModelTable(Stage):
    """A `[language_models]` table: the stage that trains a model of the next word's probability.

    Its fields are the table's keys. A subclass writes `inputs`, `run` and `predictor`. `run` must
    write `words.parquet` (see `Words`), and return the corpus's "tokenizer" among its statistics.
    `OwnVocabulary.write_words` and `adopt_words` each give both.
    """

    kind: ClassVar[str] = "language_model"
    seed_spread: ClassVar[float] = 0.02
    """The gate lets a perplexity rise by this share, and an accuracy fall by this much."""

    @classmethod
    @abstractmethod
    def predictor(cls, artifact: Artifact) -> Predictor:
        """What answers queries from the artifact that `run` made."""

    def predictions(self, name: str) -> "Predictions":
        """The stage that applies the stage `name`, which is this one, to the held-out text."""
        return Predictions(model=name)


def adopt_words(job: Job, model: Artifact) -> Json:
    """Give a job's model the vocabulary of another. Returns what its `info` must then have."""
    job.out.create(WORDS_FILE, model.folder.read(WORDS_FILE))
    return {"tokenizer": model.info["tokenizer"]}


def predictions_stage(model: str) -> str:
    return f"{model}.held_out"


def probabilities_name(role: str, piece: int) -> str:
    # An export leaves `texts/` out. Under a unigram model, a token's probability tells its word.
    return f"texts/{role}/{piece:05}.npy"


class Predictions(Stage):
    """A model's probability for each held-out token, which scores and interpolations share."""

    kind: ClassVar[str] = "predictions"
    version: ClassVar[int] = 2

    model: str

    def inputs(self) -> dict[str, str]:
        return {"model": self.model, "text": HELD_OUT_TEXT}

    def run(self, job: Job) -> Json:
        sizes = job.inputs["text"].info
        pieces = [(role, piece) for role in ROLES for piece in range(len(sizes[role]))]
        job.map("predict", partial(self._write, dict(job.inputs)), pieces)
        return {}

    def _write(self, inputs: dict[str, Artifact], task: Task, piece: tuple[str, int]) -> None:
        task.out.write_array(probabilities_name(*piece), self.predict(inputs, *piece))

    def predict(self, inputs: dict[str, Artifact], role: str, piece: int) -> np.ndarray:
        predictor = open_predictor(inputs["model"])
        return predictor.score(predictor.words.text(read_piece(inputs["text"], role, piece)))


def language_model(name: object, where: str = "model") -> type[LanguageModelTable]:
    """The class that a `[language_models]` table names."""
    return LANGUAGE_MODELS.get(name, where)
