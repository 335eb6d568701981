"""Batches of whole documents, as Arrow tables of their sentences."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from semdist.corpus.fields import CELLS, MAX_CELL_CHARACTERS, Cell
from semdist.corpus.formats.passages import Passage
from semdist.pipeline.tally import Tally
from semdist.text.tokenizer import Tokenizer

MAX_DOCUMENT_WORDS = 50_000
_BATCH_CHARACTERS = 300_000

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


class Described(Protocol):
    """What a file says of a document."""

    @property
    def id(self) -> str | None: ...
    @property
    def title(self) -> str | None: ...
    @property
    def fields(self) -> tuple[Cell, ...]: ...


@dataclass(frozen=True)
class DocumentBatch:
    """Whole documents. Each row of `documents` owns the next `sentences` rows of `sentences`."""

    documents: pa.Table
    sentences: pa.Table

    @cached_property
    def words(self) -> int:
        offsets = (chunk.offsets.to_numpy() for chunk in self.sentences["tokens"].chunks)
        return sum(int(bounds[-1] - bounds[0]) for bounds in offsets)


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
            sentences = sentence_table({"text": pa.array(texts, pa.string()), "tokens": tokens})
            runs = zip(group, counts.tolist(), strict=True)
            documents = split_documents(runs, tokens.offsets.to_numpy().tolist())
            yield DocumentBatch(document_table(documents, tally), sentences)
    tally.drop(unit, "empty", int(wordless))


def _characters(passage: Passage) -> int:
    # The allowance for each passage bounds a batch of empty ones.
    return len(passage.text) + 10 + sum([len(cell.value) for cell in passage.fields])


def sentence_table(columns: Mapping[str, pa.Array]) -> pa.Table:
    """Rows of SENTENCES, with nulls in the columns that are not given."""
    rows = len(columns["tokens"])
    arrays = [columns[f.name] if f.name in columns else pa.nulls(rows, f.type) for f in SENTENCES]
    return pa.Table.from_arrays(arrays, schema=SENTENCES)


def document_table(documents: Sequence[tuple[Described, int]], tally: Tally) -> pa.Table:
    """Rows of DOCUMENTS, with their fields if any has some. Each comes with its sentence count."""
    columns = [d.id for d, _ in documents], [d.title for d, _ in documents]
    table = pa.table([*columns, [size for _, size in documents]], schema=DOCUMENTS)
    fields = [document.fields for document, _ in documents]
    if not any(fields):
        return table
    short = [[c for c in cells if len(c.value) <= MAX_CELL_CHARACTERS] or None for cells in fields]
    kept = sum(map(len, filter(None, short)))
    tally.keep("fields", kept)
    tally.drop("fields", "too_long", sum(map(len, fields)) - kept)
    return table.append_column("fields", pa.array(short, CELLS))


def _token_lists(lines: str) -> pa.ListArray:
    """Lines of tokens as list<string>, faster than by Arrow's own splitting."""
    data = np.frombuffer(lines.encode(), np.uint8)
    is_blank = data <= ord(" ")
    blanks = np.flatnonzero(is_blank)
    offsets = np.zeros(blanks.size + 1, np.int32)
    offsets[1:] = blanks - np.arange(blanks.size)
    letters = pa.py_buffer(data.compress(~is_blank))
    tokens = pa.StringArray.from_buffers(blanks.size, pa.py_buffer(offsets), letters)
    line_ends = np.flatnonzero(data[blanks] == ord("\n")) + 1
    return pa.ListArray.from_arrays(np.append(0, line_ends).astype(np.int32), tokens)


def split_documents(runs: Iterable[tuple[T, int]], offsets: list[int]) -> list[tuple[T, int]]:
    """Split texts that are too long, and drop the empty. Each comes with its sentence count.

    offsets: the bounds of all the sentences' words.
    """
    documents = []
    start = end = 0
    for text, count in runs:
        end += count
        while start < end:
            fitting = bisect_right(offsets, offsets[start] + MAX_DOCUMENT_WORDS) - 1
            size = max(min(fitting, end) - start, 1)
            documents.append((text, size))
            start += size
    return documents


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
