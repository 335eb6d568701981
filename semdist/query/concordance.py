"""A word's uses in the training text, each with the words around it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.documents import TrainingDocuments, with_source
from semdist.corpus.training import Shard
from semdist.corpus.where import Where
from semdist.query.documents import selected_shards

_COLUMNS = ["left", "match", "right", "sentence"]


def concordance(
    documents: TrainingDocuments, tokens: list[str], k: int | None, width: int, where: Where | None
) -> pd.DataFrame:
    """The first `k` uses of a run of tokens. Shards are read only until there are that many."""
    shards = (
        selected_shards(documents, where)
        if where is not None
        else ((s, None) for s in documents.shards)
    )
    uses = (use for shard, mask in shards for use in _uses(shard, mask, tokens, width))
    found = pd.DataFrame(list(islice(uses, k)), columns=[*_COLUMNS, "shard", "position"])
    places = found[["shard", "position"]].to_numpy(np.int64).T
    return with_source(found[_COLUMNS], documents.describe_in(*places))


def _uses(
    shard: Shard, selected: np.ndarray | None, tokens: list[str], width: int
) -> Iterator[tuple[str | int, ...]]:
    """Each use's _COLUMNS, its shard's index, and the position of its document there."""
    dictionary = shard.dictionary()
    wanted = pc.index_in(pa.array(tokens), dictionary)
    if wanted.null_count:
        return
    text = shard.own_tokens()
    starts = np.flatnonzero(text.ids == wanted[0].as_py())
    sentences = np.searchsorted(text.sentences, starts, "right") - 1
    found = starts + len(tokens) <= text.sentences[sentences + 1]
    for offset, id in enumerate(wanted.to_pylist()):
        found[found] = text.ids[starts[found] + offset] == id
    owners = np.searchsorted(text.documents, starts, "right") - 1
    if selected is not None:
        found &= selected[owners]
    if not found.any():
        return

    surfaces = shard.sentences(["text"])["text"]
    for start, sentence, owner in zip(starts[found], sentences[found], owners[found], strict=True):
        first, last = text.sentences[sentence : sentence + 2]
        end = start + len(tokens)
        spans = (max(first, start - width), start), (start, end), (end, min(last, end + width))
        yield (
            *(" ".join(dictionary.take(text.ids[a:b]).to_pylist()) for a, b in spans),
            surfaces[sentence].as_py(),
            shard.index,
            owner,
        )
