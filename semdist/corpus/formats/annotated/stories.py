"""Text that comes in words and sentences, as a treebank's does, and its documents."""

from collections.abc import Iterable, Iterator
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdist.corpus.fields import Cell
from semdist.corpus.formats.annotated.words import tokenize_words
from semdist.corpus.formats.batches import (
    DocumentBatch,
    document_table,
    sentence_table,
    split_documents,
)
from semdist.pipeline.tally import Tally
from semdist.text.tokenizer import Tokenizer

_BATCH_WORDS = 100_000
_SPACE = pa.scalar(" ")


class Story(NamedTuple):
    """A document of a treebank. Its `line` sets it apart from the one before."""

    line: int = 0
    id: str | None = None
    title: str | None = None
    fields: tuple[Cell, ...] = ()


class Annotated(NamedTuple):
    """Rows of SENTENCES, and the story of each."""

    stories: list[Story]
    sentences: pa.Table


def as_lists(bounds: np.ndarray, values: pa.Array | np.ndarray) -> pa.ListArray:
    """The runs of `values` between n + 1 bounds."""
    return pa.ListArray.from_arrays(bounds.astype(np.int32), values)


def read_words(
    words: pa.Array, bounds: np.ndarray, tokenizer: Tokenizer, tally: Tally
) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """The bounds of each word's tokens, and the columns `text` and `tokens`.

    bounds: those of each sentence's words.
    """
    texts, tokens = tokenize_words(words, tokenizer)
    offsets = tokens.offsets.to_numpy()
    kept = int(np.count_nonzero(offsets[1:] > offsets[:-1]))
    tally.keep("leaves", kept)
    tally.drop("leaves", "punctuation", len(words) - kept)
    text = pc.binary_join(as_lists(bounds, texts), _SPACE)
    return offsets, {"text": text, "tokens": as_lists(offsets[bounds], tokens.values)}


def with_words(
    stories: list[Story], columns: dict[str, pa.Array], unit: str, tally: Tally
) -> Annotated:
    """The sentences that have a token. They and the others are counted as `unit`."""
    worded = np.diff(columns["tokens"].offsets.to_numpy()) > 0
    stories, sentences = list(compress(stories, worded.tolist())), sentence_table(columns)
    tally.keep(unit, len(stories))
    tally.drop(unit, "empty", len(worded) - len(stories))
    return Annotated(stories, sentences if worded.all() else sentences.filter(worded))


def story_batches(parts: Iterable[Annotated], tally: Tally) -> Iterator[DocumentBatch]:
    """Gather sentences into whole documents."""
    stories: list[Story] = []
    tables: list[pa.Table] = []
    offsets = [0]

    def documents() -> list[tuple[Story, int]]:
        return split_documents(((s, len(list(same))) for s, same in groupby(stories)), offsets)

    for part in parts:
        stories += part.stories
        tables.append(part.sentences)
        for tokens in part.sentences["tokens"].chunks:
            offsets += (tokens.offsets.to_numpy()[1:] + offsets[-1]).tolist()
        # The last document may go on in the next part.
        if offsets[-1] > _BATCH_WORDS and (whole := documents()[:-1]):
            count, sentences = sum(size for _, size in whole), pa.concat_tables(tables)
            yield DocumentBatch(document_table(whole, tally), sentences[:count])
            stories, tables = stories[count:], [sentences[count:]]
            offsets = [offset - offsets[count] for offset in offsets[count:]]
    if stories:
        yield DocumentBatch(document_table(documents(), tally), pa.concat_tables(tables))
