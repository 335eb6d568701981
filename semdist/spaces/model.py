"""What all word-space models have in common."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Refusal, Size, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import REFERENCE
from semdist.pipeline.stage import Stage
from semdist.registry import SPACES
from semdist.registry.plugins import is_plugin
from semdist.spaces.alignment import fit_rotated, other_dimensions
from semdist.spaces.space import Space
from semdist.spaces.updating import is_update, record_update
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.words import WORDS_FILE, read_word_table, write_word_table

SMALLER = "lower its dimensions or [vocabulary] max_size"
SET_DOCUMENT = 'set [corpus] document, which cuts plain text by "line", "paragraph" or "file"'
# A few dozen long documents, such as novels, can have more topics than there are documents.
FEWEST_DOCUMENTS, ENOUGH_DOCUMENTS = 5, 20


class SpaceModel(Stage):
    """A way to make word vectors: the stage behind a `[spaces]` table.

    Its fields are the table's keys, and their docstrings describe them. A subclass writes `fit`.
    It overrides `inputs` to read more than the vocabulary, and `estimate` and `check` for plans.
    """

    kind: ClassVar[str] = "space"
    """Names its artifacts. For a model of semdist's own, it is also the table's `model`."""
    view: ClassVar[Callable[..., Space]] = Space
    """The class that opens a stored space. A subclass of `Space` can add queries."""
    seed_spread: ClassVar[float] = 0.02
    """How far a headline score may differ between seeds. The nightly gate lets that much pass."""
    least_agreement: ClassVar[float] = 0.8
    """The gate's bar for agreement on neighbours, below what other seeds and more text give."""
    rotated: ClassVar[tuple[str, ...]] = ()
    """If its axes are arbitrary: globs of its arrays that lie on them, such as "vectors/*.npy".

    After `fit`, their last axis is rotated onto the same table in the reference build.
    """
    aligned_by: ClassVar[tuple[str, ...]] = ("vectors",)
    """The matrices whose sum decides that rotation."""

    def inputs(self) -> dict[str, str]:
        """It must have the role "vocabulary"."""
        return {"vocabulary": "vocabulary"}

    def follows_reference(self) -> bool:
        return bool(self.rotated)

    def obstacle(self, previous: Artifact) -> str | None:
        layout = previous.info["vectors"]
        if previous.model_name != self.model_name() and (layout["sparse"] or not self.rotated):
            return f"its model is {self.model_name()}, and was {previous.model_name}"
        if is_plugin(type(self)) and hasattr(self, "seed") and not self.follows_reference():
            return "it is random, and its plug-in does not set `rotated`"
        return other_dimensions(getattr(self, "dimensions", layout["columns"]), layout["columns"])

    def estimate(self, inputs: Sizes) -> Cost:
        """By default, only the size of a dense vector for each word."""
        words = inputs["vocabulary"]
        size = words.matrix(words.rows, getattr(self, "dimensions", 300))
        return Cost(size, stored=size.bytes, remedy=SMALLER)

    @abstractmethod
    def fit(self, job: Job) -> Json:
        """Write a vector for each word, and return statistics for the manifest.

        Those must have "vectors": what `write_matrix` or `matrix.layout` returns. If the rows are
        not the vocabulary's words, also list theirs in words.parquet, as `write_words` does.
        """

    def with_files(self, hash_of: Callable[[str], str]) -> Self:
        """A copy that has the hashes of the user's files that it reads, which enter its key."""
        return self

    def stages(self, name: str) -> dict[str, Stage]:
        """The stages of the table `name`, each after its inputs. Others are named `name`.*."""
        return {name: self}

    def run(self, job: Job) -> Json:
        if is_update(job):
            return {**self._fit_with_words(job), "updates": record_update(job)}
        if self.rotated and REFERENCE in job.inputs:
            return fit_rotated(job, self._fit_with_words, self.rotated, self.aligned_by)
        return self._fit_with_words(job)

    def _fit_with_words(self, job: Job) -> Json:
        info, vocabulary = self.fit(job), job.inputs["vocabulary"]
        if WORDS_FILE not in job.out.written:
            job.call("words", write_words, vocabulary.folder)
        return {**info, "tokenizer": vocabulary.info["tokenizer"]}


def write_words(task: Task, vocabulary: Folder, ids: np.ndarray | None = None) -> None:
    """List a space's words: those of the vocabulary with these ids, or else all of them."""
    words = read_word_table(vocabulary, "word", "count")
    write_word_table(task.out, words if ids is None else words.take(ids))


def require_enough(
    name: str,
    key: str,
    wanted: int,
    available: float,
    caps: Mapping[str, int | None],
    remedy: str = "lower [vocabulary] min_count, or add text",
    what: str = "words",
) -> None:
    """Refuse a setting `key` that is above the words `available`.

    caps: the settings that limit them, by name. remedy: how to get more, if no cap is reached.
    """
    if wanted <= round(available):
        return
    problem = f"[{name}] {key} = {wanted} is more than the {available:,.0f} {what} that it has."
    for setting, cap in caps.items():
        if available == cap:
            raise Refusal(f"{problem} Lower {key}, or raise {setting}.", certain=True)
    raise SemdistError(f"{problem} Lower {key}, or {remedy}.")


def word_cap(vocabulary: Size) -> dict[str, int | None]:
    """The vocabulary's limit, for `require_enough`."""
    return {"[vocabulary] max_size": vocabulary.settings["max_size"]}


def require_documents(name: str, key: str, wanted: int, documents: float, certain: bool) -> None:
    """Refuse a model of documents that has too few of them for its setting `key`."""
    needed = min(max(wanted, FEWEST_DOCUMENTS), ENOUGH_DOCUMENTS)
    # A single topic tells no documents apart: it is the text's word frequencies.
    if wanted > 1 and (count := round(documents)) < needed:
        raise Refusal(
            f"[{name}] {key} = {wanted} needs {needed} or more documents, and the training text "
            f"has {count:,}. {f'Lower {key}, add' if count >= FEWEST_DOCUMENTS else 'Add'} text, "
            f"or {SET_DOCUMENT}. `semdist preview` counts each.",
            certain,
        )


def write_matrix(
    job: Job,
    rows_of: Callable[[Task, Any], matrix.Rows],
    items: Sequence[Any],
    columns: int,
    name: str = "vectors",
    sparse: bool = False,
) -> Json:
    """Store the matrix `name`, with `rows_of(task, item)` as each part. Returns its layout."""
    parts = job.map(f"write {name}".replace("_", " "), partial(_write_part, rows_of, name), items)
    return matrix.layout(parts, columns, sparse=sparse)


def _write_part(rows_of: Callable[..., Any], name: str, task: Task, item: Any) -> matrix.Part:
    return matrix.write_part(task.out, f"{task.index:05}", rows_of(task, item), name)


def copy_file(source: Artifact, task: Task, name: str) -> None:
    task.out.create(name, source.folder.read(name))


def loss_curve(name: str, unit: str, values: Sequence[float]) -> Json:
    """A model's `info["loss"]`: what is measured, and its value after each step of this `unit`."""
    steps = list(range(1, len(values) + 1))
    return {"name": name, "unit": unit, "steps": steps, "values": list(map(float, values))}


def space_model(name: object, where: str = "model") -> type[SpaceModel]:
    """The class that a `[spaces]` table names."""
    return SPACES.get(name, where)
