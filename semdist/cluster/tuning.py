"""The settings that semdist's tasks need of a worker's process, undone when its runs are over.

A run leaves one finished task on each worker, and the scheduler forgets a client's tasks when that
client leaves, however it ends. So a worker is tuned for as long as it holds a task of any run.
"""

import ctypes
import gc
import math
import os
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

from semdist.cluster.forks import ACCELERATE_THREADS, MALLOC

CHECK_SECONDS = 1.0
# mallopt's number for each of glibc's variables.
_MALLOC_PARAMETERS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3}
_MALLOC_DEFAULT = 2**17
# At its default, the collector takes a good part of importing and of compiling kernels.
_COLLECTOR_THRESHOLD = 20_000

_lock = threading.Lock()
_keys: set[Any] = set()


@contextmanager
def tuned(worker: Any) -> Iterator[None]:
    """The context of a task on this worker, whoever started it."""
    # Threads that enter Numba or SciPy by different modules can deadlock in their imports. Here
    # they all wait for one.
    with _lock:
        if not _keys:
            with ExitStack() as undo:
                _apply(worker, undo)
                limited = threading.Event()
                arguments = worker, _blas(), undo.pop_all(), limited
            threading.Thread(target=_hold, args=arguments, daemon=True).start()
            limited.wait()
        _keys.add(worker.get_current_task())
    # MKL, and OpenBLAS over OpenMP, have a limit for each thread.
    with _blas().limit(limits=1):
        yield


@cache
def tune_helper() -> None:
    """The same for a helper process, which runs only semdist's tasks, and in one thread."""
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    _blas().limit(limits=1)


def unlimited_blas() -> str | None:
    """The variable that this worker must be started with, if a task's BLAS still has threads.

    Their number changes the order of its sums, and so a result's bytes.
    """
    if _uses_accelerate() and not ACCELERATE_THREADS.items() <= os.environ.items():
        return next(iter(ACCELERATE_THREADS))
    # threadpoolctl ignores our limit while other code holds one of its own.
    threaded = (pool for pool in _blas().lib_controllers if (pool.num_threads or 1) > 1)
    return next((f"{pool.internal_api.upper()}_NUM_THREADS" for pool in threaded), None)


@cache
def _blas() -> Any:
    """It reaches only libraries that are loaded, and NumPy and SciPy each bring one."""
    import_module("semdist.cluster.libraries")
    return ThreadpoolController().select(user_api="blas")


@cache
def _uses_accelerate() -> bool:
    """Whether NumPy or SciPy uses Apple's BLAS, which threadpoolctl cannot limit."""
    builds = (import_module(name).show_config(mode="dicts") for name in ("numpy", "scipy"))
    return "accelerate" in {build["Build Dependencies"]["blas"]["name"].lower() for build in builds}


def _apply(worker: Any, undo: ExitStack) -> None:
    undo.callback(gc.set_threshold, *gc.get_threshold())
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    # Dask cannot spill a running task's memory, so a paused worker might never go on. Unlike
    # False, infinity also resumes one that paused while this task was importing.
    memory = worker.memory_manager
    undo.callback(setattr, memory, "memory_pause_fraction", memory.memory_pause_fraction)
    memory.memory_pause_fraction = math.inf
    # A nanny has freed pages handed back at 64 kB, and tasks would fault them in again. Without
    # its variable glibc adapts these thresholds, which setting them would end for good.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        for name, parameter in _MALLOC_PARAMETERS.items():
            undo.callback(mallopt, parameter, int(os.environ.get(name) or _MALLOC_DEFAULT))
            mallopt(parameter, int(MALLOC[name]))


def _hold(worker: Any, blas: Any, undo: ExitStack, limited: threading.Event) -> None:
    """Undo the settings when no task is left. Only the thread that limits BLAS can undo that."""
    undo.enter_context(blas.limit(limits=1))
    limited.set()
    while True:
        time.sleep(CHECK_SECONDS)
        with _lock:
            _keys.difference_update([key for key in _keys if key not in worker.state.tasks])
            if not _keys:
                undo.close()
                return
