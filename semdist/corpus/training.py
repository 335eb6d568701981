"""The training text: the corpus's shards as later stages see them, through the held-out split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.shards import offsets_of
from semdist.pipeline.ranges import cut
from semdist.store.artifact import Artifact
from semdist.store.folder import Folder

SHARD_INPUTS = {"corpus": "corpus", "split": "corpus.held_out"}
TEXT_INPUTS = {**SHARD_INPUTS, "vocabulary": "vocabulary"}


class Tokens(NamedTuple):
    """A text as word ids.

    ids: int32 (tokens,). sentences, documents: int64 (n + 1,), their bounds in `ids`.
    """

    ids: np.ndarray
    sentences: np.ndarray
    documents: np.ndarray


@dataclass(frozen=True)
class Shard:
    """One shard's training documents. `index` is its position in the corpus."""

    folder: Folder
    name: str
    index: int
    words: int
    split: Folder | None
    """Where to find which documents are left out; None if none are."""
    vocabulary: Folder | None

    def __str__(self) -> str:
        return f"{self.folder.url}/sentences/{self.name}.parquet"

    def dictionary(self) -> pa.Array:
        return self.folder.read_table(f"dictionary/{self.name}.parquet")["word"].combine_chunks()

    def _documents(self) -> tuple[pa.Table, np.ndarray]:
        documents = self.folder.read_table(f"documents/{self.name}.parquet", ["sentences", "words"])
        kept = np.ones(len(documents), bool)
        if self.split:
            left_out = self.split.read_table(left_out_name(self.index))
            kept[left_out["document"].to_numpy()] = False
        return documents, kept

    def kept(self) -> np.ndarray:
        """Bool: which of all its documents are training text."""
        return self._documents()[1]

    def documents(self, columns: list[str] | None = None) -> pa.Table:
        table = self.folder.read_table(f"documents/{self.name}.parquet", columns)
        return table.filter(self.kept()) if self.split else table

    def sentences(self, columns: list[str]) -> pa.Table:
        table = self.folder.read_table(f"sentences/{self.name}.parquet", columns)
        if not self.split:
            return table
        documents, kept = self._documents()
        return table.filter(np.repeat(kept, documents["sentences"].to_numpy()))

    def own_tokens(self) -> Tokens:
        """The text as ids into the shard's own dictionary."""
        tokens = self.sentences(["tokens"])["tokens"]
        documents, kept = self._documents()
        return Tokens(
            pc.list_flatten(tokens).to_numpy(),
            offsets_of(pc.list_value_length(tokens).to_numpy()),
            offsets_of(documents["words"].to_numpy()[kept]),
        )

    def tokens(self) -> Tokens:
        """The text as vocabulary ids, with -1 for a word outside the vocabulary."""
        assert self.vocabulary, "the stage does not list the vocabulary among its inputs"
        local = self.own_tokens()
        return local._replace(ids=self.vocabulary.read_array(f"ids/{self.index:05}.npy")[local.ids])


def all_shards(corpus: Artifact) -> list[Shard]:
    """A corpus's shards, with their held-out and unselected documents too."""
    folders = corpus.needs
    return [
        Shard(folders[shard["need"]], shard["name"], index, shard["words"], None, None)
        for index, shard in enumerate(corpus.info["shards"])
    ]


def left_out_name(shard: int) -> str:
    """The split's table of the documents of a shard that are no training text, if it has any."""
    return f"left_out/{shard:05}.parquet"


def left_out(split: Artifact, shard: Shard) -> np.ndarray:
    """Why each document of one of `all_shards` is no training text: its role, or None if it is."""
    roles = np.full(len(shard.kept()), None, object)
    if (name := left_out_name(shard.index)) in split.manifest["files"]:
        table = split.folder.read_table(name)
        roles[table["document"].to_numpy()] = table["role"].to_numpy()
    return roles


def training_shards(inputs: Mapping[str, Artifact]) -> list[Shard]:
    """The shards with any training text, for a stage with SHARD_INPUTS or TEXT_INPUTS."""
    corpus, split = inputs["corpus"], inputs["split"]
    vocabulary = inputs["vocabulary"].folder if "vocabulary" in inputs else None
    folders = corpus.needs
    return [
        Shard(
            folders[shard["need"]],
            shard["name"],
            index,
            words,
            split.folder if words < shard["words"] else None,
            vocabulary,
        )
        for index, (shard, words) in enumerate(
            zip(corpus.info["shards"], split.info["training_words"], strict=True)
        )
        if words
    ]


def batched(shards: Sequence[Shard], words: float) -> list[list[Shard]]:
    """Even runs of shards with about `words` words each, or fewer."""
    return [list(shards[a:b]) for a, b in pairwise(cut([shard.words for shard in shards], words))]


def read_tokens(shards: Sequence[Shard]) -> Tokens:
    """Several shards' vocabulary ids as one text."""
    parts = [shard.tokens() for shard in shards]
    return Tokens(
        np.concatenate([part.ids for part in parts]),
        offsets_of(np.concatenate([np.diff(part.sentences) for part in parts])),
        offsets_of(np.concatenate([np.diff(part.documents) for part in parts])),
    )
