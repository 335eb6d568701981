"""The training documents that one corpus has and another lacks, found by their hashes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from semdist.corpus.shards import offsets_of
from semdist.corpus.training import SHARD_INPUTS, Shard, left_out_name, training_shards
from semdist.store.artifact import Artifact

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Change(NamedTuple):
    """The words that were added and deleted. An edited document counts in both."""

    added: int
    deleted: int


def match_documents(
    after: Sequence[Shard], before: Sequence[Shard]
) -> tuple[list[np.ndarray], Change]:
    """For each shard of `after`, its documents' positions among those of `before`, or -1.

    A further copy of a document counts as added. Holds a few numbers for each document.
    """
    (keys, words, bounds), (old_keys, old_words, _) = _documents(after), _documents(before)
    rows = pd.Index(old_keys).get_indexer(pd.Index(keys))
    change = Change(int(words[rows < 0].sum()), int(old_words.sum() - words[rows >= 0].sum()))
    return np.split(rows, bounds[1:-1]), change


def text_change(after: Mapping[str, Artifact], before: Mapping[str, Artifact]) -> Change:
    """From one build's SHARD_INPUTS to another's. Reads nothing of a shard that both have."""
    new, old = _by_content(after), _by_content(before)
    sides = ([a[key] for key in a if key not in b] for a, b in ((new, old), (old, new)))
    return match_documents(*sides)[1]


def _by_content(inputs: Mapping[str, Artifact]) -> dict[tuple[tuple[str, ...], int], Shard]:
    """Identical files with different fields have equal shards, so the copies are numbered."""
    files, shards, copies = inputs["split"].manifest["files"], {}, Counter[tuple[str, ...]]()
    for shard in training_shards({role: inputs[role] for role in SHARD_INPUTS}):
        left_out = files.get(left_out_name(shard.index), {}).get("sha256", "")
        content: tuple[str, ...] = shard.folder.digest, shard.name, left_out
        copies[content] += 1
        shards[content, copies[content]] = shard
    return shards


def _documents(shards: Sequence[Shard]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each document's key, which tells its copies apart, and its words; and the shards' bounds."""
    tables = [shard.documents(["hash", "words"]) for shard in shards]
    hashes, words = (
        np.concatenate([np.zeros(0, dtype), *(table[name].to_numpy() for table in tables)])
        for name, dtype in (("hash", np.uint64), ("words", np.int64))
    )
    earlier_copies = pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.uint64)
    return hashes + _ODD * earlier_copies, words, offsets_of(np.array(list(map(len, tables))))
