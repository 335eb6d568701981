"""The text that one build has and another lacks, read one shard at a time."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.training import Shard, all_shards, left_out
from semdist.pipeline.job import describe
from semdist.query.build import Build
from semdist.store.artifact import Artifact


@dataclass(frozen=True)
class Addition:
    """The added documents of one shard.

    pack: the artifact that has the shard. start: how many of its words precede the shard.
    documents: bool (documents,), which of them are added.
    """

    shard: Shard
    pack: Artifact
    start: int
    words: int
    documents: np.ndarray

    @property
    def files(self) -> list[str]:
        """The hashes of the pack's files."""
        return [sha256 for sha256, _ in self.pack.settings["files"]]

    def read(self) -> tuple[pa.Array, np.ndarray, np.ndarray, np.ndarray]:
        """The shard's dictionary, the added tokens as ids into it, and the added sentences.

        Those are given by their lengths, and by the indices of their files in `files`.
        """
        ids, sentences, documents = self.shard.own_tokens()
        starts, lengths = sentences[:-1], np.diff(sentences)
        added = np.repeat(self.documents, np.diff(documents))
        ids, starts, lengths = ids[added], starts[added[starts]], lengths[added[starts]]
        ends = np.cumsum([file["words"] for file in self.pack.info["files"]])
        files = np.searchsorted(ends, self.start + starts, side="right")
        return self.shard.dictionary(), ids, lengths, files


def additions(build: Build, base: Build | None) -> list[Addition]:
    """The training documents of `build` that `base` lacks, or has fewer copies of.

    Reads no text, and nothing of a shard that both have. Holds 16 bytes for each document in the
    other shards of `base`.
    """
    ours, theirs = _shards(build), _shards(base) if base else {}
    gone = (shard for key, (shard, *_) in theirs.items() if key not in ours)
    replaced = [_documents(shard)[0][_selected(base, shard)] for shard in gone if base]
    known, copies = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *replaced]), return_counts=True
    )
    load, found = cache(partial(Artifact.load, build.artifact("corpus").root)), []
    for shard, pack, start in (ours[key] for key in ours if key not in theirs):
        (hashes, lengths), added = _documents(shard), _selected(build, shard)
        if len(known):
            hashes = hashes[added]
            indices = np.searchsorted(known, hashes).clip(max=len(known) - 1)
            earlier_copies = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
            new = (known[indices] != hashes) | (earlier_copies >= copies[indices])
            np.subtract.at(copies, indices[~new], 1)
            added[np.flatnonzero(added)] = new
        if words := int(lengths[added].sum()):
            found.append(Addition(shard, load(pack), start, words, added))
    return found


def _shards(build: Build) -> dict[tuple[str, str], tuple[Shard, str, int]]:
    """By content: each shard of the training files, its pack's path and its start in the pack."""
    corpus, shards, start, previous = build.artifact("corpus"), {}, 0, None
    for shard, entry in zip(all_shards(corpus), corpus.info["shards"], strict=True):
        need = corpus.manifest["needs"][entry["need"]]
        if entry["need"] != previous:
            start, previous = 0, entry["need"]
        if entry["role"] == "train":
            shards[need["digest"], entry["name"]] = shard, need["path"], start
        start += entry["words"]
    return shards


def _selected(build: Build, shard: Shard) -> np.ndarray:
    """Bool: the documents that `[corpus] where` keeps."""
    return left_out(build.artifact("corpus.held_out"), shard) != "where"


def _documents(shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    table = shard.documents(["hash", "words"])
    return table["hash"].to_numpy(), table["words"].to_numpy()


def file_names(build: Build, hashes: list[str]) -> str:
    """A build's files with these hashes, for a message."""
    paths = {file["sha256"]: file["path"] for file in build.history.sources(build.id)["files"]}
    return describe([paths[sha256] for sha256 in hashes])
