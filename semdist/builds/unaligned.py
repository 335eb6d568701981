"""The tables whose vectors do not fit a consumer of the reference build's."""

from collections.abc import Sequence
from contextlib import suppress

from semdist.builds.graph import Graph
from semdist.builds.inheritance import ALIGNED_STAGES
from semdist.builds.run import Outcome
from semdist.errors import DamagedError
from semdist.pipeline.reference import REFERENCE
from semdist.spaces.alignment import other_dimensions
from semdist.store.artifact import Json
from semdist.store.outline import Outline, stage_entries


def unaligned(graph: Graph, outcomes: Sequence[Outcome]) -> dict[str, str]:
    """By `[spaces]` or `[composed]` table that the reference has too, why it does not fit."""
    if not graph.reference.build:
        return {}
    record = graph.history.record(graph.reference.build)
    entries, outline = stage_entries(record), Outline.of(record)
    tables = {*outline.tables("spaces").values(), *outline.tables("composed").values()}
    reasons: dict[str, str] = {}
    for outcome in outcomes:
        entry = entries.get(name := outcome.name)
        if not name.startswith(ALIGNED_STAGES):
            continue
        if entry and entry["key"] == outcome.artifact.key:
            continue
        reason = (
            outcome.inherited.obstacle
            or outcome.artifact.info.get("alignment", {}).get("obstacle")
            or _other_vectors(name, graph.recipe, record["recipe"])
        )
        # A stage that was aligned fits, whatever became of its inputs.
        if not reason and REFERENCE not in outcome.artifact.manifest["inputs"]:
            sources = (source for source in outcome.inputs.values() if source in reasons)
            inherited = (f"it is made from {s}" if s in tables else reasons[s] for s in sources)
            reason = next(inherited, None) or (entry and _differences(graph, outcome, entry))
        if reason:
            reasons[name] = reason
    return {name: reason for name, reason in reasons.items() if name in tables}


def _other_vectors(name: str, *recipes: Json) -> str | None:
    """The obstacle if only one build has output vectors, which are unlike the other kinds."""
    tables = (recipe.get("spaces", {}).get(name.removeprefix("spaces."), {}) for recipe in recipes)
    ours, theirs = (table.get("vectors", "input") for table in tables)
    differ = (ours == "output") != (theirs == "output")
    return f"it has {ours} vectors, and had {theirs} vectors" if differ else None


def _differences(graph: Graph, outcome: Outcome, entry: Json) -> str | None:
    """How a stage that is not aligned by itself differs from the reference's."""
    ours, theirs = (
        [source for role, source in inputs.items() if role.startswith("space")]
        for inputs in (outcome.inputs, entry["inputs"])
    )
    if sorted(ours) != sorted(theirs):
        return f"it is made from {', '.join(ours)}, and was made from {', '.join(theirs)}"
    with suppress(DamagedError, KeyError):
        sides = outcome.artifact, graph.store.load(entry)
        return other_dimensions(*(side.info["vectors"]["columns"] for side in sides))
    return None
