"""The application, and the arguments that commands share.

A command imports what it needs when it runs, so that `--help` and queries are quick.
"""

from pathlib import Path
from typing import Annotated

import typer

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
