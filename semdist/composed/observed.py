"""Observed phrase vectors: a phrase's contexts, counted as a word's are and put in its space."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from semdist.composed.phrase_counts import most_frequent, occurrences
from semdist.composition.fitted.phrases import KEY, PHRASES
from semdist.corpus.training import TEXT_INPUTS, Shard, batched, training_shards
from semdist.counts.contexts import Spans
from semdist.counts.shuffle import add_up, as_piece
from semdist.counts.stage import count_spans
from semdist.counts.windows import Window
from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut
from semdist.pipeline.shuffle import Piece, Shuffle
from semdist.pipeline.stage import Stage
from semdist.pipeline.tally import Tally
from semdist.spaces.counted.view import CountSpace
from semdist.spaces.space import open_space
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix, Rows, dense
from semdist.store.words import read_column
from semdist.vectors import ridge
from semdist.vectors.lookup import vocabulary_rows
from semdist.vectors.rows import WIDE, scaled

TASK_WORDS = 4_000_000
RANGE_CELLS = 8_000_000
_WINDOW = 5
_ANCHOR_CELLS = 2**22
_ANCHOR_COUNT = 100

Inputs = Mapping[str, Artifact]


class Observed(Stage):
    """The stage that gives frequent phrases a vector from their own contexts in the corpus.

    A count space projects a phrase's counts as it did the words' (Baroni and Zamparelli, 2010).
    Any other maps the mean vector of the content words near the phrase into the space, with the
    linear map that does this best for words, called anchors here (Khodak et al., 2018).
    """

    kind: ClassVar[str] = "observed"
    version: ClassVar[int] = 2

    space: str
    phrases: str
    counts: str | None
    max_phrases: int

    def inputs(self) -> dict[str, str]:
        counts = {"counts": self.counts} if self.counts else {}
        return {"space": self.space, "phrases": self.phrases, **counts, **TEXT_INPUTS}

    def estimate(self, inputs: Sizes) -> Cost:
        text, space = inputs["vocabulary"], inputs["space"]
        phrases = min(self.max_phrases, text.words / 100)
        size = space.matrix(phrases, space.columns, phrases * space.cells / space.rows)
        return Cost(size, 1e-6 * text.words, stored=size.bytes, remedy="lower its max_phrases")

    def run(self, job: Job) -> Json:
        inputs, words = dict(job.inputs), Matrix.of(job.inputs["space"])
        if not isinstance(open_space(inputs["space"]), CountSpace):
            inputs.pop("counts", None)
        projected = "counts" in inputs
        if not projected and words.columns > WIDE:
            raise SemdistError(
                f"[{job.name}] A space that is not made of counts can place phrases only if it "
                f"has at most {WIDE:,} dimensions, and this one has {words.columns:,}."
            )
        chosen = job.call("choose", partial(self._choose, inputs), None)
        bounds, anchors = chosen["bounds"], chosen["anchors"]
        groups = batched(training_shards(job.inputs), TASK_WORDS) if len(bounds) > 1 else []
        counted, _ = job.shuffle("count", partial(_count, inputs, bounds), groups)
        ranges = list(range(len(bounds) - 1))
        if anchors:
            job.map("average", partial(_write_means, inputs, counted), ranges[:anchors])
            job.call("map", partial(_write_map, inputs["space"]), anchors)
        parts = job.map("place", partial(_place, inputs, counted), ranges[anchors:])
        return {
            "vectors": matrix.layout(parts, words.columns, sparse=words.sparse and projected),
            "method": "projection" if projected else "context map",
            "account": chosen["account"],
        }

    def _choose(self, inputs: Inputs, task: Task, _: None) -> Json:
        """List what is counted: any anchors, and then the phrases. Both are cut into ranges."""
        rows, source = vocabulary_rows(inputs["space"], inputs["vocabulary"]), inputs["phrases"]
        read = usable = 0
        kept: list[pa.Table] = []
        for part in range(source.info["parts"]):
            table = source.folder.read_table(f"frequent/{part:05}.parquet")
            words = np.array([table[name].to_numpy() for name in KEY[1:]])
            known = ((words < 0) | (rows[words] >= 0)).all(axis=0)
            read, usable = read + len(table), usable + int(known.sum())
            both = pa.concat_tables([*kept, table.filter(known)])
            kept = [most_frequent(both, self.max_phrases, "kind")]
        (phrases,) = kept
        dropped = {"unknown_word": read - usable, "max_phrases": usable - len(phrases)}
        tally = Tally.of("phrases", len(phrases), **dropped)
        task.scratch.write_table("listed.parquet", phrases.select(KEY))
        in_space = {name: rows[phrases[name].to_numpy()] for name in KEY[1:]}
        task.out.write_table(
            PHRASES, pa.table({"kind": phrases["kind"], **in_space, "count": phrases["count"]})
        )

        counts = read_column(inputs["vocabulary"].folder, "count")
        anchors = _anchors(inputs, rows) if len(phrases) and "counts" not in inputs else rows[:0]
        task.scratch.write_array("anchors.npy", np.stack([anchors, rows[anchors]]))
        first, second = (
            _ranges(inputs, frequencies)
            for frequencies in (counts[anchors], phrases["count"].to_numpy())
        )
        bounds = [*first, *(len(anchors) + bound for bound in second[1:])]
        return {"bounds": bounds, "anchors": len(first) - 1, "account": tally}


def _anchors(inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """The vocabulary ids of evenly spaced content words, frequent ones if there are enough."""
    vocabulary = inputs["vocabulary"].folder
    room = _ANCHOR_CELLS // Matrix.of(inputs["space"]).columns
    words = np.flatnonzero(read_column(vocabulary, "content") & (rows[:-1] >= 0))
    frequent = int((read_column(vocabulary, "count")[words] >= _ANCHOR_COUNT).sum())
    words = words[: max(frequent, room)]
    return words[:: -(-len(words) // room)]


def _ranges(inputs: Inputs, counts: np.ndarray) -> list[int]:
    """Bounds for rows with these counts, whose contexts and vectors fill about RANGE_CELLS."""
    vectors = min(Matrix.of(inputs["space"]).columns, WIDE)
    contexts = np.minimum(2 * _WINDOW * counts, _contexts(inputs))
    return cut(contexts + vectors, RANGE_CELLS) if len(counts) else [0]


def _contexts(inputs: Inputs) -> int:
    if "counts" in inputs:
        return inputs["counts"].info["shape"][1]
    return len(read_column(inputs["vocabulary"].folder, "count"))


def _count(inputs: Inputs, bounds: list[int], task: Task, shards: list[Shard]) -> Iterator[Piece]:
    anchors = task.scratch.read_array("anchors.npy")[0]
    listed = task.scratch.read_table("listed.parquet")
    listed = listed.append_column("row", pa.array(len(anchors) + np.arange(len(listed))))
    columns = _contexts(inputs)

    def count(shard: Shard) -> Rows:
        found = occurrences(shard).join(listed, KEY, join_type="inner", use_threads=False)
        starts, ends, rows = (found[name].to_numpy() for name in ("start", "end", "row"))
        if "counts" in inputs:
            return count_spans(inputs["counts"], shard, starts, ends, rows, bounds[-1])
        row_of = np.full(columns + 1, -1)
        row_of[anchors] = np.arange(len(anchors))
        words = row_of[shard.tokens().ids]
        positions = np.flatnonzero(words >= 0)
        pairs = (starts, positions), (ends, positions + 1), (rows, words[positions])
        starts, ends, rows = map(np.concatenate, pairs)
        spans = Spans(starts, ends, rows, bounds[-1])
        return Window(_WINDOW, _WINDOW).of_spans(shard, spans, (columns, columns))

    total = count(shards[0])
    for shard in shards[1:]:
        total = total + count(shard)
    return (as_piece(total[start:stop]) for start, stop in pairwise(bounds))


def _means(inputs: Inputs, counted: Rows) -> np.ndarray:
    """The mean vector of each row's contexts that are content words."""
    from scipy.sparse import csr_array

    words, rows = Matrix.of(inputs["space"]), vocabulary_rows(inputs["space"], inputs["vocabulary"])
    ids = np.flatnonzero(read_column(inputs["vocabulary"].folder, "content") & (rows[:-1] >= 0))
    shape = counted.shape[1], len(words)
    counted = counted @ csr_array((np.ones(len(ids), np.float32), (ids, rows[ids])), shape=shape)
    shares = scaled(counted, 1 / np.maximum(counted.sum(axis=1), 1)).astype(np.float32).tocsc()
    means = np.zeros((shares.shape[0], words.columns), np.float32)
    for start, block in words.blocks():
        means += dense(shares[:, start : start + block.shape[0]] @ block)
    return means


def _write_means(inputs: Inputs, shuffle: Shuffle, task: Task, part: int) -> None:
    counted = add_up(shuffle, part, _contexts(inputs)).sorted_indices()
    task.scratch.write_array(f"means-{part}.npy", _means(inputs, counted))


def _write_map(space: Artifact, task: Task, parts: int) -> None:
    means = np.concatenate([task.scratch.read_array(f"means-{part}.npy") for part in range(parts)])
    words = dense(Matrix.of(space).take(task.scratch.read_array("anchors.npy")[1]))
    fit = ridge.solve(means, words)
    task.scratch.write_array("map.npy", ridge.folded(means, fit.factor, words).astype(np.float32))


def _place(inputs: Inputs, shuffle: Shuffle, task: Task, part: int) -> matrix.Part:
    counted = add_up(shuffle, part, _contexts(inputs)).sorted_indices()
    if "counts" in inputs and isinstance(space := open_space(inputs["space"]), CountSpace):
        vectors = space.project(counted / inputs["counts"].info["scale"])
    else:
        vectors = _means(inputs, counted) @ task.scratch.read_array("map.npy")
    return matrix.write_part(task.out, f"{task.index:05}", vectors)
