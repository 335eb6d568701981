"""The `[composed]` tables: a vector for each sentence, phrase or listed text, made on workers."""

import hashlib
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from semdist.composition import texts
from semdist.composition.composer import composition_of
from semdist.composition.function import Composition, Words
from semdist.composition.units import Constituents, Units
from semdist.corpus.shards import offsets_of
from semdist.corpus.text import SHARD_INPUTS, Shard, training_shards
from semdist.pipeline.job import Job, Task
from semdist.pipeline.stage import Stage
from semdist.settings import Settings
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

BATCH_CELLS = 2**18
PART_BYTES = 2**26


class ComposedTable(Settings):
    """The keys of a `[composed]` table, beside the parameters of its model."""

    space: str
    """The name of a `[spaces]` table."""
    model: str = "additive"
    """The composition function."""
    units: str | None = None
    """"sentences", "phrases", or a file with a text or tree on each line. Without it, none."""
    min_count: PositiveInt = 5
    """How often a phrase must occur."""
    max_units: PositiveInt | None = None
    """Store only a hashed sample of this many units."""


class Composed(Stage):
    """listing: the stage that lists the texts, unless they are the corpus's sentences."""

    kind: ClassVar[str] = "composed"

    space: str
    model: str
    parameters: Json
    sentences: bool = False
    listing: str | None = None
    max_units: int | None = None

    def inputs(self) -> dict[str, str]:
        source = (
            {"listing": self.listing} if self.listing else SHARD_INPUTS if self.sentences else {}
        )
        return {"space": f"spaces.{self.space}", **source}

    def run(self, job: Job) -> Json:
        space = job.inputs["space"]
        sources: list[_Sentences | _Listed] = []
        if self.listing:
            listing = job.inputs["listing"]
            parts = enumerate(listing.info["parts"])
            sources += [_Listed(listing.folder, part) for part, size in parts if size]
        elif self.sentences:
            sources += map(_Sentences, training_shards(job.inputs))
        limit = None
        if self.max_units and sources:
            job.map("hash", partial(_write_lowest, self.max_units), sources)
            limit = job.call("sample", partial(_find_limit, self.max_units), len(sources))
        function = composition_of(self.identity())
        results = job.map("compose", partial(_compose, space, function, limit), sources)
        account: Counter[str] = Counter()
        for _, tally in results:
            account.update(tally)
        words = matrix.Matrix.of(space)
        written = [part for parts, _ in results for part in parts]
        vectors = matrix.layout(written, words.columns, sparse=words.sparse)
        # The function is part of the content: without units, it is all that later stages read.
        named = {"model": self.model, "parameters": self.parameters}
        return {"function": named, "vectors": vectors, "account": dict(account)}


@dataclass(frozen=True)
class _Sentences:
    shard: Shard

    def __str__(self) -> str:
        return str(self.shard)

    @property
    def salt(self) -> str:
        return f"{self.shard.folder.digest}/{self.shard.name}"

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        """The texts, a dictionary, and all their tokens as ids into it."""
        table = self.shard.sentences(["text", "tokens", "labels", "parents"])
        return table, self.shard.dictionary(), pc.list_flatten(table["tokens"]).to_numpy()


@dataclass(frozen=True)
class _Listed:
    folder: Folder
    part: int

    salt: ClassVar[str] = ""

    def __str__(self) -> str:
        return f"{self.folder.url}/{texts.part_name(self.part)}"

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        table = self.folder.read_table(texts.part_name(self.part))
        encoded = pc.list_flatten(table["tokens"]).combine_chunks().dictionary_encode()
        return table, encoded.dictionary, encoded.indices.to_numpy()


def _hashes(salt: str, table: pa.Table) -> np.ndarray:
    """A number for each text that more text elsewhere does not change. Repeats get their own."""
    seen: Counter[str] = Counter()
    digests = []
    for text in table["text"].to_pylist():
        seen[text] += 1
        digests.append(
            hashlib.blake2b(f"{salt} {seen[text]} {text}".encode(), digest_size=8).digest()
        )
    return np.frombuffer(b"".join(digests), "<u8")


