"""`ngram`: interpolated modified Kneser-Ney (Chen and Goodman, 1998), as KenLM estimates it."""

from functools import partial
from typing import Annotated, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PositiveInt

from semdist.corpus.text import TEXT_INPUTS, Shard, batched, training_shards
from semdist.errors import SemdistError
from semdist.language.backoff import Backoff
from semdist.language.counting import Columns, Counter
from semdist.language.model import LanguageModelTable, Predictor
from semdist.language.text import END, UNKNOWN, Text, Words
from semdist.pipeline.job import Job, Task
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

# Corpora that were prepared for other toolkits spell these out. They are read as unknown words.
_MARKERS = ["<s>", END, UNKNOWN, "<unk>"]
_MEASURED_WORDS = 100_000_000


class Ngram(LanguageModelTable):
    """In a context, the id of the end of a sentence stands for its start."""

    kind: ClassVar[str] = "ngram"

    order: Annotated[int, Field(ge=1, le=5)] = 3
    """The longest run of words that is counted."""
    max_words: PositiveInt = 20_000
    """Its own vocabulary: this many of the most frequent words. The rest become <UNK>."""
    min_count: PositiveInt = 1
    """Rarer words become <UNK> too."""

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    @classmethod
    def predictor(cls, artifact: Artifact) -> "NgramPredictor":
        return NgramPredictor(artifact)

    def run(self, job: Job) -> Json:
        vocabulary, shards = job.inputs["vocabulary"], training_shards(job.inputs)
        sentences = sum(job.map("measure", _count_sentences, batched(shards, _MEASURED_WORDS)))
        size, unknown = job.call("words", partial(self._choose_words, sentences), vocabulary)
        if size == 2:
            raise SemdistError(
                f"[{job.name}] has no words, since none occurs {self.min_count} times. "
                "Lower its min_count, or add text."
            )
        events = partial(_events, self.order, Folder(job.out.url))
        words = vocabulary.info["words"]
        return {
            "ngrams": Counter("ngrams", events, self.order - 1, size, size).run(job, shards),
            "tokenizer": vocabulary.info["tokenizer"],
            "account": {
                "words.read": words,
                "words.kept": words - unknown,
                "words.dropped.unknown": unknown,
            },
        }

    def _choose_words(self, sentences: int, task: Task, vocabulary: Artifact) -> tuple[int, int]:
        """Returns the size of the vocabulary, and the count of <UNK>."""
        best: list[pa.Table] = []
        for part in range(len(vocabulary.info["bounds"]) + 1):
            table = vocabulary.folder.read_table(
                f"frequencies/{part:05}.parquet", ["word", "count"]
            )
            wanted = (pc.field("count") >= self.min_count) & ~pc.field("word").isin(_MARKERS)
            table = pa.concat_tables([*best, table.filter(wanted)])
            order = [("count", "descending"), ("word", "ascending")]
            best = [table.take(pc.sort_indices(table, order)[: self.max_words])]
        unknown = vocabulary.info["words"] - (pc.sum(best[0]["count"]).as_py() or 0)
        ending = pa.table([[UNKNOWN, END], [unknown, sentences]], schema=best[0].schema)
        task.out.write_table("words.parquet", pa.concat_tables([best[0], ending]).combine_chunks())
        return len(best[0]) + 2, unknown


def _count_sentences(task: Task, shards: list[Shard]) -> int:
    return sum(len(shard.sentences([])) for shard in shards)


def _events(order: int, folder: Folder, shard: Shard) -> Columns:
    words = Words(folder)
    text = words.training_text(shard)
    return [*text.contexts(order - 1, words.end), text.ids]


class NgramPredictor(Predictor):
    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact)
        self.table = Backoff(artifact, "ngrams")

    def contexts(self, text: Text) -> np.ndarray:
        return text.contexts(self.table.depth, self.words.end)

    def score(self, text: Text) -> np.ndarray:
        return self.table.probabilities(self.contexts(text), text.ids)

    def following(self, text: Text) -> np.ndarray:
        return self.table.distributions(self.contexts(text)[:, -1:])[0]
