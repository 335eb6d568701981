"""A gang's tasks on their workers, which send each other messages over Dask's own connections."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from distributed import get_worker, secede
from distributed.protocol.serialize import ToPickle

from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.executor import Link

# How often a member looks whether it was called off, and whether another has begun to listen.
_POLL_SECONDS = 0.05
# The client should hear of a dead worker from the scheduler, before it hears from that one's peers.
_GRACE_SECONDS = 2.0

# By gang and member, what takes the messages for each task of this process.
_listeners: dict[tuple[str, int], Callable[[Any], None]] = {}
# The links of the members that are running in this process.
_links: set["_Link"] = set()


class GangBroken(SemdistError):
    """A gang cannot go on, but a new one might."""


class Unreachable(GangBroken):
    """One worker could not send to another, though the scheduler has lost neither."""


def open_to_gangs(worker: Any) -> None:
    worker.handlers["semdist_deliver"] = _deliver


async def _deliver(gang: str, member: int, messages: list[Any]) -> bool:
    """Whether the member is there to take them."""
    if receive := _listeners.get((gang, member)):
        await asyncio.to_thread(list, map(receive, messages))
    return bool(receive)


@dataclass(frozen=True)
class Member:
    """One of a gang's tasks. workers: the address of each member, of which this has `number`.

    process: Dask's id of its worker. One that comes back at the same address has another, and must
    not run the task again: the other members have gone on with what they were sent the first time.
    """

    function: Callable[[Link], Any]
    gang: str
    workers: Sequence[str]
    number: int
    process: str

    def __call__(self) -> Any:
        worker: Any = get_worker()
        if worker.id != self.process:
            raise GangBroken(f"The worker {self.workers[self.number]} is gone.")
        if len(self.workers) > 1:
            # Two gangs could otherwise each hold a thread that the other is waiting for.
            secede()
        link = _Link(self, worker)
        try:
            link.open()
            result = self.function(link)
        except Exception as error:
            # Its last messages would otherwise wait for a member that has failed too.
            link.error = error
            raise
        finally:
            _listeners.pop((self.gang, self.number), None)
            link.close()
        if link.error:
            raise link.error
        return result


class _Link:
    """Sends in a thread of its own, which also notices when the task is called off."""

    def __init__(self, task: Member, worker: Any) -> None:
        self.member, self._task, self._worker = task.number, task, worker
        self.error: Exception | None = None
        self._state = worker.state.tasks[worker.get_current_task()]
        self._outbox: queue.Queue[Any] = queue.Queue(threads.count())
        self._sender: threading.Thread | None = None
        self._closed = threading.Event()

    def open(self) -> None:
        """Wait for members that were called off. One that is loading or saving holds its blocks."""
        with threads.waiting():
            for other in _links.copy():
                if other._is_called_off():
                    other._closed.wait()
        self._require_wanted()
        _links.add(self)

    def listen(self, receive: Callable[[Any], None], fail: Callable[[Exception], None]) -> None:
        def take(message: Any) -> None:
            try:
                receive(message)
            except Exception as error:
                fail(error)

        _listeners[self._task.gang, self.member] = take
        self._sender = threading.Thread(target=self._send_all, args=(fail,), daemon=True)
        self._sender.start()

    def send(self, member: int, message: Any) -> None:
        try:
            self._outbox.put_nowait((member, message))
        except queue.Full:
            with threads.waiting():
                self._outbox.put((member, message))

    def close(self) -> None:
        """Returns when all that was sent has arrived."""
        if self._sender:
            with threads.waiting():
                self._outbox.put(None)
                self._sender.join()
        _links.discard(self)
        self._closed.set()

    def _send_all(self, fail: Callable[[Exception], None]) -> None:
        is_open = True
        while is_open:
            batch = []
            with suppress(queue.Empty):
                batch = [self._outbox.get(timeout=4 * _POLL_SECONDS)]
                batch += [self._outbox.get() for _ in range(self._outbox.qsize())]
            is_open = None not in batch
            # After an error it still empties the outbox, so that no thread waits there for ever.
            if not self.error:
                try:
                    self._require_wanted()
                    for member, sent in groupby(filter(None, batch), lambda each: each[0]):
                        self._send_to(member, [message for _, message in sent])
                except Exception as error:
                    self.error = error
                    fail(error)

    def _send_to(self, member: int, messages: list[Any]) -> None:
        while not self._offer(member, messages):
            while not self._offer(member, []):
                time.sleep(_POLL_SECONDS)

    def _offer(self, member: int, messages: list[Any]) -> bool:
        self._require_wanted()
        address = self._task.workers[member]
        call = self._worker.rpc(address).semdist_deliver(
            gang=self._task.gang, member=member, messages=ToPickle(messages)
        )
        reply = asyncio.run_coroutine_threadsafe(call, self._worker.loop.asyncio_loop)
        try:
            while not wait([reply], _POLL_SECONDS).done:
                self._require_wanted()
            return bool(reply.result())
        except OSError as error:
            for _ in range(round(_GRACE_SECONDS / _POLL_SECONDS)):
                time.sleep(_POLL_SECONDS)
                self._require_wanted()
            raise Unreachable(
                f"The worker {self._worker.address} cannot reach the worker {address}: {error}. "
                "Workers must be able to connect to each other."
            ) from None
        finally:
            reply.cancel()

    def _is_called_off(self) -> bool:
        """Dask marks a running task that its client has released, or has left behind."""
        is_closing = self._worker.status.name in ("closing", "closed")
        return self._state.state == "cancelled" or is_closing or bool(self.error)

    def _require_wanted(self) -> None:
        if self._is_called_off():
            raise GangBroken(f"The task on the worker {self._worker.address} was called off.")
