"""Contexts that are the training documents, numbered in the corpus's order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard, batched, training_shards
from semdist.counts.contexts import Contexts, Extent, Spans, WordRows, count_cells
from semdist.pipeline.job import Job, Task
from semdist.pipeline.tally import Tally
from semdist.store.folder import Folder
from semdist.store.matrix import Rows

_LIST_WORDS = 30_000_000
_FIRSTS = "first_documents.npy"


@dataclass(frozen=True)
class Documents(Contexts):
    """Document contexts. The counts' `folder` has the number of each shard's first document."""

    folder: Folder
    token_cost = 25

    def survey(self, job: Job) -> Extent:
        shards = training_shards(job.inputs)
        sizes = np.zeros(shards[-1].index + 1, np.int64)
        listed = job.map("list", _count, batched(shards, _LIST_WORDS))
        sizes[[shard.index for shard in shards]] = np.concatenate(listed)
        job.out.write_array(_FIRSTS, offsets_of(sizes))
        return Extent(int(sizes.sum()), 1)

    def describe(self, words: pa.Table, columns: int) -> pa.Table:
        numbers = pa.array(np.arange(columns)).cast(pa.string())
        return pa.table({"context": numbers, "content": np.ones(columns, bool)})

    def of_words(self, shards: Sequence[Shard], shape: tuple[int, int], tally: Tally) -> WordRows:
        words, documents = [], []
        for shard in shards:
            tokens, kept = self.reading.read(shard, tally)
            words.append(tokens.ids[kept])
            documents.append(self._documents_of(shard, tokens.documents)[kept])
        counts = count_cells(np.concatenate(words), np.concatenate(documents), shape)
        return lambda start, stop: counts[start:stop]

    def of_spans(self, shard: Shard, spans: Spans, shape: tuple[int, int]) -> Rows:
        documents = self._documents_of(shard, shard.own_tokens().documents)
        return count_cells(spans.rows, documents[spans.starts], (spans.size, shape[1]))

    def _documents_of(self, shard: Shard, bounds: np.ndarray) -> np.ndarray:
        """Each token's document."""
        first = self.folder.read_array(_FIRSTS)[shard.index]
        return np.repeat(np.arange(first, first + len(bounds) - 1, dtype=np.int32), np.diff(bounds))


def _count(task: Task, shards: list[Shard]) -> list[int]:
    return [int(shard.kept().sum()) for shard in shards]
