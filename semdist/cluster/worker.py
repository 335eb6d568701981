"""What happens on a worker around every task."""

import itertools
import math
import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import dask
from distributed import get_worker, secede
from distributed.utils import sync

from semdist.cluster.deaths import deadly_task
from semdist.cluster.gangs import open_to_gangs
from semdist.cluster.helpers import HelperDied, Helpers
from semdist.cluster.tuning import tune_helper, tuned, unlimited_blas
from semdist.errors import SemdistError
from semdist.files.access import locate, with_retries
from semdist.pipeline import threads
from semdist.pipeline.source import code_digest
from semdist.registry import require_plugins
from semdist.store.folder import Folder

PROBE = "probe"
# Each thread tells the client of this many tasks. Those of a dead worker are among the first that
# its successor gets, so a task that keeps killing workers is known for certain.
_ANNOUNCED_TASKS = 8
# As often as Dask tries a task whose workers die.
_HELPER_TRIES = 4
# By address, since a process may hold several workers.
_HELPERS: dict[str, Helpers] = {}


@dataclass(frozen=True)
class Needs:
    """What a worker must reach. The file PROBE in `probe` shows that a store is the client's."""

    store: str = ""
    probe: Folder | None = None
    corpus: tuple[str, ...] = ()


@dataclass(frozen=True)
class Envelope:
    """A task on its way to a worker, which must first pass the checks of `needs`.

    topic: where a worker announces its tasks. about, releases_gil: as `Executor` was told.
    is_admission: whether this is the empty task with which each new worker is checked.
    """

    function: Callable[[], Any]
    needs: Needs
    topic: str
    about: str
    is_admission: bool
    releases_gil: bool


class _Unfit(Exception):
    """Why a worker cannot take part, as the rest of a sentence that names it."""


def run(code: str, plugins: str, pickled: bytes) -> Any:
    """The one function that Dask runs, on `code_digest`, `loaded_plugins` and an Envelope."""
    try:
        return _check_and_run(code, plugins, pickled)
    except ImportError as error:
        raise lacking(f"The worker {get_worker().address}", error) from None
    except _Unfit as cause:
        worker = f"{get_worker().address} on {socket.gethostname()}"
        raise SemdistError(f"The worker {worker} {cause}") from None


def lacking(worker: str, error: ImportError) -> SemdistError:
    return SemdistError(
        f"{worker} lacks a package: {error}. Install the client's semdist there, with its extras."
    )


def _check_and_run(code: str, plugins: str, pickled: bytes) -> Any:
    _check_source(code)
    worker: Any = get_worker()
    open_to_gangs(worker)
    with tuned(worker):
        envelope = _open(plugins, pickled)
        _admit(envelope.needs)
        if envelope.is_admission:
            _announce(worker, envelope)
            return None
        cores = worker.state.nthreads
        with threads.task(cores, secede):
            if next(_begun(envelope.topic)) < _ANNOUNCED_TASKS * cores:
                _announce(worker, envelope)
            if envelope.releases_gil or cores == 1:
                return envelope.function()
            for _ in range(_HELPER_TRIES):
                try:
                    return _helpers(worker).call(_run_in_helper, code, plugins, pickled)
                except HelperDied as death:
                    _announce(worker, envelope, fate := str(death))
            raise deadly_task(envelope.about, fate, worker.memory_manager.memory_limit)


def _run_in_helper(code: str, plugins: str, pickled: bytes) -> Any:
    """A helper imports semdist later than its worker did, so it is checked too."""
    _check_source(code)
    tune_helper()
    return _open(plugins, pickled).function()


def _check_source(code: str) -> None:
    if code != code_digest():
        raise _Unfit(
            f"runs another semdist (source {code_digest()}, not {code}). Install the client's "
            "there, and restart the worker."
        )


def _open(plugins: str, pickled: bytes) -> Envelope:
    if variable := unlimited_blas():
        raise _Unfit(
            "has a BLAS that cannot be held to one thread, which would change the results. "
            f"Restart it with {variable}=1 in its environment."
        )
    try:
        require_plugins(plugins)
    except SemdistError as error:
        raise _Unfit(f"cannot use a plug-in: {error}") from None
    return pickle.loads(pickled)


def _helpers(worker: Any) -> Helpers:
    """As in Dask, only a worker with a nanny is held to its memory limit."""
    share = dask.config.get("distributed.worker.memory.terminate") if worker.nanny else 0
    limit = (share or 0) * (worker.memory_manager.memory_limit or 0)
    return _HELPERS.setdefault(worker.address, Helpers(limit or math.inf))


@lru_cache(16)
def _begun(topic: str) -> Iterator[int]:
    return itertools.count()


def _announce(worker: Any, envelope: Envelope, fate: str = "") -> None:
    """Tell the client which task begins, and what it needs to explain this worker's death.

    fate: how the task's helper process ended, if that is the news.
    """
    start = {
        "task": envelope.about,
        "fate": fate,
        "address": worker.address,
        "pid": os.getpid(),
        "nanny": worker.nanny,
        "memory": worker.memory_manager.memory_limit,
    }
    # It waits for the scheduler's reply, since a crash would lose a queued message.
    sync(worker.loop, worker.scheduler.log_event, topic=envelope.topic, msg=start)


@lru_cache(16)
def _admit(needs: Needs) -> None:
    what = f"the store {needs.store}"
    try:
        if needs.probe:
            needs.probe.read(PROBE)
            needs.probe.create(uuid.uuid4().hex, b"\n")
        for url in needs.corpus:
            what = f"the corpus file {url}"
            filesystem, path = locate(url)
            with_retries(url, partial(filesystem.info, path))
    except (FileNotFoundError, NotADirectoryError):
        raise _Unfit(f"does not see {what}. Use a URL, or a folder that workers share.") from None
    except SemdistError as error:
        raise _Unfit(f"cannot use {what}: {error}") from None
