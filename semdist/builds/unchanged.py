"""Answering a build that has nothing to make, before Prefect and the workers are started."""

from semdist.builds.graph import current_sources
from semdist.builds.planner import Planner
from semdist.builds.publish import build_id, publish, summary, writing
from semdist.builds.request import Request
from semdist.cluster.options import ClusterOptions
from semdist.store.artifact import Json


def build_without_flow(request: Request, options: ClusterOptions) -> Json | None:
    """Publish a build whose stages are all stored, or refuse one that cannot be made."""
    planner = Planner(request.graph)
    if planner.pending:
        from semdist.cluster.client import capacity

        planner.check(capacity(options))
        return None
    if is_current(planner):
        return summary(planner.graph, planner.outcomes())
    with writing(request.recipe) as lease:
        # Planned again under the lease, which keeps pruning away from what is found.
        planner = Planner(request.graph.held_by(lease))
        return None if planner.pending else publish(planner.graph, planner.outcomes(), lease)


def is_current(planner: Planner) -> bool:
    """Whether the planned build is current, and no part of its record must be written again."""
    build, history = build_id(planner.outcomes()), planner.graph.history
    recorded = build in history.builds() and bool(current_sources(history))
    return recorded and build == history.current()
