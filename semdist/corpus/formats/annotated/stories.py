"""Text that comes in words and sentences, as a treebank's does, and its documents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, groupby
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
from semdist.corpus.tally import FileTally
from semdist.text.tokenizer import Tokenizer

_BATCH_WORDS = 100_000
_SPACE = pa.scalar(" ")


@dataclass(eq=False)
class Origin:
    """A file, or a member of an archive, that is being read."""

    name: str
    tally: FileTally


class Story(NamedTuple):
    """A document of a treebank. Its `line` sets it apart from the one before."""

    origin: Origin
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


def count(
    origins: list[Origin], files: np.ndarray, unit: str, dropped_as: str | None = None
) -> None:
    """Count items as kept or dropped, given each one's index in `origins`."""
    for origin, items in zip(origins, np.bincount(files).tolist(), strict=False):
        if dropped_as:
            origin.tally.drop(unit, dropped_as, items)
        else:
            origin.tally.keep(unit, items)


class Sentences:
    """Sentences of words, as the `columns` text and tokens, to which a format adds its own.

    `offsets` has the bounds of each word's tokens.
    """

    def __init__(
        self, stories: list[Story], words: pa.Array, bounds: np.ndarray, tokenizer: Tokenizer
    ) -> None:
        """stories: each sentence's. bounds: those of its words. The words are counted here."""
        texts, tokens = tokenize_words(words, tokenizer)
        self.offsets: np.ndarray = tokens.offsets.to_numpy()
        self.columns = {
            "text": pc.binary_join(as_lists(bounds, texts), _SPACE),
            "tokens": as_lists(self.offsets[bounds], tokens.values),
        }
        self._stories, self._worded = stories, np.diff(self.offsets[bounds]) > 0
        indices: dict[Origin, int] = {}
        self._files = np.array([indices.setdefault(s.origin, len(indices)) for s in stories], int)
        self._origins = list(indices)
        files, kept = np.repeat(self._files, np.diff(bounds)), np.diff(self.offsets) > 0
        count(self._origins, files[kept], "leaves")
        count(self._origins, files[~kept], "leaves", "punctuation")

    def with_tokens(self, unit: str | None) -> Annotated:
        """Those that have a token. They and the others are counted as `unit`, if there is one."""
        worded, table = self._worded, sentence_table(self.columns)
        if unit:
            count(self._origins, self._files[worded], unit)
            count(self._origins, self._files[~worded], unit, "empty")
        stories = list(compress(self._stories, worded.tolist()))
        return Annotated(stories, table if worded.all() else table.filter(worded))


def story_batches(parts: Iterable[Annotated]) -> Iterator[tuple[Origin, DocumentBatch]]:
    """Gather sentences into whole documents, and those into batches of one file each."""
    stories: list[Story] = []
    tables: list[pa.Table] = []
    offsets = [0]
    for part in chain(parts, [None]):
        if part:
            stories += part.stories
            tables.append(part.sentences)
            for tokens in part.sentences["tokens"].chunks:
                offsets += (tokens.offsets.to_numpy()[1:].astype(int) + offsets[-1]).tolist()
        if not stories or (part and offsets[-1] <= _BATCH_WORDS):
            continue
        documents = split_documents(((s, len(list(same))) for s, same in groupby(stories)), offsets)
        sentences, done = pa.concat_tables(tables), 0
        # The last document may go on in the next part.
        for origin, same in groupby(documents[:-1] if part else documents, lambda d: d[0].origin):
            own = list(same)
            rows = sentences.slice(done, sum(size for _, size in own))
            yield origin, DocumentBatch(document_table(own, origin.tally), rows)
            done += len(rows)
        stories, tables = stories[done:], [sentences[done:]]
        offsets = [offset - offsets[done] for offset in offsets[done:]]
