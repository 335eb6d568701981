"""An estimate of a build's time, memory and disk, and whether its stages will fit."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from semdist.builds.graph import Graph
from semdist.builds.limits import check_limits
from semdist.builds.plan import Step
from semdist.corpus.ingest.survey import Survey, survey
from semdist.pipeline.cost import Capacity, Cost, Size, Sizes, amount, may_join, peak_memory
from semdist.store.artifact import MANIFEST, fingerprint
from semdist.store.folder import Folder

_START_SECONDS = 10


@dataclass(frozen=True)
class Forecast:
    """An estimate of a whole build's time, memory and disk.

    words: the size of the corpus.
    costs, inputs: by each stage that must run, its cost and its inputs' sizes.
    after: by stage, the stages that it reads.
    room: the store's free disk; infinite if it is not known.
    """

    graph: Graph
    words: float
    costs: dict[str, Cost]
    inputs: dict[str, Sizes]
    after: dict[str, list[str]]
    capacity: Capacity
    room: float

    @property
    def seconds(self) -> float:
        """Stages overlap, so a build lasts as long as its work or its longest chain."""
        work = sum(cost.seconds for cost in self.costs.values()) / self.capacity.cores
        return _START_SECONDS + max(work, *(end for _, end in self._spans().values()))

    @property
    def peak_memory(self) -> float:
        return max(peak_memory(group, self.capacity) for group in self._side_by_side())

    @property
    def disk(self) -> float:
        """What is stored, and the most scratch at one time: a stage deletes its own as it ends."""
        scratch = max(sum(cost.scratch for cost in group) for group in self._side_by_side())
        return sum(cost.stored for cost in self.costs.values()) + scratch

    def check(self) -> list[str]:
        """Raise if a stage is sure to fail. Returns a warning for all that may."""
        warnings = []
        for name, cost in self.costs.items():
            stage, table = self.graph.stages[name], self.graph.table_of(name)
            peak, memory = peak_memory([cost], self.capacity), self.capacity.memory
            if reason := check_limits(table, stage, self.inputs[name], self.capacity):
                warnings.append(f"If the estimated sizes are right, the build will stop: {reason}")
            elif peak > memory and amount(peak) != amount(memory):
                warnings.append(
                    f"[{table}] may not fit: it is estimated at {amount(peak)} "
                    f"{self.capacity.offer()}. If it fails, raise --memory, or "
                    f"{cost.remedy}."
                )
        if self.disk > self.room:
            name, cost = max(self.costs.items(), key=lambda item: item[1].stored + item[1].scratch)
            warnings.append(
                f"The build needs about {amount(self.disk)} of disk, and the store has "
                f"room for {amount(self.room)}. [{self.graph.table_of(name)}] takes "
                f"{amount(cost.stored + cost.scratch)}: {cost.remedy}, or make room."
            )
        return warnings

    def _spans(self) -> dict[str, tuple[float, float]]:
        """Each stage's start and end, if it waited for nothing but its inputs."""
        spans: dict[str, tuple[float, float]] = {}
        for name, cost in self.costs.items():
            start = max((spans[s][1] for s in self.after[name] if s in spans), default=0)
            spans[name] = start, start + cost.duration(self.capacity.cores)
        return spans

    def _side_by_side(self) -> Iterator[list[Cost]]:
        """Each stage, with those that run as it starts and for which there is memory."""
        spans = self._spans()
        for name, (moment, _) in spans.items():
            group = [self.costs[name]]
            for other, (start, end) in spans.items():
                cost, runs = self.costs[other], other != name and start <= moment < end
                if runs and may_join(cost, group, self.capacity):
                    group.append(cost)
            yield group


def forecast(
    graph: Graph, steps: Sequence[Step], capacity: Capacity, sample: bool = True
) -> Forecast:
    """Estimate these steps, of which some must be to run.

    sample: whether to read some of the corpus. That is needless once its vocabulary is stored.
    """
    stored = {step.name: step.artifact for step in steps}
    if sample and not stored["vocabulary"]:
        found = survey(graph.corpus, graph.store)
    else:
        found = Survey.of(stored["corpus"].info["shards"] if stored["corpus"] else [])
    reading, steps = _reading(graph, found), _distinct(graph, steps)
    sizes: dict[str, Size] = {}
    costs, pending = {}, {}
    for step in steps:
        name, stage = step.name, graph.stages[step.name]
        inputs: Sizes = {role: sizes[source] for role, source in step.inputs.items()}
        cost = reading if name == "corpus" else stage.estimate(inputs)
        if step.inherited.updates:
            cost = replace(cost, seconds=cost.seconds * stage.update_cost)
        if step.artifact:
            sizes[name] = cost.size.measured(step.artifact)
        else:
            sizes[name] = replace(cost.size, settings=stage.identity(), finished=False)
            costs[name], pending[name] = cost, inputs
    after = {step.name: list(step.inputs.values()) for step in steps}
    room = _room(graph.store.root)
    return Forecast(graph, reading.size.words, costs, pending, after, capacity, room)


def nightly_bytes(steps: Sequence[Step], estimate: Forecast | None) -> float:
    """What new text makes a night store: every stage that follows the corpus, but not its shards.

    A stored artifact counts with its size, and any other with its estimate.
    """
    following, sizes = {"corpus"}, {}
    for step in (step for step in steps if not following.isdisjoint(step.inputs.values())):
        following.add(step.name)
        if step.artifact:
            files = step.artifact.manifest["files"].values()
            sizes[step.artifact.path] = sum(file["bytes"] for file in files)
        elif estimate and step.name in estimate.costs:
            sizes[step.name] = estimate.costs[step.name].stored
    return sum(sizes.values())


def _reading(graph: Graph, found: Survey) -> Cost:
    """The corpus stage's cost, with what is known of its files in its size."""
    cost, sources, reader = found.cost(), graph.corpus.sources, graph.corpus.reader
    formats = {kind.format for source in sources for kind in source.kind.parts}
    size = replace(
        cost.size,
        language=reader.tokenizer.language,
        parsed=bool(reader.settings.parser) or "conllu" in formats,
        held_out=frozenset(source.role for source in sources) - {"train"},
    )
    return replace(cost, size=size)


def _distinct(graph: Graph, steps: Sequence[Step]) -> list[Step]:
    """The steps without duplicates: of stages with equal settings and inputs, only one runs."""
    firsts: dict[str, Step] = {}
    first_of: dict[str, str] = {}
    for step in steps:
        inputs = {role: first_of[source] for role, source in step.inputs.items()}
        key = fingerprint([graph.stages[step.name].spec({}).key, inputs])
        first_of[step.name] = firsts.setdefault(key, replace(step, inputs=inputs)).name
    return list(firsts.values())


def _room(root: Folder) -> float:
    """The free disk, plus what unfinished stages take, since they resume from those files."""
    if not root.is_local:
        return float("inf")
    store = Path(root.url)
    begun = [p for p in store.glob("artifacts/*/*") if not (p / MANIFEST).exists()]
    files = (Folder(str(folder)).files() for folder in (store / "scratch", *begun))
    held = sum(file.size for listing in files for file in listing.values())
    return held + shutil.disk_usage(next(p for p in (store, *store.parents) if p.exists())).free
