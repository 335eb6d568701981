"""Run a Dask scheduler, a worker and a Prefect server on loopback, until Ctrl-C.

A scheduler runs any code that it is sent, and the machine's other users reach loopback. So each
start makes new TLS keys and a new Prefect login.
"""

import argparse
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dask.utils import parse_bytes

from semdist.cluster.client import shared_keys
from semdist.cluster.forks import ACCELERATE_THREADS
from semdist.flows.database import keep_database_local
from semdist.flows.environment import configure

HOST = "127.0.0.1"
STOP_SECONDS = 10
DASK = {
    "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
    # Dask's pages show logs and tasks, and cannot ask for a login.
    "DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="the cores to use")
    parser.add_argument("--memory", type=parse_bytes, default="2GB", help="for each of those")
    parser.add_argument("--scheduler-port", type=int, default=8786, help="Dask's port")
    parser.add_argument("--prefect-port", type=int, default=4200, help="Prefect's port")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be 1 or more")
    for port in options.scheduler_port, options.prefect_port:
        if not 0 < port < 2**16 or listens(port):
            parser.error(f"port {port} is in use or out of range")
    return options


def tls_settings(keys: str, *roles: str) -> dict[str, str]:
    names = ["CA_FILE", *(f"{role}__{part}" for role in roles for part in ("KEY", "CERT"))]
    return {f"DASK_DISTRIBUTED__COMM__TLS__{name}": keys for name in names}


def commands(options: argparse.Namespace, address: str, started: Path) -> dict[str, list[object]]:
    private = ["--host", HOST, "--protocol", "tls", "--no-dashboard"]
    # Dask opens this port even without a dashboard.
    private += ["--dashboard-address", f"{HOST}:0"]
    scheduler = ["dask", "scheduler", *private, "--port", options.scheduler_port]
    worker = ["dask", "worker", address, *private, "--nthreads", options.workers]
    worker += ["--memory-limit", options.workers * options.memory]
    return {
        "Prefect": ["prefect", "server", "start", "--host", HOST, "--port", options.prefect_port],
        "The scheduler": [*scheduler, "--scheduler-file", started],
        "The worker": worker,
    }


def watch(children: dict[str, subprocess.Popen], until: Callable[[], object]) -> None:
    while not until():
        for name, child in children.items():
            if child.poll() is not None:
                sys.exit(f"{name} ended with status {child.returncode}. Stopping the rest.")
        time.sleep(0.1)


def stop(children: Collection[subprocess.Popen]) -> None:
    for child in children:
        child.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(deadline - time.monotonic())
        # The whole group, since a worker may have outlived its nanny.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def main() -> None:
    options = parse()
    scheduler = f"tls://{HOST}:{options.scheduler_port}"
    api = f"http://{HOST}:{options.prefect_port}/api"
    configure()
    keep_database_local()
    os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
    # Signals are only noted, so that a second Ctrl-C cannot cut the clean-up short.
    signals = []
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: signals.append(received))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="semdist-cluster-")))
        keys = stack.enter_context(shared_keys(str(folder))).tls_ca_file
        login = f"semdist:{secrets.token_hex(16)}"
        prefect = {"PREFECT_API_URL": api, "PREFECT_API_AUTH_STRING": login}
        settings, started = folder / "client.sh", folder / "scheduler.json"
        settings.touch(0o600)
        exports = (prefect | tls_settings(keys, "CLIENT")).items()
        settings.write_text("".join(f"export {k}={shlex.quote(v)}\n" for k, v in exports))

        for_prefect = prefect | {"PREFECT_SERVER_API_AUTH_STRING": login}
        for_dask = DASK | ACCELERATE_THREADS | tls_settings(keys, "CLIENT", "SCHEDULER", "WORKER")
        children: dict[str, subprocess.Popen] = {}
        stack.callback(stop, children.values())
        for name, command in commands(options, scheduler, started).items():
            children[name] = subprocess.Popen(
                [sys.executable, "-m", *map(str, command)],
                env=os.environ | (for_prefect if name == "Prefect" else for_dask),
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                start_new_session=True,
            )
        # The scheduler would log each probe of its port as a failed handshake.
        watch(
            children, until=lambda: signals or (started.exists() and listens(options.prefect_port))
        )
        if not signals:
            print(f"source {shlex.quote(str(settings))}")
            print(f"semdist build RECIPE --scheduler {scheduler}", flush=True)
        watch(children, until=lambda: signals)


if __name__ == "__main__":
    main()
