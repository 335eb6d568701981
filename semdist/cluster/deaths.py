"""Saying that a worker or a helper died and why, and when a stage or a task is to blame."""

import logging
import re
import signal
import time
from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client

from semdist.cluster import nannies
from semdist.cluster.helpers import OVER_LIMIT
from semdist.cluster.stalls import DROPPED, STALLED
from semdist.errors import SemdistError
from semdist.pipeline.cost import amount
from semdist.pipeline.executor import WorkLost

# The scheduler's time, and a message.
Event = tuple[float, dict[str, Any]]

# Kills for memory that are further apart than this are occasional, and the run goes on.
MEMORY_WINDOW_SECONDS = 1200.0
# A wall time ends only old workers, while a deadly task also ends this many that replace them.
_NEW_VICTIMS = 3


def task_key(label: str, number: int, about: str) -> tuple[str, int, str]:
    """A task's key in Dask. The scheduler tells the keys of a dead worker's tasks, and so names."""
    return label, number, about


def deadly_task(about: str, fate: str, memory: int) -> SemdistError:
    """The error for a task whose helper process died at every try, the last time of `fate`."""
    if fate == OVER_LIMIT:
        return _does_not_fit(about.split()[0], "one of its tasks keeps being killed at", memory)
    return SemdistError(
        f"One task keeps killing its helper processes: {about}. The last {_describe_exit(fate)}."
    )


def _does_not_fit(stage: str, killed: str, memory: int) -> SemdistError:
    return SemdistError(
        f"{stage} does not fit in memory: {killed} a worker's limit of {amount(memory)}. Give each "
        "more (--memory, for local ones), or make that model smaller; `semdist plan` estimates its "
        "need. Finished work is kept."
    )


@dataclass(frozen=True)
class _Worker:
    """A worker, as it last announced itself.

    task: the one that it is thought to be running. fate: how that task's helper process ended.
    """

    address: str
    task: str = ""
    fate: str = ""
    pid: int = 0
    nanny: str | None = None
    memory: int = 0
    joined: float = 0.0


class Deaths:
    """A run's record of dead workers.

    It hears of them in the client's event loop, and finds their causes when asked to `report`.
    latest: a sentence or two on the latest death.
    departures: by address, how often a worker has left, for any reason.
    """

    def __init__(self, client: Client, run: str) -> None:
        """run: ends its tasks' labels, and is the topic where workers announce themselves."""
        self.latest = ""
        self.departures: Counter[str] = Counter()
        self._client = client
        self._run = run
        self._living: dict[str, _Worker] = {}
        self._unreported: deque[tuple[_Worker, str]] = deque()
        self._dead_helpers: deque[_Worker] = deque()
        self._over_limit: set[tuple[str, int]] = set()
        self._memory_kills: list[tuple[float, _Worker]] = []
        self._first_deaths: dict[str, float] = {}
        self._new_victims: Counter[str] = Counter()
        self._last_task = ""
        client.subscribe_topic(run, self._note_start)
        client.subscribe_topic("all", self._note_removal)
        client.subscribe_topic("worker-restart-memory", self._note_memory)

    def close(self) -> None:
        """Otherwise the scheduler logs an error as it tries to tell this client that it left."""
        if self._client.status == "running":
            self._client.unsubscribe_topic("all")

    def _note_start(self, event: Event) -> None:
        worker = _Worker(**event[1], joined=event[0])
        before = self._living.get(worker.address, worker)
        if worker.fate:
            self._dead_helpers.append(worker)
        else:
            task = worker.task or before.task
            self._living[worker.address] = replace(worker, task=task, joined=before.joined)

    def _note_memory(self, event: Event) -> None:
        self._over_limit.add((event[1]["worker"], event[1]["pid"]))

    def _note_removal(self, event: Event) -> None:
        when, message = event
        if not isinstance(message, dict) or message.get("action") != "remove-worker":
            return
        self.departures[message["worker"]] += 1
        worker = self._living.pop(message["worker"], _Worker(message["worker"]))
        keys = (key for key in message["processing-tasks"] if not isinstance(key, str))
        ours = sorted(key[1:] for key in keys if str(key[0]).endswith(self._run))
        # A worker announces only some tasks, and takes the others in about their order.
        if worker.task not in (sent := [about for _, about in ours if about]):
            worker = replace(worker, task=sent[0] if sent else "")
        # One that an adaptive cluster no longer needs is expected to leave.
        if not message["expected"]:
            self._unreported.append((worker, message["stimulus_id"]))
            if worker.task and worker.joined > self._first_deaths.setdefault(worker.task, when):
                self._new_victims[worker.task] += 1

    def report(self, workers: int) -> None:
        """Log each new death. Raise if this many workers have too little memory for a stage."""
        while self._dead_helpers:
            _report_helper(self._dead_helpers.popleft())
        dead = [self._unreported.popleft() for _ in range(len(self._unreported))]
        exits = nannies.exit_messages(self._client, [(w.nanny, w.pid) for w, _ in dead])
        now = time.monotonic()
        for (worker, stimulus), exit in zip(dead, exits, strict=True):
            if (worker.address, worker.pid) in self._over_limit:
                cause = f"{OVER_LIMIT} of {amount(worker.memory)}"
                self._memory_kills += [(now, worker)] if worker.task else []
            elif stimulus == STALLED:
                cause = DROPPED
            else:
                cause = self._shutdown(worker) or _describe_exit(exit or "")
            task = f" Its last task was {worker.task}." if worker.task else ""
            self.latest = f"The worker {worker.address} {cause}.{task}"
            self._last_task = worker.task
            logging.getLogger(__name__).warning("%s", self.latest)
        recent = [w for when, w in self._memory_kills if now - when < MEMORY_WINDOW_SECONDS]
        # Enough for every worker, then every replacement, and two more.
        if len(recent) >= 2 * workers + 2:
            ((stage, _),) = Counter(worker.task.split()[0] for worker in recent).most_common(1)
            raise _does_not_fit(stage, f"{len(recent)} workers were killed at", recent[-1].memory)

    def explain_lost_task(self) -> SemdistError:
        """The error for a task that Dask gave up, which need not be the one to blame.

        Dask counts a death against every task that the worker had been sent, whatever the cause.
        """
        if self._new_victims[self._last_task] < _NEW_VICTIMS:
            return WorkLost(f"Workers keep dying. {self.latest}")
        return SemdistError(
            f"One task keeps killing its workers: {self._last_task}. If they run out of memory or "
            f"of wall time, give them more. {self.latest}"
        )

    def _shutdown(self, worker: _Worker) -> str | None:
        """The reason that a worker gave, if it had the time to close."""
        for _, message in self._client.get_events(worker.address)[-3:]:
            if isinstance(message, dict) and message.get("action") == "closing-worker":
                return f"was shut down (Dask's reason: {message['reason']})"
        return None


def _report_helper(worker: _Worker) -> None:
    limit = f" of {amount(worker.memory)}" if worker.fate == OVER_LIMIT else ""
    logging.getLogger(__name__).warning(
        "A helper process of the worker %s %s. Its task was %s.",
        worker.address,
        _describe_exit(worker.fate) + limit,
        worker.task,
    )


def _describe_exit(message: str) -> str:
    if not (found := re.fullmatch(r"was killed by signal (\d+)", message)):
        return message or "vanished: its process, its job or its connection ended without a word"
    number = int(found[1])
    hint = ", as when its machine or job runs out of memory" if number == signal.SIGKILL else ""
    return f"{message} ({signal.strsignal(number)}){hint}"
