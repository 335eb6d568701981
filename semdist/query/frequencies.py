"""Frequencies of words and phrases, in groups of documents."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from semdist.corpus.documents import Catalog, TrainingDocuments, to_frame
from semdist.corpus.fields import free_name
from semdist.corpus.training import Shard
from semdist.corpus.where import Where
from semdist.query.documents import selected_shards
from semdist.query.uses import find_uses
from semdist.store.artifact import Artifact
from semdist.text.tokenizer import Tokenizer
from semdist.vectors.frequencies import frequencies, typed_word

_FIGURES = "word", "count", "per_million", "zipf", "documents"
# Each holds one shard's tokens.
_READERS = 4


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
    count_in = partial(_count, documents.catalog, columns, keys, [s.split(" ") for s in spellings])
    with ThreadPoolExecutor(_READERS) as pool:
        sizes, uses = zip(*pool.map(count_in, selected_shards(documents, where)), strict=True)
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


def _count(
    catalog: Catalog,
    columns: list[str],
    keys: list[str],
    phrases: list[list[str]],
    selected: tuple[Shard, np.ndarray],
) -> tuple[pa.Table, pa.Table]:
    """A shard's words in each group, and each spelling's uses in the groups that have any.

    A group is a value of the fields `columns`, which are here named `keys`.
    """
    shard, mask = selected
    table = catalog.read(shard, ["words", *(c for c in columns if c != "words")])
    groups = pa.table(table.select(columns).columns or [np.zeros(len(table), np.int8)], keys)
    sizes = groups.append_column("size", table["words"])
    uses = find_uses(shard, mask, phrases)
    pairs = uses.documents * len(phrases) + uses.phrases if uses else np.empty(0, np.int64)
    distinct, counts = np.unique(pairs, return_counts=True)
    rows, spelling = np.divmod(distinct, max(len(phrases), 1))
    figures = {"spelling": spelling, "count": counts, "documents": np.ones_like(counts)}
    found = pa.table({key: groups[key].take(rows) for key in keys} | figures)
    return (
        _summed(sizes.filter(mask), keys),
        _summed(found, [*keys, "spelling"]),
    )


def _summed(table: pa.Table, keys: list[str]) -> pa.Table:
    """The sums of the other columns, for each value of `keys`. Missing is a value too."""
    others = [name for name in table.schema.names if name not in keys]
    sums = table.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in others])
    return sums.rename_columns({f"{name}_sum": name for name in others})
