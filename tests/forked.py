"""Commands in processes of their own, forked from one that has done the common imports."""

import atexit
import gc
import math
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from subprocess import CompletedProcess, TimeoutExpired
from tempfile import TemporaryDirectory
from types import ModuleType

import dask

from semdist.cluster import forks


def run(arguments, cwd, env, timeout):
    """semdist's command line. It imports Prefect itself, so `env` may hold any settings."""
    with TemporaryDirectory() as folder:
        streams = Path(folder, "out"), Path(folder, "err")
        context = multiprocessing.get_context(forks.prepare())
        call = "semdist.cli:main", ["semdist", *arguments], cwd, env, streams
        process = context.Process(target=_main, args=call)
        process.start()
        process.join(timeout)
        process.kill()
        return CompletedProcess(arguments, process.exitcode, *map(Path.read_text, streams))


def _main(function, argv, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = argv
    dask.config.refresh()
    pkgutil.resolve_name(function)()


class Fork:
    """As a `Popen` of a command that leads a process group. Leaving its context kills the group.

    function: the command's entry point, as "module:name".
    imports: what its parent imports beforehand, under the PREFECT_ variables of `env`. Prefect
    reads those only once, so commands share a parent only if they agree in them.
    """

    def __init__(self, function, argv, imports, cwd=".", env=os.environ):
        self._folder = TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("out", "err")]
        prefect = sorted(item for item in env.items() if item[0].startswith("PREFECT_"))
        self._ask = _parent(imports, tuple(prefect) if "semdist.flows.build" in imports else ())
        self.args, self.returncode = list(map(str, argv)), None
        call = function, self.args, os.path.abspath(cwd), dict(env), self._streams
        self.pid = self._ask(_fork, *call)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self._folder.cleanup()

    def poll(self):
        if self.returncode is None:
            ended, status = self._ask(os.waitpid, self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode

    def wait(self, timeout=math.inf):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise TimeoutExpired(self.args, timeout)
            time.sleep(0.03)
        return self.returncode

    def communicate(self, timeout=math.inf):
        self.wait(timeout)
        return [path.read_text() for path in self._streams]

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _parent(imports, settings):
    """Returns a function that calls a function in a process with these imports."""
    context = multiprocessing.get_context(forks.prepare())
    ours, theirs = context.Pipe()
    with theirs:
        context.Process(target=_serve, args=(theirs, imports, settings), daemon=True).start()

    def ask(*call):
        ours.send(call)
        return ours.recv()

    return ask


def _serve(connection, imports, settings):
    # Its forks start processes of their own, which need not import pytest as their main script.
    multiprocessing.current_process().daemon = False
    sys.modules["__main__"] = ModuleType("__main__")
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    # The command line sets this before it imports Prefect.
    os.environ.update(settings, PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
    gc.disable()
    for module in imports:
        import_module(module)
    gc.freeze()
    gc.enable()
    assert threading.active_count() == 1, "a fork would lack the other threads"
    with suppress(EOFError):
        while True:
            function, *arguments = connection.recv()
            connection.send(function(*arguments))


def _fork(*call):
    pid = os.fork()
    # In both, since either may get here first.
    os.setpgid(pid, pid)
    if pid:
        return pid
    status = 1
    try:
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _main(*call)
        status = 0
    except SystemExit as exit:
        status = exit.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        # What an interpreter does as it ends.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status if isinstance(status, int) else 1)
