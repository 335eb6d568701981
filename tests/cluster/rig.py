"""A project folder with real client, scheduler and worker processes around it."""

import atexit
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.forked import Fork
from tests.servers import dask_scheduler, dask_worker, free_port, running, wait_until
from tests.support import SMALL_RECIPE

ROOT = Path(__file__).parents[2]
_CLIENT = "tests.cluster.client", "semdist.flows.build", "semdist.cli.running"
_CLIENT += "prefect.flow_engine", "prefect.task_engine", "fastapi"
# One for all rigs, so that their clients can be forks of one process.
_PREFECT_HOME = TemporaryDirectory()
atexit.register(_PREFECT_HOME.cleanup)


class Rig(ExitStack):
    """Builds here cut their work as the `whole` fixture's did, so they must give its bytes."""

    def __init__(self, folder, source, prefect_api):
        super().__init__()
        self.folder, self.port = folder / "project", free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.store, self.diary, self.traps = (
            self.folder / "store",
            folder / "diary",
            folder / "traps",
        )
        for name in "corpus", "benchmarks":
            shutil.copytree(source / name, self.folder / name)
        self.traps.mkdir()
        self.diary.touch()
        self.write(SMALL_RECIPE)
        self.env = {
            **os.environ,
            "PYTHONPATH": str(ROOT),
            "PREFECT_API_URL": prefect_api,
            "PREFECT_HOME": _PREFECT_HOME.name,
            "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "6s",
            "SEMDIST_TEST_DIARY": str(self.diary),
            "SEMDIST_TEST_TRAPS": str(self.traps),
        }

    def write(self, recipe):
        (self.folder / "recipe.toml").write_text(recipe)

    def scheduler(self, *more):
        return self.enter_context(dask_scheduler(self.port, *more, env=self.env))

    def worker(self, *more, **options):
        options = {"env": self.env, "cwd": self.traps.parent, **options}
        if options.get("prefix"):
            more += "--preload-nanny", "tests.cluster.nanny"
        return self.enter_context(
            dask_worker(self.port, "--preload", "tests.cluster.preload", *more, **options)
        )

    def start(self, *arguments, prefix=(), fresh=False):
        """The command line, not waited for. fresh: as for `dask_worker`."""
        place = {"cwd": self.folder, "env": self.env}
        if not (fresh or prefix):
            words = "semdist", *arguments
            return self.enter_context(Fork("tests.cluster.client:main", words, _CLIENT, **place))
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = *prefix, sys.executable, "-c", "from tests.cluster.client import main; main()"
        return self.enter_context(running(*command, *arguments, **place, **pipes))

    def start_build(self):
        return self.start("build", "recipe.toml", "--json", "--scheduler", self.address)

    def begun(self):
        return self.diary.read_text().splitlines()

    def processes(self):
        """Every live process that descends from a new interpreter with this rig's environment."""
        found = psutil.process_iter(["environ", "status"])
        return [
            process
            for process in found
            if (process.info["environ"] or {}).get("SEMDIST_TEST_DIARY") == str(self.diary)
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]


def midway(client, condition):
    """Wait for something that must come about while the client still runs."""
    wait_until(lambda: condition() or client.poll() is not None, 300)
    assert client.poll() is None, client.communicate()[1]


def result(client):
    """What a build printed with --json."""
    out, err = client.communicate(timeout=400)
    assert client.returncode == 0, err
    assert "Traceback" not in err, err
    return json.loads(out)


def refusal(client):
    """The one message of a command that failed."""
    _, err = client.communicate(timeout=200)
    assert client.returncode == 2, err
    assert "Traceback" not in err, err
    (message,) = (line for line in err.splitlines() if line.startswith("Error: "))
    return message
