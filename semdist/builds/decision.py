"""What becomes of a night's build."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from semdist.builds.graph import Graph
from semdist.builds.publish import summary
from semdist.builds.reference import note_night
from semdist.builds.reporting.staleness import check_feeds, note_check
from semdist.builds.run import Outcome
from semdist.errors import DamagedError, NotFoundError
from semdist.gate import rollback
from semdist.gate.judge import judge
from semdist.gate.settings import GateTable
from semdist.gate.verdict import Verdict
from semdist.query.build import Build
from semdist.recipe import Recipe
from semdist.store.artifact import Json
from semdist.store.history import History
from semdist.store.lease import Lease
from semdist.store.ledger import Ledger
from semdist.store.prune import Pruned, prune
from semdist.store.store import Store
from semdist.store.verify import verify


@dataclass
class Decision:
    """What the gate did with a build.

    status: "promoted", "held" or "unchanged". against: the build that was current before.
    """

    build: str
    status: str = "unchanged"
    against: str | None = None
    verdict: Verdict = field(default_factory=Verdict)

    def explain(self, recipe: Recipe) -> str:
        if self.status == "unchanged":
            return f"Nothing has changed, and build {self.build} stays current."
        if self.status == "promoted":
            return f"Build {self.build} passed the gate and is current."
        stays = f"build {self.against} stays current" if self.against else "no build is current"
        command = shlex.join(
            ["semdist", "promote", recipe.store, self.build, "--recipe", recipe.name]
        )
        reasons = (f"- {reason}" for reason in self.verdict.reasons)
        return "\n".join(
            [f"Build {self.build} is held, and {stays}:", *reasons, f"To accept it: {command}"]
        )


def night_summary(graph: Graph, outcomes: Sequence[Outcome], decision: Decision) -> Json:
    """What `semdist nightly --json` prints. It also notes the night, and its check of feeds."""
    updated = any(outcome.inherited.updates for outcome in outcomes)
    note_night(graph.history, decision.build, idle=decision.status != "held" and not updated)
    verdict = {"status": decision.status, "reasons": decision.verdict.reasons}
    stale_after = graph.reference.settings.stale_after
    feeds = check_feeds(graph.history, graph.sources, graph.base, stale_after)
    note_check(graph.store, graph.history.recipe, decision.build, feeds)
    waiting = {"waiting": graph.sources["waiting"]} if "waiting" in graph.sources else {}
    return summary(graph, outcomes) | verdict | feeds | waiting


def apply_retention(recipe: Recipe) -> Pruned:
    """Prune as the recipe's `[retention]` says, if it has that table."""
    if not recipe.retention:
        return Pruned([])
    store = Store.at(recipe.store, cached=True)
    return prune(store, store.history(recipe.name), recipe.retention)


def decide(recipe: Recipe, lease: Lease, build: str) -> Decision:
    """Put a recorded build through the gate, and log the result.

    The event directly follows those that the gate saw, so a rollback in between is not undone.
    """
    decision, store, gate = Decision(build), Store.at(recipe.store, cached=True), recipe.gate

    def choose(ledger: Ledger) -> Json | None:
        decision.against, decision.status = ledger.current, "held"
        last = ledger.last_events.get(build, {})
        # A held build is judged again only when this changes.
        basis = {"trusted": ledger.trusted, "gate": dict(gate)}
        if build == ledger.current:
            decision.status, decision.verdict = "unchanged", Verdict()
            return None
        returned: list[str] = []
        if refusal := ledger.rolled_back.get(build):
            decision.verdict = Verdict([f"This same build was rolled back at {refusal}."])
        elif last.get("basis") == basis:
            reasons = lease.history.reasons(last)
            decision.verdict = Verdict(reasons, ["Nothing has changed since it was held."])
            return None
        else:
            decision.verdict = _judge(store, lease.history, build, ledger, gate)
            reasons, returned = rollback.check(store, lease.history, build, ledger)
            decision.verdict.reasons[:0] = reasons
        if decision.verdict.reasons:
            reasons = lease.history.without_quotes(build, decision.verdict.reasons)
            grounds = {"reasons": reasons, "basis": basis, "returned": returned}
            return {"event": "held", "build": build, **grounds}
        decision.status = "promoted"
        return {"event": "promoted", "build": build, "gated": True}

    lease.append(choose)
    return decision


def _judge(store: Store, history: History, id: str, ledger: Ledger, gate: GateTable) -> Verdict:
    """Judge by as much as can be read: a damaged old build must not keep out a whole new one."""
    build = Build(store, history, id)
    trusted = [Build(store, history, other) for other in ledger.trusted[-gate.recent :]]
    try:
        return judge(build, trusted, gate)
    except (DamagedError, NotFoundError) as error:
        fault = error
    report = verify(store, build.record["stages"])
    report.mark(store)
    if report.damage:
        raise DamagedError(f"Build {id} has damaged files. Build again, and they are remade.")
    history.folder.remove("probes")
    try:
        verdict, compared = judge(build, trusted[-1:], gate), "with the current build alone"
    except (DamagedError, NotFoundError):
        verdict, compared = judge(build, trusted, gate, deep=False), "by its corpus alone"
    verdict.notes.append(f"It was compared {compared}, since an earlier build is damaged: {fault}")
    return verdict
