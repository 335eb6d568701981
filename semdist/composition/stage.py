"""The `[composed]` tables: a vector for each sentence, phrase or listed text, made on workers."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from semdist.composition import texts
from semdist.composition.composer import FIT_SUFFIX, Composer, composition_of
from semdist.composition.fitting import fitting_stages
from semdist.composition.function import WIDE, Composition, Words
from semdist.composition.lookup import corpus_rows, view
from semdist.composition.networks.examples import Examples
from semdist.composition.networks.training import training_stages
from semdist.composition.units import TREE_COLUMNS, Units, trees_in
from semdist.corpus.shards import offsets_of
from semdist.corpus.text import SHARD_INPUTS, Shard, batched, training_shards
from semdist.corpus.tokenizer import Tokenizer
from semdist.errors import SemdistError
from semdist.evaluation.data import BenchmarkData, is_file
from semdist.locations import resolve
from semdist.pipeline.cost import Cost, Sizes
from semdist.pipeline.job import Job, Task, describe
from semdist.pipeline.stage import Stage
from semdist.settings import Settings
from semdist.store import matrix
from semdist.store.artifact import Artifact, Json
from semdist.store.folder import Folder

BATCH_CELLS = 2**18
PART_BYTES = 30 * 2**20
SUM_WORDS = 4_000_000
_NARROW = 400
_WIDEST = 2**16
_WIDE_WORDS = 200
_WRITERS = 2
_SPELLED = 2000
# Nothing filters texts by value, few repeat, and they are small beside their vectors.
_PLAIN = {"use_dictionary": False, "write_statistics": False, "compression_level": -5}


class ComposedTable(Settings):
    """The keys of a `[composed]` table, beside the parameters of its model."""

    space: str
    """The name of a `[spaces]` table."""
    model: str = "additive"
    """The composition function."""
    task: str | None = None
    """What a network is trained on: "sst", "sick", "stsbenchmark" or a file of labelled texts."""
    units: str | None = None
    """"sentences", "phrases", or a file with a text or tree on each line. Without it, none."""
    min_count: PositiveInt = 5
    """How often a phrase must occur."""
    max_units: PositiveInt | None = None
    """Store only a hashed sample of this many units."""

    def file(self, base: Path) -> str | None:
        """Where the file of texts lies, if `units` names one."""
        listed = self.units is not None and self.units not in ("sentences", "phrases")
        return resolve(str(self.units), base) if listed else None

    def locations(self, base: Path, data: str | None) -> list[str]:
        """What it reads that is no part of a corpus around it. data: the benchmarks' folder."""
        found = [self.file(base)]
        if self.task:
            found.append(
                resolve(self.task, base) if is_file(self.task) else data and f"{data}/{self.task}"
            )
        return list(filter(None, found))

    def stages(
        self,
        name: str,
        function: Composition,
        base: Path,
        models: Mapping[str, Mapping[str, str]],
        data: BenchmarkData | None,
    ) -> dict[str, Stage]:
        """The stages of the table `name`, each after its inputs.

        base: the recipe's folder. models: the spaces' inputs. data: the benchmarks to tune on.
        """
        if self.units and not function.fixed_size:
            raise SemdistError(
                f"[{name}] {self.model} gives tensors, too large to store. Remove `units`."
            )
        fit, listing = f"{name}{FIT_SUFFIX}", f"{name}.units"
        space = f"spaces.{self.space}"
        if not self.task:
            named = (f"{name}.data", data) if data else None
            stages = fitting_stages(fit, self.model, function, space, models, named)
        elif function.reads == "examples":
            examples = Examples.of(self.task, base, data.folder if data else None, f"[{name}]")
            stages = training_stages(name, self.model, function, space, examples)
        else:
            raise SemdistError(
                f"[{name}] {self.model} is no network, so it takes no `task`. Remove that, or "
                'choose a model such as "tree_lstm".'
            )
        if self.units == "phrases":
            stages[listing] = texts.Phrases(min_count=self.min_count)
        elif file := self.file(base):
            stages[listing] = texts.TextFile.at(file, function.token_rules, f"[{name}]")
        stages[name] = Composed(
            space=self.space,
            model=self.model,
            parameters=function.stated(),
            fitted=fit if fit in stages else None,
            sentences=self.units == "sentences",
            listing=listing if listing in stages else None,
            max_units=self.max_units,
        )
        return stages


