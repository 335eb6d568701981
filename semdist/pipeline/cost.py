"""How large a stage's result will be, and what making it will take."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil, exp, inf, lgamma
from typing import NamedTuple, Self

from semdist.errors import SemdistError
from semdist.pipeline.executor import Executor
from semdist.pipeline.placement import EXCHANGE_FACTOR
from semdist.store.artifact import Artifact, Json

# What a worker holds between tasks: Python, the libraries and the compiled kernels.
_WORKER_BYTES = 250e6
# What a task holds of data that is cut to a fixed size.
_TASK_BYTES = 400e6
_HEAD_EXPONENT = 0.28


class Refusal(SemdistError):
    """An error of `Stage.check` that says itself whether it is certain, or rests on an estimate.

    Any other error is taken as certain only if the sizes of all the stage's inputs are exact.
    """

    def __init__(self, message: str, certain: bool = False) -> None:
        super().__init__(message)
        self.certain = certain


@dataclass(frozen=True)
class Size:
    """The size of a stage's result, as far as the costs and limits of later stages depend on it.

    A stage passes on the fields that it does not change.

    words, sentences, documents, distinct: counts of the training text.
    exponent: that of Heaps' law, by which `distinct` grows with `words`.
    rows, columns, cells: the shape of the stage's matrix, and how many values it stores.
    """

    words: float = 1
    sentences: float = 1
    documents: float = 1
    distinct: float = 1
    exponent: float = 0.62
    rows: float = 1
    columns: float = 1
    cells: float = 1
    language: str = "en"
    uncut_documents: float = inf
    """How many documents the corpus has before long ones are split, if that is known."""
    parsed: bool = True
    """Whether the corpus may have dependencies."""
    held_out: frozenset[str] = frozenset()
    """Which of "dev" and "test" have text."""
    aside: float = 0
    """The share of a corpus's words that are in held-out files."""
    settings: Json = field(default_factory=dict)
    """The `identity` of the stage that it is the size of."""
    exact: bool = False
    """Whether `words`, `distinct`, `rows` and `columns` are known, and not just estimated."""
    finished: bool = False
    """Whether the stage is in the store, so that `cells` is known too."""

    def cut(self, words: float) -> Self:
        """The size of this many words of like text."""
        share = max(words, 1) / self.words
        return replace(
            self,
            words=share * self.words,
            sentences=share * self.sentences,
            documents=share * self.documents,
            distinct=share**self.exponent * self.distinct,
            exact=False,
        )

    def matrix(self, rows: float, columns: float, cells: float = inf, exact: bool = False) -> Self:
        """The size of a matrix made from this. exact: whether its shape follows for certain."""
        rows, columns = max(rows, 1), max(columns, 1)
        cells = min(cells, rows * columns)
        return replace(self, rows=rows, columns=columns, cells=cells, exact=exact and self.exact)

    def vocabulary(self, min_count: int, max_words: float) -> float:
        """How many words a vocabulary with these limits takes from this text."""
        # Under Heaps' law, this share of the distinct words occurs `min_count` times or more.
        share = exp(
            lgamma(min_count - self.exponent) - lgamma(min_count) - lgamma(1 - self.exponent)
        )
        return min(share * self.distinct, self.words / min_count, max_words)

    def word_matrix(self, min_count: int, max_words: int, columns: int = 1) -> Self:
        """From the vocabulary's size, that of a row for each word of a model with these limits."""
        # The model takes at least the vocabulary's words, if it is no stricter about their counts.
        fewest = self.rows if min_count <= self.settings["min_count"] else 0
        rows = min(max(self.vocabulary(min_count, max_words), fewest), max_words)
        return self.matrix(rows, columns, exact=min_count == 1 or fewest >= max_words)

    def head(self, rows: float, columns: float) -> Self:
        """The most frequent words and contexts of counts, which have more than their share."""
        rows, columns = min(rows, self.rows), min(columns, self.columns)
        share = rows / self.rows * columns / self.columns
        return self.matrix(rows, columns, self.cells * share**_HEAD_EXPONENT)

    @property
    def sparse(self) -> bool:
        return self.cells < self.rows * self.columns

    @property
    def bytes(self) -> float:
        """The bytes of its matrix in float32."""
        return self.cells * (8 if self.sparse else 4)

    def measured(self, artifact: Artifact) -> Self:
        """This size, with all that a finished stage's manifest tells in place of estimates."""
        known = self._with_counts_of(artifact)
        return replace(known, settings=artifact.settings, exact=True, finished=True)

    def _with_counts_of(self, artifact: Artifact) -> Self:
        info = artifact.info
        if artifact.kind == "corpus":
            return replace(self, words=sum(shard["words"] for shard in info["shards"]))
        if "training_words" in info:
            text = self.cut(sum(info["training_words"]))
            return replace(text, documents=info["account"]["documents.kept"])
        if artifact.kind == "held_out_text":
            return replace(self, held_out=frozenset(filter(info.get, ("dev", "test"))))
        if artifact.kind == "vocabulary":
            uncut = info.get("uncut_documents") or inf
            text = replace(
                self, words=info["words"], distinct=info["distinct"], uncut_documents=uncut
            )
            return replace(text, language=info["tokenizer"]["language"]).matrix(info["size"], 1)
        if artifact.kind == "collocations":
            return self.matrix(info["size"], 1)
        if artifact.kind == "counts":
            words, contexts = info["shape"]
            return self.matrix(words, contexts, sum(info["cells"]))
        if not (layout := info.get("vectors")):
            return self
        files = artifact.manifest["files"]
        cells = sum(files[name]["bytes"] / 4 for name in files if name.endswith(".data.npy"))
        rows = sum(rows for _, rows in layout["parts"])
        return self.matrix(rows, layout["columns"], cells if layout["sparse"] else inf)


