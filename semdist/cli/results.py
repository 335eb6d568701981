"""The commands that show what a build holds, or write it to a file."""

from pathlib import Path, PurePath
from typing import Annotated, Any

import typer

from semdist.cli.commands import BuildId, RecipeName, StorePath, app
from semdist.errors import SemdistError


@app.command()
def neighbors(
    store: StorePath,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A word, phrase or bracketed tree.")],
    space: Annotated[
        str | None, typer.Option(help="By default `words`, or else the first.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many words.")] = 10,
    model: Annotated[str, typer.Option(help="A composition model, or module:Class.")] = "additive",
    recipe: RecipeName = None,
    build: BuildId = None,
) -> None:
    """Print the nearest words to a word or phrase."""
    from semdist.cli import output
    from semdist.query.build import open_build
    from semdist.registry import COMPOSITIONS
    from semdist.registry.plugins import is_reference

    opened = open_build(store, build, recipe)
    if not opened.names("spaces"):
        raise SemdistError(f"Build {opened.id} has no space. Add a [spaces] table to its recipe.")
    name = space or ("words" if "words" in opened.names("spaces") else opened.names("spaces")[0])
    if is_reference(model):
        COMPOSITIONS.load(model, model, str(Path.cwd()))
    found = opened.space(name).neighbors(text, k, model)
    output.print_table(["word", f"similarity in {name}"], found.itertuples(index=False))


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


@app.command()
def surprisal(
    store: StorePath,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A table, or a text on each line.")],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file; else it is printed."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The language model, if several.")] = None,
    text: Annotated[str | None, _column("Holds a sentence or a passage in each row.")] = None,
    word: Annotated[str | None, _column("Holds a word in each row.")] = None,
    by: Annotated[list[str] | None, _column("Tells the words' texts apart; may repeat.")] = None,
    order: Annotated[str | None, _column("Holds each word's position in its text.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    entropy: Annotated[bool, typer.Option(help="Entropy takes most of the time.")] = True,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output.")] = False,
    recipe: RecipeName = None,
    build: BuildId = None,
) -> None:
    """Write a table of stimuli back with a row for each word, and its surprisal and entropy."""
    from semdist.cli import stimuli
    from semdist.query.build import open_build

    given = {"text": [text or ""], "word": [word or ""], "by": by or [], "order": [order or ""]}
    named = {
        role: [int(column) if column.isdecimal() else column for column in columns if column]
        for role, columns in given.items()
        if any(columns)
    }
    chosen = stimuli.choose_model(open_build(store, build, recipe), model)
    stimuli.write_surprisals(chosen, file, sheet, named, entropy, output, overwrite)


@app.command()
def report(
    store: StorePath,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="report-BUILD.html by default.")
    ] = None,
    recipe: RecipeName = None,
    build: BuildId = None,
) -> None:
    """Write one self-contained HTML page on a build, and print its path."""
    from semdist.query.build import open_build

    opened = open_build(store, build, recipe)
    path = output or f"report-{opened.id}.html"
    opened.report(path)
    print(path)


@app.command()
def export(
    store: StorePath,
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A file, or a new folder.")],
    space: Annotated[
        str | None, typer.Option(help="The space to write, if there are several.")
    ] = None,
    composed: Annotated[
        str | None, typer.Option(help="Write this table's texts and vectors.")
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="word2vec, word2vec-binary, parquet or store. By default, as TARGET ends."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
    recipe: RecipeName = None,
    build: BuildId = None,
) -> None:
    """Write vectors to a .txt, .bin or .parquet file, or a build without its text to a folder."""
    from semdist.query.build import open_build

    opened = open_build(store, build, recipe)
    if format == "store" or not (format or space or composed or PurePath(target).suffix):
        if space or composed or overwrite:
            raise SemdistError(
                "A store gets the whole build, in a new folder. Leave out --space, --composed and "
                "--overwrite."
            )
        opened.export(target)
        print(f"Wrote build {opened.id} to the store {target}, without the corpus's text.")
        return
    names = [space] if space else [] if composed else opened.names("spaces")
    if len(names) + bool(composed) != 1:
        spaces = ", ".join(opened.names("spaces")) or "none"
        raise SemdistError(
            f"Choose one --space ({spaces}) or one --composed table, or pass --format store."
        )
    source = opened.composed(composed) if composed else opened.space(names[0])
    source.export(target, format, overwrite=overwrite)
    print(f"Wrote the {len(source):,} vectors of {source.name} to {target}.")
