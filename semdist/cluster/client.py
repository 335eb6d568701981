"""Getting a Dask cluster: local workers, a cluster class, or somebody's scheduler."""

import inspect
import logging
import os
import pkgutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import ceil
from tempfile import NamedTemporaryFile
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security, SpecCluster
from distributed.system import MEMORY_LIMIT

from semdist.cluster import forks
from semdist.cluster.interrupts import deferred_interrupts
from semdist.cluster.open_files import require_open_files
from semdist.cluster.options import MIN_MEMORY, ClusterOptions
from semdist.cluster.tasks import DaskExecutor
from semdist.cluster.worker import Needs
from semdist.errors import SemdistError
from semdist.pipeline.cost import Capacity

# The most threads of a local worker. More would wait for each other's turns with the GIL.
MAX_THREADS = 64
_LOOPBACK = "127.0.0.1:0"
# A nanny brings a crashed worker back under the same name well within this.
_LOST_SECONDS = 10
# The client's least time between messages. A step's tasks follow the release of the step before,
# so at Dask's 10 ms the workers would idle that long between steps.
_BATCH_SECONDS = 0.001
_LOCAL_CONFIG = {
    # Sampling every worker's stack costs a few percent, and nothing here reads the samples.
    "distributed.worker.profile.enabled": False,
    # So does waking every process 50 times a second to see that it is awake.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.memory.monitor-interval": "250ms",
    # Dask's pages show logs and tasks, and cannot ask the machine's other users for a login.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # The nanny would leave this in the client's environment.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def connect(
    options: ClusterOptions,
    needs: Needs | None = None,
    check: Callable[[], None] = lambda: None,
    *,
    address: str | None = None,
    security: Security | None = None,
) -> Iterator[DaskExecutor]:
    """An executor for the length of a run. A cluster that this starts, it closes.

    address, security: those of a running cluster, which replaces the one of `options`.
    """
    require_open_files(local_workers(options))
    with ExitStack() as stack:
        for name in "distributed", "distributed.client", "tornado.application":
            stack.enter_context(_quiet(name))
        cluster: Any = address or options.scheduler
        if cluster is not None:
            client, least, most = stack.enter_context(_open_client(cluster, security)), 1, 1
        else:
            # Its scheduler may be in this process, and would keep each worker's last 1,000 tasks.
            stack.enter_context(dask.config.set({"distributed.admin.low-level-log-length": 16}))
            # Dask cannot close a cluster that was interrupted as it started.
            with deferred_interrupts("Stopping as soon as the cluster has started."):
                cluster = (_start_class if options.factory else _start_local)(options, stack)
                # Even a fixed number is adaptive, since that replaces a worker that is gone.
                least, most = (ceil(n / capacity(options).threads) for n in _span(options))
                cluster.adapt(minimum=least, maximum=most)
                client = stack.enter_context(_open_client(cluster))
        checks = [check]
        if isinstance(cluster, SpecCluster):
            checks.append(_Reaper(cluster))

        def keep(workers: int) -> None:
            if least < most:
                cluster.adapt(minimum=min(max(workers, least), most), maximum=most)

        executor = DaskExecutor(client, needs or Needs(), options.wait, checks, most, keep)
        stack.callback(executor.close)
        yield executor


def access_to(client: Any) -> dict[str, Any]:
    """How `connect` reaches a client's cluster with a client of its own, whose end frees tasks."""
    if not isinstance(client, Client):
        raise SemdistError(f"`client` is a Dask Client, not a {type(client).__name__}.")
    if client.status != "running" or not client.scheduler:
        raise SemdistError(f"The Dask client is {client.status}. Pass one that is running.")
    return {"address": client.scheduler.address, "security": client.security}


