"""A build's time, memory and disk, foretold, and the refusal of one that cannot fit."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from semdist.corpus.survey import survey
from semdist.errors import SemdistError
from semdist.pipeline.cost import Cost, Size, amount, may_join, peak_memory, table_named
from semdist.pipeline.graph import Graph
from semdist.pipeline.plan import Step
from semdist.store.artifact import MANIFEST, fingerprint
from semdist.store.folder import Folder

_START_SECONDS = 10
# A guess may be twice too high, and must not refuse a build that would have fitted.
_DOUBT = 0.5
# The formulas say little about a smaller build, which soon finds out for itself.
_LEAST_REFUSED = 10e6


@dataclass(frozen=True)
class Forecast:
    """costs: of the stages that must run. least: the same, if the corpus is guessed too large.

    after: the stages that each of them reads. memory: a worker's. room: the store's free disk.
    The last two are infinite where they are not known.
    """

    words: float
    costs: dict[str, Cost]
    least: dict[str, Cost]
    after: dict[str, list[str]]
    workers: int
    memory: float
    room: float

    @property
    def seconds(self) -> float:
        """Stages overlap, so a build lasts as long as its work or its longest chain."""
        work = sum(cost.seconds for cost in self.costs.values()) / self.workers
        return _START_SECONDS + max(work, *(end for _, end in self._spans().values()))

    @property
    def peak_memory(self) -> float:
        return max(peak_memory(group, self.workers) for group in self._side_by_side())

    @property
    def disk(self) -> float:
        """What is stored, and the most scratch at one time: a stage deletes its own as it ends."""
        scratch = max(sum(cost.scratch for cost in group) for group in self._side_by_side())
        return sum(cost.stored for cost in self.costs.values()) + scratch

    def require_room(self) -> None:
        for name, cost in self.least.items():
            cost.require_memory(name, self.workers, self.memory)
        if _DOUBT * self.disk > max(self.room, _LEAST_REFUSED):
            name, cost = max(self.costs.items(), key=lambda item: item[1].stored + item[1].scratch)
            raise SemdistError(
                f"The build needs about {amount(self.disk)} of disk, and the store has "
                f"room for {amount(self.room)}. [{table_named(name)}] takes "
                f"{amount(cost.stored + cost.scratch)}: {cost.remedy}, or make room."
            )

    def _spans(self) -> dict[str, tuple[float, float]]:
        """Each stage's start and end, if it waited for nothing but its inputs."""
        spans: dict[str, tuple[float, float]] = {}
        for name, cost in self.costs.items():
            start = max((spans[s][1] for s in self.after[name] if s in spans), default=0)
            spans[name] = start, start + cost.duration(self.workers)
        return spans

    def _side_by_side(self) -> Iterator[list[Cost]]:
        """Each stage, with those that run as it starts and for which there is memory."""
        spans = self._spans()
        for name, (moment, _) in spans.items():
            group = [self.costs[name]]
            for other, (start, end) in spans.items():
                cost, runs = self.costs[other], other != name and start <= moment < end
                if runs and may_join(cost, group, self.workers, self.memory):
                    group.append(cost)
            yield group


def forecast(graph: Graph, steps: Sequence[Step], workers: int, memory: float) -> Forecast:
    """Reads a sample of the corpus, unless its vocabulary is stored. Some step must be to run."""
    stored = {step.name: step.artifact for step in steps}
    reading = survey(graph.corpus, graph.store, stored["corpus"], bool(stored["vocabulary"]))
    steps = _distinct(graph, steps)
    costs, least = (_costs(graph, steps, reading.cost(doubt)) for doubt in (1, _DOUBT))
    after = {step.name: list(step.inputs.values()) for step in steps}
    words = reading.cost().size.words
    return Forecast(words, costs, least, after, workers, memory, _room(graph.store.root))


def _distinct(graph: Graph, steps: Sequence[Step]) -> list[Step]:
    """Stages with the same settings and inputs will have one key, and only the first runs."""
    firsts: dict[str, Step] = {}
    standing_for: dict[str, str] = {}
    for step in steps:
        inputs = {role: standing_for[source] for role, source in step.inputs.items()}
        key = fingerprint([graph.stages[step.name].spec({}).key, inputs])
        standing_for[step.name] = firsts.setdefault(key, replace(step, inputs=inputs)).name
    return list(firsts.values())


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
