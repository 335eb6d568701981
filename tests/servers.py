"""Real servers on loopback, each a child process that ends with its context."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from tempfile import TemporaryDirectory

import dask

from tests.forked import Fork

# Below the range that the system hands out, and apart for each pytest worker, so that nothing
# else takes a port between choosing it and listening on it.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw-1").removeprefix("gw")) + 1
_PORTS = count(15_000 + 500 * _WORKER + os.getpid() % 250)


_LOCAL = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
_DASK = "distributed.cli.dask_scheduler", "distributed.cli.dask_worker", "tests.support"


_UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP",
    "FOREMAN",
    "PAUSE_EXPIRATIONS",
    "TRIGGERS",
    "EVENT_PERSISTER",
    "LATE_RUNS",
    "REPOSSESSOR",
    "CLEANUP_RECONCILER",
)


_PREFECT = """
import gc, runpy, semdist.flows
gc.set_threshold(20_000)
runpy.run_module("prefect", run_name="__main__")
"""


def free_port():
    return next(port for port in _PORTS if not listens(port))


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while True:
        started = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        # A costly question is asked less often, which leaves the cores to what it waits for.
        time.sleep(min(1, 0.02 + 30 * (time.thread_time() - started)))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*command, port=None, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet | options)
    try:
        if port:
            wait_until(lambda: listens(port) or process.poll() is not None)
            assert process.poll() is None, f"{command} did not start"
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def dask_scheduler(port, *more, **options):
    words = "scheduler", *_LOCAL, "--port", port, "--no-dashboard", *more
    with Fork("distributed.cli.dask_scheduler:main", words, _DASK, **options) as process:
        wait_until(lambda: listens(port) or process.poll() is not None)
        assert process.poll() is None, process.communicate()[1]
        yield process


def dask_worker(port, *more, protocol="tcp", prefix=(), fresh=False, **options):
    """fresh: whether it needs an interpreter of its own, as it does after a `prefix`."""
    words = "worker", f"{protocol}://127.0.0.1:{port}", "--nthreads", 1, *_LOCAL, *more
    if fresh or prefix:
        return running(*prefix, sys.executable, "-m", "dask", *words, **options)
    return Fork("tests.servers:_forking_worker", words, _DASK, **options)


def _forking_worker():
    """`dask worker`, whose nanny's workers are forks too, with the nanny's environment."""
    from distributed.cli import dask_worker as command

    # They would log to the standard error of the process that forks them.
    command.Nanny = partial(command.Nanny, silence_logs=logging.CRITICAL)
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    dask.config.get("distributed.nanny.environ").update(os.environ)
    command.main()


class S3Server:
    """SeaweedFS, with one pair of keys."""

    KEY, SECRET = "test-access-key", "test-secret-0f3c9a"

    def __init__(self, folder):
        self.folder = folder
        self.ports = {
            f"-{service}.port{kind}": free_port()
            for service in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['-s3.port']}",
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._stack = ExitStack()

    def start(self):
        keys = {"accessKey": self.KEY, "secretKey": self.SECRET}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {
            **self.ports,
            "-dir": self.folder,
            "-ip": "127.0.0.1",
            "-ip.bind": "127.0.0.1",
            "-s3.config": self.folder / "s3.json",
            "-s3.port.iceberg": 0,
            "-master.telemetry": "false",
            "-master.electionTimeout": "1s",
            "-master.volumeSizeLimitMB": 64,
            "-volume.max": 32,
            "-volume.preStopSeconds": 0,
        }
        flags = (f"{name}={value}" for name, value in options.items())
        server = running(
            "weed", "server", "-s3", *flags, port=self.ports["-s3.port"], cwd=self.folder
        )
        self._stack.enter_context(server)

    def stop(self):
        self._stack.close()


@contextmanager
def prefect_server():
    """Yields the port on which it will soon listen, and its folder."""
    port = free_port()
    options = "--host", "127.0.0.1", "--port", port, "--no-ui"
    with TemporaryDirectory() as home:
        quiet = {f"PREFECT_SERVER_SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES}
        # Otherwise a list ends after 200 records, which may all be other tests'.
        whole_lists = {"PREFECT_SERVER_API_DEFAULT_LIMIT": "100000"}
        env = {**os.environ, **quiet, **whole_lists, "PREFECT_HOME": home}
        with running(sys.executable, "-c", _PREFECT, "server", "start", *options, env=env):
            yield port, home
