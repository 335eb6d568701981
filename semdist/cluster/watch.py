"""A watch on the cluster: its scheduler, the workers that come and go, and whether they are fit."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from distributed import Client, Future

from semdist.cluster.deaths import Deaths
from semdist.cluster.stalls import Stalls
from semdist.cluster.worker import lacking
from semdist.errors import SemdistError
from semdist.pipeline.executor import Stopped

WATCH_SECONDS = 1.0
_QUIET_SECONDS = 10


class Worker(NamedTuple):
    """memory: the bytes that all its threads may use; infinite if it has no limit."""

    threads: int
    memory: float


class Watch:
    """A run's checks on its cluster. It has no thread: jobs call `look` while they submit or wait.

    run: as for `Deaths`.
    admit: starts an empty task on each worker with one of these addresses.
    wait: how many seconds to go on without a worker.
    checks: called every second or so; one that raises ends the run.
    """

    def __init__(
        self,
        client: Client,
        run: str,
        admit: Callable[[list[str]], list[Future]],
        wait: float,
        checks: Sequence[Callable[[], None]],
    ) -> None:
        self.deaths = Deaths(client, run)
        self._run = run
        self._stalls = Stalls(client)
        self._most_workers = 1
        self._client = client
        self._address = client.scheduler.address if client.scheduler else ""
        self._admit = admit
        self._wait = wait
        self._checks = checks
        self._failure: Exception | None = None
        self._looking = threading.Lock()
        self._looked = -math.inf
        self._had_workers_at = time.monotonic()
        self._said_waiting = False
        self._admissions: dict[str, Future] = {}
        self._workers: dict[str, Worker] = {}
        self._has_lost = False

    def workers(self) -> dict[str, Worker]:
        """By address, those that took tasks at the last look: none that is paused or retiring."""
        return self._workers

    def processes(self) -> dict[str, str]:
        """By address, Dask's id of each worker that is there now. A restart changes it."""

        def ids(dask_scheduler: Any) -> dict[str, str]:
            return {address: own.server_id for address, own in dask_scheduler.workers.items()}

        try:
            return self._client.run_on_scheduler(ids)
        except Exception as error:
            self.look(now=True)
            raise self.lost_scheduler() from error

    def stop(self) -> None:
        self._failure = self._failure or Stopped("Another stage failed, or the run was ended.")

    def lost_scheduler(self) -> SemdistError:
        return SemdistError(
            f"The Dask scheduler at {self._address} was lost. Once it is back, the same command "
            "resumes the build."
        )

    def look(self, now: bool = False) -> None:
        """Raise if the run cannot go on."""
        due = now or time.monotonic() > self._looked + WATCH_SECONDS
        if due and not self._failure and self._looking.acquire(blocking=now):
            try:
                for check in self._checks:
                    check()
                self._survey()
            except SemdistError as error:
                self._failure = self._failure or error
            except OSError:
                self._failure = self._failure or self.lost_scheduler()
            finally:
                self._looked = time.monotonic()
                self._looking.release()
        if self._failure:
            raise self._failure

    def await_admissions(self) -> None:
        """Give the checks of new workers a moment, since one that fails names its worker."""
        deadline = time.monotonic() + _QUIET_SECONDS
        while time.monotonic() < deadline and not all(f.done() for f in self._admissions.values()):
            time.sleep(0.05)
        self.look(now=True)

    def _survey(self) -> None:
        if self._client.status != "running":
            raise self.lost_scheduler()
        scheduler: Any = self._client.scheduler
        workers = self._client.sync(scheduler.identity, n_workers=-1)["workers"]
        self._most_workers = max(self._most_workers, len(workers))
        self._stalls.check(workers)
        self.deaths.report(self._most_workers)
        lost = not self._admissions.keys() <= workers.keys()
        self._workers = {
            address: Worker(
                workers[address]["nthreads"], workers[address]["memory_limit"] or math.inf
            )
            for address in sorted(workers)
            if workers[address]["status"] == "running"
        }
        # At later looks too, since a task may be on its way to the scheduler for any time.
        self._has_lost |= lost
        if self._has_lost:
            self._free_stranded_tasks(only_ready=not lost)
        # An empty task has each new worker checked, even one that gets no work yet.
        new = [address for address in workers if address not in self._admissions]
        admissions = self._admissions | dict(zip(new, self._admit(new), strict=True))
        self._admissions = {address: admissions[address] for address in workers}
        for worker, future in self._admissions.items():
            error = future.exception() if future.status == "error" else None
            if isinstance(error, ImportError):
                raise lacking(f"The worker {worker}", error)
            if isinstance(error, SemdistError):
                raise SemdistError(str(error))
        if self._workers:
            self._had_workers_at, self._said_waiting = time.monotonic(), False
        elif not self._said_waiting and time.monotonic() > self._had_workers_at + _QUIET_SECONDS:
            self._said_waiting = True
            logging.getLogger(__name__).warning("Waiting up to %g s for a worker.", self._wait)
        elif time.monotonic() > self._had_workers_at + self._wait:
            cause = "Those that it has are paused or retiring." if workers else self.deaths.latest
            raise SemdistError(
                f"The cluster at {self._address} has had no worker for {self._wait:g} s. "
                + f"{cause} Start workers, or raise [cluster] wait.".lstrip()
            )

    def _free_stranded_tasks(self, only_ready: bool) -> None:
        """Let the tasks of workers that are gone run anywhere.

        Dask's `allow_other_workers` would also let idle workers steal tasks from their data.
        only_ready: spares going through the many that still wait for other tasks.
        """

        def free(run: str, dask_scheduler: Any) -> None:
            for task in dask_scheduler.unrunnable if only_ready else dask_scheduler.tasks.values():
                named = task.worker_restrictions
                if (
                    named
                    and task.group.name.endswith(run)
                    and named.isdisjoint(dask_scheduler.workers)
                ):
                    task.worker_restrictions = None
            stuck = [task for task in dask_scheduler.unrunnable if task.group.name.endswith(run)]
            ready = {task.key: "processing" for task in stuck if not task.worker_restrictions}
            dask_scheduler.transitions(ready if dask_scheduler.running else {}, "semdist-free")

        self._client.run_on_scheduler(free, self._run)
