"""Local workers that outlast a run, for the builds of a notebook or a script.

Their cluster lives in a process of its own, which ends when its parent does, however that dies. So
no worker imports the user's script again, and Dask's settings in the parent stay the user's.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from semdist.cluster import forks
from semdist.cluster.options import ClusterOptions
from semdist.errors import SemdistError
from semdist.registry import loaded_plugins

# Workers keep the environment that they started in, so a change to these needs new ones.
_SETTINGS = "AWS_", "AZURE_", "DASK_", "FSSPEC_", "GOOGLE_", "HF_", "NUMBA_", "SEMDIST_"


class WarmCluster:
    """The process of a local cluster. It starts at once, and nothing waits for it until needed."""

    def __init__(self, options: ClusterOptions) -> None:
        self._folder = os.getcwd()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, options.model_dump_json(by_alias=True)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # Interrupting some other cell must not end the workers.
            start_new_session=True,
        )
        atexit.register(self.process.wait)
        atexit.register(self.stop)
        # A fork that held the pipe open would keep the cluster alive.
        os.register_at_fork(after_in_child=self.stop)

    @cached_property
    def access(self) -> dict[str, Any]:
        """The keyword arguments with which `connect` reaches it."""
        assert self.process.stdout
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            self._log.seek(0)
            last = b"".join(self._log.read().strip().splitlines()[-1:]).decode(errors="replace")
            raise SemdistError(f"The local workers did not start: {last}") from None

    def is_usable(self) -> bool:
        """Dask cannot replace a worker once its working folder has been deleted."""
        return self.process.poll() is None and os.path.isdir(self._folder)

    def stop(self) -> None:
        """Tell it to end, without waiting."""
        assert self.process.stdin
        self.process.stdin.close()


_idle: dict[str, WarmCluster] = {}


@contextmanager
def warm_cluster(options: ClusterOptions) -> Iterator[WarmCluster]:
    """The last run's cluster if it fits, or else a new one.

    A run that fails or is interrupted ends it, since Dask cannot stop a task that has begun.
    """
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    key = repr([options.model_dump(), loaded_plugins(), settings])
    kept = _idle.pop(key) if key in _idle and _idle[key].is_usable() else None
    while _idle:
        _idle.popitem()[1].stop()
    cluster = kept or WarmCluster(options)
    try:
        yield cluster
    except BaseException:
        cluster.stop()
        raise
    _idle[key] = cluster


def _serve(options: ClusterOptions) -> None:
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a plug-in prints must not fill a pipe that nobody reads.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    forks.prepare()
    from semdist.cluster.client import access_to, connect

    with connect(options) as executor:
        with suppress(BrokenPipeError), answer:
            pickle.dump(access_to(executor.client), answer)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(ClusterOptions.model_validate_json(sys.argv[1]))
