"""Local workers are forks of one process, which has done their imports for them."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import forkserver, resource_tracker

# What Dask's nanny gives a worker that it spawns. Libraries read these as they load.
_DEFAULTS = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "6640",
}


def prepare() -> str:
    """Start that process unless it runs, and do not wait for it. It ends when this one does.

    Returns the method by which `multiprocessing` should start workers.
    """
    # Before Python 3.13 it would import from the working folder, and not from our path.
    path = {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    forkserver.set_forkserver_preload(["semdist.cluster.preload"])
    # Ctrl-C would end its imports with a traceback. It inherits this mask, which the tracker's
    # start would clear.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        with _environment({**_DEFAULTS, **os.environ, **path}):
            forkserver.ensure_running()
    except OSError:
        # Its socket's path may have about 100 characters, which a long TMPDIR exceeds.
        return "spawn"
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return "forkserver"


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.update(before)
        for name in variables.keys() - before.keys():
            del os.environ[name]
