"""How a round's blocks are grouped, and which worker holds each group. It decides no byte."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from semdist.pipeline.executor import Executor

_SCHEDULED_TASKS_PER_SECOND = 250
_ALWAYS_USEFUL_GROUPS = 8
# Beside the blocks, a worker holds the libraries, and each of its threads a share of the data.
_WORKER_BYTES, _THREAD_BYTES = 400e6, 100e6
_USABLE_MEMORY = 0.9
# A group is at most this share of a worker's memory, since a task copies it.
_GROUP_SHARE = 1 / 8


class Demand(NamedTuple):
    """What a round asks of the cluster.

    seconds: about what a sweep takes one core.
    size: the bytes of all its blocks.
    streamed: how many of those a task that is the whole round can keep on local disk instead.
    """

    seconds: float
    size: float
    streamed: float = 0


class Placement(NamedTuple):
    """workers: each group's address, if known. spills: whether the blocks overfill their memory."""

    workers: list[str | None]
    spills: bool


# The workers that each running trainer of this process has for its current round.
_in_use: dict[object, set[str | None]] = {}
_lock = threading.Lock()


@contextmanager
def placing(executor: Executor, partitions: int) -> Iterator[Callable[[Demand], Placement]]:
    """Gives a function that places one trainer's next round, on the workers that are there then.

    The trainer may take every worker that no other uses, or else an equal share of them all.
    """
    trainer = object()

    def place_round(demand: Demand) -> Placement:
        awaited, threads, memory = executor.workers(), executor.threads(), executor.memory()
        awaited = max(0, awaited - sum(threads.values()))
        with _lock:
            others = [held for key, held in _in_use.items() if key is not trainer]
            users = Counter(worker for held in others for worker in held)
            share = max(1, len(threads) // (len(others) + 1), len(threads.keys() - users.keys()))
            ranked = sorted(threads, key=lambda worker: (users[worker], -threads[worker], worker))
            offered: dict[str | None, int] = {worker: threads[worker] for worker in ranked}
            placement = place(demand, partitions, offered or {None: 1}, memory, share, awaited)
            _in_use[trainer] = set(placement.workers)
        return placement

    try:
        yield place_round
    finally:
        with _lock:
            _in_use.pop(trainer, None)


def useful_groups(seconds: float) -> int:
    """The most groups that speed up a sweep which takes one core so long: a power of two.

    G groups take 2 G² tasks, and past this number the scheduler needs longer than the workers.
    """
    balance = (max(seconds, 1) * _SCHEDULED_TASKS_PER_SECOND / 2) ** (1 / 3)
    return max(_ALWAYS_USEFUL_GROUPS, 2 ** round(log2(balance)))


def place(
    demand: Demand,
    partitions: int,
    workers: Mapping[str | None, int],
    memory: float,
    share: int,
    awaited: int = 0,
) -> Placement:
    """Spread a round over as few workers as give it all the cores that it can use.

    workers: the threads of each, best worker first. memory: the bytes of each.
    share: how many of them it may take, unless it needs the memory of more.
    awaited: how many more cores an adaptive cluster would start if it had tasks for them.
    """
    addresses, threads = list(workers)[:partitions], list(workers.values())[:partitions]
    cores, useful = np.cumsum(threads), min(partitions, useful_groups(demand.seconds))

    def fits(size: float, count: int) -> bool:
        """A lone worker trains in place. Others hold their shares twice, since tasks copy them."""
        each = _THREAD_BYTES + min(count, 2) * size / cores[count - 1]
        return bool(_WORKER_BYTES + each * max(threads[:count]) <= _USABLE_MEMORY * memory)

    count = min(len(threads), share, useful, int(np.searchsorted(cores, partitions)) + 1)
    while count < len(threads) and not fits(demand.size, count):
        count += 1
    spills = not fits(demand.size, count)
    if spills and demand.streamed and fits(demand.size - demand.streamed, 1):
        # That reads the disk once a sweep, where Dask's spilling would read it at every step.
        return Placement(addresses[:1], spills)

    wanted: float = count + (cores[-1] < partitions) * ceil(awaited / threads[0])
    # With two groups a worker, one trains while the other's columns and data are on their way.
    # Three workers would also share four tasks no faster than two do.
    if wanted > 1 and (max(threads) > 1 or not log2(wanted).is_integer()):
        wanted *= 2
    wanted = max(count, min(wanted, useful))
    if wanted > 1 or spills:
        at_once = max(threads) if spills else 1
        wanted = max(wanted, at_once * demand.size / (_GROUP_SHARE * memory))
    groups = min(partitions, 2 ** ceil(log2(wanted)))
    # Neighbouring groups exchange columns most often, so each worker gets a run of them.
    owners = np.searchsorted(cores[:count] / cores[count - 1], (np.arange(groups) + 0.5) / groups)
    return Placement([addresses[owner] for owner in owners], spills)
