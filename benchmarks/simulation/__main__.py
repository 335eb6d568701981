"""A simulation of training on 4 billion words, on a cluster that two cores can stand in for.

    python -m benchmarks.simulation [skipgram glove lda svd] [--workers 8 --threads 8]

The scheduler, the worker processes, and semdist's jobs, placement, threads and requests are real.
Kernels are sleeps of their measured length, and each request to the store takes 20 ms. Bytes are
counted as at full size, but take no time. Efficiency is the share of the cores' time in kernels.

If this machine's cores are all busy, they limit the result. `--stretch 4` then makes every sleep
four times as long. That hides the time in Python too, so a real run takes at least the CPU seconds
of the scheduler, with its client, and those of the busiest worker. Both are printed.
"""

import argparse
import logging
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from multiprocessing import forkserver
from unittest.mock import patch

import dask
from distributed import LocalCluster

from benchmarks.simulation import models, store
from semdist.cluster import forks
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.executor import Call
from semdist.pipeline.job import Job
from semdist.store.artifact import Spec
from semdist.store.store import Store

THREAD_BYTES = 2e9
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.memory.monitor-interval": "2s",
}


class NoProgress:
    begin = note = advance = lambda *_: None


@contextmanager
def cluster_of(workers, threads):
    def preload(modules, plain=forkserver.set_forkserver_preload):
        plain([*modules, "benchmarks.simulation.preload"])

    with patch.object(forkserver, "set_forkserver_preload", preload):
        method = forks.prepare()
    config = _QUIET | {"distributed.worker.multiprocessing-method": method}
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "security": True}
    with (
        dask.config.set(config),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            memory_limit=threads * THREAD_BYTES,
            silence_logs=logging.CRITICAL,
            **private,
        ) as cluster,
        connect(
            ClusterOptions(), address=cluster.scheduler_address, security=cluster.security
        ) as executor,
    ):
        executor.client.run(models.install)
        calls = [Call(int, worker=address) for address in executor.threads()]
        list(executor.completed(executor.submit_all("start", calls)))
        yield executor, cluster.scheduler


def simulate(executor, scheduler, model, args):
    """A row of figures."""

    def configure(**settings):
        found = executor.client.run(store.configure, **settings).values()
        return sum(found, store.configure(**settings))

    def cpu():
        return Counter(executor.client.run(time.process_time), scheduler=time.process_time())

    with tempfile.TemporaryDirectory() as folder:
        configure(stretch=0)
        spec = Spec(model, 1, {}, {})
        job = Job(model, Store.at(f"slow://{folder}"), spec, {}, executor, NoProgress())
        sizes, run = models.MODELS[model](job, args.partitions, args.rounds)
        configure(stretch=args.stretch, sizes=sizes)
        tasks, before, started = scheduler.n_tasks, cpu(), time.perf_counter()
        run()
        seconds = (time.perf_counter() - started) / args.stretch
        used, counts = cpu() - before, configure(stretch=0)
    return {
        "seconds": f"{seconds:.1f}",
        "efficiency": f"{counts['work'] / (seconds * args.workers * args.threads):.0%}",
        "tasks": f"{scheduler.n_tasks - tasks:,}",
        "requests": f"{counts['requests']:,}",
        "GB, store": f"{counts['stored'] / 1e9:,.0f}",
        "GB, workers": f"{counts['passed'] / 1e9:,.0f}",
        "scheduler CPU": f"{used.pop('scheduler'):.1f}",
        "worker CPU": f"{max(used.values()):.1f}",
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="*", default=[*models.MODELS])
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--partitions", type=int, help="By default, each model's at this size.")
    parser.add_argument("--rounds", type=int, help="For LDA sweeps, and for the SVD iterations.")
    parser.add_argument("--stretch", type=float, default=1.0)
    args = parser.parse_args()
    print(f"Simulation of {args.workers} workers of {args.threads} threads")
    with cluster_of(args.workers, args.threads) as (executor, scheduler):
        for number, model in enumerate(args.models):
            row = simulate(executor, scheduler, model, args)
            if not number:
                print(f"{'':10}", *(f"{name:>13}" for name in row))
            print(f"{model:10}", *(f"{value:>13}" for value in row.values()), flush=True)


if __name__ == "__main__":
    main()
