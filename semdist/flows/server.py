"""Prefect's temporary server, in a process that ends when its parent does, however that dies.

Prefect's own launcher leaves the server running after a SIGKILL, and open to the machine's other
users.
"""

import atexit
import fcntl
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from importlib import import_module

from semdist.errors import SemdistError

_START_SECONDS = 180
_PROCESS = "semdist.flows.server_process"
# What a run imports later anyway.
_MEANWHILE = "prefect.flow_engine", "prefect.task_engine", "fastapi", "semdist.flows.stages"
# One run needs no pages, blocks or automations.
_TEMPORARY = {
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    # Checking a library's types at run time takes a tenth of a second to set up.
    "PY_KEY_VALUE_DISABLE_BEARTYPE": "true",
}


@contextmanager
def prefect_server(*, persistent: bool = False) -> Iterator[str]:
    """Use the server in the user's Prefect settings, or else start one. Yields where its pages are.

    persistent: whether a server started here also runs schedules and serves Prefect's pages.
    """
    # Reading the settings imports most of Prefect, and the server can do the same meanwhile.
    server = start_early(persistent)
    from prefect.settings import (
        PREFECT_API_AUTH_STRING,
        PREFECT_API_URL,
        PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED,
        temporary_settings,
    )

    url = PREFECT_API_URL.value()
    if url or not server:
        if server:
            server.process.kill()
        _require_answer(url)
        yield _without_login(url).removesuffix("/api")
        return
    with _turn_to_start():
        server.open()
    pages = server.url.removesuffix("/api")
    with temporary_settings(
        {
            PREFECT_API_URL: server.url,
            PREFECT_API_AUTH_STRING: server.login,
            PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        }
    ):
        yield f"{pages}, with the login in {server.write_login()}" if persistent else pages


_started: dict[bool, "_Server"] = {}


def start_early(persistent: bool = False) -> "_Server | None":
    """Start the process that `prefect_server` may need, and do not wait for it.

    It serves every run of this process until `stop_early`.
    """
    if os.environ.get("PREFECT_API_URL"):
        return None
    if persistent not in _started or _started[persistent].process.poll() is not None:
        _started[persistent] = _Server(persistent)
    return _started[persistent]


def stop_early() -> None:
    """Tell the temporary server to end, and do not wait for it. A later run starts another."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    if server := _started.pop(False, None):
        # These threads still hold the last of a run's records.
        EventsWorker.drain_all()
        APILogWorker.drain_all()
        assert server.process.stdin
        server.process.stdin.close()


@contextmanager
def _turn_to_start() -> Iterator[None]:
    """Servers that make or migrate one database at the same time fail."""
    from prefect.settings import PREFECT_HOME

    with ExitStack() as stack:
        # Some clusters' file systems have no locks.
        with suppress(OSError):
            lock = stack.enter_context((PREFECT_HOME.value() / "semdist.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _without_login(url: str) -> str:
    return re.sub(r"://.*@", "://", url)


def _require_answer(url: str) -> None:
    from prefect import get_client
    from prefect.exceptions import PrefectHTTPStatusError

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise SemdistError(
                f"The Prefect server at {_without_login(url)} does not answer "
                f"({type(error).__name__}). Start it, or unset PREFECT_API_URL."
            )
        # The health check asks for no login.
        try:
            client.hello()
        except PrefectHTTPStatusError as refusal:
            if refusal.response.status_code == HTTPStatus.UNAUTHORIZED:
                raise SemdistError(
                    f"The Prefect server at {_without_login(url)} refuses this client. Set "
                    "PREFECT_API_AUTH_STRING to its login, or unset PREFECT_API_URL."
                ) from None


class _Server:
    """A server process, which starts importing at once, and uses no database until `open`."""

    def __init__(self, persistent: bool) -> None:
        self.login = f"semdist:{secrets.token_hex(16)}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port, descriptor = listener.getsockname()[1], listener.fileno()
            self.url = f"http://127.0.0.1:{self._port}/api"
            settings = {"PREFECT_API_URL": self.url, "PREFECT_SERVER_API_AUTH_STRING": self.login}
            # Prefect's services call its API too.
            settings |= {"PREFECT_API_AUTH_STRING": self.login}
            settings |= {"PREFECT_UI_ENABLED": "true"} if persistent else _TEMPORARY
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", _PROCESS, str(descriptor), str(persistent)],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[descriptor],
                env={**os.environ, **settings},
                # Ctrl-C must not end it before it has recorded the end of the run.
                start_new_session=True,
            )
        # Prefect sends its last logs when threads are joined, which comes before this.
        assert self.process.stdin
        atexit.register(self.process.wait)
        atexit.register(self.process.stdin.close)
        # A fork that held the pipe open would keep the server alive.
        os.register_at_fork(after_in_child=self.process.stdin.close)

    def open(self) -> None:
        """Returns when it answers."""
        assert self.process.stdin
        probe = HTTPConnection("127.0.0.1", self._port, timeout=_START_SECONDS)
        try:
            os.write(self.process.stdin.fileno(), b"\n")
            probe.request("GET", "/api/health")
            for module in _MEANWHILE:
                import_module(module)
            probe.getresponse()
        except OSError:
            self._log.seek(0)
            last = b"".join(self._log.read().strip().splitlines()[-1:]).decode(errors="replace")
            raise SemdistError(
                f"Prefect's temporary server did not start: {last} Set PREFECT_HOME to a fresh "
                "folder, or PREFECT_API_URL to a running server."
            ) from None
        finally:
            probe.close()

    def write_login(self) -> str:
        """Names a file that only this user reads. The server removes it, as it outlives a kill."""
        assert self.process.stdin
        descriptor, path = tempfile.mkstemp(prefix="semdist-login-")
        os.write(self.process.stdin.fileno(), os.fsencode(path))
        with open(descriptor, "w") as file:
            print(self.login, file=file)
        return path
