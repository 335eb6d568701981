"""The commands that look after a store's builds."""

import json
import sys
from typing import Annotated

import typer

from semdist.cli.commands import AsJson, BuildId, RecipeName, StorePath, app

BuildName = Annotated[str | None, typer.Argument(metavar="[BUILD]", help="An id or a pin.")]


@app.command()
def builds(store: StorePath, recipe: RecipeName = None, as_json: AsJson = False) -> None:
    """List the builds and failed nights, oldest first: when, status, corpus size and scores."""
    from semdist.cli import listing

    rows = listing.rows(store, recipe)
    if as_json:
        print(json.dumps({"builds": rows}))
    else:
        listing.show(rows)


@app.command()
def verify(store: StorePath, recipe: RecipeName = None, build: BuildId = None) -> None:
    """Check every file of a build. Exits 1 if any is damaged; the next build then remakes it."""
    from semdist.cli import verifying

    raise typer.Exit(0 if verifying.run(store, recipe, build) else 1)


@app.command()
def promote(store: StorePath, build: BuildName = None, recipe: RecipeName = None) -> None:
    """Make a build current, by default the held one. The gate then compares with it alone."""
    from semdist.store import curation
    from semdist.store.store import Store

    promoted = curation.promote(Store.at(store).choose_history(recipe, build), build)
    print(f"Build {promoted} is current.")


@app.command()
def rollback(store: StorePath, build: BuildName = None, recipe: RecipeName = None) -> None:
    """Return to an earlier current build, by default the last. `nightly` will not undo this."""
    from semdist.gate.rollback import roll_back
    from semdist.store.store import Store

    opened = Store.at(store, cached=True)
    left, target = roll_back(opened, opened.choose_history(recipe, build), build)
    print(f"Build {target} is current again, in place of {left}.")
    print("`nightly` will hold any build with the new files or settings of the one that was left.")


@app.command()
def pin(
    store: StorePath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name to cite.")],
    build: BuildName = None,
    recipe: RecipeName = None,
) -> None:
    """Name a build, by default the current one, and keep it from pruning."""
    from semdist.store import curation
    from semdist.store.store import Store

    pinned = curation.pin(Store.at(store).choose_history(recipe, build), name, build)
    print(f"Build {pinned} is pinned. Open it with semdist.open({store!r}, build={name!r}).")


@app.command()
def unpin(
    store: StorePath,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pin.")],
    recipe: RecipeName = None,
) -> None:
    """Give up a pin, so that its build may be pruned."""
    from semdist.store import curation
    from semdist.store.store import Store

    build = curation.unpin(Store.at(store).choose_history(recipe, name), name)
    print(f"'{name}' no longer keeps build {build} from pruning.")


@app.command()
def prune(
    store: StorePath,
    keep: Annotated[int, typer.Option(help="Keep this many of the newest builds.")] = 1,
    days: Annotated[
        float, typer.Option(help="Also keep what was current, held or written in this many days.")
    ] = 7,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    recipe: RecipeName = None,
) -> None:
    """Delete old builds. The current build and pinned builds always stay."""
    from semdist.store.prune import Retention, prune
    from semdist.store.store import Store

    rule, opened = Retention.parse({"keep": keep, "days": days}, ""), Store.at(store)
    pruned = prune(opened, opened.choose_history(recipe), rule, dry_run=dry_run)
    verb = "Would prune" if dry_run else "Pruned"
    for build in pruned.builds:
        print(f"{verb} build {build}")
    print(
        f"{verb} {len(pruned.builds):,} builds and {len(pruned.artifacts):,} artifacts, "
        f"{pruned.bytes / 1e6:,.1f} MB."
    )
    if not pruned.builds and days:
        print(f"Builds of the last {days:g} days are kept; --days changes that.", file=sys.stderr)
