"""Dask behind the executor interface, with a watch on the cluster while jobs wait for it."""

import logging
import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker

from semdist.cluster.blame import Blame
from semdist.cluster.executor import Stopped, WorkLost
from semdist.cluster.worker import Envelope, Needs, code_digest, entry
from semdist.errors import SemdistError

_WATCH_SECONDS = 1.0
_QUIET_SECONDS = 10


class DaskExecutor:
    """Shared by all the stages of a run, each in its own thread.

    wait: how many seconds to go on without a worker. checks: called every second or so;
    one that raises ends the run.
    """

    def __init__(
        self,
        client: Client,
        needs: Needs,
        wait: float,
        checks: Sequence[Callable[[], None]],
        most: int,
    ) -> None:
        self._client = client
        self._address = client.scheduler.address if client.scheduler else ""
        self._needs = needs
        self._topic = f"semdist-{uuid.uuid4().hex}"
        self._enter = entry()
        self._wait = wait
        self._most = most
        self._checks = checks
        self._failure: Exception | None = None
        self._blame = Blame()
        self._about: dict[str, str] = {}
        self._watching = threading.Lock()
        self._watched = -math.inf
        self._staffed = time.monotonic()
        self._said_waiting = False
        self._admissions: dict[str, Future] = {}
        client.subscribe_topic(self._topic, self._blame.note)

    def workers(self) -> int:
        self._watch()
        return max(self._most, len(self._admissions))

    def stop(self) -> None:
        """Make every job that waits or submits raise."""
        self._failure = self._failure or Stopped("Another stage failed, or the run was ended.")

    def submit(
        self,
        label: str,
        function: Callable[..., Any],
        *futures: Future | None,
        about: str = "",
        seat: float | None = None,
        spare: bool = False,
    ) -> Future:
        self._watch()
        placement: dict[str, Any] = {"priority": -spare}
        if seat is not None and (workers := sorted(self._admissions)):
            placement |= {
                "workers": [workers[int(seat * len(workers))]],
                "allow_other_workers": True,
            }
        try:
            return self._send(label, function, futures, about, **placement)
        except Exception as error:
            raise self._explain(error) from error

    def _send(
        self, label: str, function: Any, futures: Sequence[Any], about: str, **options: Any
    ) -> Future:
        key = f"{label}-{uuid.uuid4().hex}"
        if about:
            self._about[key] = about
        envelope = cloudpickle.dumps(Envelope(function, self._needs, self._topic, about))
        return self._client.submit(
            self._enter, code_digest(), envelope, *futures, key=key, **options
        )

    def completed(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        done: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index, future in enumerate(futures):
            future.add_done_callback(lambda _, index=index: done.put(index))
        waiting = len(futures)
        while waiting:
            self._watch()
            try:
                index = done.get(timeout=0.2)
            except queue.Empty:
                continue
            try:
                result = futures[index].result(timeout=_WATCH_SECONDS)
            except Exception as error:
                if isinstance(error, TimeoutError) and futures[index].status != "error":
                    # The result died with its worker before it was fetched, and is made again.
                    done.put(index)
                    continue
                raise self._explain(error) from error.__cause__
            waiting -= 1
            yield index, result

    def _explain(self, error: Exception) -> Exception:
        """What to raise for a task's error, which may only be a symptom of the cluster's."""
        self._watch(now=True)
        if isinstance(error, CancelledError):
            return self._lost_scheduler()
        if isinstance(error, ImportError):
            return SemdistError(str(error))
        if not isinstance(error, KilledWorker):
            return error
        about = self._about.get(str(error.task), "a task")
        if not self._blame.is_guilty(about):
            return WorkLost(f"Workers keep dying, last while they held {about}. See their logs.")
        return SemdistError(
            f"One task keeps killing its workers: {about}. If they run out of memory or of wall "
            "time, give them more; their logs say which."
        )

    def _lost_scheduler(self) -> SemdistError:
        return SemdistError(
            f"The Dask scheduler at {self._address} was lost. Once it is back, the same command "
            "resumes the build."
        )

    def _watch(self, now: bool = False) -> None:
        due = now or time.monotonic() > self._watched + _WATCH_SECONDS
        if due and not self._failure and self._watching.acquire(blocking=now):
            try:
                for check in self._checks:
                    check()
                self._survey()
            except SemdistError as error:
                self._failure = self._failure or error
            except OSError:
                self._failure = self._failure or self._lost_scheduler()
            finally:
                self._watched = time.monotonic()
                self._watching.release()
        if self._failure:
            raise self._failure

    def _survey(self) -> None:
        if self._client.status != "running":
            raise self._lost_scheduler()
        workers = list(self._client.nthreads())
        for worker in workers:
            self._blame.meet(worker)
        if not self._admissions.keys() >= set(workers):
            self._free_seats()
        # An empty task has each new worker checked, even one that gets no work yet.
        self._admissions = {
            worker: self._admissions.get(worker)
            or self._send("admit", int, (), "", workers=[worker], priority=1)
            for worker in workers
        }
        for future in self._admissions.values():
            if future.status == "error" and isinstance(
                error := future.exception(), SemdistError | ImportError
            ):
                raise SemdistError(str(error))
        if workers:
            self._staffed, self._said_waiting = time.monotonic(), False
        elif not self._said_waiting and time.monotonic() > self._staffed + _QUIET_SECONDS:
            self._said_waiting = True
            logging.getLogger(__name__).warning("Waiting up to %g s for a worker.", self._wait)
        elif time.monotonic() > self._staffed + self._wait:
            suspect = self._blame.suspect()
            last = f" The last task that they began was {suspect}." if suspect else ""
            raise SemdistError(
                f"The cluster at {self._address} has had no worker for {self._wait:g} s.{last} "
                "Start workers or see their logs, or raise [cluster] wait."
            )

    def _free_seats(self) -> None:
        """Dask wakes a task that found no worker only for the one it prefers, which may be dead."""

        def wake(dask_scheduler: Any) -> None:
            stuck = [task for task in dask_scheduler.unrunnable if task.loose_restrictions]
            dask_scheduler.transitions({task.key: "processing" for task in stuck}, "semdist-wake")

        self._client.run_on_scheduler(wake)