class Composed(Stage):
    """listing: the stage that lists the texts, unless they are the corpus's sentences.

    fitted: the stage that tuned or fitted the function, if there was anything to learn.
    """

    kind: ClassVar[str] = "composed"
    version: ClassVar[int] = 2

    space: str
    model: str
    parameters: Json
    fitted: str | None = None
    sentences: bool = False
    listing: str | None = None
    max_units: int | None = None

    def inputs(self) -> dict[str, str]:
        source = (
            {"listing": self.listing} if self.listing else SHARD_INPUTS if self.sentences else {}
        )
        fitted = {"fitted": self.fitted} if self.fitted else {}
        return {"space": f"spaces.{self.space}", **fitted, **source}

    def estimate(self, inputs: Sizes) -> Cost:
        space, function = inputs["space"], composition_of(self.identity())
        width = function.width(int(space.columns))
        if not (source := inputs.get("listing") or inputs.get("split")):
            return Cost(space.matrix(1, width))
        units = min(source.sentences, self.max_units or source.sentences)
        length, cells = source.words / source.sentences, float(width)
        if space.sparse and function.keeps_zeros:
            # The words of running text are the frequent ones, whose rows are the fullest.
            filled = 8 * space.cells / space.rows * (length if function.is_sum else 2 / length)
            cells = min(filled, width / 2)
        size = space.matrix(units, width, units * cells)
        composing = units * length * function.word_seconds(space, cells)
        # Each task picks its words' rows from all over the space, which is slow in a sparse one.
        fetching = space.sparse * 1e-9 * space.bytes * source.sentences / texts.PART_TEXTS
        return Cost(
            size,
            3e-7 * source.words + fetching + composing + 5e-9 * size.bytes,
            stored=size.bytes + 3 * units * length,
            remedy="set or lower its max_units",
        )

    def run(self, job: Job) -> Json:
        space, fitted = job.inputs["space"], job.inputs.get("fitted")
        function = composition_of(fitted.info["function"] if fitted else self.identity())
        words = matrix.Matrix.of(space)
        width, sparse = function.width(words.columns), words.sparse and function.keeps_zeros
        if (self.listing or self.sentences) and words.sparse and not sparse and width > _WIDEST:
            raise SemdistError(
                f"[{job.name}] {self.model} would store {width:,} numbers for each text, and the "
                f"limit is {_WIDEST:,}. Remove `units`, or use a space of fewer dimensions."
            )
        sources: list[_Sentences | _Listed] = []
        if self.listing:
            listing = job.inputs["listing"]
            parts = enumerate(listing.info["parts"])
            sources += [_Listed(listing.folder, part) for part, size in parts if size]
        elif self.sentences:
            shards = training_shards(job.inputs)
            # A sum is so quick that fetching the words' vectors for each shard anew would show.
            shared = function.is_sum and not self.max_units and width <= _NARROW
            sources += map(
                _Sentences, batched(shards, SUM_WORDS) if shared else [[s] for s in shards]
            )
        limit = None
        if self.max_units and sources:
            job.map("hash texts", _write_hashes, sources)
            limit = job.call("sample", partial(_find_limit, self.max_units), len(sources))
        results = job.map("compose", partial(_compose, space, function, fitted, limit), sources)
        account: Counter[str] = Counter()
        for _, tally in results:
            account.update(tally)
        written = [part for parts, _ in results for part in parts]
        vectors = matrix.layout(written, width, sparse=sparse)
        # The function is part of the content: without units, it is all that later stages read.
        named = {"model": self.model, "parameters": function.model_dump()}
        return {"function": named, "vectors": vectors, "account": dict(account)}


@dataclass(frozen=True)
class _Sentences:
    shards: list[Shard]

    def __str__(self) -> str:
        return describe(self.shards)

    @property
    def salt(self) -> str:
        (shard,) = self.shards
        return f"{shard.folder.digest}/{shard.name}"

    def texts(self) -> pa.ChunkedArray:
        return pa.concat_tables(shard.sentences(["text"]) for shard in self.shards)["text"]

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        """The texts, a dictionary, and all their tokens as ids into it."""
        tables = [shard.sentences(["text", "tokens", *TREE_COLUMNS]) for shard in self.shards]
        dictionaries = [shard.dictionary() for shard in self.shards]
        encoded = pa.concat_arrays(dictionaries).dictionary_encode()
        places = np.split(encoded.indices.to_numpy(), np.cumsum([len(d) for d in dictionaries]))
        ids = [
            own[pc.list_flatten(table["tokens"]).to_numpy()]
            for own, table in zip(places, tables, strict=False)
        ]
        return pa.concat_tables(tables), encoded.dictionary, np.concatenate(ids)


