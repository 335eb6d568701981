"""The one place that plans a build, checks its limits and runs its stages, for every caller.

It needs neither Prefect nor Dask: the caller brings an executor, and decides when a stage runs.
"""

import logging
from collections.abc import Callable, Container
from dataclasses import replace

from semdist.builds.forecast import Forecast, forecast
from semdist.builds.graph import Graph
from semdist.builds.inheritance import inherit
from semdist.builds.plan import plan
from semdist.builds.run import Outcome, Runner
from semdist.errors import SemdistError
from semdist.pipeline.cost import Capacity, duration
from semdist.pipeline.executor import Executor
from semdist.pipeline.job import Progress

_log = logging.getLogger(__name__)


class Planner:
    """What a build of a graph reuses and what it must run, and how far it has come.

    Making one only reads the store. note: takes lines for the run's log.
    """

    def __init__(self, graph: Graph, note: Callable[[str], None] = _log.info) -> None:
        self.graph, self._note = graph, note
        self.steps = plan(graph)
        self.pending = [step for step in self.steps if not step.artifact]
        self._outcomes = {step.name: Outcome.of(step) for step in self.steps if step.artifact}

    def outcomes(self) -> list[Outcome]:
        """The outcome of every stage, in order. Every pending stage must have run."""
        return [self._outcomes[step.name] for step in self.steps]

    def forecast(self, capacity: Capacity, sample: bool = True) -> Forecast:
        """Estimate the pending stages. sample: as for the function `forecast`."""
        self._check_inputs(self._outcomes)
        return forecast(self.graph, self.steps, capacity, sample)

    def check(self, capacity: Capacity) -> list[str]:
        """Raise if a pending stage is sure to fail. Returns warnings, once the words are counted.

        It reads none of the corpus, since a run soon has its exact size.
        """
        # Scoring stored models has no limits to check, and stores little.
        if not self.pending or "corpus" not in self.graph.stages:
            return []
        estimate = self.forecast(capacity, sample=False)
        warnings = estimate.check()
        if "vocabulary" not in self._outcomes:
            return []
        self._note(f"Estimated time: {duration(estimate.seconds)}")
        return warnings

    def start(self, executor: Executor) -> None:
        """Take the workers on which the stages will run, and check the limits on them."""
        self._executor, self._runner = executor, Runner(self.graph.store, executor)
        self._warn(self)

    def run(self, name: str, progress: Progress) -> Outcome:
        """Run a stage whose inputs are finished. Several threads may call this at once."""
        stage, table = self.graph.stages[name], self.graph.table_of(name)
        finished = {done: outcome.artifact for done, outcome in self._outcomes.copy().items()}
        inherited = inherit(self.graph, name, finished)
        inputs = {role: finished[s] for role, s in stage.inputs().items()} | inherited.inputs
        try:
            outcome = (
                Outcome(name, stage.inputs(), inherited.reused)
                if inherited.reused
                else self._runner.run(name, stage, inputs, progress, table)
            )
        except SemdistError:
            # Damage that the stage found in the reference is marked now, and is passed over.
            if inherit(self.graph, name, finished).inputs == inherited.inputs:
                raise
            return self.run(name, progress)
        self._outcomes[name] = replace(outcome, inherited=inherited)
        return self._outcomes[name]

    def check_after(self, name: str) -> None:
        """Call this before any reader of a stage starts. The vocabulary gives exact sizes."""
        self._check_inputs({name})
        if name == "vocabulary":
            self._warn(Planner(self.graph, self._note))

    def _check_inputs(self, finished: Container[str]) -> None:
        """Let each pending stage refuse those of its inputs that are among `finished`."""
        for step in self.pending:
            stage, table = self.graph.stages[step.name], self.graph.table_of(step.name)
            for role, source in step.inputs.items():
                if source in finished:
                    stage.check_input(table, role, self._outcomes[source].artifact)

    def _warn(self, planner: "Planner") -> None:
        for warning in planner.check(Capacity.of(self._executor)):
            _log.warning("%s", warning)
