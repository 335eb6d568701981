"""Starting a flow from the command line, unless the store already has all that it would make."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from semdist.builds.decision import Decision, apply_retention, night_summary
from semdist.builds.graph import build_graph, evaluation_graph
from semdist.builds.planner import Planner
from semdist.builds.publish import build_id
from semdist.builds.reporting.failures import Held, NightFailed, report, reported
from semdist.builds.reporting.notices import warn_of_unusable_urls
from semdist.builds.request import FROM_COMMAND, Request
from semdist.builds.unchanged import build_without_flow, is_current
from semdist.cli.output import print_build, report_skipped
from semdist.cluster.options import ClusterOptions
from semdist.errors import UnreadableError
from semdist.query.build import Build
from semdist.recipe import load_recipe
from semdist.store.artifact import Json
from semdist.store.store import Store


def run_and_print(flow: str, path: Path, as_json: bool, **flags: Any) -> int:
    """Returns the command's exit status."""
    try:
        build, result = _night(path, flags) if flow == "nightly" else run(flow, path, **flags)
    except NightFailed as failure:
        if as_json:
            print(json.dumps(failure.result))
        raise
    except Held as held:
        if as_json:
            print(json.dumps(held.result))
        print(held, file=sys.stderr if as_json else sys.stdout)
        return 3
    if as_json:
        print(json.dumps(result))
    else:
        print_build(build, result)
    return 0


def _night(path: Path, flags: Json) -> tuple[Build, Json]:
    """The command reports its night itself, since that may end before its flow, or after it."""
    warn_of_unusable_urls()
    with reported(path):
        build, result = run("nightly", path, **flags)
    report(path, "\n".join(result["stale"]), result)
    return build, result


def run(
    flow: str,
    path: Path,
    reference: str | None = None,
    full: bool = False,
    meanwhile: Callable[[], None] | None = None,
    **flags: Any,
) -> tuple[Build, Json]:
    """Run the flow "build", "evaluate" or "nightly". Returns the finished build and its summary."""
    recipe = load_recipe(path)
    options = recipe.cluster.overridden(**flags)
    graph_of = partial(build_graph, reference=reference, full=full, nightly=flow == "nightly")
    request = Request(recipe, evaluation_graph if flow == "evaluate" else graph_of)
    request.meanwhile = meanwhile
    if flow == "nightly":
        result = _night_without_flow(request)
    else:
        report_skipped(request.graph.sources["skipped"])
        result = build_without_flow(request, options)
    result = result or _run_flow(flow, request, options, flags)
    store = Store.at(recipe.store)
    return Build(store, store.history(recipe.name), result["build"]), result


def _night_without_flow(request: Request) -> Json | None:
    """End a night on which nothing changed. Any other ends in its flow, where Prefect shows it."""
    # First, or a disk that old builds have filled would have no room for a new dump.
    apply_retention(request.recipe)
    try:
        planner = _planner(request)
    except UnreadableError:
        return None
    if planner.pending or not is_current(planner):
        return None
    outcomes = planner.outcomes()
    return night_summary(planner.graph, outcomes, Decision(build_id(outcomes)))


def _planner(request: Request) -> Planner:
    report_skipped(request.graph.sources["skipped"])
    return Planner(request.graph)


def _run_flow(flow: str, request: Request, options: ClusterOptions, flags: Json) -> Json:
    from semdist.flows.launch import launched

    with launched(options):
        from semdist.flows import build, nightly

        flows: dict[str, Any] = {
            "build": build.build,
            "evaluate": build.evaluate,
            "nightly": nightly.nightly,
        }
        token = FROM_COMMAND.set(request)
        try:
            return flows[flow](str(request.recipe.path), **flags)
        finally:
            FROM_COMMAND.reset(token)
