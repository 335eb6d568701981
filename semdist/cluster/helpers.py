"""Helper processes, in which a worker with several threads runs the tasks that hold the GIL.

They share the worker's memory limit, and end when it does. A helper's death harms no other task.
"""

import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any

import cloudpickle
import psutil
from distributed.core import error_message

from semdist.cluster import forks, stalls

CHECK_SECONDS = 0.25
# An idle helper keeps its caches for this long, and then gives its memory back.
IDLE_SECONDS = 30.0
OVER_LIMIT = "was killed at its memory limit"


class HelperDied(Exception):
    """Its argument says how, as in "exited with status 1"."""


@dataclass(eq=False)
class _Helper:
    """idle_since: infinite during a task. stopped: for how long. fate: why it was killed."""

    process: Any
    connection: Connection
    idle_since: float = math.inf
    stopped: float = 0
    fate: str = ""

    def kill(self, fate: str = "") -> None:
        self.fate = self.fate or fate
        self.process.kill()


class Helpers:
    """A worker's helpers. There are as many as have lately had a task at once.

    limit: the bytes that they and the worker may use between them.
    """

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._helpers: list[_Helper] = []
        self._watching = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` in a helper, and return its result or raise its error."""
        request = cloudpickle.dumps((function, arguments))
        helper = self._take()
        try:
            helper.connection.send_bytes(request)
            reply = helper.connection.recv_bytes()
        except (EOFError, OSError):
            with self._lock:
                self._helpers.remove(helper)
                helper.process.join()
                code = helper.process.exitcode
            exit = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise HelperDied(helper.fate or exit) from None
        helper.idle_since = time.monotonic()
        error, result = pickle.loads(reply)
        if error is not None:
            raise error
        return result

    def _take(self) -> _Helper:
        with self._lock:
            idle = [h for h in self._idle() if not h.fate and h.process.is_alive()]
            if not idle:
                self._helpers.append(_start())
            # The one that worked last has the warmest caches, and the others can then end.
            helper = max(idle or self._helpers[-1:], key=lambda helper: helper.idle_since)
            helper.idle_since = math.inf
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, daemon=True).start()
            return helper

    def _idle(self) -> list[_Helper]:
        return [helper for helper in self._helpers if helper.idle_since < math.inf]

    def _watch(self) -> None:
        """Do for the helpers what a nanny does for a worker, as long as there are any."""
        while True:
            time.sleep(CHECK_SECONDS)
            with self._lock:
                self._check()
                if not self._helpers:
                    self._watching = False
                    return

    def _check(self) -> None:
        memory: dict[_Helper, int] = {}
        # One that was killed may take a while to give its memory back.
        for helper in (helper for helper in self._helpers if not helper.fate):
            with suppress(psutil.Error):
                process = psutil.Process(helper.process.pid)
                info, stopped = process.memory_info(), process.status() == psutil.STATUS_STOPPED
                # Libraries and mapped files are in memory once, however many helpers use them.
                memory[helper] = info.rss - getattr(info, "shared", 0)
                helper.stopped = helper.stopped + CHECK_SECONDS if stopped else 0
            if helper.stopped >= stalls.STALL_SECONDS:
                helper.kill(stalls.DROPPED)
        room = self._limit - psutil.Process().memory_info().rss
        for helper in self._idle():
            if sum(memory.values()) > room or helper.idle_since < time.monotonic() - IDLE_SECONDS:
                helper.kill()
                self._helpers.remove(helper)
                memory.pop(helper, None)
        if memory and sum(memory.values()) > room:
            max(memory, key=memory.__getitem__).kill(OVER_LIMIT)


def _start() -> _Helper:
    context: Any = multiprocessing.get_context(forks.prepare())
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, dict(os.environ)), daemon=True)
    # Python lets no daemon, such as a worker, start a process. It would also have the process run
    # the main script again, which may be a user's.
    worker: Any = multiprocessing.current_process()
    main, is_daemon = sys.modules["__main__"], worker._config.pop("daemon", False)
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        with theirs:
            process.start()
    finally:
        sys.modules["__main__"], worker._config["daemon"] = main, is_daemon
    return _Helper(process, ours)


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    def end_with_the_worker() -> None:
        worker: Any = multiprocessing.parent_process()
        worker.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_worker, daemon=True).start()
    os.environ.update(environment)
    with suppress(EOFError, OSError):
        while True:
            connection.send_bytes(_answer(connection.recv_bytes()))


def _answer(request: bytes) -> bytes:
    try:
        function, arguments = pickle.loads(request)
        return cloudpickle.dumps((None, function(*arguments)))
    except Exception as error:
        # Dask makes an error fit to be pickled, with its causes and tracebacks.
        return cloudpickle.dumps((pickle.loads(error_message(error)["exception"].data), None))
