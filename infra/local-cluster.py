"""Run a Dask scheduler, its workers and a Prefect server on loopback, until Ctrl-C."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from semdist.flows.environment import configure

HOST = "127.0.0.1"
STOP_SECONDS = 10


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="of one thread each")
    parser.add_argument("--memory", default="2GB", help="for each worker")
    parser.add_argument("--scheduler-port", type=int, default=8786, help="Dask's port")
    parser.add_argument("--prefect-port", type=int, default=4200, help="Prefect's port")
    options = parser.parse_args()
    if options.workers < 1:
        parser.error("--workers must be 1 or more")
    for port in options.scheduler_port, options.prefect_port:
        if not 0 < port < 2**16 or listens(port):
            parser.error(f"port {port} is in use or out of range")
    return options


def commands(options: argparse.Namespace, scheduler: str) -> dict[str, list[object]]:
    private = ["--host", HOST, "--dashboard-address", f"{HOST}:0"]
    worker = ["dask", "worker", scheduler, *private, "--nthreads", 1]
    worker += ["--memory-limit", options.memory]
    return {
        "Prefect": ["prefect", "server", "start", "--host", HOST, "--port", options.prefect_port],
        "The scheduler": ["dask", "scheduler", *private, "--port", options.scheduler_port],
        **{f"Worker {number + 1}": worker for number in range(options.workers)},
    }


def watch(children: dict[str, subprocess.Popen], until: Callable[[], object]) -> None:
    while not until():
        for name, child in children.items():
            if child.poll() is not None:
                sys.exit(f"{name} ended with status {child.returncode}. Stopping the rest.")
        time.sleep(0.1)


def stop(children: list[subprocess.Popen]) -> None:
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
    ports = options.scheduler_port, options.prefect_port
    scheduler, api = f"tcp://{HOST}:{ports[0]}", f"http://{HOST}:{ports[1]}/api"
    configure()
    os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
    # Signals are only noted, so that a second Ctrl-C cannot cut the clean-up short.
    signals = []
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: signals.append(received))
    children = {}
    try:
        for name, command in commands(options, scheduler).items():
            children[name] = subprocess.Popen(
                [sys.executable, "-m", *map(str, command)],
                env={**os.environ, "PREFECT_API_URL": api},
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                start_new_session=True,
            )
        watch(children, until=lambda: signals or all(map(listens, ports)))
        if not signals:
            print(f"export PREFECT_API_URL={api}")
            print(f"semdist build RECIPE --scheduler {scheduler}", flush=True)
        watch(children, until=lambda: signals)
    finally:
        stop(list(children.values()))


if __name__ == "__main__":
    main()
