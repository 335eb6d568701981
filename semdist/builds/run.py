"""Running one stage: reusing its artifact, waiting for memory, and resuming after faults."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from semdist.builds.inheritance import Inheritance
from semdist.builds.limits import check_limits
from semdist.builds.plan import Step
from semdist.errors import DamagedError, SemdistError
from semdist.pipeline.cost import Capacity, Cost, Size, may_join
from semdist.pipeline.executor import Executor, WorkLost
from semdist.pipeline.job import Job, Progress
from semdist.pipeline.stage import Stage
from semdist.store.artifact import Artifact, Json, Spec
from semdist.store.byte_folder import MissingFromStore
from semdist.store.store import Store
from semdist.store.verify import verify

# A job is given up after this many tries in a row that got no further.
_MAX_TRIES = 4


@dataclass(frozen=True)
class Outcome:
    """A finished stage with its artifact. status: "built" or "reused"."""

    name: str
    inputs: dict[str, str]
    artifact: Artifact
    status: str = "reused"
    seconds: float = 0.0
    inherited: Inheritance = field(default_factory=Inheritance)

    @classmethod
    def of(cls, step: Step) -> "Outcome":
        assert step.artifact
        return cls(step.name, step.inputs, step.artifact, inherited=step.inherited)

    def summary(self) -> Json:
        key = self.artifact.key
        summary = {"name": self.name, "key": key, "status": self.status, "seconds": self.seconds}
        return summary | ({"training": self.inherited.training} if self.inherited.training else {})


class Runner:
    """Runs the stages of one build, from as many threads as the flow likes."""

    def __init__(self, store: Store, executor: Executor) -> None:
        self._store = store
        self._executor = executor
        # Two tables with the same settings have one key: the second waits, and then reuses.
        self._locks: dict[str, threading.Lock] = {}
        self._running: list[Cost] = []
        self._room = threading.Condition()

    def run(
        self,
        name: str,
        stage: Stage,
        inputs: Mapping[str, Artifact],
        progress: Progress,
        table: str | None = None,
    ) -> Outcome:
        """Make or reuse a stage's artifact. table: its name in messages, if that is not `name`."""
        spec, table = stage.spec(inputs), table or name
        with self._locks.setdefault(spec.key, threading.Lock()):
            if artifact := self._store.find(spec):
                return Outcome(name, stage.inputs(), artifact)
            sizes = {role: Size().measured(artifact) for role, artifact in inputs.items()}
            capacity = Capacity.of(self._executor)
            check_limits(table, stage, sizes, capacity)
            with self._admitted(stage.estimate(sizes), capacity, progress):
                started = time.perf_counter()
                job = partial(Job, table, self._store, spec, inputs, self._executor, progress)
                artifact = self._make(stage, spec, job)
            seconds = round(time.perf_counter() - started, 2)
            return Outcome(name, stage.inputs(), artifact, "built", seconds)

    @contextmanager
    def _admitted(self, cost: Cost, capacity: Capacity, progress: Progress) -> Iterator[None]:
        """Wait until the workers have room for a stage's model beside those of the others."""
        with self._room:
            while not may_join(cost, self._running, capacity):
                progress.note("waiting for memory")
                self._room.wait()
            self._running.append(cost)
        try:
            yield
        finally:
            with self._room:
                self._running.remove(cost)
                self._room.notify_all()

    def _make(self, stage: Stage, spec: Spec, new_job: Callable[[], Job]) -> Artifact:
        """Run a stage's job, and retry it after two kinds of fault, for as long as it gets further.

        One is a lost worker. The other is a missing scratch file: another run that is
        making the same artifact deletes those that it is done with, once it has left the
        receipts that let this run skip them.
        """
        finished, tries = -1, 0
        while True:
            job = new_job()
            try:
                return job.seal(stage.run(job))
            except DamagedError as error:
                raise self._give_up(job, error) from error
            except (WorkLost, FileNotFoundError) as error:
                if artifact := self._store.find(spec):
                    return artifact
                before, finished = finished, stage.finished_tasks(job)
                tries = 1 if finished > before else tries + 1
                if tries < _MAX_TRIES:
                    continue
                if isinstance(error, WorkLost):
                    raise
                if not isinstance(error, MissingFromStore):
                    raise SemdistError(
                        f"[{job.name}] cannot find {error.filename or error}. Put it back where "
                        "every worker reaches it, or take it out of the recipe, and build again."
                    ) from error
                raise self._give_up(job, error) from error

    def _give_up(self, job: Job, error: Exception) -> SemdistError:
        """Find which files are bad, and mark them so that the next run does not meet them again."""
        inputs = [{"name": r, "path": a.path, "digest": a.digest} for r, a in job.inputs.items()]
        report = verify(self._store, inputs)
        report.mark(self._store)
        if report.damage:
            file = f"{report.damage[0].artifact}/{report.damage[0].file}"
        else:
            file = f"a file of its own ({error})"
            self._store.mark(job.path, damaged=True)
            job.scratch.remove()
        return SemdistError(
            f"[{job.name}] found damage in the store: {file}. Build again, and that is remade."
        )
