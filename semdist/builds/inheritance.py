"""What each stage takes from the reference build: its artifact, its axes, or its training."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from semdist.builds.graph import Graph
from semdist.builds.updates import FULL, choose_training, why_retrain
from semdist.corpus.training import SHARD_INPUTS
from semdist.errors import DamagedError, NotFoundError
from semdist.pipeline.reference import EARLIER_TEXT, REFERENCE
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json
from semdist.store.outline import stage_entries
from semdist.store.store import Store

ALIGNED_STAGES = "spaces.", "composed."
"""The prefixes of the stages whose vectors keep their axes from night to night."""


@dataclass(frozen=True)
class Inheritance:
    """What one stage takes from the reference build.

    reused: the reference's artifact, if that is taken as it is.
    inputs: otherwise, the stage's further inputs, which enter its key.
    obstacle: why it cannot keep the reference's axes.
    training: under `[nightly] update`, whether it is updated or trained in full, and why.
    """

    reused: Artifact | None = None
    inputs: dict[str, Artifact] = field(default_factory=dict)
    obstacle: str | None = None
    training: str | None = None

    @property
    def updates(self) -> bool:
        return EARLIER_TEXT["corpus"] in self.inputs


def inherit(graph: Graph, name: str, finished: Mapping[str, Artifact]) -> Inheritance:
    """What the stage `name` takes from the graph's reference build.

    finished: the artifacts of tonight's stages so far. A plan may lack the stage's inputs.
    """
    if not name.startswith(ALIGNED_STAGES):
        return Inheritance()
    stage, damage = graph.stages[name], None
    # An artifact that is damaged is remade as it was made, from its own build's reference.
    for record in _ancestors(graph):
        try:
            return _inherit(graph, name, finished, record)
        except DamagedError:
            damage = "the reference's files are damaged or missing"
    return Inheritance(obstacle=damage if stage.follows_reference() else None)


def _ancestors(graph: Graph) -> Iterator[Json]:
    """The records of the reference, of its reference, and so on."""
    build, seen = graph.reference.build, set()
    with suppress(DamagedError, NotFoundError):
        while build and build not in seen:
            seen.add(build)
            yield (record := graph.history.record(build))
            build = record.get("reference")


def _inherit(
    graph: Graph, name: str, finished: Mapping[str, Artifact], record: Json
) -> Inheritance:
    stage, entries = graph.stages[name], stage_entries(record)
    inputs = {role: finished[s] for role, s in stage.inputs().items() if s in finished}
    if not (entry := _counterpart(graph, name, entries)):
        return Inheritance(_renamed(graph, stage, inputs, entries))
    previous = _claim(graph.store, entry)
    if _made_alike(stage, inputs, previous):
        if not stage.follows_reference():
            return Inheritance()
        if not why_retrain(graph, previous):
            return Inheritance(previous)
    obstacle = stage.obstacle(previous)
    followed = {REFERENCE: previous} if stage.follows_reference() and not obstacle else {}
    if not stage.update_cost:
        return Inheritance(None, followed, obstacle)
    if not graph.reference.settings.update:
        return Inheritance(None, followed, obstacle, why_retrain(graph, previous))
    text = {role: finished[s] for role, s in SHARD_INPUTS.items() if s in finished}
    try:
        earlier = {
            EARLIER_TEXT[r]: _claim(graph.store, entries[s]) for r, s in SHARD_INPUTS.items()
        }
        updates, training = choose_training(graph, name, text, record, entry)
    except DamagedError:
        return Inheritance(None, followed, obstacle, f"{FULL}the reference's inputs are damaged")
    return Inheritance(None, followed | (text | earlier if updates else {}), obstacle, training)


def _counterpart(graph: Graph, name: str, entries: Mapping[str, Json]) -> Json | None:
    """The stage's entry in the reference. A table's `vectors` decides its training's name."""
    if not graph.stages[name].follows_reference():
        return entries.get(name)
    entry = entries.get(graph.table_of(name))
    return entry and entries.get(entry["inputs"].get("trained", ""), entry)


def _renamed(
    graph: Graph, stage: Stage, inputs: Mapping[str, Artifact], entries: Mapping[str, Json]
) -> Artifact | None:
    """For a new table: the artifact that the reference has of it under another name."""
    if not stage.follows_reference():
        return None
    alike = (e for e in entries.values() if e["path"].startswith(f"artifacts/{stage.kind}/"))
    for artifact in (_claim(graph.store, entry) for entry in alike):
        if _made_alike(stage, inputs, artifact) and not why_retrain(graph, artifact):
            return artifact
    return None


def _made_alike(stage: Stage, inputs: Mapping[str, Artifact], artifact: Artifact) -> bool:
    """Whether an artifact has the stage's settings and inputs, apart from any reference."""
    digests = {role: artifact.manifest["inputs"].get(role) for role in stage.inputs()}
    return stage.spec(inputs) == replace(artifact.spec, inputs=digests)


def _claim(store: Store, entry: Json) -> Artifact:
    """Load an artifact of the reference, and keep pruning away from it during this run."""
    store.slot(store.load(entry).spec)
    return store.load(entry)
