"""What a command starts before its flow. The parts start side by side."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module

from semdist.cluster import forks
from semdist.cluster.open_files import require_open_files
from semdist.cluster.options import ClusterOptions
from semdist.flows.server import prefect_server, start_early, stop_early


@contextmanager
def launched(options: ClusterOptions) -> Iterator[None]:
    from semdist.cluster.client import local_workers

    # Before the workers' parent starts, since it inherits the limit.
    require_open_files(local_workers(options))
    if start_early():
        # The server takes longest. On two cores, a third process would slow it from the start.
        import_module("prefect")
    if options.is_local:
        forks.prepare()
    with quiet_server():
        yield
    # It ends while the command prints its results.
    stop_early()


def quiet_server() -> AbstractContextManager[str]:
    # The run's log still reaches Prefect's server. Here, bars and one message replace it.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    return prefect_server()
