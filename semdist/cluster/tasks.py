"""Dask behind the executor interface."""

import itertools
import math
import operator
import pkgutil
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import cloudpickle
import dask
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from semdist.cluster.deaths import task_key
from semdist.cluster.gangs import GangBroken, Member, Unreachable
from semdist.cluster.watch import WATCH_SECONDS, Watch
from semdist.cluster.worker import Envelope, Needs, lacking
from semdist.errors import SemdistError
from semdist.pipeline.executor import Call, Stopped
from semdist.pipeline.source import code_digest
from semdist.registry import loaded_plugins

# A task looks its function up by name. So the scheduler needs no semdist, a worker without it can
# say so, and imports happen in the task's own thread and not in the worker's event loop.
_RUN = Task("run", pkgutil.resolve_name, "semdist.cluster.worker:run")
_ADMIT = "admit"
# A message to the scheduler holds about this many bytes of tasks at most.
_MESSAGE_BYTES = 2**22
# Results that come within this time of each other are fetched in one request.
_COLLECT_SECONDS = 0.1
# As often as Dask tries a task whose workers die.
_GANG_TRIES = 4


class DaskExecutor:
    """The `Executor` that runs tasks on Dask. A run's stages share it, each from its thread.

    wait, checks: as for `Watch`. most: how many workers the cluster may grow to.
    keep: tells an adaptive cluster how many workers are needed, whatever its tasks suggest.
    """

    def __init__(
        self,
        client: Client,
        needs: Needs,
        wait: float,
        checks: Sequence[Callable[[], None]],
        most: int,
        keep: Callable[[int], object] = lambda workers: None,
    ) -> None:
        self._client = client
        self._needs = needs
        self._most = most
        self._keep, self._reserving = keep, threading.Lock()
        self._reserved_cores = self._kept_workers = 0
        self._run = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._watch = Watch(client, self._run, self._admit, wait, checks)

    @property
    def client(self) -> Client:
        return self._client

    def workers(self) -> int:
        threads = self.threads().values()
        return max(self._most * max(threads, default=1), sum(threads))

    def threads(self) -> dict[str, int]:
        self._watch.look()
        # A worker's threads are known only once the first has come.
        self._reserve_more(0)
        return {address: worker.threads for address, worker in self._watch.workers().items()}

    def memory(self) -> float:
        self._watch.look()
        return min((worker.memory for worker in self._watch.workers().values()), default=math.inf)

    @contextmanager
    def reserve(self, cores: int) -> Iterator[None]:
        self._reserve_more(cores)
        try:
            yield
        finally:
            self._reserve_more(-cores)

    def _reserve_more(self, cores: int) -> None:
        threads = max((worker.threads for worker in self._watch.workers().values()), default=1)
        with self._reserving:
            self._reserved_cores += cores
            if (workers := math.ceil(self._reserved_cores / threads)) != self._kept_workers:
                self._keep(workers)
                self._kept_workers = workers

    def stop(self) -> None:
        """Make every job that waits or submits raise."""
        self._watch.stop()

    def close(self) -> None:
        # This reports the deaths of the last second. It is too late for them to fail the run.
        with suppress(SemdistError, Stopped):
            self._watch.look(now=True)
        self.stop()
        self._watch.deaths.close()

    def submit_all(
        self,
        label: str,
        calls: Sequence[Call],
        *,
        low_priority: bool = False,
        releases_gil: bool = False,
    ) -> list[Future]:
        self._watch.look()
        there = self._watch.workers()
        calls = [call if call.worker in there else call._replace(worker=None) for call in calls]
        try:
            return self._send(label, calls, -low_priority, releases_gil)
        except Exception as error:
            raise self._explain(error) from error

    def run_gang(
        self, label: str, plan: Callable[[], Sequence[Call]], meanwhile: Callable[[], object]
    ) -> list[Any]:
        for _ in range(_GANG_TRIES):
            try:
                return self._try_gang(label, plan(), meanwhile)
            except GangBroken as error:
                self._watch.look(now=True)
                last = error
        if isinstance(last, Unreachable) or not self._watch.deaths.latest:
            raise SemdistError(f"Training was broken off {_GANG_TRIES} times in a row. {last}")
        raise self._watch.deaths.explain_lost_task()

    def _try_gang(
        self, label: str, calls: Sequence[Call], meanwhile: Callable[[], object]
    ) -> list[Any]:
        """Each try has a name of its own, so that no message of an earlier one can reach it."""
        gang, workers = uuid.uuid4().hex, [str(call.worker) for call in calls]
        departures = self._watch.deaths.departures
        before = [departures[worker] for worker in workers]

        def require_whole() -> None:
            # A worker may come back at its old address, between two looks.
            has_left = [departures[worker] for worker in workers] != before
            if has_left or not self._watch.workers().keys() >= set(workers):
                raise GangBroken("One of its workers is gone, paused or retiring.")

        processes, members = self._watch.processes(), []
        for number, (call, worker) in enumerate(zip(calls, workers, strict=True)):
            if worker not in processes:
                raise GangBroken(f"The worker {worker} is gone.")
            member = Member(call.function, gang, workers, number, processes[worker])
            members.append(call._replace(function=member))
        futures = self.submit_all(label, members, releases_gil=True)
        try:
            meanwhile()
            results = dict(self.completed(futures, require_whole))
        finally:
            for future in futures:
                future.release()
        return [results[number] for number in range(len(calls))]

    def _admit(self, workers: list[str]) -> list[Future]:
        return self._send(_ADMIT, [Call(int, worker=worker) for worker in workers], 1, True)

    def _send(
        self, label: str, calls: Sequence[Call], priority: int, releases_gil: bool
    ) -> list[Future]:
        """Send few messages. Dask needs tasks with a worker and without one in separate ones.

        The first holds one task for each core, so that none waits until all the tasks are sent.
        """
        cores = sum(worker.threads for worker in self._watch.workers().values())
        code = code_digest(), loaded_plugins()
        futures: list[Future] = []
        held: list[tuple[Call, bytes]] = []
        size = 0
        for call, following in itertools.zip_longest(calls, calls[1:]):
            envelope = Envelope(
                call.function, self._needs, self._run, call.about, label == _ADMIT, releases_gil
            )
            held.append((call, cloudpickle.dumps(envelope)))
            size += len(held[-1][1])
            if (
                size > _MESSAGE_BYTES
                or not following
                or (len(held) == cores and not futures)
                or bool(following.worker) != bool(call.worker)
            ):
                futures += self._map(label, held, priority, code)
                held, size = [], 0
        return futures

    def _map(
        self, label: str, held: list[tuple[Call, bytes]], priority: int, code: tuple[str, str]
    ) -> list[Future]:
        calls, envelopes = zip(*held, strict=True)
        keys = [task_key(f"{label}-{self._run}", next(self._numbers), c.about) for c in calls]
        workers = {key: call.worker for key, call in zip(keys, calls, strict=True)}
        shared = ([argument] * len(calls) for argument in (_RUN, *code))
        with dask.annotate(workers=workers.get) if calls[0].worker else nullcontext():
            return self._client.map(
                operator.call, *shared, envelopes, key=keys, priority=priority, pure=False
            )

    def completed(
        self, futures: Sequence[Future], check: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[int, Any]]:
        """check: is called now and then while results are late, and may raise."""
        done: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index, future in enumerate(futures):
            future.add_done_callback(lambda _, index=index: done.put(index))
        waiting = at_once = len(futures)
        while waiting:
            self._watch.look()
            try:
                indices = [done.get(timeout=0.2)]
            except queue.Empty:
                check()
                continue
            due = time.monotonic() + _COLLECT_SECONDS
            with suppress(queue.Empty):
                while len(indices) < min(waiting, at_once):
                    indices.append(done.get(timeout=max(0, due - time.monotonic())))
            results = self._fetch([futures[index] for index in indices])
            if results is None:
                check()
                for index in indices:
                    done.put(index)
                # They may just be too many to arrive in time, and would be so at every try.
                at_once = max(1, len(indices) // 2)
                continue
            at_once = max(at_once, 2 * len(indices))
            # Held longer, a result that died with its worker would be made again, perhaps after
            # its stage has ended.
            for index in indices:
                futures[index].release()
            waiting -= len(indices)
            yield from zip(indices, results, strict=True)

    def _fetch(self, futures: list[Future]) -> list[Any] | None:
        """The results of finished tasks, or None if they are late, as when one is made again."""
        client: Any = self._client
        # An error is here already, and a busy client must not report a timeout in its place.
        failed = [future for future in futures if future.status == "error"]
        try:
            timeout = None if failed else WATCH_SECONDS
            return client.sync(client._gather, failed or futures, callback_timeout=timeout)
        except Exception as error:
            # Dask raises the second in place of the first if this process was suspended.
            if not failed and isinstance(error, TimeoutError | UnboundLocalError):
                return None
            raise self._explain(error) from error.__cause__

    def _explain(self, error: Exception) -> Exception:
        """What to raise for a task's error, which may only be a symptom of the cluster's."""
        self._watch.look(now=True)
        if isinstance(error, CancelledError):
            return self._watch.lost_scheduler()
        if isinstance(error, ImportError):
            self._watch.await_admissions()
            return lacking("A worker", error)
        return self._watch.deaths.explain_lost_task() if isinstance(error, KilledWorker) else error
