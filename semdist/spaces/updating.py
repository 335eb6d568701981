"""Updates: a model goes on from its artifact in the reference build, on the text that changed."""

from collections.abc import Mapping
from typing import NamedTuple

from semdist.corpus.changes import text_change
from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import EARLIER_TEXT, REFERENCE
from semdist.store.artifact import Artifact, Json

ADDED = "added"
"""The scratch folder with a mask of the added documents, for each shard that has any."""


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


def compare_texts(job: Job) -> Json:
    """The words that are "added" and "deleted", and the "shards" that have a mask in ADDED."""
    return job.once("changed text", lambda: job.call("compare texts", _compare, dict(job.inputs)))


def record_update(job: Job) -> Json:
    """The `info["updates"]` of the artifact that this job makes."""
    words = sum(job.inputs[EARLIER_TEXT["split"]].info["training_words"])
    change = compare_texts(job)
    updates = Updates.of(job.inputs[REFERENCE]).after(words, change["added"], change["deleted"])
    return updates._asdict()


def _compare(task: Task, inputs: Mapping[str, Artifact]) -> Json:
    change = text_change(inputs, {role: inputs[earlier] for role, earlier in EARLIER_TEXT.items()})
    for index, mask in change.documents.items():
        (task.scratch / ADDED).write_array(f"{index}.npy", mask)
    return {"added": change.added, "deleted": change.deleted, "shards": list(change.documents)}
