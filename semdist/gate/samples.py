"""Bounded samples of the text that a build adds, and of the current build's."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.gate.additions import Addition
from semdist.pipeline.ranges import run_positions
from semdist.query.build import Build

# The most words in a sample, and its shards: the usual number, or the most to give each file one.
SAMPLE_WORDS, SAMPLE_SHARDS, _MAX_SHARDS = 2_000_000, 64, 512
# It is drawn in passages of this many words.
PASSAGE = 200


@dataclass(frozen=True)
class Sample:
    """Passages of text in lower case. Each field but `dictionary` has an entry for each token.

    ids: into `dictionary`. lengths: of the sentence that the token starts, or 0.
    files: its file's hash. weights: how many words of training text it stands for.
    """

    dictionary: pa.Array
    ids: np.ndarray
    lengths: np.ndarray
    files: pd.Categorical
    weights: np.ndarray

    def words_by_file(self, tokens: np.ndarray | bool = True) -> pd.Series:
        """For each file, the estimated number of words that the chosen tokens stand for."""
        return pd.Series(self.weights * tokens).groupby(pd.Series(self.files), observed=True).sum()

    def quote(self, start: int) -> str:
        words = self.dictionary.take(self.ids[start : start + 10]).to_pylist()
        return f'"{" ".join(words)[:100]} ..."'


def samples(*texts: tuple[Build, list[Addition]]) -> list[Sample]:
    """A sample of each text, all with one dictionary."""
    tables = [_passages(build, added) for build, added in texts]
    encoded = pa.concat_tables(tables)["word"].combine_chunks().dictionary_encode()
    ids = np.split(encoded.indices.to_numpy(), np.cumsum([len(table) for table in tables[:-1]]))
    return [
        Sample(
            encoded.dictionary,
            sample_ids,
            table["length"].to_numpy(),
            table["file"].to_pandas().array,
            table["weight"].to_numpy(),
        )
        for sample_ids, table in zip(ids, tables, strict=True)
    ]


def _passages(build: Build, added: list[Addition]) -> pa.Table:
    """A sample in which a small file is not lost beside a large one.

    Files take turns to give a shard, and the shards give equal numbers of random passages.
    """
    by_file = defaultdict(list)
    for addition in sorted(added, key=lambda addition: -addition.words):
        by_file[addition.files[0]].append(addition)
    in_turns = [shard for turn in zip_longest(*by_file.values()) for shard in turn if shard]
    chosen = in_turns[: min(max(SAMPLE_SHARDS, len(by_file)), _MAX_SHARDS)]
    # `held_out` and `max_words` thin all training files alike.
    shards = build.artifact("corpus").info["shards"]
    unselected = build.artifact("corpus.held_out").info["account"].get("words.dropped.where", 0)
    selected = sum(shard["words"] for shard in shards if shard["role"] == "train") - unselected
    trained = build.record["corpus"]["words"] / selected
    random, tables, room = np.random.default_rng(0), [], SAMPLE_WORDS
    for done, addition in enumerate(sorted(chosen, key=lambda addition: addition.words)):
        dictionary, ids, lengths, files = addition.read()
        passages = random.permutation(-(-len(ids) // PASSAGE))
        wanted = room // (len(chosen) - done) // PASSAGE
        taken = np.flatnonzero(np.repeat(passages < wanted, PASSAGE)[: len(ids)])
        room -= len(taken)
        file = addition.files[0]
        in_file = sum(shard.words for shard in by_file[file])
        scale = in_file / sum(shard.words for shard in chosen if shard.files[0] == file)
        columns = {
            "word": pc.utf8_lower(dictionary).take(ids[taken]),
            "length": (np.repeat(lengths, lengths) * (run_positions(lengths) == 0))[taken],
            "file": pa.DictionaryArray.from_arrays(
                np.repeat(files, lengths)[taken], addition.files
            ),
            "weight": np.full(len(taken), trained * scale * len(ids) / len(taken)),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables)