def _write_lowest(size: int, task: Task, source: _Sentences | _Listed) -> None:
    lowest = np.sort(_hashes(source.salt, source.read()[0]))[: size + 1]
    task.scratch.write_array(f"lowest-{task.index}.npy", lowest)


def _find_limit(size: int, task: Task, sources: int) -> int | None:
    """The hash below which `size` units lie; None if there are no more than that."""
    lowest = np.empty(0, np.uint64)
    for index in range(sources):
        both = np.concatenate([lowest, task.scratch.read_array(f"lowest-{index}.npy")])
        lowest = np.sort(both, kind="stable")[: size + 1]
    return int(lowest[size]) if len(lowest) > size else None


def _compose(
    space: Artifact,
    function: Composition,
    limit: int | None,
    task: Task,
    source: _Sentences | _Listed,
) -> tuple[list[matrix.Part], dict[str, int]]:
    table, dictionary, ids = source.read()
    words = space.folder.read_table("words.parquet", ["word"])["word"].combine_chunks()
    rows = pc.index_in(dictionary, words).fill_null(-1).to_numpy()[ids]
    lengths = pc.list_value_length(table["tokens"]).to_numpy()
    known = np.diff(Units(rows, offsets_of(lengths)).known()[1])
    sampled = np.ones(len(table), bool) if limit is None else _hashes(source.salt, table) < limit
    chosen = sampled & (known > 0)
    tally = {
        "texts.read": len(table),
        "texts.kept": 0,
        "texts.dropped.max_units": int((~sampled).sum()),
        "texts.dropped.no_known_word": int((sampled & ~chosen).sum()),
    }

    table = table.append_column("unknown", pa.array(lengths - known, pa.int32())).filter(chosen)
    rows = rows[np.repeat(chosen, lengths)]
    used, rows[rows >= 0] = np.unique(rows[rows >= 0], return_inverse=True)
    vectors = matrix.Matrix.of(space)
    units = Units(rows, offsets_of(lengths[chosen]), _trees(table))
    table = table.select(
        [name for name in ("text", "count", "unknown") if name in table.schema.names]
    )

    parts: list[matrix.Part] = []
    for covered, block in _blocks(function, Words(vectors.take(used), (), used), units):
        name = f"{task.index:05}-{len(parts):03}"
        task.out.write_table(f"texts/{name}.parquet", table.take(covered))
        parts.append(matrix.write_part(task.out, name, block))
        tally["texts.kept"] += len(covered)
    tally["texts.dropped.zero_vector"] = len(units) - tally["texts.kept"]
    return parts, tally


def _trees(table: pa.Table) -> dict[int, Any]:
    if "labels" not in table.schema.names:
        return {}
    parsed = np.flatnonzero(table["labels"].is_valid().to_numpy())
    shapes = (table[name].take(parsed).to_pylist() for name in ("labels", "parents"))
    return dict(zip(parsed.tolist(), map(Constituents, *shapes), strict=True))


def _blocks(function: Composition, words: Words, units: Units) -> Any:
    """Runs of about PART_BYTES: the units whose vectors are not zero, and those vectors."""
    from scipy.sparse import csr_array

    step, size = max(1, BATCH_CELLS // words.vectors.shape[1]), 0
    covered, batches = [], []
    for first in range(0, len(units), step):
        end = min(first + step, len(units))
        batch = function.compose(words, units.between(first, end))
        if not isinstance(words.vectors, np.ndarray):
            batch = csr_array(batch)
        kept = np.flatnonzero((batch != 0).sum(axis=1))
        if len(kept):
            covered.append(first + kept)
            batches.append(batch[kept])
            size += 4 * batches[-1].size
        if batches and (size >= PART_BYTES or end == len(units)):
            yield np.concatenate(covered), matrix.stack(batches)
            covered, batches, size = [], [], 0