@dataclass(frozen=True)
class _Listed:
    folder: Folder
    part: int

    salt: ClassVar[str] = ""

    def __str__(self) -> str:
        return f"{self.folder.url}/{texts.part_name(self.part)}"

    def texts(self) -> pa.ChunkedArray:
        return self.folder.read_table(texts.part_name(self.part), ["text"])["text"]

    def read(self) -> tuple[pa.Table, pa.Array, np.ndarray]:
        return _encoded(self.folder.read_table(texts.part_name(self.part)))


def _encoded(table: pa.Table) -> tuple[pa.Table, pa.Array, np.ndarray]:
    encoded = pc.list_flatten(table["tokens"]).combine_chunks().dictionary_encode()
    return table, encoded.dictionary, encoded.indices.to_numpy()


def _read_again(
    table: pa.Table, tokens: pa.Array, tokenizer: Tokenizer
) -> tuple[pa.Table, pa.Array, np.ndarray]:
    """Sentences by other rules than the corpus's. One with a tree keeps its own of `tokens`."""
    lines: list[str] = []
    for batch in table.select(["text"]).to_batches(_SPELLED):
        own = batch["text"].to_pylist()
        segmented = (" ".join(tokenizer.tokens(text)) for text in own)
        lines += segmented if tokenizer.segmenter else tokenizer.spelled(own)
    lists = pc.split_pattern(pa.array(lines, tokens.type), " ")
    stored = pa.ListArray.from_arrays(
        offsets_of(pc.list_value_length(table["tokens"]).to_numpy()).astype(np.int32), tokens
    )
    for name in {"heads", "parents"} & set(table.schema.names):
        lists = pc.if_else(table[name].is_valid().combine_chunks(), stored, lists)
    return _encoded(table.drop_columns("tokens").append_column("tokens", lists))


def _hashes(salt: str, texts: pa.ChunkedArray) -> np.ndarray:
    """A number for each text that more text elsewhere does not change. Repeats get their own."""
    seen: Counter[str] = Counter()
    digests = []
    for text in texts.to_pylist():
        seen[text] += 1
        digests.append(
            hashlib.blake2b(f"{salt} {seen[text]} {text}".encode(), digest_size=8).digest()
        )
    return np.frombuffer(b"".join(digests), "<u8")


def _write_hashes(task: Task, source: _Sentences | _Listed) -> None:
    task.scratch.write_array(f"hashes-{task.index}.npy", _hashes(source.salt, source.texts()))


def _find_limit(size: int, task: Task, sources: int) -> int | None:
    """The hash below which `size` units lie; None if there are no more than that."""
    lowest = np.empty(0, np.uint64)
    for index in range(sources):
        hashes = task.scratch.read_array(f"hashes-{index}.npy")
        if len(lowest) > size:
            hashes = hashes[hashes < lowest[size]]
        lowest = np.sort(np.concatenate([lowest, hashes]), kind="stable")[: size + 1]
    return int(lowest[size]) if len(lowest) > size else None


