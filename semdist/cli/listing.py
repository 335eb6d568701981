"""The `builds` command."""

import math
import sys
from collections.abc import Sequence
from itertools import groupby

from semdist.builds.reporting.staleness import last_check
from semdist.cli.output import print_table
from semdist.errors import DamagedError, NotFoundError
from semdist.query.build import Build
from semdist.query.leaders import leaders
from semdist.store.artifact import Json
from semdist.store.history import History
from semdist.store.lease import unended_night
from semdist.store.ledger import Ledger
from semdist.store.store import Store


def rows(location: str, recipe: str | None) -> list[Json]:
    """Every build, and every night without one, of one recipe or of all. Each's oldest is first."""
    store = Store.at(location, cached=True)
    names = [name for name in (store.root / "recipes").names() if recipe in (None, name)]
    if not (found := [row for name in names for row in _rows_of(store, store.history(name))]):
        # This says why there is nothing.
        store.choose_history(recipe)
    return found


def _rows_of(store: Store, history: History) -> list[Json]:
    ledger = history.ledger()
    unlisted = {id: _build_row(store, history, ledger, id) for id in history.in_order()}
    found = []
    for event in history.events():
        if event["event"] == "failed":
            found.append(_night_row(history, event))
        elif event.get("build") in unlisted:
            found.append(unlisted.pop(event["build"]))
    found += unlisted.values()
    if night := unended_night(history, ledger):
        found.append(_night_row(history, night))
    return found


def _build_row(store: Store, history: History, ledger: Ledger, id: str) -> Json:
    build = Build(store, history, id)
    return {
        "recipe": history.recipe,
        "build": id,
        "created": build.record["created"],
        "status": ledger.status(id),
        "reasons": history.reasons(ledger.last_events.get(id, {})),
        "pins": [name for name, pinned in ledger.pins.items() if pinned == id],
        "words": build.record["corpus"]["words"],
        "vocabulary": build.record["corpus"]["vocabulary"],
        "wikipedia": None,
        **last_check(store, history, id),
        "scores": _scores(build),
    }


def _night_row(history: History, event: Json) -> Json:
    return {
        "recipe": history.recipe,
        "build": None,
        "created": event["time"],
        "status": event["status"],
        "reasons": history.reasons(event),
        "pins": [],
        "words": None,
        "vocabulary": None,
        "wikipedia": None,
        "stale": [],
        "scores": [],
    }


def _scores(build: Build) -> list[Json]:
    try:
        headlines = build.headlines
    except (DamagedError, NotFoundError):
        print(f"The scores of build {build.id} are damaged.", file=sys.stderr)
        return []
    best = {headline.key for headline in leaders(headlines.values())}
    return [
        {**key._asdict(), "score": None if math.isnan(h.score) else h.score, "best": key in best}
        for key, h in headlines.items()
    ]


def show(builds: Sequence[Json]) -> None:
    """A column for each benchmark, with the best model's score."""
    for recipe, group in groupby(builds, lambda build: build["recipe"]):
        of_recipe = list(group)
        names = list(dict.fromkeys(s["benchmark"] for build in of_recipe for s in build["scores"]))
        print(f"Recipe {recipe}")
        print_table(
            ["build", "when (UTC)", "status", "words", "vocabulary", *names],
            [
                [
                    build["build"],
                    _when(build),
                    _status(build),
                    *(build["build"] and f"{build[key]:,}" for key in ("words", "vocabulary")),
                    *(_best(build["scores"], name) for name in names),
                ]
                for build in of_recipe
            ],
        )
        _print_reasons(of_recipe)


def _print_reasons(rows: Sequence[Json]) -> None:
    """Why each night without a build ended so, and what is wrong with the newest build."""
    newest = next((row for row in reversed(rows) if row["build"]), None)
    for row in rows:
        if not row["build"]:
            lines = [f"{_when(row)} {row['status']}: {reason}" for reason in row["reasons"]]
        else:
            held = row["reasons"] if row is newest else []
            stale = row["stale"] if row is newest or row["status"] == "current" else []
            lines = [f"{row['build']} is held: {reason}" for reason in held]
            lines += [f"{row['build']}: {warning}" for warning in stale]
        for line in lines:
            print(line)


def _when(row: Json) -> str:
    return row["created"][:16].replace("T", " ")


def _status(build: Json) -> str:
    what = "dump" if "stale" in (build["wikipedia"] or {}) else "feed"
    stale = [f"stale {what}"] if build["stale"] else []
    return ", ".join([build["status"], *(f"pinned as {pin}" for pin in build["pins"]), *stale])


def _best(scores: Sequence[Json], benchmark: str) -> str | None:
    best = next((s for s in scores if s["benchmark"] == benchmark and s["best"]), None)
    return f"{best['score']:.3f} {best['model']}" if best else None
