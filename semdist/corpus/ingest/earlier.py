"""What an earlier build has read and parsed, so that a new pack need not do it again.

It is copied from that build's shards. There is no other cache, so pruning erases it with them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from semdist.corpus.formats.batches import ANNOTATIONS, DocumentBatch
from semdist.corpus.shards import document_hashes, file_bounds, offsets_of, read_shard
from semdist.corpus.sources.hashes import READING_VERSION, Source
from semdist.corpus.training import Shard, all_shards
from semdist.errors import DamagedError
from semdist.pipeline.job import Job, Task
from semdist.pipeline.ranges import run_indices
from semdist.store.artifact import MANIFEST, Artifact, Json
from semdist.store.folder import Folder

UNREADABLE = DamagedError, FileNotFoundError
"""Shards that are damaged or were pruned cost only the time that they would have saved."""

# Parsing a word takes about as long as loading this many.
_PARSE_COST = 200
_SHARDS_HELD = 2


class StoredFile(NamedTuple):
    """A file in an earlier pack. info: its entry there. shards: the names of those that hold it."""

    pack: Folder
    position: int
    info: Json
    shards: list[str]


@dataclass(frozen=True)
class Earlier:
    """The corpus of the current build, if there is one."""

    corpus: Artifact | None = None

    @cached_property
    def _packs(self) -> dict[int, Artifact]:
        """By their index among the corpus's needs, those that were read by today's rules."""
        if not self.corpus:
            return {}
        packs = {}
        for index, need in enumerate(self.corpus.manifest["needs"]):
            with suppress(*UNREADABLE):
                packs[index] = Artifact.load(self.corpus.root, need["path"])
        return {i: pack for i, pack in packs.items() if pack.manifest["version"] == READING_VERSION}

    @cached_property
    def _files(self) -> dict[tuple[str, str | None], tuple[Json, StoredFile]]:
        """By hash and format, each file that was read whole, after the settings that read it."""
        found = {}
        for pack in (pack for pack in self._packs.values() if not pack.settings["piece"]):
            folder, infos = pack.folder, pack.info["files"]
            shards = list(_spans(pack.info["shards"]))
            for position, (start, end, info) in enumerate(_spans(infos)):
                names = [shard["name"] for a, b, shard in shards if max(a, start) < min(b, end)]
                sha256, format = pack.settings["files"][position]
                found[sha256, format] = pack.settings, StoredFile(folder, position, info, names)
        return found

    def file(self, source: Source, identity: Json) -> StoredFile | None:
        """A file's documents, if they were read under these settings. Never an archive's."""
        settings, stored = self._files.get((source.sha256, source.kind.format), ({}, None))
        # A pack also has the settings that matter only to its other files.
        deciding = [key for key, value in identity.items() if value is not None] + ["wrapped"]
        same = all(settings.get(key) == identity[key] for key in deciding)
        return stored if same and not source.kind.members else None

    def parses(self, job: Job, identity: Json) -> "Parses | None":
        """Index the documents that a parser with these settings has annotated, if there are any."""
        if not self.corpus:
            return None
        usable = {
            index
            for index, pack in self._packs.items()
            if all(
                pack.settings[key] == identity[key] for key in ("parser", "versions", "tokenizer")
            )
            # A treebank's annotations may be its own.
            and not any("leaves.read" in file["account"] for file in pack.info["files"])
        }
        listed = self.corpus.info["shards"]
        shards = [s for s in all_shards(self.corpus) if listed[s.index]["need"] in usable]
        if not shards:
            return None
        # Receipts are known by step, and another build may be current when a job resumes.
        step = f"parses-{self.corpus.digest[:6]}"
        job.call(step, lambda task, shards: _write_index(task, f"{step}.npy", shards), shards)
        return Parses(self.corpus, job.scratch, f"{step}.npy")


def _spans(entries: Sequence[Json]) -> Iterator[tuple[int, int, Json]]:
    """A pack's shards or files, each after its bounds among the pack's words."""
    bounds = pairwise(accumulate((entry["words"] for entry in entries), initial=0))
    return ((start, end, entry) for (start, end), entry in zip(bounds, entries, strict=True))


class Copier:
    """Reads stored files, for one task. It holds one shard, since they come in their order."""

    def __init__(self) -> None:
        self._load = lru_cache(1)(_load)

    def batches(self, file: StoredFile) -> Iterator[DocumentBatch]:
        for name in file.shards:
            shard, files, sentences = self._load(file.pack, name)
            start, end = files[file.position : file.position + 2]
            yield DocumentBatch(
                shard.documents[start:end], shard.sentences[sentences[start] : sentences[end]]
            )


def _load(pack: Folder, name: str) -> tuple[DocumentBatch, list[int], list[int]]:
    """A shard, its files' bounds among its documents, and theirs among its sentences."""
    shard, words = read_shard(pack, name), pack.read_table(f"documents/{name}.parquet", ["words"])
    files = file_bounds(pack.read_json(MANIFEST)["info"], name, words)
    return shard, files, offsets_of(shard.documents["sentences"].to_numpy()).tolist()


