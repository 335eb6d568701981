"""The commands that run a recipe, or plan to."""

from pathlib import Path
from typing import Annotated, Any

import typer

from semdist.cli.commands import (
    AsJson,
    Full,
    Memory,
    RecipePath,
    Reference,
    Scheduler,
    Workers,
    app,
)
from semdist.errors import SemdistError


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("demo"),
    workers: Workers = None,
    memory: Memory = None,
) -> None:
    """Run the whole pipeline, offline, on the Wikipedia sample that gensim ships."""
    from semdist.flows.server import start_early

    # Without a store there is surely work, so Prefect starts while the rest is imported.
    if not (folder / "store").exists():
        start_early()
    from semdist.cli import demo

    demo.run(folder, workers=workers, memory=memory)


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
def schedule(
    recipe: RecipePath,
    cron: Annotated[str, typer.Option(help='When, such as "0 2 * * *".')],
    timezone: Annotated[
        str | None, typer.Option(help="Such as Europe/Berlin; this machine's by default.")
    ] = None,
    workers: Workers = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
) -> None:
    """Run `nightly` on a cron line, as a Prefect deployment, until it is interrupted."""
    from zoneinfo import available_timezones

    from tzlocal import get_localzone_name

    from semdist.builds.reporting.failures import NightFailed, report_failure
    from semdist.builds.reporting.notices import require_usable_urls
    from semdist.flows.server import prefect_server
    from semdist.recipe import load_recipe

    loaded = load_recipe(recipe)
    require_usable_urls()
    flags = {"workers": workers, "memory": memory, "scheduler": scheduler}
    loaded.cluster.overridden(**flags)
    zone = timezone or get_localzone_name() or "UTC"
    zones = {name.lower(): name for name in available_timezones()}
    if zone.lower() not in zones:
        raise SemdistError(
            f"There is no time zone '{zone}'. Give one such as Europe/Berlin or UTC."
        )
    from prefect.schedules import Cron

    try:
        when = Cron(cron, timezone=zones[zone.lower()])
    except ValueError:
        raise SemdistError(
            f'--cron "{cron}" is not a cron line. Its five fields are minute, hour, day, month '
            'and weekday, as in "0 2 * * *".'
        ) from None
    try:
        with prefect_server(persistent=True) as pages:
            from semdist.flows.schedule import serve_nightly

            print(
                f"Building {loaded.name} at '{cron}', {when.timezone}. Prefect: {pages}",
                flush=True,
            )
            serve_nightly(loaded, when, flags)
    except Exception as error:
        stopped = SemdistError(f"The schedule has stopped: {NightFailed.of(error)}")
        raise report_failure(loaded.path, stopped) from None
