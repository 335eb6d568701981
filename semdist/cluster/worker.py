"""What happens on a worker around every task."""

import itertools
import os
import pickle
import socket
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from distributed import get_worker
from distributed.utils import sync

from semdist.cluster.tuning import tuned, unlimited_blas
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

    function: Callable[..., Any]
    needs: Needs
    topic: str
    about: str
    is_admission: bool
    releases_gil: bool


def run(code: str, plugins: str, pickled: bytes, args: list[Any]) -> Any:
    """The one function that Dask runs, on `code_digest`, `loaded_plugins` and an Envelope."""
    try:
        return _check_and_run(code, plugins, pickled, args)
    except ImportError as error:
        raise lacking(f"The worker {get_worker().address}", error) from None


def lacking(worker: str, error: ImportError) -> SemdistError:
    return SemdistError(
        f"{worker} lacks a package: {error}. Install the client's semdist there, with its extras."
    )


def _check_and_run(code: str, plugins: str, pickled: bytes, args: list[Any]) -> Any:
    if code != code_digest():
        raise _refusal(
            f"runs another semdist (source {code_digest()}, not {code}). Install the client's "
            "there, and restart the worker."
        )
    worker: Any = get_worker()
    with tuned(worker):
        if variable := unlimited_blas():
            raise _refusal(
                "has a BLAS that cannot be held to one thread, which would change the results. "
                f"Restart it with {variable}=1 in its environment."
            )
        try:
            require_plugins(plugins)
        except SemdistError as error:
            raise _refusal(f"cannot use a plug-in: {error}") from None
        envelope = pickle.loads(pickled)
        _admit(envelope.needs)
        if envelope.is_admission:
            _announce(worker, envelope)
        if not envelope.about:
            return envelope.function(*args)
        cores = worker.state.nthreads
        with threads.task(cores):
            if next(_begun(envelope.topic)) < _ANNOUNCED_TASKS * cores:
                _announce(worker, envelope)
            return envelope.function(*args)


@lru_cache(16)
def _begun(topic: str) -> Iterator[int]:
    return itertools.count()


def _announce(worker: Any, envelope: Envelope) -> None:
    """Tell the client which task begins, and what it needs to explain this worker's death."""
    start = {
        "task": envelope.about,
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
        raise _refusal(f"does not see {what}. Use a URL, or a folder that workers share.") from None
    except SemdistError as error:
        raise _refusal(f"cannot use {what}: {error}") from None


def _refusal(cause: str) -> SemdistError:
    return SemdistError(f"The worker {get_worker().address} on {socket.gethostname()} {cause}")
