"""The commands. Each imports what it needs when it runs, so that `--help` and queries are quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from semdist.errors import SemdistError

app = typer.Typer(
    help="Build, score and query word, topic, phrase and sentence vectors.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

RecipePath = Annotated[Path, typer.Argument(metavar="RECIPE", help="A recipe file.")]
StorePath = Annotated[str, typer.Argument(metavar="STORE", help="A store's folder or URL.")]
Workers = Annotated[int | None, typer.Option(help="Local workers; one for each core by default.")]
Memory = Annotated[str | None, typer.Option(help="Memory for each worker, such as 4GB.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a running Dask scheduler.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Reference = Annotated[
    str | None,
    typer.Option(
        metavar="BUILD",
        help="The id or pin of the build whose axes to keep, or `none`. Once the recipe has run "
        "nightly, it is the current build by default.",
    ),
]
Full = Annotated[
    bool, typer.Option("--full", help="Update no model: keep only axes and topic numbers.")
]
RecipeName = Annotated[str | None, typer.Option(help="Which recipe, if the store has several.")]
BuildId = Annotated[
    str | None, typer.Option(help="A build's id or pin; the current build by default.")
]


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo"),
    workers: Workers = None,
    memory: Memory = None,
) -> None:
    """Run the whole pipeline, offline, on the Wikipedia sample that gensim ships."""
    from semdist.cli import demo, running

    build, _ = running.run("build", demo.write_recipe(folder), workers=workers, memory=memory)
    demo.show(build, folder)


@app.command()
def plan(
    recipe: RecipePath,
    reference: Reference = None,
    full: Full = False,
    workers: Workers = None,
    memory: Memory = None,
) -> None:
    """Show what would be built or reused and why, and estimate its time, memory and disk."""
    from semdist.cli import planning

    planning.show(recipe, reference, full, workers=workers, memory=memory)


@app.command()
def build(
    recipe: RecipePath,
    reference: Reference = None,
    full: Full = False,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Build what changed, score it, and make the build current."""
    flags = {"workers": workers, "memory": memory, "scheduler": scheduler}
    _run_flow("build", recipe, as_json, reference=reference, full=full, **flags)


@app.command()
def evaluate(
    recipe: RecipePath,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Score the stored models, as a new build. Trains nothing."""
    flags = {"workers": workers, "memory": memory, "scheduler": scheduler}
    _run_flow("evaluate", recipe, as_json, **flags)


@app.command()
def nightly(
    recipe: RecipePath,
    full: Full = False,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """As `build`, but the build becomes current only if the gate passes. Exits 3 if it is held."""
    flags = {"workers": workers, "memory": memory, "scheduler": scheduler}
    _run_flow("nightly", recipe, as_json, full=full, **flags)


def _run_flow(name: str, recipe: Path, as_json: bool, **flags: Any) -> None:
    from semdist.cli import running

    raise typer.Exit(running.run_and_print(name, recipe, as_json, **flags))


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


@app.command()
def verify(store: StorePath, recipe: RecipeName = None, build: BuildId = None) -> None:
    """Check every file of a build. Exits 1 if any is damaged; the next build then remakes it."""
    from semdist.cli import verifying

    raise typer.Exit(0 if verifying.run(store, recipe, build) else 1)
