"""Turning finished stages into a recorded build."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version

from semdist.builds.graph import Graph
from semdist.builds.run import Outcome
from semdist.builds.unaligned import unaligned
from semdist.corpus.tally import entry_accounts
from semdist.files.locations import relative
from semdist.recipe import Recipe
from semdist.spaces.updating import Updates
from semdist.store.artifact import FORMAT, Artifact, Json, fingerprint
from semdist.store.history import now
from semdist.store.lease import Lease, claim
from semdist.store.store import Store

_LIBRARIES = ("semdist", "numpy", "scipy", "numba", "pyarrow")


@contextmanager
def writing(recipe: Recipe, nightly: bool = False) -> Iterator[Lease]:
    """Make the recipe's store if it is new, and be the recipe's only writer."""
    store = Store.at(recipe.store)
    store.create()
    with claim(store.history(recipe.name), nightly) as lease:
        yield lease


def build_id(outcomes: Sequence[Outcome]) -> str:
    return fingerprint({o.name: [o.artifact.key, o.artifact.digest] for o in outcomes})[:12]


def summary(graph: Graph, outcomes: Sequence[Outcome]) -> Json:
    stages = [outcome.summary() for outcome in outcomes]
    return {"build": build_id(outcomes), "stages": stages, **_alignment(graph, outcomes)}


def _alignment(graph: Graph, outcomes: Sequence[Outcome]) -> Json:
    return {"reference": graph.reference.build, "unaligned": unaligned(graph, outcomes)}


def publish(graph: Graph, outcomes: Sequence[Outcome], lease: Lease) -> Json:
    """Record a build and make it current, with no gate. Returns its summary."""
    build = record(graph, outcomes)
    lease.append(
        lambda ledger: None if ledger.current == build else {"event": "promoted", "build": build}
    )
    return summary(graph, outcomes)


def record(graph: Graph, outcomes: Sequence[Outcome]) -> str:
    """Record a build whose stages are all finished. Returns its id."""
    build, store = build_id(outcomes), graph.store
    paths = {outcome.artifact.path for outcome in outcomes}
    needed = {path for outcome in outcomes for path in outcome.artifact.needed_paths()}
    stages = [
        {**o.summary(), "path": o.artifact.path, "digest": o.artifact.digest, "inputs": o.inputs}
        for o in outcomes
    ]
    must_forget = any(Updates.of(o.artifact).since_deletion is not None for o in outcomes)
    description = {
        "format": FORMAT,
        "id": build,
        "created": now(),
        "recipe": graph.recipe,
        **_alignment(graph, outcomes),
        "full": graph.reference.full,
        "idle_nights": graph.reference.idle_nights(graph.history) if must_forget else None,
        "corpus": _corpus_size(graph, {outcome.name: outcome.artifact for outcome in outcomes}),
        "stages": stages,
        "artifacts": sorted(paths | needed),
        "versions": {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    }
    graph.history.add(description, graph.sources)
    # A killed run's task, or an upload that timed out, may have written here after its stage ended.
    for path in paths:
        store.scratch(path).remove()
    return build


def _corpus_size(graph: Graph, artifacts: Mapping[str, Artifact]) -> Json:
    """What the gate and `semdist builds` need of a corpus, even after its artifacts are pruned."""
    vocabulary = artifacts["vocabulary"].info
    # Relative, since a work pool may run each night from a new folder.
    tallies = entry_accounts(artifacts["corpus"], graph.sources)
    entries = {relative(entry, graph.base): tally for entry, tally in tallies.items()}
    return {"words": vocabulary["words"], "vocabulary": vocabulary["size"], "entries": entries}