def _open_client(cluster: Any, security: Security | None = None) -> Client:
    try:
        client: Any = Client(cluster, security=security, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        address = getattr(cluster, "scheduler_address", cluster)
        hint = " It needs Dask's TLS settings too." if address.startswith("tls") else ""
        raise SemdistError(f"No Dask scheduler answers at {address}: {error}.{hint}") from None
    client.scheduler_comm.interval = _BATCH_SECONDS
    return client


@contextmanager
def _quiet(name: str) -> Iterator[None]:
    """What goes wrong is raised, in one message; Dask would also log each symptom of it."""
    logger = logging.getLogger(name)
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before


def capacity(options: ClusterOptions) -> Capacity:
    """What the workers will have at most. Only local ones are known before they start.

    Local `workers` are the threads of one of Dask's, so that they share their models and memory.
    """
    most = _span(options)[1]
    if not options.is_local:
        return Capacity(most)
    threads = ceil(most / ceil(most / MAX_THREADS))
    each = options.memory_bytes or MEMORY_LIMIT // most
    return Capacity(most, min(threads * each, MEMORY_LIMIT), threads)


def local_workers(options: ClusterOptions) -> int:
    return _span(options)[1] if options.is_local else 0


def _span(options: ClusterOptions) -> list[int]:
    """The least and the most workers."""
    room = MEMORY_LIMIT // (options.memory_bytes or MIN_MEMORY)
    workers = options.workers or max(1, min(CPU_COUNT, room))
    return workers if isinstance(workers, list) else [workers, workers]


def _start_local(options: ClusterOptions, stack: ExitStack) -> LocalCluster:
    method = {"distributed.worker.multiprocessing-method": forks.prepare()}
    stack.enter_context(dask.config.set(_LOCAL_CONFIG | method))
    stack.enter_context(forks.environment(forks.ACCELERATE_THREADS))
    _, memory, threads = capacity(options)
    with forks.sigint_blocked():
        cluster = LocalCluster(
            n_workers=ceil(_span(options)[0] / threads),
            threads_per_worker=threads,
            memory_limit=memory,
            host="127.0.0.1",
            # A scheduler runs any code that it is sent, and other users can reach loopback.
            security=True,
            # Dask opens this port even without a dashboard.
            dashboard_address=_LOOPBACK,
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            # A fork has the environment of the first run in this process.
            env=dict(os.environ),
        )
    return stack.enter_context(cluster)


def _start_class(options: ClusterOptions, stack: ExitStack) -> Any:
    name = str(options.factory)
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SemdistError(
            f'[cluster] class = "{name}" cannot be imported ({error}). Check its spelling, and '
            "install its package beside semdist."
        ) from None
    if not (inspect.isclass(factory) and hasattr(factory, "adapt") and hasattr(factory, "close")):
        raise SemdistError(f'[cluster] class = "{name}" is not a Dask cluster class.')
    try:
        cluster: Any = factory(**_private(factory, options.arguments, stack))
        stack.callback(_close, cluster)
        if isinstance(cluster, SpecCluster):
            cluster.sync(_submit_jobs, cluster, _span(options)[0])
    except Exception as error:
        raise SemdistError(f"[cluster] {name} did not start: {error}") from None
    return cluster


async def _submit_jobs(cluster: SpecCluster, workers: int) -> None:
    """Raise if the queue refuses a job. Adaptive scaling would only log that."""
    cluster.scale(workers)
    await cluster


def _close(cluster: Any) -> None:
    try:
        cluster.close()
    except Exception as error:
        # It must not hide why the run ended, nor undo a build that is finished.
        logging.getLogger(__name__).critical("Check for jobs left by %r: %s", cluster, error)


def _private(factory: type, arguments: dict[str, Any], stack: ExitStack) -> dict[str, Any]:
    """Unless told otherwise, Dask and its dashboard listen on every interface, with no login."""
    accepted = inspect.signature(factory).parameters
    dashboard = {"dashboard_address": _LOOPBACK}
    if "scheduler_options" not in accepted:
        return dashboard | arguments if "dashboard_address" in accepted else arguments
    # dask-jobqueue reads a site's own options only if it is passed none.
    queue = arguments.get("config_name") or getattr(
        getattr(factory, "job_cls", None), "config_name", ""
    )
    site = partial(dask.config.get, default=None, config=dask.config.get(f"jobqueue.{queue}", {}))
    scheduler = arguments.get("scheduler_options", site("scheduler-options") or {})
    private = {**arguments, "scheduler_options": dashboard | scheduler}
    chosen = {"security", "protocol"} & {*arguments, *scheduler}
    if "shared_temp_directory" in accepted and not chosen:
        shared = arguments.get("shared_temp_directory") or site("shared-temp-directory") or "."
        private["security"] = stack.enter_context(shared_keys(shared))
    return private


@contextmanager
def shared_keys(folder: str) -> Iterator[Security]:
    """New TLS keys, in a file that only this user reads. dask-jobqueue's own would outlast it."""
    fresh = Security.temporary()
    folder = os.path.abspath(os.path.expanduser(os.path.expandvars(folder)))
    with NamedTemporaryFile("w", prefix=".semdist-keys-", dir=folder) as file:
        print(fresh.tls_client_key, fresh.tls_client_cert, sep="", file=file, flush=True)
        roles = product(("client", "scheduler", "worker"), ("key", "cert"))
        files = {f"tls_{role}_{part}": file.name for role, part in roles}
        yield Security(require_encryption=True, tls_ca_file=file.name, **files)


@dataclass
class _Reaper:
    """Gives up the jobs of workers that are gone, so that adaptive scaling starts new ones.

    Dask does so itself only for a job with a single worker.
    """

    cluster: SpecCluster
    seen: dict[Any, float] = field(default_factory=dict)

    def __call__(self) -> None:
        now = time.monotonic()
        self.seen |= dict.fromkeys(self.cluster.observed, now)
        for name in [name for name, last in self.seen.items() if now > last + _LOST_SECONDS]:
            del self.seen[name]
            if name in self.cluster.plan:
                self.cluster.sync(self.cluster.scale_down, [name])
