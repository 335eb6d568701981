"""The process of Prefect's temporary server, which ends when its standard input does."""

import gc
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

_STOP_SECONDS = 5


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
