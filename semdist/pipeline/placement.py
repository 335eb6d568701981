"""How a round's blocks are grouped, and which worker holds each group. It decides no byte."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import ceil, log2, sqrt
from typing import NamedTuple

import numpy as np

from semdist.pipeline.executor import Executor

# About what it takes to hand small columns over, which W workers do W times a sweep.
_HAND_OVER_SECONDS = 0.002
_ALWAYS_USEFUL_WORKERS = 8
# Beside the blocks, a worker holds the libraries, and each of its threads a share of the data.
_WORKER_BYTES, _THREAD_BYTES = 400e6, 100e6
_USABLE_MEMORY = 0.9
# With several workers, each also holds the columns that are on their way in and out.
EXCHANGE_FACTOR = 1.5
# A worker that spills keeps one group in memory, of at most this share of it.
_GROUP_SHARE = 1 / 8
# The groups are small enough that no worker has more than this many times its due.
_IMBALANCE = 1.15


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
    """workers: each group's address. spills: whether the blocks overfill their memory."""

    workers: list[str]
    spills: bool


# The workers that each running trainer of this process has for its current round.
_in_use: dict[object, set[str]] = {}
_lock = threading.Lock()


@contextmanager
def placing(executor: Executor, partitions: int) -> Iterator[Callable[[Demand], Placement]]:
    """Gives a function that places one trainer's next round, on the workers that are there then.

    The trainer may take every worker that no other uses, or else an equal share of them all.
    """
    trainer = object()

    def place_round(demand: Demand) -> Placement:
        # The executor raises if none comes in time.
        while not (threads := executor.threads()):
            time.sleep(0.1)
        memory = executor.memory()
        with _lock:
            others = [held for key, held in _in_use.items() if key is not trainer]
            users = Counter(worker for held in others for worker in held)
            share = max(1, len(threads) // (len(others) + 1), len(threads.keys() - users.keys()))
            ranked = sorted(threads, key=lambda worker: (users[worker], -threads[worker], worker))
            offered = {worker: threads[worker] for worker in ranked}
            placement = place(demand, partitions, offered, memory, share)
            _in_use[trainer] = set(placement.workers)
        return placement

    try:
        with executor.reserve(partitions):
            yield place_round
    finally:
        with _lock:
            _in_use.pop(trainer, None)


def place(
    demand: Demand, partitions: int, workers: Mapping[str, int], memory: float, share: int
) -> Placement:
    """Spread a round over as few workers as give it all the cores that it can use.

    workers: the threads of each, best worker first. memory: the bytes of each.
    share: how many of them it may take, unless it needs the memory of more.
    """
    addresses, threads = list(workers)[:partitions], list(workers.values())[:partitions]
    cores = np.cumsum(threads)

    def fits(size: float, count: int) -> bool:
        if count > 1:
            # A worker that falls behind is sent the columns of one partner for each bit of its
            # number, before the others have to wait. Columns are about half of what cannot stream.
            size = EXCHANGE_FACTOR * size + log2(count / 2) * (size - demand.streamed) / 2
        each = _THREAD_BYTES + size / cores[count - 1]
        return bool(_WORKER_BYTES + each * max(threads[:count]) <= _USABLE_MEMORY * memory)

    # Past this number, another worker adds more time in handing over than it saves in training.
    balance = int(sqrt(demand.seconds / threads[0] / _HAND_OVER_SECONDS))
    useful = max(_ALWAYS_USEFUL_WORKERS, balance)
    count = min(len(threads), share, useful, int(np.searchsorted(cores, partitions)) + 1)
    while count < len(threads) and not fits(demand.size, count):
        count += 1
    spills = not fits(demand.size, count)
    if spills and demand.streamed and fits(demand.size - demand.streamed, 1):
        # That reads the disk once a sweep, where spilling would read it at every step of groups.
        return Placement(addresses[:1], spills)

    # With two groups a worker, one trains while the other's columns are on their way.
    overlaps = count > 1 and max(threads) > 1 and 2 * cores[count - 1] <= partitions
    wanted: float = 2 * count if overlaps else count
    if spills:
        wanted = max(wanted, demand.size / (_GROUP_SHARE * memory))
    groups, shares = min(partitions, 2 ** ceil(log2(wanted))), cores[:count] / cores[count - 1]
    while True:
        # Neighbouring groups exchange columns most often, so each worker gets a run of them.
        owners = np.searchsorted(shares, (np.arange(groups) + 0.5) / groups)
        load = np.bincount(owners, minlength=count) / groups / np.diff(shares, prepend=0)
        if groups == partitions or load.max() <= _IMBALANCE:
            return Placement([addresses[owner] for owner in owners], spills)
        groups *= 2
