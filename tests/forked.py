"""The command line in a process of its own, forked from one that has done the common imports."""

import multiprocessing
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import TemporaryDirectory

from semdist.cluster import forks


def run(arguments, cwd, env, timeout):
    with TemporaryDirectory() as folder:
        streams = Path(folder, "out"), Path(folder, "err")
        context = multiprocessing.get_context(forks.prepare())
        process = context.Process(target=_main, args=(arguments, cwd, env, streams))
        process.start()
        process.join(timeout)
        process.kill()
        return CompletedProcess(arguments, process.exitcode, *map(Path.read_text, streams))


def _main(arguments, cwd, env, streams):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["semdist", *arguments]
    from semdist.cli import main

    main()
