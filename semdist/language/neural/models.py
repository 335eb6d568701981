"""`feedforward`, `srn`, `gru` and `lstm`: their settings, and the job that trains them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from semdist.errors import SemdistError
from semdist.language.neural.batches import Batches, Parts
from semdist.language.neural.network import (
    Network,
    NetworkPredictor,
    Recurrent,
    Window,
    log_probabilities,
)
from semdist.language.neural.start import start_from
from semdist.language.sentences import HELD_OUT_TEXT, Words, read_piece, tuning_pieces
from semdist.language.vocabulary import OwnVocabulary
from semdist.neural.cells import glorot
from semdist.neural.epochs import Checkpoint, train
from semdist.neural.weights import read_arrays, write_arrays
from semdist.pipeline.cost import Capacity, Cost, Refusal, Size, Sizes, require_memory
from semdist.pipeline.job import Job, Task
from semdist.settings import Seed
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

MAX_CELLS = 2**25
# A task holds the embeddings with Adam's two moments, and most of that again as it saves them.
_COPIES = 5.5
_JAX_BYTES = 330e6
DEV_WORDS = 25_000
_DEFAULT_TOKENS = 10_000_000
_MOST_EPOCHS = 5
_DROPOUT_A_REPEAT, _MOST_DROPOUT = 0.04, 0.3
_WARM_UP = 0.02
_SPREAD = 0.1


class Neural(OwnVocabulary):
    """A neural language model. A subclass chooses the `network`."""

    seed_spread: ClassVar[float] = 0.03

    dimensions: Annotated[int, Field(ge=1, le=1024)] = 128
    """The size of a word's embedding."""
    hidden: Annotated[int, Field(ge=1, le=2048)] = 128
    """The size of the hidden layer."""
    space: str | None = None
    """The name of a `[spaces]` table that the embeddings start from. Without it they are random."""
    epochs: PositiveInt | None = None
    """Passes over the text. If unset, as many as read about 10 million tokens, from 1 to 5."""
    patience: PositiveInt = 3
    """Stop after this many epochs without a lower perplexity on the development text."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.01
    """Adam's step size at its highest. It falls evenly to 0 by the last epoch's end."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """The share of the embeddings' and the hidden layer's values that training sets to 0.

    If unset, 0.04 for each epoch after the first, up to 0.3.
    """
    seed: Seed = 0
    """Decides the first weights, the order of the sentences and the samples."""

    def inputs(self) -> dict[str, str]:
        space = {} if self.space is None else {"space": f"spaces.{self.space}"}
        return {**super().inputs(), "text": HELD_OUT_TEXT, **space}

    def network(self) -> Network:
        return Recurrent(self.kind)

    @classmethod
    def predictor(cls, artifact: Artifact) -> NetworkPredictor:
        return NetworkPredictor(artifact, cls.model_construct(**artifact.settings).network())

    def _epochs(self, tokens: float) -> int:
        return self.epochs or int(np.clip(round(_DEFAULT_TOKENS / tokens), 1, _MOST_EPOCHS))

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["vocabulary"]
        return self._cost(text.word_matrix(self.min_count, self.max_words, self.dimensions))

    def _cost(self, size: Size) -> Cost:
        """The cost of training embeddings of this size."""
        token = 1.5e-5 + 9e-10 * self.hidden * (self.dimensions + self.hidden)
        return Cost(
            size,
            self._epochs(size.words) * size.words * token,
            workers=1,
            held=_COPIES * size.bytes,
            fixed=_JAX_BYTES,
            certain=size.exact,
            stored=size.bytes,
            scratch=4 * size.words + 9 * size.bytes,
            remedy="lower its max_words or dimensions",
        )

    def check(self, name: str, inputs: Sizes) -> None:
        size = self.estimate(inputs).size
        self._require_fewer(name, size.rows + 2, size.exact)

    def _require_fewer(self, name: str, words: float, certain: bool = True) -> None:
        if words * self.dimensions > MAX_CELLS:
            raise Refusal(
                f"[{name}]: {words:,.0f} words of {self.dimensions:,} dimensions are past the "
                f"limit of {MAX_CELLS:,} values. Lower its max_words or dimensions.",
                certain,
            )

    def run(self, job: Job) -> Json:
        size, tokens, info = self.write_words(job)
        self._require_fewer(job.name, size)
        cost = self._cost(Size().matrix(size, self.dimensions))
        require_memory(job.name, cost, Capacity.of(job.executor))
        names, started = job.call("start", partial(self._start, job.name), job.inputs.get("space"))
        parts = Parts.deal(job, tokens, self.seed)
        epochs = self._epochs(tokens)
        dropout = self.dropout
        if dropout is None:
            dropout = min(round(_DROPOUT_A_REPEAT * (epochs - 1), 2), _MOST_DROPOUT)
        out, held_out = Folder(job.out.url), job.inputs["text"]
        learner = _Learner(self, epochs, dropout, names, parts, out, held_out)
        trained = train(
            job,
            learner,
            epochs=epochs,
            parts=parts.count,
            patience=self.patience,
            higher_is_better=False,
        )
        parameters = {"epochs": epochs, "dropout": dropout}
        return {**info, **trained, "parts": parts.count, "rows": started, "parameters": parameters}

    def initial(self, counts: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The weights before training, which predict about each word's frequency."""
        return {
            **self.network().initial(rng, self.dimensions, self.hidden),
            "output": glorot(rng, self.hidden, self.dimensions),
            "embeddings": _SPREAD * rng.standard_normal((len(counts), self.dimensions), np.float32),
            "word_bias": np.log((counts + 0.5) / counts.sum()).astype(np.float32),
        }

    def _start(self, name: str, task: Task, space: Artifact | None) -> tuple[list[str], int]:
        """Write the first weights. Returns their names, and how many words the space gave."""
        words, rng = Words(task.out), np.random.default_rng([self.seed, 1])
        weights = self.initial(words.counts, rng)
        started = start_from(space, words, weights["embeddings"], rng) if space else 0
        if space and not started:
            raise SemdistError(
                f"[{name}]: spaces.{self.space} has a vector for none of its words. Name "
                "another space, or none."
            )
        return write_arrays(task.scratch, "start", weights), started