def _write_index(task: Task, name: str, shards: list[Shard]) -> None:
    """Uint64 (2, documents): rising hashes, and for each its shard << 32 | its first sentence."""
    parts = [np.empty((2, 0), np.uint64)]
    for shard in shards:
        with suppress(*UNREADABLE):
            hashes, sizes = (c.to_numpy() for c in shard.documents(["hash", "sentences"]).columns)
            places = (shard.index << 32) + offsets_of(sizes)[:-1]
            parts.append(np.stack([hashes, places.astype(np.uint64)]))
    index = np.concatenate(parts, axis=1)
    task.scratch.write_array(name, index[:, index[0].argsort(kind="stable")])


@dataclass(frozen=True)
class Parses:
    """The parsed documents of an earlier corpus, by hash. Its index has 16 bytes for each."""

    corpus: Artifact
    scratch: Folder
    name: str

    @cached_property
    def _index(self) -> np.ndarray:
        return self.scratch.read_array(self.name)

    @cached_property
    def _shards(self) -> list[Shard]:
        return all_shards(self.corpus)

    @cached_property
    def _sentences(self) -> Callable[[Shard], pa.Table]:
        return lru_cache(_SHARDS_HELD)(lambda shard: shard.sentences(["text", *ANNOTATIONS]))

    def find(self, batch: DocumentBatch) -> dict[int, Json]:
        """By their rows, the annotations of the sentences whose documents were parsed before."""
        (known, places), (hashes, words) = self._index, document_hashes(batch)
        at = np.searchsorted(known, hashes)
        documents = np.flatnonzero(at < len(known))
        documents = documents[known[at[documents]] == hashes[documents]]
        shards, firsts = np.divmod(places[at[documents]].astype(np.int64), 2**32)
        bounds = offsets_of(batch.documents["sentences"].to_numpy())
        found: dict[int, Json] = {}
        texts, saved = batch.sentences["text"].to_pylist(), np.bincount(shards, words[documents])
        for rank, index in enumerate(np.argsort(-saved, kind="stable")[: np.count_nonzero(saved)]):
            shard, own = self._shards[index], shards == index
            # Documents in another order than before could have every batch load every shard.
            if rank >= _SHARDS_HELD and saved[index] * _PARSE_COST < shard.words:
                continue
            starts, sizes = bounds[documents[own]], np.diff(bounds)[documents[own]]
            with suppress(*UNREADABLE):
                before = self._sentences(shard).take(run_indices(firsts[own], sizes))
                rows = run_indices(starts, sizes).tolist()
                # The hash is of the tokens, but the parser also sees case and punctuation.
                pairs = zip(rows, before.to_pylist(), strict=True)
                found |= {row: old for row, old in pairs if old["text"] == texts[row]}
        return found
