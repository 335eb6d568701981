"""The training documents that one corpus has and another lacks, found by their hashes."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from semdist.corpus.training import SHARD_INPUTS, Shard, training_shards
from semdist.store.artifact import Artifact


class Change(NamedTuple):
    """added, deleted: in words. An edited document counts in both.

    documents: by the index of each shard that has any, a mask of its added training documents.
    """

    added: int
    deleted: int
    documents: dict[int, np.ndarray]


def text_change(after: Mapping[str, Artifact], before: Mapping[str, Artifact]) -> Change:
    """From one build's SHARD_INPUTS to another's. A further copy of a document counts as added.

    Reads no text, and nothing of a shard that both have. Holds a few numbers for each document in
    the other shards.
    """
    new, old = _by_content(after), _by_content(before)
    shards = [shard for key, shard in new.items() if key not in old]
    ours, theirs = _documents(shards), _documents([old[key] for key in old if key not in new])
    added, deleted = ~ours.index.isin(theirs.index), ~theirs.index.isin(ours.index)
    masks = {s.index: added[ours["shard"].to_numpy() == s.index] for s in shards}
    return Change(
        int(ours["words"][added].sum()),
        int(theirs["words"][deleted].sum()),
        {index: mask for index, mask in masks.items() if mask.any()},
    )


def _by_content(inputs: Mapping[str, Artifact]) -> dict[tuple[tuple[str, ...], int], Shard]:
    """Identical files with different fields have equal shards, so the copies are numbered."""
    files, shards, copies = inputs["split"].manifest["files"], {}, Counter[tuple[str, ...]]()
    for shard in training_shards({role: inputs[role] for role in SHARD_INPUTS}):
        left_out = files.get(f"left_out/{shard.index:05}.parquet", {}).get("sha256", "")
        content: tuple[str, ...] = shard.folder.digest, shard.name, left_out
        copies[content] += 1
        shards[content, copies[content]] = shard
    return shards


def _documents(shards: list[Shard]) -> pd.DataFrame:
    """Each document's `words` and `shard`, indexed by its hash and the number of earlier copies."""
    none = pd.DataFrame({"hash": np.zeros(0, np.uint64), "words": 0, "shard": 0})
    tables = (s.documents(["hash", "words"]).to_pandas().assign(shard=s.index) for s in shards)
    table = pd.concat([none, *tables], ignore_index=True)
    return table.set_index(["hash", table.groupby("hash").cumcount()])
