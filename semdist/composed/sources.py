"""The texts that one task composes: the corpus's sentences, or a part of a listing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.composed.listings import part_name
from semdist.composition.units import TREE_COLUMNS
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard
from semdist.pipeline.job import describe
from semdist.store.folder import Folder
from semdist.text.tokenizer import Tokenizer

_SPELLED = 2000


@dataclass(frozen=True)
class Sentences:
    """The sentences of some shards of the corpus."""

    shards: list[Shard]

    def __str__(self) -> str:
        return describe(self.shards)

    @property
    def salt(self) -> str:
        (shard,) = self.shards
        return f"{shard.folder.digest}/{shard.name}"

    def texts(self) -> pa.ChunkedArray:
        return pa.concat_tables(shard.sentences(["text"]) for shard in self.shards)["text"]

    def documents(self) -> pa.Table:
        """Each sentence's document: its `shard`, and its `position` among that one's documents."""
        sizes = [shard.documents(["sentences"])[0].to_numpy() for shard in self.shards]
        shards = np.repeat([shard.index for shard in self.shards], [size.sum() for size in sizes])
        positions = np.concatenate([np.repeat(np.arange(len(size)), size) for size in sizes])
        return pa.table({"shard": shards.astype(np.int32), "position": positions.astype(np.int32)})

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        """The texts, a dictionary, and all their tokens as ids into it."""
        tables = [shard.sentences(["text", "tokens", *TREE_COLUMNS]) for shard in self.shards]
        dictionaries = [shard.dictionary() for shard in self.shards]
        encoded = pa.concat_arrays(dictionaries).dictionary_encode()
        merged_ids = np.split(encoded.indices.to_numpy(), np.cumsum([len(d) for d in dictionaries]))
        ids = [
            merged[pc.list_flatten(table["tokens"]).to_numpy()]
            for merged, table in zip(merged_ids, tables, strict=False)
        ]
        return pa.concat_tables(tables), encoded.dictionary, np.concatenate(ids)


@dataclass(frozen=True)
class Listed:
    """One part of a list of phrases, or of a user's texts."""

    folder: Folder
    part: int

    salt: ClassVar[str] = ""

    def __str__(self) -> str:
        return f"{self.folder.url}/{part_name(self.part)}"

    def texts(self) -> pa.ChunkedArray:
        return self.folder.read_table(part_name(self.part), ["text"])["text"]

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        return _encoded(self.folder.read_table(part_name(self.part)))


@dataclass(frozen=True)
class Share:
    """One task's texts: the `part` of so many even `parts` of the source with this `number`."""

    source: Sentences | Listed
    number: int
    part: int
    parts: int

    def __str__(self) -> str:
        return str(self.source)

    def mask(self, size: int) -> np.ndarray:
        """Which of the source's `size` texts it has."""
        return np.arange(size) * self.parts // size == self.part


def read_whole(
    table: pa.Table, wholes: Sequence[Sequence[str]]
) -> tuple[pa.Table, pa.Array, np.ndarray]:
    """For an encoder: the texts with `wholes` as their tokens, and without trees."""
    table = table.select([name for name in ("text", "count") if name in table.schema.names])
    return _encoded(table.append_column("tokens", pa.array(wholes, pa.list_(pa.string()))))


def _encoded(table: pa.Table) -> tuple[pa.Table, pa.Array, np.ndarray]:
    encoded = pc.list_flatten(table["tokens"]).combine_chunks().dictionary_encode()
    return table, encoded.dictionary, encoded.indices.to_numpy()


def read_again(
    table: pa.Table, tokens: pa.Array, tokenizer: Tokenizer
) -> tuple[pa.Table, pa.Array, np.ndarray]:
    """Tokenise sentences by other rules than the corpus's. Those with trees keep `tokens`."""
    lines: list[str] = []
    for batch in table.select(["text"]).to_batches(_SPELLED):
        written = batch["text"].to_pylist()
        segmented = (" ".join(tokenizer.tokens(text)) for text in written)
        lines += segmented if tokenizer.segmenter else tokenizer.spelled(written)
    lists = pc.split_pattern(pa.array(lines, tokens.type), " ")
    stored = pa.ListArray.from_arrays(
        offsets_of(pc.list_value_length(table["tokens"]).to_numpy()).astype(np.int32), tokens
    )
    for name in {"heads", "parents"} & set(table.schema.names):
        lists = pc.if_else(table[name].is_valid().combine_chunks(), stored, lists)
    return _encoded(table.drop_columns("tokens").append_column("tokens", lists))
