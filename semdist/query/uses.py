"""Finding words and phrases in a shard's text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.training import Shard, Tokens


class Uses(NamedTuple):
    """Where phrases occur in a text. A phrase's uses are in the order of the text.

    The arrays are int64 (uses,): the phrase's index, its first token, its sentence, its document.
    """

    dictionary: pa.Array
    text: Tokens
    phrases: np.ndarray
    starts: np.ndarray
    sentences: np.ndarray
    documents: np.ndarray


def find_uses(shard: Shard, selected: np.ndarray, phrases: Sequence[list[str]]) -> Uses | None:
    """The uses of distinct runs of tokens, each within one sentence; None if there are none.

    selected: a mask over the shard's documents. Its text is read only if it has a run's tokens.
    """
    dictionary, text, found = shard.dictionary(), None, [np.empty((3, 0), np.int64)]
    lengths = np.array([len(phrase) for phrase in phrases])
    for length in np.unique(lengths):
        own = np.flatnonzero(lengths == length)
        tokens = pa.array([token for n in own.tolist() for token in phrases[n]], pa.string())
        ids = pc.index_in(tokens, dictionary).fill_null(-1).to_numpy().reshape(-1, length)
        if (known := ids.min(axis=1) >= 0).any():
            text = text or shard.own_tokens()
            rows, starts, sentences = _matches(text, len(dictionary), ids[known])
            found.append(np.stack([own[known][rows], starts, sentences]))
    if not text:
        return None
    which, starts, sentences = np.hstack(found)
    documents = np.searchsorted(text.documents, starts, "right") - 1
    uses = np.stack([which, starts, sentences, documents])[:, selected[documents]]
    return Uses(dictionary, text, *uses) if uses.size else None


def _matches(text: Tokens, words: int, ids: np.ndarray) -> np.ndarray:
    """Int64 (3, uses): the row of `ids` (runs, length), the first token and the sentence."""
    is_first = np.zeros(words, bool)
    is_first[ids[:, 0]] = True
    starts = np.flatnonzero(is_first.take(text.ids))
    sentences = np.searchsorted(text.sentences, starts, "right") - 1
    fits = starts + ids.shape[1] <= text.sentences[sentences + 1]
    starts, sentences = starts[fits], sentences[fits]
    seen = [text.ids[starts + offset] for offset in range(ids.shape[1])]
    rows = pd.MultiIndex.from_arrays(list(ids.T)).get_indexer(pd.MultiIndex.from_arrays(seen))
    return np.stack([rows, starts, sentences])[:, rows >= 0]
