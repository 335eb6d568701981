"""The vocabulary of a language model that is trained on the text itself."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from semdist.corpus.training import TEXT_INPUTS, Shard, batched, training_shards
from semdist.errors import SemdistError
from semdist.language.model import LanguageModelTable
from semdist.language.sentences import END, UNKNOWN
from semdist.pipeline.job import Job, Task
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Artifact, Json
from semdist.store.words import all_counts, write_word_table

# Corpora that were prepared for other toolkits spell these out. They are read as unknown words.
_MARKERS = ["<s>", END, UNKNOWN, "<unk>"]
_MEASURED_WORDS = 100_000_000


class OwnVocabulary(LanguageModelTable):
    """A language model that is trained on the text itself, and so chooses its vocabulary.

    Tables with equal `max_words` and `min_count` get the same words, whatever their model.
    """

    max_words: PositiveInt = 20_000
    """Its own vocabulary: this many of the most frequent words. The rest become <UNK>."""
    min_count: PositiveInt = 2
    """Rarer words become <UNK> too, from which the model learns how often to expect a new word."""

    def inputs(self) -> dict[str, str]:
        return TEXT_INPUTS

    def write_words(self, job: Job) -> tuple[int, int, Json]:
        """Returns the vocabulary's size, the training tokens, and what `info` must have."""
        vocabulary, shards = job.inputs["vocabulary"], training_shards(job.inputs)
        sentences = sum(job.map("measure", _count_sentences, batched(shards, _MEASURED_WORDS)))
        size, unknown = job.call("words", partial(self._choose_words, sentences), vocabulary)
        if size == 2:
            raise SemdistError(
                f"[{job.name}] has no words, since none occurs {self.min_count} times. "
                "Lower its min_count, or add text."
            )
        words = vocabulary.info["words"]
        account = Tally.of("words", words - unknown, unknown=unknown)
        info = {"tokenizer": vocabulary.info["tokenizer"], "account": account}
        return size, words + sentences, info

    def _choose_words(self, sentences: int, task: Task, vocabulary: Artifact) -> tuple[int, int]:
        """Returns the size of the vocabulary, and the count of <UNK>."""
        best: list[pa.Table] = []
        for part in candidates(vocabulary):
            table = pa.concat_tables([*best, part.filter(pc.field("count") >= self.min_count)])
            order = [("count", "descending"), ("word", "ascending")]
            best = [table.take(pc.sort_indices(table, order)[: self.max_words])]
        unknown = vocabulary.info["words"] - (pc.sum(best[0]["count"]).as_py() or 0)
        ending = pa.table([[UNKNOWN, END], [unknown, sentences]], schema=best[0].schema)
        write_word_table(task.out, pa.concat_tables([best[0], ending]).combine_chunks())
        return len(best[0]) + 2, unknown


def candidates(vocabulary: Artifact) -> Iterator[pa.Table]:
    """Part by part, each `word` that a model may have, with its `count`."""
    return (table.filter(~pc.field("word").isin(_MARKERS)) for table in all_counts(vocabulary))


def _count_sentences(task: Task, shards: list[Shard]) -> int:
    return sum(len(shard.sentences([])) for shard in shards)
