"""Sentences as a language model sees them, and the stage that gathers the held-out ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import SHARD_INPUTS, Shard, all_shards, left_out, left_out_name
from semdist.language.trie import ABSENT
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import cut, run_indices, run_positions
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder
from semdist.store.words import read_word_table

UNKNOWN, END = "<UNK>", "</s>"
HELD_OUT_TEXT = "corpus.held_out.text"
ROLES = ("dev", "test")
PIECE_WORDS = 10_000


class Text(NamedTuple):
    """Sentences end to end. ids: int32, each one's words and then END. bounds: int64 (n + 1,)."""

    ids: np.ndarray
    bounds: np.ndarray

    @property
    def positions(self) -> np.ndarray:
        """How many words of its sentence come before each token."""
        return run_positions(np.diff(self.bounds))

    def contexts(self, length: int, start: int) -> np.ndarray:
        """int32 (length, tokens): the words before each, nearest first, then `start` and ABSENT."""
        contexts = np.full((length, len(self.ids)), ABSENT, np.int32)
        positions = self.positions
        for back, row in enumerate(contexts, 1):
            row[back:] = self.ids[:-back]
            row[positions == back - 1] = start
            row[positions < back - 1] = ABSENT
        return contexts

    def take(self, sentences: np.ndarray) -> "Text":
        """These sentences, in this order."""
        lengths = np.diff(self.bounds)[sentences]
        return Text(self.ids[run_indices(self.bounds[sentences], lengths)], offsets_of(lengths))

    def broken(self, longest: int) -> "Text":
        """The same tokens, with a new sentence wherever one has reached this length."""
        starts = np.flatnonzero(self.positions % longest == 0)
        return Text(self.ids, np.append(starts, len(self.ids)))

    def pieces(self, tokens: int) -> list["Text"]:
        """Runs of whole sentences, with about this many tokens or fewer."""
        ends = self.bounds
        return [
            Text(self.ids[ends[a] : ends[b]], ends[a : b + 1] - ends[a])
            for a, b in pairwise(cut(np.diff(ends), tokens))
        ]


@dataclass(frozen=True)
class Words:
    """A model's vocabulary: `words.parquet` in its folder, which ends with UNKNOWN and END."""

    folder: Folder

    @cached_property
    def table(self) -> pa.Table:
        return read_word_table(self.folder).combine_chunks()

    def __len__(self) -> int:
        return len(self.table)

    @property
    def counts(self) -> np.ndarray:
        """How often each occurs in the training text."""
        return self.table["count"].to_numpy()

    @property
    def unknown(self) -> int:
        return len(self) - 2

    @property
    def end(self) -> int:
        return len(self) - 1

    def ids(self, tokens: pa.Array | pa.ChunkedArray) -> np.ndarray:
        known = self.table["word"].chunk(0)[: self.unknown]
        return pc.index_in(tokens, known).fill_null(self.unknown).to_numpy()

    def text(self, sentences: pa.ChunkedArray | Sequence[Sequence[str]]) -> Text:
        """Sentences, each given as its tokens, in this vocabulary's ids."""
        if not isinstance(sentences, pa.ChunkedArray):
            sentences = pa.array(sentences, pa.list_(pa.string()))
        bounds = offsets_of(pc.list_value_length(sentences).to_numpy())
        return self._ended(self.ids(pc.list_flatten(sentences)), bounds)

    def training_text(self, shard: Shard) -> Text:
        tokens = shard.own_tokens()
        return self._ended(self.ids(shard.dictionary())[tokens.ids], tokens.sentences)

    def _ended(self, ids: np.ndarray, bounds: np.ndarray) -> Text:
        return Text(np.insert(ids, bounds[1:], self.end), bounds + np.arange(len(bounds)))


class HeldOutText(Stage):
    """The development and test sentences, in pieces that one task can score."""

    kind: ClassVar[str] = "held_out_text"
    version: ClassVar[int] = 2

    def inputs(self) -> dict[str, str]:
        return SHARD_INPUTS

    def run(self, job: Job) -> Json:
        corpus, split = job.inputs["corpus"], job.inputs["split"]
        files = split.manifest["files"]
        shards = [s for s in all_shards(corpus) if left_out_name(s.index) in files]
        written = job.map("gather", partial(_gather, split), shards)
        cuts = job.map("cut", partial(_cut, written), ROLES)
        return dict(zip(ROLES, cuts, strict=True))


def piece_name(role: str, piece: int) -> str:
    return f"texts/{role}/{piece:05}.parquet"


def read_piece(held_out: Artifact, role: str, piece: int) -> pa.ChunkedArray:
    """The tokens of each sentence of a piece. `held_out.info[role]` lists the pieces' words."""
    return held_out.folder.read_table(piece_name(role, piece))["tokens"]


def tuning_pieces(held_out: Artifact, words: int) -> list[int]:
    """Pieces from all over the development text, with about this many words at most."""
    sizes = held_out.info["dev"]
    return list(range(0, len(sizes), max(1, round(sum(sizes) / words))))


def _gather(split: Artifact, task: Task, shard: Shard) -> list[str]:
    """Copy a shard's held-out sentences to scratch. Returns the roles that it has any for."""
    role_of = left_out(split, shard)
    roles = [role for role in ROLES if (role_of == role).any()]
    if not roles:
        return []
    sizes = shard.documents(["sentences"])["sentences"].to_numpy()
    sentences, dictionary = shard.sentences(["tokens"])["tokens"], shard.dictionary()
    for role in roles:
        chosen = role_of == role
        taken = sentences.filter(np.repeat(chosen, sizes)).combine_chunks()
        tokens = pa.ListArray.from_arrays(taken.offsets, dictionary.take(taken.values))
        documents = np.repeat((shard.index << 32) + np.flatnonzero(chosen), sizes[chosen])
        table = pa.table({"tokens": tokens, "document": documents})
        task.scratch.write_table(f"{role}-{task.index}.parquet", table)
    return roles


def _cut(written: list[list[str]], task: Task, role: str) -> list[int]:
    """Write one role's sentences in pieces. Returns the number of words in each."""
    pieces: list[int] = []
    held: list[pa.Table] = []
    senders = [index for index, roles in enumerate(written) if role in roles]
    for sender in senders:
        held.append(task.scratch.read_table(f"{role}-{sender}.parquet"))
        table = pa.concat_tables(held)
        lengths = pc.list_value_length(table["tokens"]).to_numpy()
        if lengths.sum() >= PIECE_WORDS / 2 or sender == senders[-1]:
            held = []
            for first, end in pairwise(cut(lengths, PIECE_WORDS)):
                task.out.write_table(piece_name(role, len(pieces)), table[first:end])
                pieces.append(int(lengths[first:end].sum()))
    return pieces
