"""What happens on a worker around every task."""

import ctypes
import gc
import hashlib
import pickle
import platform
import socket
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from distributed import get_worker
from distributed.utils import sync

import semdist
from semdist.errors import SemdistError
from semdist.storage import locate, patiently
from semdist.store.folder import Folder

PROBE = "probe"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def code_digest() -> str:
    """A hash of this semdist's source, which a version number would not pin down."""
    digest = hashlib.sha256()
    for path in sorted(Path(semdist.__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


@dataclass(frozen=True)
class Needs:
    """What a worker must reach. The file PROBE in `probe` shows that a store is the client's."""

    store: str = ""
    probe: Folder | None = None
    corpus: tuple[str, ...] = ()


@dataclass(frozen=True)
class Envelope:
    """A task, which runs only on a worker that has been checked."""

    function: Callable[..., Any]
    needs: Needs
    topic: str
    about: str


def run(code: str, pickled: bytes, *args: Any) -> Any:
    """The one function that Dask runs, on the client's `code_digest` and a pickled Envelope."""
    try:
        return _open(code, pickled, *args)
    except ImportError as error:
        raise lacking(f"The worker {get_worker().address}", error) from None


def lacking(worker: str, error: ImportError) -> SemdistError:
    return SemdistError(
        f"{worker} lacks a package: {error}. Install the client's semdist there, with its extras."
    )


def _open(code: str, pickled: bytes, *args: Any) -> Any:
    if code != code_digest():
        raise _refusal(
            f"runs another semdist (source {code_digest()}, not {code}). Install the client's "
            "there, and restart the worker."
        )
    _tune()
    envelope = pickle.loads(pickled)
    _admit(envelope.needs)
    if envelope.about:
        # It waits for the scheduler's reply, since a crash would lose a queued message.
        worker: Any = get_worker()
        start = {"about": envelope.about, "on": worker.address}
        sync(worker.loop, worker.scheduler.log_event, topic=envelope.topic, msg=start)
    return envelope.function(*args)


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
            patiently(url, partial(filesystem.info, path))
    except (FileNotFoundError, NotADirectoryError):
        raise _refusal(f"does not see {what}. Use a URL, or a folder that workers share.") from None
    except SemdistError as error:
        raise _refusal(f"cannot use {what}: {error}") from None


@cache
def _tune() -> None:
    """Set up this worker for semdist's tasks, whoever started it."""
    # Threads that enter Numba or SciPy by different modules can deadlock in their imports. Here
    # they all wait for one.
    import_module("semdist.cluster.preload")
    # At its default, the collector takes a good part of importing and of compiling kernels.
    gc.set_threshold(20_000)
    # Dask cannot spill a running task's memory, so a paused worker might never go on.
    get_worker().memory_manager.memory_pause_fraction = False
    if platform.libc_ver()[0] == "glibc":
        # Dask has freed pages handed back at 64 kB, and tasks would fault them in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**27)
        mallopt(_M_MMAP_THRESHOLD, 2**25)
    # The number of BLAS threads changes the order of its sums, and so a result's bytes. The limit
    # reaches only libraries that are loaded, and NumPy and SciPy each bring one.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    threadpool_limits(1, user_api="blas")


def _refusal(cause: str) -> SemdistError:
    return SemdistError(f"The worker {get_worker().address} on {socket.gethostname()} {cause}")