Sizes = Mapping[str, Size]
"""The sizes of a stage's inputs, by role."""


class Capacity(NamedTuple):
    """What a cluster has: its cores, and each worker's bytes and share of those cores."""

    cores: int
    memory: float = inf
    threads: int = 1

    @classmethod
    def of(cls, executor: Executor) -> Self:
        threads = min(executor.threads().values(), default=1)
        return cls(executor.workers(), executor.memory(), threads)

    @property
    def workers(self) -> int:
        return ceil(self.cores / self.threads)

    def offer(self, memory: str = "") -> str:
        """For a message on a need of memory, where it is needed and what there is."""
        memory = memory or amount(self.memory)
        if self.threads == 1:
            return f"on a worker, which has {memory}"
        return f"on a machine, whose {self.threads} cores have {memory} between them"


@dataclass(frozen=True)
class Cost:
    """An estimate of what a stage will take, which `Stage.estimate` gives for `semdist plan`.

    Memory and disk are in bytes.

    size: the size of the stage's result.
    seconds: the time on one core of the machine in docs/results.md.
    workers: how many cores can share that time.
    held: the memory that one task must hold, however the work is divided.
    spread: the memory that stays in use between tasks, divided among the workers.
    blocks: how many blocks `spread` is cut into.
    fixed: the least memory that a task needs beside its model.
    certain: whether the four above follow from the inputs' shapes. If not, they refuse no build.
    stored: the disk that its artifact takes.
    scratch: the disk that it takes only while it runs.
    remedy: for messages, the settings that make it smaller.
    """

    size: Size
    seconds: float = 0
    workers: float = inf
    held: float = 0
    spread: float = 0
    blocks: float = inf
    fixed: float = 0
    certain: bool = True
    stored: float = 0
    scratch: float = 0
    remedy: str = "lower [corpus] max_words"

    def duration(self, cores: int) -> float:
        return self.seconds / self._sharing(cores)

    def least_memory(self, workers: int) -> float:
        """The memory below which a worker cannot finish. It holds a block twice as it loads it."""
        block, share = self.spread / self.blocks, self.spread / self._sharing(workers)
        return _WORKER_BYTES + self.held + max(share, self.fixed + 2 * block)

    def resident(self, workers: int) -> float:
        """What the stage adds to a worker's memory."""
        sharing = self._sharing(workers)
        share = (EXCHANGE_FACTOR if sharing > 1 else 1) * self.spread / sharing
        return self.held + share + self.spread / self.blocks

    def _sharing(self, workers: int) -> float:
        return max(1, min(workers, self.workers))


def require_memory(name: str, cost: Cost, capacity: Capacity) -> None:
    """Refuse a stage that these workers cannot finish."""
    workers, memory = capacity.workers, capacity.memory
    if (need := cost.least_memory(workers)) > memory:
        more = " or --workers" if cost.least_memory(2 * workers) < need else ""
        needed, has = amount(need), amount(memory)
        if needed == has:
            needed, has = f"{ceil(need / 1e6):,} MB", f"{memory // 1e6:,.0f} MB"
        raise SemdistError(
            f"[{name}] needs at least {needed} of memory {capacity.offer(has)}. "
            f"Raise --memory{more}, or {cost.remedy}."
        )


def peak_memory(costs: Iterable[Cost], capacity: Capacity) -> float:
    """A worker's peak memory, with its helper processes, while these stages run side by side."""
    resident = sum(cost.resident(capacity.workers) for cost in costs)
    return capacity.threads * (_WORKER_BYTES + _TASK_BYTES) + resident


def may_join(cost: Cost, running: Sequence[Cost], capacity: Capacity) -> bool:
    """Whether a stage can start beside others. One that would be alone in memory always can."""
    workers = capacity.workers
    alone = not cost.resident(workers) or not any(other.resident(workers) for other in running)
    return alone or peak_memory([cost, *running], capacity) <= capacity.memory


def scoring_seconds(space: Size) -> float:
    """About what one core takes to open a space, and score it on one benchmark."""
    return 0.1 + 1e-6 * space.rows + (1e-8 * space.cells if space.sparse else 0)


def rounded(number: float) -> str:
    """To two digits, which is all that an estimate has."""
    return f"{float(f'{number:.2g}'):,.12g}"


def amount(size: float) -> str:
    """Bytes, in the largest unit that fits."""
    for unit, scale in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6):
        if size >= 0.995 * scale:
            return f"{rounded(size / scale)} {unit}"
    return "<1 MB"


def duration(seconds: float) -> str:
    for unit, scale in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * scale:
            return f"{rounded(seconds / scale)} {unit}"
    return f"{max(seconds, 1):.0f} s"
