"""Building a recipe one stage after another, without Prefect: for tests and for debugging."""

from semdist.builds.decision import Decision, decide, night_summary
from semdist.builds.graph import Graph, build_graph
from semdist.builds.planner import Planner
from semdist.builds.progress import Display
from semdist.builds.publish import publish, record, writing
from semdist.builds.run import Outcome
from semdist.pipeline.executor import Executor
from semdist.pipeline.serial import SerialExecutor
from semdist.query.build import Build
from semdist.recipe import Recipe
from semdist.store.artifact import Json
from semdist.store.store import Store


def build_in_order(
    recipe: Recipe,
    executor: Executor | None = None,
    *,
    reference: str | None = None,
    full: bool = False,
) -> tuple[Build, Json]:
    """Build a recipe and make it current, by default in this process.

    reference, full: as for `build_graph`.
    Returns the build, and the summary that `semdist build --json` prints.
    """
    with writing(recipe) as lease:
        graph = build_graph(recipe, reference=reference, full=full).held_by(lease)
        summary = publish(graph, run_in_order(graph, executor), lease)
    return Build(Store.at(recipe.store), graph.history, summary["build"]), summary


def night_in_order(
    recipe: Recipe, executor: Executor | None = None, *, full: bool = False
) -> Decision:
    """As `build_in_order`, but the gate decides whether the build becomes current."""
    with writing(recipe, nightly=True) as lease:
        graph = build_graph(recipe, full=full, nightly=True).held_by(lease)
        outcomes = run_in_order(graph, executor)
        decision = decide(recipe, lease, record(graph, outcomes))
    night_summary(graph, outcomes, decision)
    return decision


def run_in_order(graph: Graph, executor: Executor | None = None) -> list[Outcome]:
    """Make or reuse each stage's artifact, and record nothing."""
    planner = Planner(graph)
    planner.start(executor or SerialExecutor())
    with Display() as display:
        for step in planner.pending:
            with display.stage(step.name) as progress:
                planner.run(step.name, progress)
            planner.check_after(step.name)
    return planner.outcomes()
