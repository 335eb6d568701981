"""`sliced`: each word's vector in each period or group, from the contexts that it has there.

One regression maps a word's mean context vector onto its vector in the shared space (à la carte
embedding; Khodak et al. 2018). With that map A, and mean contexts u, its direction in a slice is

    its shared direction + A (u in the slice - u in all slices) / |A u in all slices|

Its change is tested by shuffling its documents between the slices.
"""

from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt, field_validator

from semdist.corpus.documents import DOCUMENT_INPUTS, Catalog
from semdist.corpus.groups import Edge, Grouping, checked_edges, merged
from semdist.corpus.training import Shard, batched, training_shards
from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.shuffle import Shuffle
from semdist.pipeline.tally import Tally
from semdist.settings import Seed
from semdist.spaces.derived import Derived, member_rows, require_narrow, runs
from semdist.spaces.model import write_matrix
from semdist.spaces.sliced import comparing
from semdist.spaces.sliced.uses import CONTEXTS, NO_CONTEXT, ROWS, Sender, Uses
from semdist.spaces.sliced.view import SLICES_FILE, SlicedSpace
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, dense
from semdist.store.words import read_column, read_words
from semdist.vectors.rows import unit
from semdist.vectors.search import Search

MAX_SLICES = 500
TASK_WORDS = 2_000_000
# A task that compares words holds about this much of their uses and vectors.
RANGE_BYTES = 2**26
CONTEXT_CELLS = 2**24
# About how many uses of a word are read, over all the slices, and the least for one slice.
WORD_USES, SLICE_USES = 6000, 100
# As in word2vec's subsampling, contexts that are more frequent than this count for less.
FREQUENT = 1e-4


