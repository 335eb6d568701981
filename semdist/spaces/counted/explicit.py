"""`explicit`: a word's vector is its row of weighted counts."""

from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.counts.stage import CountsTable
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.reference import REFERENCE
from semdist.spaces.counted.view import POSITIONS, placed
from semdist.spaces.counted.weighted import WeightedSpace
from semdist.spaces.model import write_matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Rows


class Explicit(WeightedSpace):
    """With `ratio` and 2,000 contexts, the simple space of Mitchell and Lapata (2010)."""

    kind: ClassVar[str] = "explicit"
    version: ClassVar[int] = 2

    def estimate(self, inputs: Sizes) -> Cost:
        size = self.weighted_size(inputs)
        seconds = 1.2e-7 * inputs["counts"].cells
        return Cost(size, seconds, stored=size.bytes, remedy="set or lower its `contexts`")

    def follows_reference(self) -> bool:
        return True

    def obstacle(self, previous: Artifact) -> str | None:
        if (
            previous.kind == self.kind
            and (before := previous.settings["contexts"]) != self.contexts
        ):
            return f"it has contexts = {self.contexts or 'all'}, and had {before or 'all'}"
        return super().obstacle(previous)

    def fit_columns(self, job: Job, width: int) -> Json:
        counts, reference = job.inputs["counts"], job.inputs.get(REFERENCE)
        found = job.call("contexts", partial(self._write_contexts, reference), counts)
        width, parts = found.pop("width"), range(len(counts.info["cells"]))
        rows = partial(self._rows, counts, width if "kept" in found else None)
        alignment = {"alignment": found} if found else {}
        return {"vectors": write_matrix(job, rows, parts, width, sparse=True), **alignment}

    def _rows(self, counts: Artifact, width: int | None, task: Task, part: int) -> Rows:
        """width: that of the stored vectors, if their columns have positions."""
        rows = self.weigh(counts, part)
        return placed(rows, task.out.read_array(POSITIONS), width) if width else rows

    def _write_contexts(self, reference: Artifact | None, task: Task, counts: Artifact) -> Json:
        """Returns the vectors' "width", and how their columns follow the reference's."""
        contexts = counts.folder.read_table("contexts.parquet", ["context", "total"])
        contexts, found = contexts.take(self.columns(counts)), Json()
        if reference:
            contexts, found = _arrange(task, CountsTable.of(counts), contexts, reference)
        task.out.write_table("contexts.parquet", contexts)
        return {**found, "width": len(contexts)}


def _arrange(
    task: Task, counts: CountsTable, contexts: pa.Table, reference: Artifact
) -> tuple[pa.Table, Json]:
    """Keep each of the reference's contexts in its column. New ones fill gaps, and then follow."""
    before = reference.folder.read_table("contexts.parquet")["context"].combine_chunks()
    positions = pc.index_in(contexts["context"], before).fill_null(-1).to_numpy().copy()
    new, width = positions < 0, max(len(contexts), len(before))
    if counts.context == "document":
        return contexts, {"obstacle": "its columns are documents, in the corpus's order"}
    if counts.context_words and not np.array_equal(positions, range(len(before))):
        return contexts, {"obstacle": "its columns follow context_words, and are not the same"}
    if new.all():
        return contexts, {"obstacle": "they share no context"}
    free = np.setdiff1d(np.arange(width), positions)
    positions[new], unused = free[: new.sum()], free[new.sum() :]
    task.out.write_array(POSITIONS, positions)
    # The name of a context that is gone may come from text that was erased.
    gaps = [[f"<unused {column}>" for column in unused], np.zeros(len(unused), np.int64)]
    contexts = pa.concat_tables([contexts, pa.table(gaps, schema=contexts.schema)])
    found: Json = {"kept": int((~new).sum()), "new": int(new.sum()), "unused": len(unused)}
    if width > len(before):
        found["obstacle"] = f"it keeps its columns in place, but has {width - len(before):,} more"
    return contexts.take(np.argsort(np.append(positions, unused))), found
