"""The task that composes one source's texts, and writes their vectors in parts."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.composed.sampling import read_hashes
from semdist.composed.sources import Sentences, Share, read_again, read_whole
from semdist.composition.composer import Composer
from semdist.composition.composers import composer_for
from semdist.composition.function import Composition, Words
from semdist.composition.pretrained import EncoderComposer
from semdist.composition.units import TREE_COLUMNS, Units, trees_in
from semdist.corpus.shards import offsets_of
from semdist.pipeline.job import Task
from semdist.pipeline.tally import Tally
from semdist.spaces.space import open_space
from semdist.store import matrix
from semdist.store.artifact import Artifact
from semdist.vectors.lookup import corpus_rows
from semdist.vectors.rows import WIDE

BATCH_CELLS = 2**18
PART_BYTES = 30 * 2**20
_WIDE_WORDS = 200
_WRITERS = 2
# Nothing filters texts by value, few repeat, and they are small beside their vectors.
_PLAIN = {"use_dictionary": False, "write_statistics": False, "compression_level": -5}
# A search reads only the row groups of the texts that it finds.
_PLAIN |= {"row_group_size": 1024}


def write_vectors(
    space: Artifact,
    function: Composition,
    fitted: Artifact | None,
    limit: int | None,
    task: Task,
    share: Share,
) -> tuple[list[matrix.Part], Tally]:
    """Compose and write one task's texts. limit: under `max_units`, their hashes' upper bound."""
    composer, source = composer_for(open_space(space), function, fitted), share.source
    table, dictionary, ids = source.read()
    if isinstance(composer, EncoderComposer):
        texts = table["text"].to_pylist()
        # Only a file of texts has trees in brackets.
        plain = isinstance(source, Sentences)
        wholes = composer.split(texts) if plain else [composer.read(t).tokens for t in texts]
        table, dictionary, ids = read_whole(table, wholes)
    elif function.token_rules and isinstance(source, Sentences):
        table, dictionary, ids = read_again(table, dictionary.take(ids), composer.tokenizer)
    rows = corpus_rows(space, dictionary)
    has_vector = composer.known(dictionary, rows)
    lengths = pc.list_value_length(table["tokens"]).to_numpy()
    known = covering = _count(has_vector[ids], lengths)
    if function.token_rules:
        # These keep punctuation, which may have a vector but cannot cover a text.
        is_word = np.array([bool(composer.content([t])) for t in dictionary.to_pylist()], bool)
        covering = _count((has_vector & is_word)[ids], lengths)
    sampled = assigned = share.mask(len(table))
    if limit is not None:
        sampled = assigned & (read_hashes(task, share.number) < limit)
    chosen = sampled & (covering > 0)
    left_out = {"max_units": assigned & ~sampled, "no_known_word": sampled & ~chosen}
    dropped = {reason: int(mask.sum()) for reason, mask in left_out.items()}
    # A chosen text counts as a zero vector until it is written.
    tally = Tally.of("texts", 0, zero_vector=int(chosen.sum()), **dropped)
    if not chosen.any():
        return [], tally

    ids = np.where(has_vector, np.arange(len(rows), dtype=np.int32), -1)[ids]
    trees = trees_in(
        table.select([n for n in TREE_COLUMNS if n in table.schema.names]).filter(chosen)
    )
    units = Units(ids[np.repeat(chosen, lengths)], offsets_of(lengths[chosen]), trees)
    table = table.append_column("unknown", pa.array(lengths - known, pa.int32()))
    table = table.select([n for n in ("text", "count", "unknown") if n in table.schema.names])
    if composer.space.can_infer:
        inferred = pa.array(composer.inferred(dictionary.filter(rows < 0).to_pylist()), pa.string())
        marked = np.append(pc.is_in(dictionary, inferred), False)
        table = table.append_column("inferred", pa.array(_count(marked[ids], lengths), pa.int32()))
    table, positions = table.combine_chunks(), np.flatnonzero(chosen)
    if trees:
        tally["texts.parsed"] = len(trees)
    if isinstance(composer, EncoderComposer):
        encoded = dictionary.take(units.rows).to_pylist()
        tally["texts.truncated"] = sum(map(composer.state.truncates, encoded))

    documents = source.documents() if isinstance(source, Sentences) else None

    written: list[Future[matrix.Part]] = []
    # The next part is composed while the last ones wait for the disk.
    with ThreadPoolExecutor(_WRITERS) as writers:
        for covered, block in _blocks(function, _batches(composer, dictionary, rows, units), tally):
            name = f"{task.index:05}-{len(written):03}"
            if len(written) >= _WRITERS:
                written[-_WRITERS].result()
            written.append(writers.submit(matrix.write_part, task.out, name, block))
            task.out.write_table(f"texts/{name}.parquet", table.take(positions[covered]), **_PLAIN)
            if documents is not None:
                task.out.write_table(f"sources/{name}.parquet", documents.take(positions[covered]))
            tally["texts.kept"] += len(covered)
    tally["texts.dropped.zero_vector"] -= tally["texts.kept"]
    return [part.result() for part in written], tally


def _count(marked: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """How many of each text's tokens are marked. It is quick where most are."""
    return lengths - np.diff(np.searchsorted(np.flatnonzero(~marked), offsets_of(lengths)))


def _batches(
    composer: Composer, dictionary: pa.Array, rows: np.ndarray, units: Units
) -> Iterator[tuple[Words, Units]]:
    """`units` point into `dictionary`, whose tokens have these rows in the space."""
    from semdist.composition import kernels

    def with_words(batch: Units) -> tuple[Words, Units]:
        is_used = np.zeros(len(rows) + 1, bool)
        is_used[batch.rows] = True
        used = np.flatnonzero(is_used[:-1])
        # In the space's order, the frequent words lie together in the cache.
        used = used[np.argsort(rows[used], kind="stable")]
        indices = np.full(len(rows) + 1, -1, np.int32)
        indices[used] = np.arange(len(used))
        words = composer.words(dictionary.take(used).to_pylist(), rows[used])
        words = words if space.sparse else replace(words, product=kernels.product)
        return words, replace(batch, rows=indices[batch.rows])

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
    function: Composition, batches: Iterator[tuple[Words, Units]], tally: Tally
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
