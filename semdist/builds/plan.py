"""What a build would make or reuse, and why. Planning needs neither Dask nor Prefect."""

from dataclasses import dataclass, field

from semdist.builds.graph import Graph
from semdist.builds.inheritance import Inheritance, inherit
from semdist.errors import DamagedError
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json, Spec
from semdist.store.outline import stage_entries
from semdist.store.store import Store


@dataclass(frozen=True)
class Step:
    """One stage in a plan.

    artifact: the stored one to reuse, or None if the stage must run. reason: why it must.
    inherited: what it takes from the reference build, as far as a plan can tell.
    """

    name: str
    inputs: dict[str, str]
    artifact: Artifact | None
    reason: str = ""
    inherited: Inheritance = field(default_factory=Inheritance)


def plan(graph: Graph) -> list[Step]:
    """A step for each stage, in order.

    A key needs its inputs' content, so a stage after one that must run is planned to run too.
    If that input then comes out unchanged, the stage is reused after all.
    """
    steps = {
        entry["name"]: Step(entry["name"], entry["inputs"], graph.store.load(entry))
        for entry in graph.stored
    }
    current = graph.history.current() or ""
    is_recorded = current in graph.history.builds()
    before = stage_entries(graph.history.record(current)) if is_recorded else {}
    finished = {name: step.artifact for name, step in steps.items() if step.artifact}
    for name, stage in graph.stages.items():
        sources, inherited = stage.inputs(), inherit(graph, name, finished)
        inputs = {role: finished[s] for role, s in sources.items() if s in finished}
        spec, artifact, reason = stage.spec(inputs | inherited.inputs), inherited.reused, ""
        if not artifact and len(inputs) == len(sources):
            artifact = graph.store.find(spec)
        if artifact:
            finished[name] = artifact
        else:
            why = _why(graph.store, stage, spec, before.get(name))
            obstacle = inherited.obstacle and f"not aligned: {inherited.obstacle}"
            reasons = filter(None, [why, inherited.training, obstacle])
            reason = "; ".join(reasons) or "its reference build is another, or none"
        steps[name] = Step(name, sources, artifact, reason, inherited)
    return list(steps.values())


def _why(store: Store, stage: Stage, spec: Spec, entry: Json | None) -> str:
    """How a stage differs from the stage of that name in the current build."""
    if entry is None:
        return stage.explain(store, {}) or "new"
    try:
        old = store.load(entry).manifest
    except DamagedError:
        return "its files are damaged or missing"
    if old["kind"] != spec.kind:
        return f"model: {old['kind']} → {spec.kind}"
    if old["version"] != spec.version:
        return "this version of semdist computes it differently"
    if old["settings"] != spec.settings:
        return stage.explain(store, old["settings"])
    sources = stage.inputs()
    changed = [
        s for role, s in sources.items() if spec.inputs.get(role) != old["inputs"].get(role, "")
    ]
    return f"follows {', '.join(changed)}" if changed else ""
