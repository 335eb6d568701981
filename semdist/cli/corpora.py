"""The commands that look at corpus files before there is a recipe: `preview` and `init`."""

import glob
import json
import os
import shlex
import sys
import tomllib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semdist.cli.commands import app
from semdist.errors import SemdistError, UnreadableError

if TYPE_CHECKING:
    import pyarrow as pa

    from semdist.corpus.ingest.reader import Reader
    from semdist.corpus.ingest.readings import Readings
    from semdist.corpus.sources.hashes import Found
    from semdist.corpus.tally import FileTally

_SAMPLE_WORDS = 1_000_000
_LANGUAGE_BATCHES = 24

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A [corpus] setting, such as encoding=cp1252."),
]

_LANGUAGE_NOTE = "picks stop words and sentence rules"
_OFFERED = {
    "lowercase": "true",
    "numbers": '"keep"  # or "replace", by <NUM>',
    "punctuation": '"drop"  # or "keep"',
    "encoding": '"utf-8"',
    "max_words": "10_000_000  # train on a sample",
    "held_out": "{ dev = 50000, test = 50000 }  # words that no model trains on",
}


@app.command()
def preview(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or URLs.")],
    sentences: Annotated[int, typer.Option("-n", min=0, help="How many sentences.")] = 10,
    assignments: Assignments = None,
) -> None:
    """Show the format, the first sentences as tokenised, and what was dropped."""
    from semdist.cli import output
    from semdist.corpus.ingest.readings import Readings
    from semdist.corpus.sources.selection import file_account
    from semdist.corpus.tally import HOLES

    files, skipped, reader = _find(paths, _settings(assignments))
    tokens, total, whole = _sample(files, reader)
    for key, count in file_account((file.kind for file in files), skipped).items():
        total[key] = count
    language = reader.tokenizer.language
    if (found := _language(files, reader)) and found != language.partition("-")[0]:
        remedy = f': set language = "{found}"' * reader.assumes_english
        language += f", but the text looks like {found}{remedy}"
    print(f"format: {_summary(files)}\nlanguage: {language}")
    if (readings := Readings.of(files, reader)).files:
        advice = f'; `semdist init` would choose "{readings.best}"'
        print(f"document: {_readings(readings, reader.settings.document)}", end="")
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
    output.print_table(["", "read", "kept", "dropped"], rows)
    if holes := total[HOLES]:
        print(f"Sentences with a hole, where a formula or an unknown template was: {holes:,}")
    if total.first_fault:
        print(f"The first malformed one is {total.first_fault}.")
    for url, reason in skipped.items():
        print(f"skipped {url}: {reason}")


@app.command()
def init(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or URLs.")],
    recipe: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "recipe.toml"
    ),
    assignments: Assignments = None,
) -> None:
    """Write a commented recipe for these corpus files."""
    from semdist.cli import output
    from semdist.cli.first_recipe import first_recipe
    from semdist.corpus.ingest.readings import Readings
    from semdist.corpus.ingest.survey import guess_words
    from semdist.corpus.settings import ReadingSettings
    from semdist.files.locations import relative, resolve

    if recipe.exists():
        raise SemdistError(f"{recipe} exists. Remove it, or name another file with --output.")
    settings, folder = _settings(assignments), Path(resolve(recipe)).parent
    try:
        files, skipped, reader = _find(paths, settings)
    except UnreadableError as refused:
        # Tables of other data are left out. A damaged file is still refused, by the second look.
        given = ReadingSettings.parse(settings, "--set").exclude
        settings["exclude"] = [
            *given,
            *(glob.escape(relative(url, folder)) for url in refused.strays),
        ]
        try:
            files, skipped, reader = _find(paths, settings)
        except UnreadableError:
            raise
        except SemdistError:
            raise refused from None
        for reason in refused.reasons:
            print(f"Excluded in the recipe: {reason}", file=sys.stderr)
        skipped = {url: why for url, why in skipped.items() if url not in refused.strays}
    notes = {}
    if reader.assumes_english and (language := _language(files, reader)):
        settings["language"], notes["language"] = language, _LANGUAGE_NOTE
    if (readings := Readings.of(files, reader)).files:
        notes["document"] = _readings(readings, settings.setdefault("document", readings.best))
    # A wrong encoding, column or script is better found now than in the first build.
    samples = [
        _sample([file for file in files if file.kind.format == format], reader)
        for format in dict.fromkeys(file.kind.format for file in files)
    ]
    counts = Counter(word for tokens, _, _ in samples for word in tokens.flatten().to_pylist())
    if not counts:
        raise SemdistError(f"There are no words in {', '.join(paths)}.")
    whole = all(whole for _, _, whole in samples)
    words = (
        counts.total()
        if whole
        else max(guess_words(files, reader.without_parser()), counts.total())
    )

    if reader.settings.parser and not reader.settings.parser.isidentifier():
        settings["parser"] = reader.settings.parser
    locations = [Path(p) if "://" not in p else p for p in map(resolve, paths)]
    # Files beside the recipe move with it.
    entries = [
        os.path.relpath(p, folder) if isinstance(p, Path) and p.is_relative_to(folder) else str(p)
        for p in locations
    ]
    offered = {"language": f'"{reader.tokenizer.language}"  # {_LANGUAGE_NOTE}'}
    comments = {key: f"  # {note}" for key, note in notes.items()}
    lines = [f"{key} = {_toml(value)}{comments.get(key, '')}\n" for key, value in settings.items()]
    lines += [
        f"# {key} = {text}\n" for key, text in (offered | _OFFERED).items() if key not in settings
    ]
    listed = "".join(f"    {_toml(entry)},\n" for entry in entries)
    table = f"# Found: {_summary(files)}.\npaths = [\n{listed}]\n{''.join(lines)}"
    folder.mkdir(parents=True, exist_ok=True)
    recipe.write_text(first_recipe(table, counts, words), encoding="utf-8")
    output.report_skipped(skipped)
    unsure = reader.assumes_english and "language" not in settings
    language = settings.get("language", reader.tokenizer.language)
    print(f"language: {language}{', as the text is not plainly in one language' * unsure}")
    if "document" in notes:
        print(f"document: {notes['document']}")
    print(f"Wrote {recipe} for {_summary(files)}. Next: semdist build {shlex.quote(str(recipe))}")


