"""Prefect's temporary server, in a process that ends when its parent does, however that dies.

Prefect's own launcher leaves the server running after a SIGKILL, and open to the machine's other
users.
"""

import atexit
import fcntl
import gc
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from importlib import import_module
from typing import Any

from semdist.errors import SemdistError

_START_SECONDS = 180
_STOP_SECONDS = 5
# What a run imports later anyway.
_MEANWHILE = "prefect.flow_engine", "prefect.task_engine", "fastapi", "semdist.flows.stages"
# One run needs no pages, blocks or automations.
_TEMPORARY = {
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
}


@contextmanager
def prefect_server(*, persistent: bool = False) -> Iterator[str]:
    """Use the server in the user's Prefect settings, or else start one. Yields where its pages are.

    persistent: whether a server started here also runs schedules and serves Prefect's pages.
    """
    # Reading the settings imports most of Prefect, and the server can do the same meanwhile.
    server = None if os.environ.get("PREFECT_API_URL") else _server(persistent)
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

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
    with temporary_settings({PREFECT_API_URL: server.url, PREFECT_API_AUTH_STRING: server.login}):
        yield f"{pages}, with the login in {server.write_login()}" if persistent else pages


_started: dict[bool, "_Server"] = {}


def _server(persistent: bool) -> "_Server":
    """One server does for all the runs of this process."""
    if persistent not in _started or _started[persistent].process.poll() is not None:
        _started[persistent] = _Server(persistent)
    return _started[persistent]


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
                [sys.executable, "-P", "-m", __name__, str(descriptor), str(persistent)],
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


def _serve(descriptor: int, persistent: bool) -> None:
    servers: list[Any] = []
    wanted = threading.Event()

    def end_with_parent() -> None:
        # The parent sends a newline for each use, and then the name of any login file.
        told = b""
        while part := os.read(sys.stdin.fileno(), 4096):
            told += part
            wanted.set()
        if login_file := told.lstrip(b"\n"):
            with suppress(OSError):
                os.remove(login_file)
        for server in servers:
            server.should_exit = True
            time.sleep(_STOP_SECONDS if server.started else 0)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    # Starting makes millions of long-lived objects, which the collector would walk over and over.
    gc.disable()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=not persistent)
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    wanted.wait()
    servers.append(uvicorn.Server(uvicorn.Config(app, access_log=False)))
    servers[0].run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2] == "True")
