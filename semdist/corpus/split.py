"""The split: which documents no model may train on, being held out or not selected."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from semdist.corpus.documents import DOCUMENTS_STAGE, Catalog
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, all_shards, batched, left_out_name
from semdist.corpus.where import Selection
from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Json
from semdist.store.store import Store

ROLES = ("train", "dev", "test", "max_words", "where")
_TRAIN, _UNSELECTED = 0, ROLES.index("where")
_TASK_WORDS = 50_000_000


class Split(Stage):
    """Holds out the documents with the lowest hashes, so that a growing corpus keeps its choice.

    Copies of a document have one hash, so a copy of held-out text is never trained on.
    `where` first selects among the documents of the training files.
    """

    kind: ClassVar[str] = "split"

    dev: int = 0
    test: int = 0
    max_words: int | None = None
    where: Json | None = None

    def inputs(self) -> dict[str, str]:
        return {"corpus": "corpus", **({"documents": DOCUMENTS_STAGE} if self.where else {})}

    def identity(self) -> Json:
        return self.model_dump(exclude=None if self.where else {"where"})

    def explain(self, store: Store, before: Json) -> str:
        changed = before and before.get("where") != self.where
        return "where changed" if changed else super().explain(store, before)

    def estimate(self, inputs: Sizes) -> Cost:
        text = inputs["corpus"]
        words = text.words * (1 - text.aside) - self.dev - self.test
        kept = text.cut(min(words, self.max_words or words))
        held_out = text.held_out | {role for role in ("dev", "test") if getattr(self, role)}
        return Cost(replace(kept, held_out=held_out))

    def check(self, name: str, inputs: Sizes) -> None:
        if self.dev + self.test >= (words := inputs["corpus"].words):
            raise _none_left(words)

    def run(self, job: Job) -> Json:
        listed, shards = job.inputs["corpus"].info["shards"], all_shards(job.inputs["corpus"])
        named = [ROLES.index(shard["role"]) for shard in listed]
        selection = None
        if self.where:
            catalog = Catalog(job.inputs["documents"].folder)
            selection = Selection.of(self.where, catalog, "[corpus] where")
        if self.dev or self.test or self.max_words or any(named):
            return job.call("choose", partial(self._choose, selection, named), shards)
        if selection:
            parts = job.map("select", partial(_select, selection), batched(shards, _TASK_WORDS))
            found = _totals([result for part in parts for result in part])
            if not any(found["training_words"]):
                job.call("explain", partial(_refuse, selection), shards)
            return found
        tally = Tally.sum(
            Tally.of(unit, s[unit]) for s in listed for unit in ("documents", "words")
        )
        return {"training_words": [shard.words for shard in shards], "account": tally}

    def _choose(
        self, selection: Selection | None, named: list[int], task: Task, shards: list[Shard]
    ) -> Json:
        """Choose the documents to leave out. Needs a few times 17 bytes for each document."""
        tables = [shard.documents(["hash", "words"]) for shard in shards]
        sizes = [len(table) for table in tables]
        hashes, words = (column.to_numpy() for column in pa.concat_tables(tables).columns)
        roles = np.repeat(np.array(named, np.int8), sizes)
        selected: np.ndarray | slice = slice(None)
        if selection:
            selected = np.concatenate(list(map(selection.mask, shards))) | (roles != _TRAIN)
            roles[~selected] = _UNSELECTED
            if not (roles == _TRAIN).any():
                _refuse(selection, task, [s for s in shards if named[s.index] == _TRAIN])
        roles[selected] = self._assign(hashes[selected], words[selected], roles[selected])
        spans = enumerate(pairwise(offsets_of(np.array(sizes))))
        return _totals([_leave_out(task, i, roles[a:b], words[a:b]) for i, (a, b) in spans])

    def _assign(self, hashes: np.ndarray, words: np.ndarray, named: np.ndarray) -> np.ndarray:
        """Each document's role, as an index into ROLES. `named` has the role of each one's file."""
        distinct, copy_of = np.unique(hashes, return_inverse=True)
        sizes = np.bincount(copy_of, words)
        roles = np.zeros(len(distinct), np.int8)
        np.maximum.at(roles, copy_of, named)
        for role, wanted in ("dev", self.dev), ("test", self.test):
            free = np.flatnonzero(roles == _TRAIN)
            roles[free[np.cumsum(sizes[free]) - sizes[free] < wanted]] = ROLES.index(role)
        free = np.flatnonzero(roles == _TRAIN)
        if not len(free):
            raise _none_left(words.sum(), f" (it has {len(words):,})")
        if self.max_words is not None:
            if sizes[free[0]] > self.max_words:
                raise SemdistError(
                    f"[corpus] max_words = {self.max_words} keeps whole documents, and the first "
                    f"has {sizes[free[0]]:,.0f} words. Raise it."
                )
            roles[free[np.cumsum(sizes[free]) > self.max_words]] = ROLES.index("max_words")
        return np.where(named == _TRAIN, roles[copy_of], named)


def _select(selection: Selection, task: Task, shards: list[Shard]) -> list[Tally]:
    tallies = []
    for shard in shards:
        roles = np.where(selection.mask(shard), _TRAIN, _UNSELECTED)
        words = shard.documents(["words"])["words"].to_numpy()
        tallies.append(_leave_out(task, shard.index, roles, words))
    return tallies


def _refuse(selection: Selection, task: Task, shards: list[Shard]) -> None:
    raise selection.empty(shards)


def _leave_out(task: Task, shard: int, roles: np.ndarray, words: np.ndarray) -> Tally:
    """List a shard's documents that are no training text, and count them."""
    if len(left_out := np.flatnonzero(roles != _TRAIN)):
        table = pa.table({"document": left_out, "role": np.array(ROLES)[roles[left_out]]})
        task.out.write_table(left_out_name(shard), table)
    tally = Tally()
    for unit, weights in ("documents", None), ("words", words):
        kept, *dropped = np.bincount(roles, weights, len(ROLES)).astype(int).tolist()
        tally.keep(unit, kept)
        for role, count in zip(ROLES[1:], dropped, strict=True):
            tally.drop(unit, role, count)
    return tally


def _totals(tallies: Sequence[Mapping[str, int]]) -> Json:
    words = [tally.get("words.kept", 0) for tally in tallies]
    return {"training_words": words, "account": Tally.sum(tallies)}


def _none_left(words: float, documents: str = "") -> SemdistError:
    return SemdistError(
        f"[corpus] held_out takes all {words:,.0f} words of the corpus, in whole "
        f"documents{documents}, and leaves none to train on. Hold out less."
    )
