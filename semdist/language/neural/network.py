"""The networks' arithmetic, for the arrays of NumPy and of JAX, and their predictions.

A network reads each token's embedding into a state, which is zero before a sentence, and gives a
vector o. The next word's probability is the softmax of `embeddings @ o + word_bias`, so a word has
one embedding for both uses (Press and Wolf, 2017). The end of a sentence stands for its start.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdist.language.model import Predictor
from semdist.language.sentences import Text
from semdist.neural.cells import CELLS, Array, Weights, glorot, project
from semdist.neural.epochs import WEIGHTS
from semdist.neural.weights import read_arrays
from semdist.store.artifact import Artifact

BY_WORD = ("embeddings", "word_bias")
"""The weights that have a row for each word."""

_BATCH_TOKENS = 10_000
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Recurrent:
    """A network whose state is that of one of CELLS."""

    cell: str

    def initial(self, rng: np.random.Generator, dimensions: int, hidden: int) -> Weights:
        return CELLS[self.cell].initial(rng, dimensions, hidden)

    def width(self, weights: Weights) -> int:
        """The number of columns in a state."""
        return CELLS[self.cell].parts * len(weights["hidden"])

    def enter(self, weights: Weights, embedded: Array) -> Array:
        """The inputs of `step`. They need no state, so one product serves a whole batch."""
        return project(weights, embedded)

    def step(self, weights: Weights, state: Array, entered: Array) -> Array:
        return CELLS[self.cell].step(weights, state, entered)

    def hidden(self, weights: Weights, state: Array) -> Array:
        return state[..., : len(weights["hidden"])]


@dataclass(frozen=True)
class Window:
    """Bengio et al. (2003). The state is the embeddings of the last `words`, nearest first."""

    words: int

    def initial(self, rng: np.random.Generator, dimensions: int, hidden: int) -> Weights:
        inputs = glorot(rng, self.words * dimensions, hidden)
        return {"input": inputs, "bias": np.zeros(hidden, np.float32)}

    def width(self, weights: Weights) -> int:
        return len(weights["input"])

    def enter(self, weights: Weights, embedded: Array) -> Array:
        return embedded

    def step(self, weights: Weights, state: Array, entered: Array) -> Array:
        older = state[..., : -entered.shape[-1]]
        return state.__array_namespace__().concatenate([entered, older], axis=-1)

    def hidden(self, weights: Weights, state: Array) -> Array:
        return state.__array_namespace__().tanh(project(weights, state))


Network = Recurrent | Window


def outputs(network: Network, weights: Weights, text: Text) -> np.ndarray:
    """(tokens, dimensions): the vector that predicts each token. All sentences advance together."""
    embeddings = weights["embeddings"]
    lengths = np.diff(text.bounds)
    longest_first = np.argsort(-lengths, kind="stable")
    starts, lengths = text.bounds[longest_first], lengths[longest_first]
    result = np.empty((len(text.ids), embeddings.shape[1]), embeddings.dtype)
    state = np.zeros((len(starts), network.width(weights)), embeddings.dtype)
    read = np.full(len(starts), len(embeddings) - 1)
    for position in range(lengths.max(initial=0)):
        tokens = starts[lengths > position] + position
        entered = network.enter(weights, embeddings[read[: len(tokens)]])
        state = network.step(weights, state[: len(tokens)], entered)
        result[tokens] = network.hidden(weights, state) @ weights["output"]
        read = text.ids[tokens]
    return result


def log_probabilities(network: Network, weights: Weights, text: Text) -> np.ndarray:
    """float64 (tokens,), normalised over the whole vocabulary."""
    results = [np.empty(0)]
    step = max(1, _BLOCK_CELLS // len(weights["word_bias"]))
    for batch in text.pieces(_BATCH_TOKENS):
        vectors = outputs(network, weights, batch)
        for first in range(0, len(vectors), step):
            ids, logits = batch.ids[first : first + step], _logits(weights, vectors[first:][:step])
            target = logits[np.arange(len(ids)), ids].astype(np.float64)
            results.append(target - np.log(np.exp(logits, out=logits).sum(axis=1)))
    return np.concatenate(results)


def _logits(weights: Weights, vectors: np.ndarray) -> np.ndarray:
    """(n, words), with 0 as each row's largest."""
    logits = vectors @ weights["embeddings"].T
    logits += weights["word_bias"]
    logits -= logits.max(axis=1, keepdims=True)
    return logits


class NetworkPredictor(Predictor):
    def __init__(self, artifact: Artifact, network: Network) -> None:
        super().__init__(artifact)
        self.network = network

    @cached_property
    def weights(self) -> Weights:
        return read_arrays(self.artifact.folder, WEIGHTS, self.artifact.info["weights"])

    def score(self, text: Text) -> np.ndarray:
        return np.exp(log_probabilities(self.network, self.weights, text))

    def following(self, text: Text) -> np.ndarray:
        return self.distributions(text, np.array([-1]))[0]

    def distributions(self, text: Text, tokens: np.ndarray) -> np.ndarray:
        logits = _logits(self.weights, outputs(self.network, self.weights, text)[tokens])
        chances = np.exp(logits, dtype=np.float64)
        return chances / chances.sum(axis=1, keepdims=True)
