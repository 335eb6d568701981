"""The stage that trains one network on one task."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.composed.examples import SENTENCES, Examples, read_examples
from semdist.composed.fitting import Fit, fit_stage
from semdist.composition.function import Composition
from semdist.composition.networks.batches import Example, epoch_batches, query_graph
from semdist.composition.networks.composer import REDUCTION, plain_composer
from semdist.composition.networks.inputs import Reduction
from semdist.composition.networks.network import Network
from semdist.composition.networks.outputs import Outputs, log_probabilities
from semdist.evaluation.supervised import EXAMPLES
from semdist.neural.cells import Weights
from semdist.neural.epochs import Checkpoint, train
from semdist.neural.extra import require_neural
from semdist.neural.weights import write_arrays
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.spaces.space import open_space
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.words import write_word_table

MAX_WORDS = 30_000
"""How many of a task's words, the most frequent, get a vector of their own."""


class Training(Fit):
    """The stage that trains a network. Its sources are "space" and "examples"."""

    kind: ClassVar[str] = "network"

    def obstacle(self, previous: Artifact) -> str:
        return "its network is trained anew"

    def estimate(self, inputs: Sizes) -> Cost:
        network, space = self.function, inputs["space"]
        assert isinstance(network, Network)
        # Gradients take twice the work of composing, and few trainings last a dozen epochs.
        epoch = 3 * inputs["examples"].words * network.word_seconds(space, network.dimensions)
        return Cost(space, min(network.epochs, 12) * epoch, 1)

    def run(self, job: Job) -> Json:
        network, examples = self.function, job.inputs["examples"]
        assert isinstance(network, Network)
        choose = partial(_write_words, network, job.inputs["space"])
        trained_rows = job.call("choose words", choose, examples)
        outputs = Outputs(**examples.info["outputs"])
        learner = Learner(network, outputs, examples.folder, trained_rows)
        epochs, patience = network.epochs, network.patience
        trained = train(job, learner, epochs=epochs, patience=patience, higher_is_better=True)
        task = {key: examples.info[key] for key in ("task", "outputs")}
        return trained | task | self.described(network)


def training_stages(
    table: str, model: str, network: Composition, space: str, examples: Examples
) -> dict[str, Stage]:
    """The stages that train `[composed.TABLE]`. Tables on a published task share examples."""
    name = f"composed.{table}"
    require_neural(f"[{name}]")
    source = f"{EXAMPLES}.{examples.task}" + (f".{table}" if examples.user_file else "")
    sources = {"space": space, "examples": source}
    training = Training(model=model, parameters=network.stated(), sources=sources)
    return {source: examples, fit_stage(name): training}


def _write_words(network: Network, space: Artifact, task: Task, examples: Artifact) -> int:
    """Choose the words whose vectors are trained, and write every token's row among them.

    Tokens of other words follow, so that training meets them just as a query will. Row 0 is for
    unknown words. A word that only one example has, and the space lacks, teaches that row.
    Returns the number of trained rows.
    """
    table = examples.folder.read_table(SENTENCES, ["dev", "tokens"])
    encoded = pc.list_flatten(table["tokens"]).combine_chunks().dictionary_encode()
    tokens, ids = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    owners = pc.list_parent_indices(table["tokens"]).to_numpy()
    trained = ~table["dev"].to_numpy()[owners]
    uses = np.unique((owners // examples.info["outputs"]["texts"] * len(tokens) + ids)[trained])
    counts = np.bincount(uses % len(tokens), minlength=len(tokens))

    plain = plain_composer(open_space(space), network)
    reduction = Reduction.fit(plain)
    inputs = reduction.inputs(plain, tokens)
    stored = np.array(plain.space.lexicon.rows(tokens)) >= 0
    chosen = np.flatnonzero(counts + stored > 1)
    chosen = chosen[np.argsort(-counts[chosen], kind="stable")[:MAX_WORDS]]
    # In the order of their first use, the words would spell out the first examples.
    learnt = sorted(chosen.tolist(), key=tokens.__getitem__)
    others = np.setdiff1d(np.flatnonzero(inputs.any(axis=1)), learnt).tolist()
    rows = np.zeros(len(tokens), np.int32)
    rows[learnt + others] = 1 + np.arange(len(learnt + others))

    words = pa.array([tokens[n] for n in learnt], pa.string())
    write_word_table(task.out, pa.table({"word": words}))
    write_arrays(task.out, REDUCTION, reduction._asdict())
    vectors = np.pad(inputs[learnt + others], ((1, 0), (0, 0)))
    write_arrays(task.scratch, "words", {"vectors": vectors, "rows": rows[ids]})
    return 1 + len(learnt)


@dataclass(frozen=True)
class Learner:
    """Trains a network an epoch at a time. Only its first `trained_rows` word vectors are kept."""

    network: Network
    outputs: Outputs
    examples: Folder
    trained_rows: int

    def epoch(
        self, scratch: Folder, before: Checkpoint | None, reports: list[Json]
    ) -> tuple[Checkpoint, Json]:
        from semdist.composition.networks.learning import run_epoch

        network, vectors = self.network, scratch.read_array("words/vectors.npy")
        rows = scratch.read_array("words/rows.npy")
        training, dev = read_examples(self.examples, self.outputs.texts, rows)
        rng = np.random.default_rng([network.seed, 0])
        first = network.initial(rng, vectors.shape[1]) | {"words": vectors}
        first |= self.outputs.initial(rng, network.dimensions)
        rng = np.random.default_rng([network.seed, 1 + len(reports)])
        batches = epoch_batches(network, training, vectors.shape[1], rng)
        after, loss = run_epoch(network, first, before, *batches)
        return after, {"loss": loss, "dev": self.score(_averaged(after), dev)}

    def weights(self, checkpoint: Checkpoint) -> dict[str, np.ndarray]:
        """Only the trained words' rows: the others would reveal the development texts' words."""
        weights = _averaged(checkpoint)
        return weights | {"words": weights["words"][: self.trained_rows]}

    def score(self, weights: Weights, examples: Sequence[Example]) -> float:
        """Accuracy, or Pearson's r for ratings."""
        sentences = [sentence for example in examples for sentence in example.sentences]
        rows = np.concatenate([sentence.rows for sentence in sentences])
        graphs = [query_graph(self.network, sentence) for sentence in sentences]
        vectors = self.network.roots(weights, weights["words"], rows, graphs)
        logs = log_probabilities(weights, vectors.reshape(len(examples), self.outputs.texts, -1))
        if not np.isfinite(logs).all():
            return np.nan
        answers, targets = self.outputs.indices(np.exp(logs)), [e.target for e in examples]
        if not self.outputs.rated:
            return float(np.mean(answers == targets))
        both_vary = np.ptp(answers) * np.ptp(targets)
        return float(np.corrcoef(answers, targets)[0, 1]) if both_vary else 0


def _averaged(checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    from semdist.composition.networks.learning import MEAN

    return {n.removeprefix(MEAN): a for n, a in checkpoint.items() if n.startswith(MEAN)}
