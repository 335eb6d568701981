"""`semdist preview`: how corpus files would be read."""

from typing import Any

from semdist.cli.output import print_table
from semdist.cli.samples import document_counts, find, format_counts, language_of, sample
from semdist.corpus.ingest.readings import Readings
from semdist.corpus.sources.selection import file_account
from semdist.corpus.tally import HOLES


def show(paths: list[str], settings: dict[str, Any], sentences: int) -> None:
    files, skipped, reader = find(paths, settings)
    tokens, total, whole = sample(files, reader)
    for key, count in file_account((file.kind for file in files), skipped).items():
        total[key] = count
    language = reader.tokenizer.language
    if (found := language_of(files, reader)) and found != language.partition("-")[0]:
        remedy = f': set language = "{found}"' * reader.assumes_english
        language += f", but the text looks like {found}{remedy}"
    print(f"format: {format_counts(files)}\nlanguage: {language}")
    if (readings := Readings.of(files, reader)).files:
        advice = f'; `semdist init` would choose "{readings.best}"'
        print(f"document: {document_counts(readings, reader.settings.document)}", end="")
        print(advice if readings.best != reader.settings.document else "")
        if readings.wrapped:
            print(f"wrapped: {readings.wrapped:,} of {readings.documents['file']:,} text files")
    print()
    for sentence in map(" ".join, tokens[:sentences].to_pylist()):
        print(sentence if len(sentence) <= 1000 else f"{sentence[:1000]} ...")
    print(f"\nIn {'all' if whole else 'the first'} {len(tokens.flatten()):,} words:")
    rows = []
    for unit, (read, kept, dropped) in sorted(total.by_unit().items()):
        drops = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        rows.append([unit, f"{read:,}", f"{kept:,}", drops or "0"])
    print_table(["", "read", "kept", "dropped"], rows)
    if holes := total[HOLES]:
        print(f"Sentences with a hole, where a formula or an unknown template was: {holes:,}")
    if total.first_fault:
        print(f"The first malformed one is {total.first_fault}.")
    for url, reason in skipped.items():
        print(f"skipped {url}: {reason}")