def _settings(assignments: list[str] | None) -> dict[str, Any]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SemdistError(f"--set {assignment}: write KEY=VALUE, such as encoding=cp1252.")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            # A shell has taken the quotes off.
            settings[key] = value
    return settings


def _find(
    paths: list[str], settings: dict[str, Any]
) -> tuple[list["Found"], dict[str, str], "Reader"]:
    from semdist.corpus.ingest.reader import Reader
    from semdist.corpus.settings import ReadingSettings
    from semdist.corpus.sources.hashes import find_files
    from semdist.files.locations import resolve

    parsed = ReadingSettings.parse(settings, "--set")
    files, skipped = find_files([(resolve(path), "train") for path in paths], parsed)
    return files, skipped, Reader.of(parsed, [(file.match.url, file.kind) for file in files])


def _sample(files: list["Found"], reader: "Reader") -> tuple["pa.ListArray", "FileTally", bool]:
    """The first sentences' tokens, their tally, and whether they are all that there are."""
    import pyarrow as pa

    from semdist.corpus.tally import FileTally

    reader = reader.without_parser()
    total, words, parts = FileTally(), 0, [pa.array([], pa.list_(pa.string()))]
    for file in files:
        tally = FileTally()
        for batch in reader.read(file.match.url, file.kind, tally):
            parts += batch.sentences["tokens"].chunks
            if (words := words + len(parts[-1].flatten())) >= _SAMPLE_WORDS:
                break
        total.update(tally)
        if tally.first_fault and not total.first_fault:
            total.first_fault = f"in {file.match.url}, {tally.first_fault}"
        if words >= _SAMPLE_WORDS:
            break
    return pa.concat_arrays(parts), total, words < _SAMPLE_WORDS


def _language(files: list["Found"], reader: "Reader") -> str | None:
    """The language that the starts of files from all over the corpus are plainly in."""
    import pyarrow as pa

    from semdist.corpus.ingest.language import excerpts, plain_language
    from semdist.corpus.tally import FileTally

    reader, chosen = reader.without_parser(), files[:: len(files) // _LANGUAGE_BATCHES + 1]
    batches = _LANGUAGE_BATCHES // len(chosen)
    parts = [
        part
        for file in chosen
        for batch in islice(reader.read(file.match.url, file.kind, FileTally()), batches)
        for part in batch.sentences["text"].chunks
    ]
    return plain_language(excerpts(pa.chunked_array(parts, pa.string())))


def _readings(readings: "Readings", chosen: str) -> str:
    """The chosen `document` and the others, each with the number of documents that it gives."""
    units = sorted(("line", "paragraph", "file"), key=lambda unit: unit != chosen)
    first, *others = (f'"{unit}" gives {readings.documents[unit]:,}' for unit in units)
    where = "" if readings.whole else f" in the first {readings.words:,} words"
    return f"{first}{where} ({', '.join(others)})"


def _summary(files: list["Found"]) -> str:
    formats = Counter(
        f"{file.kind.format} of " * bool(file.kind.members)
        + " and ".join(sorted({str(part.format) for part in file.kind.parts}))
        for file in files
    )
    return ", ".join(f"{name} ({n:,} file{'s' * (n > 1)})" for name, n in formats.items())


def _toml(value: Any) -> str:
    """JSON's strings, numbers and booleans are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
