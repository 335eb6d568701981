"""A word's uses in the training text, each with the words around it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.documents import TrainingDocuments, with_source
from semdist.corpus.shards import offsets_of
from semdist.corpus.training import Shard
from semdist.corpus.where import Where
from semdist.pipeline.ranges import run_indices
from semdist.query.documents import selected_shards
from semdist.query.uses import Uses, find_uses

_TEXTS = ["left", "match", "right", "sentence"]
_LINES = pa.schema(
    dict.fromkeys(_TEXTS, pa.large_string()) | dict.fromkeys(["shard", "position"], pa.int64())
)


def concordance(
    documents: TrainingDocuments, tokens: list[str], k: int | None, width: int, where: Where | None
) -> pd.DataFrame:
    """The first `k` uses of a run of tokens. Shards are read only until there are that many."""
    tables = [_LINES.empty_table()]
    for shard, selected in selected_shards(documents, where):
        if uses := find_uses(shard, selected, [tokens]):
            tables.append(_lines(shard, uses, len(tokens), k, width))
            if k and not (k := k - len(tables[-1])):
                break
    found = pa.concat_tables(tables)
    places = found["shard"].to_numpy(), found["position"].to_numpy()
    return with_source(found.select(_TEXTS).to_pandas(), documents.describe_in(*places))


def _lines(shard: Shard, uses: Uses, length: int, k: int | None, width: int) -> pa.Table:
    """The first `k` of a shard's uses, each with the position of its document there."""
    starts, sentences, bounds = uses.starts[:k], uses.sentences[:k], uses.text.sentences
    ends = starts + length
    columns = [
        _joined(uses, np.maximum(bounds[sentences], starts - width), starts),
        _joined(uses, starts, ends),
        _joined(uses, ends, np.minimum(bounds[sentences + 1], ends + width)),
        shard.sentences(["text"])["text"].take(sentences),
        np.full(len(starts), shard.index),
        uses.documents[:k],
    ]
    return pa.table(columns, _LINES.names).cast(_LINES)


def _joined(uses: Uses, starts: np.ndarray, ends: np.ndarray) -> pa.Array:
    """The tokens of each span, with blanks between them."""
    offsets = offsets_of(ends - starts)
    words = uses.dictionary.take(uses.text.ids[run_indices(starts, ends - starts)])
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), " ")