class Feedforward(Neural):
    kind: ClassVar[str] = "feedforward"

    order: Annotated[int, Field(ge=2, le=10)] = 5
    """As in an n-gram model: a word is predicted from one fewer than this many before it."""

    def network(self) -> Network:
        return Window(self.order - 1)


class Srn(Neural):
    kind: ClassVar[str] = "srn"


class Gru(Neural):
    kind: ClassVar[str] = "gru"


class Lstm(Neural):
    kind: ClassVar[str] = "lstm"


def rate_factors(progress: np.ndarray) -> np.ndarray:
    """The share of the learning rate at each share of the whole training."""
    return np.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


@dataclass(frozen=True)
class _Learner:
    """Trains one part of the text at a time. names: the weights'. out: the job's folder."""

    table: Neural
    epochs: int
    dropout: float
    names: list[str]
    parts: Parts
    out: Folder
    held_out: Artifact

    def epoch(
        self, scratch: Folder, before: Checkpoint | None, reports: list[Json]
    ) -> tuple[Checkpoint, Json]:
        from semdist.language.neural.learning import learn

        table, words, done = self.table, Words(self.out), len(reports)
        rng = np.random.default_rng([table.seed, 2, done])
        ids = self.parts.read(done % self.parts.count, words.end, rng)
        batches = Batches(ids, words.counts, table.dimensions + table.hidden, rng)
        progress = done + (np.arange(len(batches)) + 0.5) / len(batches)
        rates = table.learning_rate * rate_factors(progress / (self.epochs * self.parts.count))
        weights = self.weights(before) if before else read_arrays(scratch, "start", self.names)
        weights, moments, loss = learn(
            table.network(), weights, before, batches, rates, self.dropout
        )
        return {**weights, **moments}, {"loss": loss, **self._dev(words, weights)}

    def _dev(self, words: Words, weights: Mapping[str, np.ndarray]) -> Json:
        pieces = tuning_pieces(self.held_out, DEV_WORDS)
        texts = (words.text(read_piece(self.held_out, "dev", piece)) for piece in pieces)
        with np.errstate(all="ignore"):
            logs = [log_probabilities(self.table.network(), weights, text) for text in texts]
            return {"dev": float(np.exp(-np.concatenate(logs).mean()))} if logs else {}

    def weights(self, checkpoint: Checkpoint) -> Mapping[str, np.ndarray]:
        return {name: checkpoint[name] for name in self.names}
