"""Updates: a model goes on from its artifact in the reference build, on the text that changed."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from semdist.corpus.changes import Change, match_documents
from semdist.corpus.training import Shard, training_shards
from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import EARLIER_TEXT, REFERENCE
from semdist.spaces.alignment import reference_rows
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.matrix import Matrix

_EARLIER = "earlier-documents"


class Updates(NamedTuple):
    """What has happened to a model since its last full training: its `info["updates"]`.

    number: of updates. words: the size of that training's text.
    changed: the words that they added and deleted.
    since_deletion: how many of them followed the first that lacked some text; None if none did.
    """

    number: int = 0
    words: int = 0
    changed: int = 0
    since_deletion: int | None = None

    @classmethod
    def of(cls, space: Artifact) -> "Updates":
        return cls(**space.info.get("updates", {}))

    @property
    def share(self) -> float:
        return self.changed / self.words

    def after(self, words: int, added: int, deleted: int) -> "Updates":
        """With one more update, of a model whose text had this many words."""
        first = 0 if deleted else None
        since = first if self.since_deletion is None else self.since_deletion + 1
        return Updates(self.number + 1, self.words or words, self.changed + added + deleted, since)


def is_update(job: Job) -> bool:
    return EARLIER_TEXT["corpus"] in job.inputs


def compare_texts(job: Job) -> Change:
    """How tonight's text differs from the reference's. Call it before `earlier_documents`."""
    compare = partial(job.call, "compare texts", _compare, dict(job.inputs))
    return Change(*job.once("changed text", compare))


def earlier_documents(scratch: Folder, shard: Shard) -> np.ndarray:
    """The position of each of a shard's documents in the reference's training text, or -1."""
    return scratch.read_arrays(_EARLIER, shard.index)[0]


def record_update(job: Job) -> Json:
    """The `info["updates"]` of the artifact that this job makes."""
    words = sum(job.inputs[EARLIER_TEXT["split"]].info["training_words"])
    return Updates.of(job.inputs[REFERENCE]).after(words, *compare_texts(job))._asdict()


def inherit_rows(
    reference: Artifact, name: str, words: Folder, ids: np.ndarray, rows: np.ndarray
) -> None:
    """Overwrite the `rows` of those of these `ids` that the reference's matrix `name` has."""
    earlier, matrix = reference_rows(reference, words)[ids], Matrix.of(reference, name)
    rows[np.flatnonzero(earlier >= 0), : matrix.columns] = matrix.take(earlier[earlier >= 0])


def _compare(task: Task, inputs: Mapping[str, Artifact]) -> Change:
    shards = training_shards(inputs)
    before = training_shards({role: inputs[earlier] for role, earlier in EARLIER_TEXT.items()})
    rows, change = match_documents(shards, before)
    by_index = {shard.index: found for shard, found in zip(shards, rows, strict=True)}
    pieces = ({"row": by_index.get(index, rows[0][:0])} for index in range(shards[-1].index + 1))
    task.scratch.write_pieces(_EARLIER, pieces)
    return change
