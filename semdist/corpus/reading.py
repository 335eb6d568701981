"""Reading a corpus in one process, without a store or a cluster."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from semdist.corpus.formats.batches import SENTENCES, DocumentBatch
from semdist.corpus.formats.opening import file_name
from semdist.corpus.ingest.reader import Input, Reader
from semdist.corpus.names import as_utf8, default_id, default_title, path_values
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.sources.hashes import Found, find_files
from semdist.store.artifact import Json


@dataclass(frozen=True)
class Document:
    """An article, story, row or paragraph, with each sentence as a list of tokens."""

    id: str
    title: str | None
    sentences: list[list[str]]
    annotations: dict[str, list[Any]] = field(default_factory=dict, repr=False)
    """Of `labels`, `parents`, `lemmas`, `tags`, `heads` and `relations`, those that it has."""
    fields: dict[str, str] = field(default_factory=dict)
    """As they are written. Only a build, which sees all of a field's values, gives it a type."""


def read_corpus(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **settings: Any
) -> Iterator[Document]:
    """Stream the documents of files, folders, globs or URLs, tokenised as a build would.

    `settings` are those of `ReadingSettings`. A document without an id gets its file's name and
    its number in that file. Skipped files and malformed pages, trees or rows are logged.
    """
    parsed = ReadingSettings.parse(settings, "read_corpus")
    entries = [paths] if isinstance(paths, str | os.PathLike) else paths
    files, skipped = find_files([(os.fspath(entry), "train") for entry in entries], parsed)
    for url, reason in skipped.items():
        logging.getLogger(__name__).warning("Skipped %s: it is %s.", url, reason)
    return _documents(files, Reader.of(parsed, [(file.match.url, file.kind) for file in files]))


def _documents(files: list[Found], reader: Reader) -> Iterator[Document]:
    inputs = (Input.at(file.match.url, file.kind) for file in files)
    for input, events in groupby(reader.read_all(inputs), itemgetter(0)):
        url, kind, numbers = input.name, input.kind, Counter[str]()
        formats = {as_utf8(member.path): member.format for member in kind.members}
        for batch in (batch for _, batch in events if batch):
            for row, own in _rows(batch):
                path = f"{url}/{row['member']}" if formats else url
                numbers[path] += 1
                fields = path_values(reader.settings.path_fields, path)
                named = {
                    n.lower(): fields.pop(n) for n in [*fields] if n.lower() in ("id", "title")
                }
                id = named.get("id", default_id(file_name(path), numbers[path]))
                format = formats[row["member"]] if formats else kind.format
                title = named.get("title", default_title(path, format))
                fields |= {cell["name"]: cell["value"] for cell in row.get("fields") or ()}
                yield Document(
                    row["id"] or id, row["title"] or title, own.pop("tokens"), own, fields
                )
        if fault := input.tally.first_fault:
            logging.getLogger(__name__).warning(
                "Parts of %s are malformed and left out. The first is %s.", url, fault
            )


def _rows(batch: DocumentBatch) -> Iterator[tuple[Json, dict[str, list[Any]]]]:
    """Each document's row, and its part of the columns of lists that the batch has."""
    table = batch.sentences
    names = [name for name in SENTENCES.names[1:] if table[name].null_count < len(table)]
    columns = {name: iter(table[name].to_pylist()) for name in names}
    for row in batch.documents.to_pylist():
        yield row, {name: list(islice(rest, row["sentences"])) for name, rest in columns.items()}