def _compose(
    space: Artifact,
    function: Composition,
    fitted: Artifact | None,
    limit: int | None,
    task: Task,
    source: _Sentences | _Listed,
) -> tuple[list[matrix.Part], dict[str, int]]:
    composer = function.composer(view(space), fitted)
    table, dictionary, ids = source.read()
    if function.token_rules and isinstance(source, _Sentences):
        table, dictionary, ids = _read_again(table, dictionary.take(ids), composer.tokenizer)
    rows = corpus_rows(space, dictionary)
    has_vector = composer.known(dictionary, rows)
    lengths = pc.list_value_length(table["tokens"]).to_numpy()
    missing = np.searchsorted(np.flatnonzero(~has_vector[ids]), offsets_of(lengths))
    known = lengths - np.diff(missing)
    sampled = np.ones(len(table), bool)
    if limit is not None:
        sampled = task.scratch.read_array(f"hashes-{task.index}.npy") < limit
    chosen = sampled & (known > 0)
    tally = Counter(
        {
            "texts.read": len(table),
            "texts.kept": 0,
            "texts.dropped.max_units": int((~sampled).sum()),
            "texts.dropped.no_known_word": int((sampled & ~chosen).sum()),
            "texts.dropped.zero_vector": int(chosen.sum()),
        }
    )
    if not chosen.any():
        return [], tally

    ids = np.where(has_vector, np.arange(len(rows), dtype=np.int32), -1)[ids]
    trees = trees_in(
        table.select([n for n in TREE_COLUMNS if n in table.schema.names]).filter(chosen)
    )
    units = Units(ids[np.repeat(chosen, lengths)], offsets_of(lengths[chosen]), trees)
    table = table.append_column("unknown", pa.array(lengths - known, pa.int32()))
    table = table.select([n for n in ("text", "count", "unknown") if n in table.schema.names])
    table, places = table.combine_chunks(), np.flatnonzero(chosen)
    if trees:
        tally["texts.parsed"] = len(trees)

    written: list[Future[matrix.Part]] = []
    # The next part is composed while the last ones wait for the disk.
    with ThreadPoolExecutor(_WRITERS) as writers:
        for covered, block in _blocks(function, _batches(composer, dictionary, rows, units), tally):
            name = f"{task.index:05}-{len(written):03}"
            if len(written) >= _WRITERS:
                written[-_WRITERS].result()
            written.append(writers.submit(matrix.write_part, task.out, name, block))
            task.out.write_table(f"texts/{name}.parquet", table.take(places[covered]), **_PLAIN)
            tally["texts.kept"] += len(covered)
    tally["texts.dropped.zero_vector"] -= tally["texts.kept"]
    return [part.result() for part in written], tally


def _batches(
    composer: Composer, dictionary: pa.Array, rows: np.ndarray, units: Units
) -> Iterator[tuple[Words, Units]]:
    """`units` point into `dictionary`, whose tokens have these rows in the space."""
    from semdist.composition import kernels

    def with_words(own: Units) -> tuple[Words, Units]:
        is_used = np.zeros(len(rows) + 1, bool)
        is_used[own.rows] = True
        used = np.flatnonzero(is_used[:-1])
        # In the space's order, the frequent words lie together in the cache.
        used = used[np.argsort(rows[used], kind="stable")]
        places = np.full(len(rows) + 1, -1, np.int32)
        places[used] = np.arange(len(used))
        words = composer.words(dictionary.take(used).to_pylist(), rows[used])
        words = words if space.sparse else replace(words, product=kernels.product)
        return words, replace(own, rows=places[own.rows])

    function, space = composer.function, composer.space.matrix
    cells = PART_BYTES // 4 if function.is_sum and not space.sparse else BATCH_CELLS
    step = max(8, -(-cells // function.width(space.columns)))
    # A shard's words have most of the cells of a wide space, so there each batch fetches its own.
    shared = None if space.sparse and space.columns > WIDE else with_words(units)
    if not shared and function.keeps_zeros:
        step = max(step, _WIDE_WORDS * len(units) // len(units.rows))
    for first in range(0, len(units), step):
        end = min(first + step, len(units))
        yield (
            (shared[0], shared[1].between(first, end))
            if shared
            else with_words(units.between(first, end))
        )


def _blocks(
    function: Composition, batches: Iterator[tuple[Words, Units]], tally: Counter[str]
) -> Iterator[tuple[np.ndarray, matrix.Rows]]:
    """Runs of about PART_BYTES: the units whose vectors are not zero, and those vectors."""
    from scipy.sparse import csr_array

    covered, held, size, first = [], [], 0, 0
    for words, units in batches:
        sparse = function.keeps_zeros and not isinstance(words.vectors, np.ndarray)
        batch = function.compose(words, units)
        if function.may_back_off:
            tally["texts.backed_off"] += int(function.backs_off(words, units).sum())
        if sparse:
            batch = csr_array(batch)
        kept = np.flatnonzero((batch != 0).sum(axis=1) if sparse else _filled(batch))
        if len(kept):
            covered.append(first + kept)
            held.append(batch if len(kept) == len(units) else batch[kept])
            size += 4 * held[-1].size
        first += len(units)
        if size >= PART_BYTES:
            yield np.concatenate(covered), matrix.stack(held) if held[1:] else held[0]
            covered, held, size = [], [], 0
    if held:
        yield np.concatenate(covered), matrix.stack(held) if held[1:] else held[0]


def _filled(rows: np.ndarray) -> np.ndarray:
    """Which rows are not zero. For most, the first cell tells."""
    filled = rows[:, 0] != 0
    filled[~filled] = rows[~filled].any(axis=1)
    return filled
