"""Loaded into `dask worker`: small parts, a diary of what runs, and deaths on cue.

SEMDIST_TEST_DIARY names a file that gets the receipt of each task or round that is begun.
SEMDIST_TEST_TRAPS names a folder. A file in it holds part of a task's description, and kills the
worker in the middle of such a task: once, or every time if its name ends in ".always". If it
ends in ".midway", the worker dies between two tiles, with part of a round trained and none saved.
"""

import os
import pickle
import signal
from itertools import chain
from pathlib import Path
from threading import get_ident

from semdist.cluster import gangs, worker
from semdist.pipeline import job
from semdist.pipeline.rotation import sweeps
from semdist.store.folder import Folder
from tests.support import shrink


def dask_setup(_):
    shrink()
    if diary := os.environ.get("SEMDIST_TEST_DIARY"):
        _keep_diary(diary)
    if traps := os.environ.get("SEMDIST_TEST_TRAPS"):
        _set_traps(Path(traps))


def _keep_diary(path):
    def note(scratch, receipt):
        with open(path, "a") as file:
            file.write(f"{scratch.url}/receipts/{receipt}\n")

    def run(code, plugins, pickled):
        function = pickle.loads(pickled).function
        if isinstance(function, job._Work):
            note(function.scratch, function.receipt)
        elif isinstance(function, gangs.Member):
            trainer, round, _ = function.function.args
            note(trainer.scratch, f"round-{round}.json")
        return plain(code, plugins, pickled)

    plain, worker.run = worker.run, run


def _set_traps(traps):
    # The traps of each running task. One that waits for the store may let another begin.
    armed, probes = {}, set()

    def spring(midway=False):
        for trap in chain(*armed.values()):
            if (trap.suffix == ".midway") == midway:
                if trap.suffix != ".always":
                    trap.unlink(missing_ok=True)
                os.kill(os.getpid(), signal.SIGKILL)

    def take(squares, step, i):
        if step >= 2:
            spring(midway=True)
        return take_records(squares, step, i)

    def create(folder, *args):
        """Die just after the task's first file, which leaves it half done."""
        created = write(folder, *args)
        # A new worker probes the store before the task begins.
        if folder.url not in probes:
            spring()
        return created

    def run(code, plugins, pickled):
        envelope = pickle.loads(pickled)
        if probe := envelope.needs.probe:
            probes.add(probe.url)
        armed[get_ident()] = [trap for trap in traps.iterdir() if _text(trap) in envelope.about]
        try:
            result = plain(code, plugins, pickled)
            spring()
            return result
        finally:
            del armed[get_ident()]

    plain, worker.run = worker.run, run
    write, Folder.create = Folder.create, create
    take_records, sweeps._Squares.take = sweeps._Squares.take, take


def _text(trap):
    try:
        return trap.read_text()
    except FileNotFoundError:
        return "sprung by another worker"
