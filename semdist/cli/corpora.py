"""The commands that look at corpus files before there is a recipe: `preview` and `init`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from semdist.cli.commands import app
from semdist.errors import SemdistError

Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A [corpus] setting, such as encoding=cp1252."),
]


@app.command()
def preview(
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders or URLs.")],
    sentences: Annotated[int, typer.Option("-n", min=0, help="How many sentences.")] = 10,
    assignments: Assignments = None,
) -> None:
    """Show the format, the first sentences as tokenised, and what was dropped."""
    from semdist.cli import preview

    preview.show(paths, _settings(assignments), sentences)


@app.command()
def init(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or URLs.")],
    recipe: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "recipe.toml"
    ),
    assignments: Assignments = None,
) -> None:
    """Write a commented recipe for these corpus files."""
    from semdist.cli import first_recipe

    first_recipe.write(recipe, paths, _settings(assignments))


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
