"""Batches of whole documents, as Arrow tables of their sentences."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from semdist.corpus.fields import CELLS, MAX_CELL_CHARACTERS, Cell
from semdist.corpus.formats.passages import Passage
from semdist.pipeline.tally import Tally
from semdist.store.artifact import Json
from semdist.text.tokenizer import Tokenizer

Story = tuple[int, str | None]
"""A document of a treebank: a number that sets it apart from the one before, and its id."""

MAX_DOCUMENT_WORDS = 50_000
_BATCH_CHARACTERS = 300_000
_BATCH_WORDS = 100_000

DOCUMENTS = pa.schema([("id", pa.string()), ("title", pa.string()), ("sentences", pa.int32())])
OPTIONAL = pa.schema([("fields", CELLS), ("member", pa.string())])
"""Columns that follow DOCUMENTS, where any document has fields or lies in an archive."""
SENTENCES = pa.schema(
    [
        ("text", pa.string()),
        ("tokens", pa.list_(pa.string())),
        ("labels", pa.list_(pa.string())),
        ("parents", pa.list_(pa.int32())),
        ("lemmas", pa.list_(pa.string())),
        ("tags", pa.list_(pa.string())),
        ("heads", pa.list_(pa.int32())),
        ("relations", pa.list_(pa.string())),
    ]
)
ANNOTATIONS = ("lemmas", "tags", "heads", "relations")

T = TypeVar("T")


@dataclass(frozen=True)
class DocumentBatch:
    """Whole documents. Each row of `documents` owns the next `sentences` rows of `sentences`."""

    documents: pa.Table
    sentences: pa.Table


def text_batches(
    passages: Iterable[Passage], tokenizer: Tokenizer, unit: str, tally: Tally
) -> Iterator[DocumentBatch]:
    wordless = False
    for group in groups(passages, _characters, _BATCH_CHARACTERS):
        texts, lines, owners = tokenizer.sentences([passage.text for passage in group])
        counts = np.bincount(owners, minlength=len(group))
        kept = empty = 0
        for passage, count in zip(group, counts.tolist(), strict=True):
            if not passage.continues:
                # A passage is empty only once no later piece of it can have a word.
                empty, wordless = empty + wordless, True
            if count and wordless:
                kept, wordless = kept + 1, False
        tally.keep(unit, kept)
        tally.drop(unit, "empty", empty)
        if texts:
            tokens = _token_lists(lines)
            bare = [pa.nulls(len(texts), field.type) for field in list(SENTENCES)[2:]]
            sentences = pa.table([pa.array(texts, pa.string()), tokens, *bare], schema=SENTENCES)
            documents = _split_documents(group, counts, tokens.offsets.to_numpy(), tally)
            yield DocumentBatch(documents, sentences)
    tally.drop(unit, "empty", int(wordless))


def _characters(passage: Passage) -> int:
    # The allowance for each passage bounds a batch of empty ones.
    return len(passage.text) + 10 + sum([len(cell.value) for cell in passage.fields])


def _with_fields(documents: pa.Table, fields: list[tuple[Cell, ...]], tally: Tally) -> pa.Table:
    if not any(fields):
        return documents
    short = [[c for c in cells if len(c.value) <= MAX_CELL_CHARACTERS] or None for cells in fields]
    kept = sum(map(len, filter(None, short)))
    tally.keep("fields", kept)
    tally.drop("fields", "too_long", sum(map(len, fields)) - kept)
    return documents.append_column("fields", pa.array(short, CELLS))


def treebank_batches(
    sentences: Iterable[tuple[Story, Json]], tally: Tally
) -> Iterator[DocumentBatch]:
    """sentences: each one's document, and its row of SENTENCES, perhaps with a title and fields."""
    for group in groups(_stories(sentences), lambda story: story[2], _BATCH_WORDS):
        documents = [
            {"id": id, "title": rows[0].get("title"), "sentences": len(rows)}
            for id, rows, _ in group
        ]
        rows = [row for _, story, _ in group for row in story]
        fields = [story[0].get("fields", ()) for _, story, _ in group]
        yield DocumentBatch(
            _with_fields(pa.Table.from_pylist(documents, DOCUMENTS), fields, tally),
            pa.Table.from_pylist(rows, SENTENCES),
        )


def _token_lists(lines: str) -> pa.ListArray:
    """Lines of tokens as list<string>, faster than by Arrow's own splitting."""
    encoded = lines.encode()
    data = np.frombuffer(encoded, np.uint8)
    blanks = np.flatnonzero(data <= ord(" "))
    offsets = np.zeros(blanks.size + 1, np.int32)
    offsets[1:] = blanks - np.arange(blanks.size)
    letters = pa.py_buffer(encoded.translate(None, b" \n"))
    tokens = pa.StringArray.from_buffers(blanks.size, pa.py_buffer(offsets), letters)
    line_ends = np.flatnonzero(data[blanks] == ord("\n")) + 1
    return pa.ListArray.from_arrays(np.append(0, line_ends).astype(np.int32), tokens)


def _split_documents(
    passages: list[Passage], counts: np.ndarray, offsets: np.ndarray, tally: Tally
) -> pa.Table:
    """List documents, given each passage's number of sentences and each sentence's first word."""
    ids, titles, sizes, fields = [], [], [], []
    words_before = offsets.tolist()
    start = 0
    for passage, end in zip(passages, np.cumsum(counts).tolist(), strict=True):
        while start < end:
            fitting = bisect_right(words_before, words_before[start] + MAX_DOCUMENT_WORDS) - 1
            size = max(min(fitting, end) - start, 1)
            ids.append(passage.id)
            titles.append(passage.title)
            sizes.append(size)
            fields.append(passage.fields)
            start += size
    return _with_fields(pa.table([ids, titles, sizes], schema=DOCUMENTS), fields, tally)


def _stories(
    sentences: Iterable[tuple[Story, Json]],
) -> Iterator[tuple[str | None, list[Json], int]]:
    """Gather sentences into documents: their id, their rows and their number of words."""
    current: Story = 0, None
    rows: list[Json] = []
    words = 0
    for story, row in sentences:
        if rows and (story != current or words + len(row["tokens"]) > MAX_DOCUMENT_WORDS):
            yield current[1], rows, words
            rows, words = [], 0
        current = story
        rows.append(row)
        words += len(row["tokens"])
    if rows:
        yield current[1], rows, words


def groups(items: Iterable[T], size: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Runs of items, each ending with the one that brings its size to `enough`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        total += size(item)
        if total >= enough:
            yield group
            group, total = [], 0
    if group:
        yield group
