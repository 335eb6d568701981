"""The `build` and `evaluate` flows."""

from functools import partial
from typing import Any

from prefect import flow

from semdist.builds.graph import build_graph, evaluation_graph
from semdist.builds.publish import publish, writing
from semdist.builds.request import FROM_COMMAND, Request
from semdist.cluster.client import connect
from semdist.flows.stages import run_stages
from semdist.recipe import load_recipe
from semdist.store.artifact import Json


@flow(name="semdist-build", persist_result=False)
def build(
    recipe: str,
    workers: int | None = None,
    memory: str | None = None,
    scheduler: str | None = None,
    reference: str | None = None,
    full: bool = False,
) -> Json:
    """Build what changed in a recipe, score it, and make the build current."""
    graph_of = partial(build_graph, reference=reference, full=full)
    request = FROM_COMMAND.get() or Request(load_recipe(recipe), graph_of)
    return _run(request, workers=workers, memory=memory, scheduler=scheduler)


@flow(name="semdist-evaluate", persist_result=False)
def evaluate(
    recipe: str, workers: int | None = None, memory: str | None = None, scheduler: str | None = None
) -> Json:
    """Score the current build's models, as a new build that shares them."""
    # Not the command's request: another build may have become current while Prefect started.
    request = Request(load_recipe(recipe), evaluation_graph)
    return _run(request, workers=workers, memory=memory, scheduler=scheduler)


def _run(request: Request, **flags: Any) -> Json:
    options = request.recipe.cluster.overridden(**flags)
    with writing(request.recipe) as lease:
        graph = request.graph.held_by(lease)
        outcomes = run_stages(graph, options, lease, request.connect or connect, request.meanwhile)
        return publish(graph, outcomes, lease)
