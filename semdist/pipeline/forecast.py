"""A build's time, memory and disk, foretold, and the refusal of one that cannot fit."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from semdist.corpus.stage import Corpus
from semdist.corpus.survey import survey
from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Size, amount, table_named
from semdist.pipeline.graph import Graph
from semdist.pipeline.plan import Step
from semdist.store.artifact import MANIFEST
from semdist.store.folder import Folder

_START_SECONDS = 10
# A guess may be twice too high, and must not refuse a build that would have fitted.
_DOUBT = 0.5
# The formulas say little about a smaller build, which soon finds out for itself.
_LEAST_REFUSED = 10e6


@dataclass(frozen=True)
class Forecast:
    """costs: of the stages that must run. least: the same, if the corpus is guessed too large.

    memory: a worker's. disk: the room in the store. Each is infinite where it is not known.
    """

    words: float
    seconds: float
    costs: dict[str, Cost]
    least: dict[str, Cost]
    workers: int
    memory: float
    disk: float

    @property
    def peak_memory(self) -> float:
        return max(cost.peak_memory(self.workers) for cost in self.costs.values())

    def require_room(self) -> None:
        for name, cost in self.least.items():
            cost.require_memory(name, self.workers, self.memory)
        if _DOUBT * disk_of(self.costs) > max(self.disk, _LEAST_REFUSED):
            name, cost = max(self.costs.items(), key=lambda item: disk_of(dict([item])))
            raise SemdistError(
                f"The build needs about {amount(disk_of(self.costs))} of disk, and the store has "
                f"room for {amount(self.disk)}. [{table_named(name)}] takes "
                f"{amount(disk_of({name: cost}))}: {cost.remedy}, or make room."
            )


def disk_of(costs: dict[str, Cost]) -> float:
    """What they store, and the largest scratch, which is deleted when its stage ends."""
    scratch = max((cost.scratch for cost in costs.values()), default=0)
    return sum(cost.stored for cost in costs.values()) + scratch


def forecast(graph: Graph, steps: Sequence[Step], workers: int, memory: float) -> Forecast:
    """Reads a sample of the corpus, unless its vocabulary is stored."""
    stored, corpus = {step.name: step.artifact for step in steps}, graph.stages["corpus"]
    assert isinstance(corpus, Corpus)
    reading = survey(corpus, graph.store, stored["corpus"], bool(stored["vocabulary"]))
    costs, least = (_costs(graph, steps, reading.cost(doubt)) for doubt in (1, _DOUBT))
    words, seconds = reading.cost().size.words, _seconds(steps, costs, workers)
    return Forecast(words, seconds, costs, least, workers, memory, _room(graph.store.root))


def _seconds(steps: Sequence[Step], costs: dict[str, Cost], workers: int) -> float:
    """Stages overlap, so a build lasts as long as its work or its longest chain."""
    ends: dict[str, float] = {}
    for step in steps:
        own = costs[step.name].duration(workers) if step.name in costs else 0
        ends[step.name] = own + max((ends[source] for source in step.inputs.values()), default=0)
    work = sum(cost.seconds for cost in costs.values()) / workers
    return _START_SECONDS + max(work, *ends.values())


def _costs(graph: Graph, steps: Sequence[Step], reading: Cost) -> dict[str, Cost]:
    sizes: dict[str, Size] = {}
    costs = {}
    for step in steps:
        inputs = {role: sizes[source] for role, source in step.inputs.items()}
        cost = reading if step.name == "corpus" else graph.stages[step.name].estimate(inputs)
        sizes[step.name] = cost.size.measured(step.artifact) if step.artifact else cost.size
        if not step.artifact:
            costs[step.name] = cost
    return costs


def _room(root: Folder) -> float:
    """The free disk, and what unfinished stages hold, since a resumed one has that already."""
    if not root.is_local:
        return float("inf")
    store = Path(root.url)
    begun = [p for p in store.glob("artifacts/*/*") if not (p / MANIFEST).exists()]
    files = (Folder(str(folder)).files() for folder in (store / "scratch", *begun))
    held = sum(file.size for own in files for file in own.values())
    return held + shutil.disk_usage(next(p for p in (store, *store.parents) if p.exists())).free
