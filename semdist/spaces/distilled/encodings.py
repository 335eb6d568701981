"""The stage in which a teacher encodes the vocabulary and a sample of the corpus's sentences."""

import hashlib
from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import TEXT_INPUTS, Shard, batched, training_shards
from semdist.errors import SemdistError
from semdist.neural.encoders.encoder import open_encoder
from semdist.neural.encoders.stage import encoding_cost
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.spaces.model import write_matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.matrix import Matrix
from semdist.store.words import read_column, read_words

SAMPLE = "sample.parquet"
"""The sentences, in the order of the matrix "sentences": `text`, and vocabulary `ids` or -1."""
TASK_WORDS = 8_000_000
TASK_TEXTS = 4_000
_BEST_LENGTH, _LONGEST = 10, 100
# A task offers this many times its share of the sample, since short sentences lie unevenly.
_SURPLUS = 4
# A teacher that knows less of the text than this was made for another script.
_LEAST_KNOWN = 0.1
_KNOWN = "known.npy"


class Encodings(Stage):
    """A teacher's "vectors" for each word alone, and for `sentences` of the training text.

    It is most of the cost of a distilled space, so it has none of the student's settings.
    """

    kind: ClassVar[str] = "encodings"

    encoder: str
    sentences: int

    def inputs(self) -> dict[str, str]:
        return {"encoder": self.encoder, **TEXT_INPUTS}

    def estimate(self, inputs: Sizes) -> Cost:
        words, encoder = inputs["vocabulary"], inputs["encoder"]
        sentences = min(self.sentences, words.sentences)
        size = words.matrix(words.rows, encoder.columns)
        # A word alone is cut into pieces and gets marks, and so costs as much as three in a text.
        cost = encoding_cost(encoder, 3 * words.rows + 11 * sentences, size)
        return replace(
            cost,
            seconds=cost.seconds + 1e-7 * words.words,
            stored=size.bytes + 4 * sentences * encoder.columns,
            remedy="lower its sentences or [vocabulary] max_size",
        )

    def run(self, job: Job) -> Json:
        encoder, vocabulary = job.inputs["encoder"], job.inputs["vocabulary"]
        unknown = job.call("known words", partial(self._mark_known, encoder), vocabulary)
        groups = batched(training_shards(job.inputs), TASK_WORDS)
        offered = min(self.sentences, -(-_SURPLUS * self.sentences // len(groups)))
        job.map("offer sentences", partial(_offer, offered), groups)
        sampled = job.call("sample", self._sample, len(groups))

        def encoded(name: str, rows_of: partial[np.ndarray], size: int) -> Json:
            starts = range(0, size, TASK_TEXTS)
            return write_matrix(job, rows_of, starts, Matrix.of(encoder).columns, name)

        words = partial(_encode_words, encoder, vocabulary)
        return {
            "vectors": encoded("vectors", words, vocabulary.info["size"]),
            "sentences": encoded("sentences", partial(_encode_sentences, encoder), sampled),
            "unknown_words": unknown,
        }

    def _mark_known(self, encoder: Artifact, task: Task, vocabulary: Artifact) -> int:
        """Mark the words that the teacher knows, and return the number of the others."""
        words = read_words(vocabulary.folder).to_pylist()
        known = np.fromiter(map(open_encoder(encoder).knows, words), bool)
        share = np.average(known, weights=read_column(vocabulary.folder, "count"))
        if share < _LEAST_KNOWN:
            raise SemdistError(
                f"[{self.encoder.removesuffix('.encoder')}] teacher knows only {share:.0%} of the "
                f"corpus's words: {words[known.argmin()]!r}, for one, is its unknown token. "
                "Name an encoder for the corpus's language."
            )
        task.scratch.write_array(_KNOWN, known)
        return int((~known).sum())

    def _sample(self, task: Task, offers: int) -> int:
        tables = (task.scratch.read_table(f"offer-{index}.parquet") for index in range(offers))
        sample = _first(pa.concat_tables(tables), self.sentences)
        task.out.write_table(SAMPLE, sample.select(["text", "ids"]))
        return len(sample)


def _offer(size: int, task: Task, shards: list[Shard]) -> None:
    ranked = pa.concat_tables(_first(_ranked(shard), size) for shard in shards)
    task.scratch.write_table(f"offer-{task.index}.parquet", _first(ranked, size))


def _ranked(shard: Shard) -> pa.Table:
    """The sentences with a word of the vocabulary, each with a rank that its text decides.

    The lowest ranks are a weighted sample (the Gumbel trick) that changes little as text is added.
    It favours short sentences of known words, which are quick to encode and say most about each.
    """
    texts, tokens = shard.sentences(["text"])["text"], shard.tokens()
    lengths = np.diff(tokens.sentences)
    unknown = np.diff(offsets_of(tokens.ids < 0)[tokens.sentences])
    hashes = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts.to_pylist())
    uniform = ((np.frombuffer(b"".join(hashes), "<u8") >> 12) + 0.5) / 2**52
    ranks = np.log(-np.log(uniform)) + np.abs(lengths - _BEST_LENGTH) / 2 + 2 * unknown
    ids = pa.ListArray.from_arrays(tokens.sentences.astype(np.int32), tokens.ids)
    table = pa.table({"rank": ranks, "text": texts, "ids": ids})
    return table.filter((unknown < lengths) & (lengths <= _LONGEST))


def _first(ranked: pa.Table, size: int) -> pa.Table:
    """The rows of the lowest ranks, in their order. A repeated text counts once."""
    return ranked.take(np.unique(ranked["rank"].to_numpy(), return_index=True)[1][:size])


def _encode_words(encoder: Artifact, vocabulary: Artifact, task: Task, start: int) -> np.ndarray:
    """The words that the teacher does not know would all be synonyms, and get zeros instead."""
    span = slice(start, start + TASK_TEXTS)
    vectors = open_encoder(encoder).encode(read_words(vocabulary.folder)[span].to_pylist())
    vectors[~task.scratch.read_array(_KNOWN)[span]] = 0
    return vectors


def _encode_sentences(encoder: Artifact, task: Task, start: int) -> np.ndarray:
    texts = task.out.read_table(SAMPLE, ["text"])["text"][start : start + TASK_TEXTS]
    return open_encoder(encoder).encode(texts.to_pylist())
