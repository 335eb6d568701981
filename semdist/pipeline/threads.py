"""A worker's cores, shared between its tasks and the threads that those start.

A thread computes only while it holds a core, so a worker is never oversubscribed. Each task holds
one from its start. A task that has work for several threads borrows the cores that others leave.
"""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")

# A long loop offers its core to others this often.
_TURN_SECONDS = 0.02
# Loops take turns while fewer threads than this, for each core, are waiting.
_SHORT_LINE = 0.75


class _Cores:
    """A semaphore that serves the waiter of the lowest rank first."""

    def __init__(self) -> None:
        self.count = 1
        self._busy = 0
        self._lock = threading.Lock()
        self._waiting: list[tuple[int, int, threading.Event]] = []

    def acquire(self, rank: int) -> None:
        with self._lock:
            if self._busy < self.count:
                self._busy += 1
                return
            granted = threading.Event()
            heapq.heappush(self._waiting, (rank, next(_tickets), granted))
        granted.wait()

    def line(self) -> list[int]:
        """The ranks of those that are waiting."""
        with self._lock:
            return [rank for rank, _, _ in self._waiting]

    def release(self) -> None:
        with self._lock:
            if self._waiting:
                heapq.heappop(self._waiting)[2].set()
            else:
                self._busy -= 1


_cores = _Cores()
_tickets = itertools.count(1)
# `holds` is whether this thread has a core, and `rank` is its task's place in line for one.
_thread = threading.local()
# The threads of the tasks that have made room for others.
_seceded: set[int] = set()


@contextmanager
def task(cores: int, secede: Callable[[], None] | None = None) -> Iterator[None]:
    """The context of a task on a worker with this many cores. It holds one of them.

    secede: tells the worker to start another task as if this one had ended.
    """
    _cores.count = cores
    _thread.secede = secede
    try:
        with core():
            yield
    finally:
        _thread.secede, _thread.rank = None, 0
        _seceded.discard(threading.get_ident())


def make_room() -> None:
    """Let another task start, to use this one's core while it is `waiting` for a remote store.

    A worker may then hold twice as many tasks as it has cores, so they must be small.
    """
    if (secede := getattr(_thread, "secede", None)) and len(_seceded) < count():
        _thread.secede = None
        _seceded.add(threading.get_ident())
        secede()


def giving_way(items: Iterable[T]) -> Iterator[T]:
    """The items of a task's long loop, between which it makes room and lends its core.

    Tasks that are starting or ending need a core only for moments between their requests to a
    remote store. So they come first, and then the loops that began earlier. But a step's last few
    loops take turns, so that nine on eight cores end together and leave none to run alone.
    """
    rank, due = next(_tickets), 0.0
    for item in items:
        if time.monotonic() > due:
            make_room()
            line = _cores.line()
            _thread.rank = rank if len(line) >= _SHORT_LINE * count() else next(_tickets)
            if line and min(line) < _thread.rank:
                with waiting():
                    pass
            due = time.monotonic() + _TURN_SECONDS
        yield item
    _thread.rank = 0


@contextmanager
def core() -> Iterator[None]:
    """Hold a core. Tasks that are starting come first, and then the threads of the oldest."""
    _cores.acquire(getattr(_thread, "rank", 0))
    _thread.holds = True
    try:
        yield
    finally:
        _thread.holds = False
        _cores.release()


@contextmanager
def waiting() -> Iterator[None]:
    """Lend this thread's core to others while it waits, as for the store."""
    held = getattr(_thread, "holds", False)
    if held:
        _thread.holds = False
        _cores.release()
    try:
        yield
    finally:
        if held:
            _cores.acquire(getattr(_thread, "rank", 0))
            _thread.holds = True


def count() -> int:
    """How many threads may compute at once. No result may depend on it."""
    return _cores.count


def map_in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`function` of each item, in the items' order, computed on the worker's idle cores.

    It gains only where `function` releases the GIL, as kernels and NumPy do.
    """
    results: list[Any] = [None] * len(items)

    def call(index: int) -> tuple[()]:
        results[index] = function(items[index])
        return ()

    backlog = Backlog(len(items))
    backlog.add(range(len(items)))
    backlog.drain(call, len(items))
    return results


class Backlog:
    """A known number of items, which threads work off as they become ready, least first."""

    def __init__(self, total: int) -> None:
        self._unbegun = total
        self._ready: list[Any] = []
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def add(self, items: Sequence[Any]) -> None:
        with self._changed:
            for item in items:
                heapq.heappush(self._ready, item)
            self._changed.notify(len(items))

    def fail(self, error: BaseException) -> None:
        """Let no more calls begin. `drain` raises the first such error."""
        with self._changed:
            self._error = self._error or error
            self._changed.notify_all()

    def drain(self, function: Callable[[Any], Sequence[Any]], most: int) -> None:
        """Call `function` on every item, in up to `most` threads. It returns newly ready items."""
        arguments = function, next(_tickets)
        threads = [
            threading.Thread(target=self._work, args=arguments, daemon=True)
            for _ in range(min(count(), most))
        ]
        with waiting():
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        if self._error:
            raise self._error

    def _work(self, function: Callable[[Any], Sequence[Any]], rank: int) -> None:
        _thread.rank = rank
        released: Sequence[Any] = ()
        while True:
            with self._changed:
                for item in released:
                    heapq.heappush(self._ready, item)
                # This thread takes one of them itself.
                self._changed.notify(max(0, len(released) - 1))
                while self._unbegun and not (self._ready or self._error):
                    self._changed.wait()
                if self._error or not self._unbegun:
                    self._changed.notify_all()
                    return
                item = heapq.heappop(self._ready)
                self._unbegun -= 1
            try:
                with core():
                    released = function(item)
            except BaseException as error:
                self.fail(error)