class Sliced(Derived):
    """A vector for each word in each period or group of documents, on the axes of `space`."""

    kind: ClassVar[str] = "sliced"
    view = SlicedSpace

    space: str
    """The name of a `[spaces]` table, which is trained on all the text."""
    by: str
    """A field of the documents. Each of its values makes a slice, unless there are `edges`."""
    edges: list[Edge] | None = None
    """Numbers or dates at which a new slice starts. `[1850, 1900]` makes three slices."""
    window: Annotated[int, Field(ge=1, le=20)] = 3
    """How many content words on each side, within the sentence, are a word's context."""
    min_count: PositiveInt = 10
    """How often a word must occur in a slice to have a vector there."""
    seed: Seed = 0
    """Decides the shuffles, and which uses of frequent words are read."""

    @field_validator("edges", mode="before")
    @classmethod
    def _rising(cls, edges: Any) -> list[Edge] | None:
        if edges is not None and len(edges := checked_edges(edges)) >= MAX_SLICES:
            raise ValueError(f"the limit is {MAX_SLICES} slices. List fewer edges.")
        return edges

    def members(self) -> dict[str, str]:
        return {"space": self.space}

    def inputs(self) -> dict[str, str]:
        return {**super().inputs(), **DOCUMENT_INPUTS}

    def estimate(self, inputs: Sizes) -> Cost:
        """The number of a field's values is not known before it is read, and counts as ten."""
        source, text = inputs["space"], inputs["vocabulary"]
        slices = len(self.edges) + 1 if self.edges else 10
        size = text.matrix(source.rows, source.columns)
        # By Zipf's law, a slice has a number of frequent words that follows its length.
        rows = slices * text.cut(text.words / slices).vocabulary(self.min_count, source.rows)
        return Cost(
            size,
            text.words * (3e-7 + 2e-9 * source.columns),
            text.words / TASK_WORDS,
            stored=size.bytes + 4 * rows * source.columns,
            scratch=text.words * self._use_bytes / 2,
            remedy="slice a space with fewer dimensions",
        )

    @property
    def _use_bytes(self) -> int:
        return 14 + 4 * self.window

    def check(self, name: str, inputs: Sizes) -> None:
        remedy = "Set its `contexts`, or slice a dense space."
        require_narrow(name, self.space, inputs["space"].columns, remedy)

    def check_input(self, name: str, role: str, artifact: Artifact) -> None:
        if role == "documents":
            self._grouping(name, artifact)

    def _grouping(self, name: str, documents: Artifact) -> Grouping:
        return Grouping.of(Catalog(documents.folder), self.by, self.edges or [], f"[{name}] ")

    def derive(self, job: Job, members: list[Artifact], words: int) -> Json:
        source, grouping = Matrix.of(members[0]), self._grouping(job.name, job.inputs["documents"])
        batches = batched(training_shards(job.inputs), TASK_WORDS)
        job.map("count documents", partial(self._count, job.name, grouping), batches)
        found = job.call("list slices", partial(self._list, job.name), len(batches))
        spans = runs(words, source.columns)
        shared = write_matrix(job, partial(_shared_rows, source), spans, source.columns)
        vectors, most = Matrix(job.out, **shared), max(SLICE_USES, WORD_USES // found["slices"])
        prepare = partial(self._prepare, vectors, found["slices"], most)
        ranges = job.call("choose contexts", prepare, job.inputs["vocabulary"])
        sender = Sender(grouping, self.window, most, ranges, self.seed)
        uses, known = job.shuffle("read uses", sender, batches)
        job.call("fit", partial(self._fit, vectors, uses, found["slices"]), len(ranges) - 1)
        compare = partial(self._compare, vectors, uses, grouping.ordered)
        parts = job.map("compare", compare, range(len(ranges) - 1))
        account = Tally.of("documents", found["documents"], no_value=found["other_documents"])
        rare = found["words"] - sum(known)
        account.update(Tally.of("words", sum(known), no_value=found["other_words"], rare=rare))
        return {
            "vectors": shared,
            "slices": matrix.layout(parts, source.columns),
            "ordered": grouping.ordered,
            "account": account,
        }

    def _count(self, name: str, grouping: Grouping, task: Task, shards: list[Shard]) -> None:
        groups = self._few(name, merged(map(grouping.count, shards)))
        task.scratch.write_table(f"groups/{task.index}.parquet", groups)

    def _few(self, name: str, groups: pa.Table) -> pa.Table:
        if len(groups.drop_null()) > MAX_SLICES:
            raise SemdistError(
                f"[{name}] by = '{self.by}' has more than {MAX_SLICES} values, and each would be "
                "a slice. Set `edges` to make periods of them, or choose another field."
            )
        return groups

    def _list(self, name: str, task: Task, batches: int) -> Json:
        """Write the table of slices, and count the text that is in them and the rest."""
        tables = (task.scratch.read_table(f"groups/{n}.parquet") for n in range(batches))
        groups = self._few(name, merged(tables))
        slices, others = groups.drop_null(), groups.filter(groups["key"].is_null())
        if len(slices) < 2:
            ends = {slices[end][0].as_py(): 0 for end in ("first", "last")} if len(slices) else {}
            raise SemdistError(
                f"[{name}] needs two slices or more, and in the training text {self.by} "
                + (f"is only {' to '.join(map(str, ends))}. " if ends else "is always empty. ")
                + ("Put `edges` within that." if len(ends) > 1 else "Choose another field.")
            )
        task.out.write_table(SLICES_FILE, slices)
        return {"slices": len(slices)} | {
            prefix + unit: int(table[unit].to_numpy().sum())
            for prefix, table in (("", slices), ("other_", others))
            for unit in ("documents", "words")
        }

    def _prepare(
        self, vectors: Matrix, slices: int, most: int, task: Task, vocabulary: Artifact
    ) -> list[int]:
        """Write what senders look up, and the contexts' vectors. Returns the ranges of words."""
        counts = read_column(task.out, "count")
        ids = pc.index_in(read_words(task.out), read_words(vocabulary.folder)).to_numpy()
        usable = np.flatnonzero(np.isfinite(Search(vectors).scales))
        contexts = usable[read_column(vocabulary.folder, "content")[ids[usable]]]
        contexts = contexts[: min(NO_CONTEXT, CONTEXT_CELLS // vectors.columns)]
        # One more than the vocabulary, for the id -1.
        rows = np.full(vocabulary.info["size"] + 1, -1, np.int32)
        numbers = np.full(len(rows), NO_CONTEXT, np.uint16)
        rows[ids[usable]], numbers[ids[contexts]] = usable, np.arange(len(contexts))
        task.scratch.write_array(ROWS, rows)
        task.scratch.write_array(CONTEXTS, numbers)
        weights = np.sqrt(FREQUENT * vocabulary.info["words"] / counts[contexts]).clip(max=1)
        comparing.write_contexts(task, unit(vectors.take(contexts)), weights)
        stored = 4 * vectors.columns * np.minimum(slices, counts // self.min_count)
        return cut(self._use_bytes * np.minimum(counts, most * slices) + stored, RANGE_BYTES)

    def _fit(self, vectors: Matrix, uses: Shuffle, slices: int, task: Task, reducer: int) -> None:
        comparing.fit(task, Uses.gather(uses.arrays(reducer), self.window), vectors, slices)

    def _compare(
        self, vectors: Matrix, uses: Shuffle, ordered: bool, task: Task, reducer: int
    ) -> matrix.Part:
        own = Uses.gather(uses.arrays(reducer), self.window)
        return comparing.compare(task, own, vectors, ordered, self.min_count, self.seed)


def _shared_rows(source: Matrix, task: Task, span: tuple[int, int]) -> np.ndarray:
    return dense(source.take(member_rows(task)[0, slice(*span)]))
