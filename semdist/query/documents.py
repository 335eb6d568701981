"""A build's documents, and word frequencies in groups of them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.documents import Catalog, TrainingDocuments, to_frame
from semdist.corpus.fields import free_name
from semdist.corpus.training import Shard, Tokens, all_shards, left_out
from semdist.corpus.where import Selection, Where
from semdist.store.artifact import Artifact
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.frequencies import frequencies, typed_word

_FIGURES = "word", "count", "per_million", "zipf", "documents"


def list_documents(catalog: Catalog, corpus: Artifact, split: Artifact) -> pd.DataFrame:
    """Every document that `[corpus] where` selects, and why any of them is no training text."""
    tables, roles = [], []
    for shard in all_shards(corpus):
        table, role = catalog.read(shard), left_out(split, shard)
        tables.append(table.filter(role != "where"))
        roles.append(pa.array(role[role != "where"], pa.string()))
    table, reasons = pa.concat_tables(tables), pa.chunked_array(roles)
    if reasons.null_count < len(reasons):
        names = table.schema.names
        table = table.rename_columns(
            [free_name(name, names) if name == "held_out" else name for name in names]
        ).append_column("held_out", reasons)
    return to_frame(table)


def selected_shards(
    documents: TrainingDocuments, where: Where | None
) -> Iterator[tuple[Shard, np.ndarray]]:
    """Each shard that has selected documents, with its mask. Raises at the end if none has."""
    selection, found = Selection.of(where, documents.catalog), False
    for shard in documents.shards:
        if (mask := selection.mask(shard)).any():
            found = True
            yield shard, mask
    if not found:
        raise selection.empty(documents.shards, "no training document")


def grouped_frequencies(
    vocabulary: Artifact,
    open_documents: Callable[[], TrainingDocuments],
    query: object,
    where: Where | None,
    by: str | Sequence[str] | None,
) -> pd.DataFrame:
    """`frequencies` among the selected documents, for each value of the fields `by`.

    The corpus is read only for those, or for phrases.
    """
    overall = frequencies(vocabulary, query)
    written = list(map(typed_word, overall["word"]))
    is_word = np.array(list(map(bool, written)), bool)
    if by is None and where is None and overall["count"][is_word].notna().all():
        return overall
    documents = open_documents()
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [str(by)]
    columns = list(dict.fromkeys(documents.catalog.field(name, "by").column for name in names))
    tokens = list(
        map(" ".join, Tokenizer.stored(vocabulary.info["tokenizer"]).tokens_each(written))
    )
    spellings = pd.Index([*written, *tokens]).unique()

    # Counts are sparse: a row for each group and spelling that occur together.
    keys = [f"key{number}" for number in range(len(columns))] or ["key"]
    sizes, uses = [], []
    for shard, mask in selected_shards(documents, where):
        table = documents.catalog.read(shard, ["words", *(c for c in columns if c != "words")])
        groups = (
            table.select(columns) if columns else pa.table([np.zeros(len(table), np.int8)], keys)
        )
        groups = groups.rename_columns(keys)
        sizes.append(_summed(groups.append_column("size", table["words"]).filter(mask), keys))
        each = _uses(shard, mask, spellings.tolist(), groups)
        uses.append(_summed(each, [*keys, "spelling"]))
    totals = to_frame(
        _summed(pa.concat_tables(sizes), keys).sort_by([(k, "ascending") for k in keys])
    )
    found = to_frame(_summed(pa.concat_tables(uses), [*keys, "spelling"]))
    found = found.merge(totals[keys].reset_index(names="group"), on=keys)
    counts = np.zeros((2, len(spellings), len(totals)), np.int64)
    cells = found[["spelling", "group", "count", "documents"]].to_numpy(np.int64).T
    counts[:, cells[0], cells[1]] = cells[2:]

    # As in `frequencies`, a word is taken as it is written if it occurs so.
    as_written, as_token = (spellings.get_indexer(pd.Index(own)) for own in (written, tokens))
    counts = counts[:, np.where(counts[0, as_written].any(axis=1), as_written, as_token)]
    count, in_documents = counts if is_word.all() else np.where(is_word[:, None], counts, np.nan)
    per_million = (count * 1e6 / totals["size"].to_numpy(float)).ravel()
    result = overall[["word"]].iloc[np.arange(len(overall)).repeat(len(totals))].copy()
    for key, column in zip(keys, columns, strict=False):
        result[free_name(column, _FIGURES)] = totals[key].array.take(
            np.tile(np.arange(len(totals)), len(overall))
        )
    return result.assign(
        count=count.ravel(),
        per_million=per_million,
        zipf=np.log10(np.where(per_million > 0, per_million, np.nan)) + 3,
        documents=in_documents.ravel(),
    )


def _uses(shard: Shard, mask: np.ndarray, spellings: list[str], groups: pa.Table) -> pa.Table:
    """A row for each spelling in each selected document, with that document's row of `groups`."""
    text = shard.own_tokens()
    starts, matched = _matches(text, shard.dictionary(), spellings)
    owners = np.searchsorted(text.documents, starts, "right") - 1
    pairs = (owners * len(spellings) + matched)[mask[owners]]
    distinct, counts = np.unique(pairs, return_counts=True)
    rows, spelling = np.divmod(distinct, max(len(spellings), 1))
    figures = {"spelling": spelling, "count": counts, "documents": np.ones_like(counts)}
    return pa.table({key: groups[key].take(rows) for key in groups.schema.names} | figures)


def _matches(text: Tokens, dictionary: pa.Array, spellings: list[str]) -> np.ndarray:
    """Int64 (2, uses): where each use of a spelling starts in a sentence, and which one it is."""
    found = [np.empty((2, 0), np.int64)]
    runs = [spelling.split(" ") for spelling in spellings]
    for length in set(map(len, runs)):
        own = np.flatnonzero([len(run) == length for run in runs])
        tokens = pa.array([token for index in own for token in runs[index]], pa.string())
        ids = pc.index_in(tokens, dictionary).fill_null(-1).to_numpy().reshape(-1, length)
        own, ids = own[ids.min(axis=1) >= 0], ids[ids.min(axis=1) >= 0]
        starts = np.flatnonzero(np.isin(text.ids, ids[:, 0]))
        ends = text.sentences[np.searchsorted(text.sentences, starts, "right")]
        starts = starts[starts + length <= ends]
        if len(starts):
            seen = [text.ids[starts + offset] for offset in range(length)]
            which = pd.MultiIndex.from_arrays(ids.T).get_indexer(pd.MultiIndex.from_arrays(seen))
            found.append(np.stack([starts[which >= 0], own[which[which >= 0]]]))
    return np.hstack(found)


def _summed(table: pa.Table, keys: list[str]) -> pa.Table:
    """The sums of the other columns, for each value of `keys`. Missing is a value too."""
    others = [name for name in table.schema.names if name not in keys]
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in others])
    return sums.rename_columns({f"{name}_sum": name for name in others})
