"""Dask behind the executor interface."""

import math
import operator
import pkgutil
import queue
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import cloudpickle
from dask.task_spec import Task
from distributed import Client, Future, KilledWorker

from semdist.cluster.watch import WATCH_SECONDS, Watch
from semdist.cluster.worker import Envelope, Needs, lacking
from semdist.errors import SemdistError
from semdist.pipeline.executor import Stopped
from semdist.pipeline.source import code_digest
from semdist.registry import loaded_plugins

# A task looks its function up by name. So the scheduler needs no semdist, a worker without it can
# say so, and imports happen in the task's own thread and not in the worker's event loop.
_RUN = Task("run", pkgutil.resolve_name, "semdist.cluster.worker:run")
_ADMIT = "admit"


class DaskExecutor:
    """The `Executor` that runs tasks on Dask. A run's stages share it, each from its thread.

    wait, checks: as for `Watch`. most: how many workers the cluster may grow to.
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
        self._needs = needs
        self._most = most
        self._topic = f"semdist-{uuid.uuid4().hex}"
        self._watch = Watch(client, self._topic, self._admit, wait, checks)

    @property
    def client(self) -> Client:
        return self._client

    def workers(self) -> int:
        self._watch.look()
        return max(self._most, len(self._watch.workers()))

    def memory(self) -> float:
        def limits(dask_scheduler: Any) -> list[int]:
            return [worker.memory_limit for worker in dask_scheduler.workers.values()]

        try:
            return min(filter(None, self._client.run_on_scheduler(limits)), default=math.inf)
        except Exception as error:
            raise self._explain(error) from error

    def stop(self) -> None:
        """Make every job that waits or submits raise."""
        self._watch.stop()

    def close(self) -> None:
        # This reports the deaths of the last second. It is too late for them to fail the run.
        with suppress(SemdistError, Stopped):
            self._watch.look(now=True)
        self.stop()
        self._watch.deaths.close()

    def submit(
        self,
        label: str,
        function: Callable[..., Any],
        *futures: Future | None,
        about: str = "",
        affinity: float | None = None,
        low_priority: bool = False,
    ) -> Future:
        self._watch.look()
        placement: dict[str, Any] = {"priority": -low_priority}
        if affinity is not None and (workers := self._watch.workers()):
            placement |= {
                "workers": [workers[int(affinity * len(workers))]],
                "allow_other_workers": True,
            }
        try:
            return self._send(label, function, futures, about, **placement)
        except Exception as error:
            raise self._explain(error) from error

    def _admit(self, worker: str) -> Future:
        return self._send(_ADMIT, int, (), "", workers=[worker], priority=1)

    def _send(
        self, label: str, function: Any, futures: Sequence[Any], about: str, **options: Any
    ) -> Future:
        envelope = Envelope(function, self._needs, self._topic, about, label == _ADMIT)
        arguments = _RUN, code_digest(), loaded_plugins(), cloudpickle.dumps(envelope), *futures
        key = f"{label}-{uuid.uuid4().hex}"
        return self._client.submit(operator.call, *arguments, key=key, **options)

    def completed(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        done: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index, future in enumerate(futures):
            future.add_done_callback(lambda _, index=index: done.put(index))
        waiting = len(futures)
        while waiting:
            self._watch.look()
            try:
                index = done.get(timeout=0.2)
            except queue.Empty:
                continue
            try:
                result = futures[index].result(timeout=WATCH_SECONDS)
            except Exception as error:
                # Dask raises the second in place of the first if this process was suspended.
                late = isinstance(error, TimeoutError | UnboundLocalError)
                if late and futures[index].status != "error":
                    # The result died with its worker before it was fetched, and is made again.
                    done.put(index)
                    continue
                raise self._explain(error) from error.__cause__
            # Held longer, a result that died with its worker would be made again, perhaps after
            # its stage has ended.
            futures[index].release()
            waiting -= 1
            yield index, result

    def _explain(self, error: Exception) -> Exception:
        """What to raise for a task's error, which may only be a symptom of the cluster's."""
        self._watch.look(now=True)
        if isinstance(error, CancelledError):
            return self._watch.lost_scheduler()
        if isinstance(error, ImportError):
            self._watch.await_admissions()
            return lacking("A worker", error)
        return self._watch.deaths.explain_lost_task() if isinstance(error, KilledWorker) else error
