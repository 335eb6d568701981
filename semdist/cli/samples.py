"""What `preview` and `init` learn from the starts of corpus files."""

from collections import Counter
from itertools import islice
from typing import Any

import pyarrow as pa

from semdist.corpus.ingest.language import excerpts, plain_language
from semdist.corpus.ingest.reader import Input, Reader
from semdist.corpus.ingest.readings import Readings
from semdist.corpus.settings import ReadingSettings
from semdist.corpus.sources.hashes import Found, find_files
from semdist.corpus.tally import FileTally
from semdist.files.locations import resolve

_SAMPLE_WORDS = 1_000_000
_LANGUAGE_BATCHES = 24


def find(paths: list[str], settings: dict[str, Any]) -> tuple[list[Found], dict[str, str], Reader]:
    parsed = ReadingSettings.parse(settings, "--set")
    files, skipped = find_files([(resolve(path), "train") for path in paths], parsed)
    return files, skipped, Reader.of(parsed, [(file.match.url, file.kind) for file in files])


def sample(files: list[Found], reader: Reader) -> tuple[pa.ListArray, FileTally, bool]:
    """The first sentences' tokens, their tally, and whether they are all that there are."""
    reader = reader.without_parser()
    total, words, parts = FileTally(), 0, [pa.array([], pa.list_(pa.string()))]
    for input, batch in reader.read_all(Input.at(file.match.url, file.kind) for file in files):
        if batch:
            parts += batch.sentences["tokens"].chunks
            if (words := words + batch.words) < _SAMPLE_WORDS:
                continue
        total.update(input.tally)
        if input.tally.first_fault and not total.first_fault:
            total.first_fault = f"in {input.name}, {input.tally.first_fault}"
        if words >= _SAMPLE_WORDS:
            break
    return pa.concat_arrays(parts), total, words < _SAMPLE_WORDS


def language_of(files: list[Found], reader: Reader) -> str | None:
    """The language that the starts of files from all over the corpus are plainly in."""
    reader, chosen = reader.without_parser(), files[:: len(files) // _LANGUAGE_BATCHES + 1]
    batches = _LANGUAGE_BATCHES // len(chosen)
    parts = [
        part
        for file in chosen
        for batch in islice(reader.read(file.match.url, file.kind, FileTally()), batches)
        for part in batch.sentences["text"].chunks
    ]
    return plain_language(excerpts(pa.chunked_array(parts, pa.string())))


def document_counts(readings: Readings, chosen: str) -> str:
    """The chosen `document` and the others, each with the number of documents that it gives."""
    units = sorted(("line", "paragraph", "file"), key=lambda unit: unit != chosen)
    first, *others = (f'"{unit}" gives {readings.documents[unit]:,}' for unit in units)
    where = "" if readings.whole else f" in the first {readings.words:,} words"
    return f"{first}{where} ({', '.join(others)})"


def format_counts(files: list[Found]) -> str:
    formats = Counter(
        f"{file.kind.format} of " * bool(file.kind.members)
        + " and ".join(sorted({str(part.format) for part in file.kind.parts}))
        for file in files
    )
    return ", ".join(f"{name} ({n:,} file{'s' * (n > 1)})" for name, n in formats.items())
