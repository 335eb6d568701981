"""A Dask scheduler preload that writes each finished task's label, seconds and result size."""

import json
import os

from dask.utils import key_split
from distributed import SchedulerPlugin

VARIABLE = "SEMDIST_TASK_LOG"
JOINED = "a worker joined"


def _write(*row):
    with open(os.environ[VARIABLE], "a") as log:
        print(json.dumps(row), file=log)


class TaskLog(SchedulerPlugin):
    def add_worker(self, scheduler, worker):
        _write(JOINED, 0, 0)

    def transition(self, key, start, finish, *args, nbytes=0, startstops=(), **kwargs):
        if (start, finish) == ("processing", "memory"):
            seconds = sum(s["stop"] - s["start"] for s in startstops if s["action"] == "compute")
            _write(key_split(key), seconds, nbytes)


def dask_setup(scheduler):
    scheduler.add_plugin(TaskLog())
