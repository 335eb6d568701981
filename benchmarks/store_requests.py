"""The requests that each trainer makes of a real S3 server, with 16 partitions and with 64.

    python -m benchmarks.store_requests [--words 16000000]

It needs SeaweedFS's `weed`, and runs on two workers that share nothing, as two machines would.
It fails if 64 partitions take over four times the requests of 16. Each model trains for one epoch,
since further ones repeat its requests.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import s3fs

from benchmarks.harness import build
from benchmarks.sixteen import CORPUS
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.files.access import with_retries
from semdist.pipeline.executor import Call
from semdist.store.folder import Folder
from tests.servers import S3Server

MODELS = {
    "skipgram": "dimensions = 100\nnegative = 1\nepochs = 1",
    "glove": 'counts = "c"\ndimensions = 100\nepochs = 1',
    "lda": "iterations = 1",
}


def count_requests():
    """How many this process has made since the first call."""
    kind = s3fs.S3FileSystem
    if not hasattr(kind, "requests"):
        kind.requests, plain = 0, kind._call_s3

        async def counted(*arguments, **options):
            kind.requests += 1
            return await plain(*arguments, **options)

        kind._call_s3 = counted
    return kind.requests


def print_overheads(executor):
    folder, spans = Folder("s3://bucket/probe"), [("file", 0, 100)] * 1000
    folder.create("file", bytes(100))
    started = time.process_time()
    folder.read_ranges(spans)
    print(f"A ranged read takes {time.process_time() - started:.2f} ms of its process's CPU.")
    started, calls = time.process_time(), [Call(int, about="empty")] * 1000
    list(executor.completed(executor.submit_all("empty", calls)))
    print(f"An empty task takes {time.process_time() - started:.2f} ms in client and scheduler.")


def compare(recipe, executor, words):
    def total():
        return count_requests() + sum(executor.client.run(count_requests).values())

    text = f'store = "s3://bucket/store"\n{CORPUS}max_words = {words}\n[counts.c]\n'
    build(recipe, text, executor)
    requests = {}
    for (model, table), partitions in itertools.product(MODELS.items(), (16, 64)):
        before = total()
        space = f'[spaces.s]\nmodel = "{model}"\n{table}\npartitions = {partitions}'
        build(recipe, text + space, executor)
        requests[model, partitions] = total() - before
        print(f"{model:10}{partitions:4} partitions{requests[model, partitions]:8,}", flush=True)
    return all(requests[model, 64] <= 4 * requests[model, 16] for model in MODELS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=16_000_000)
    words = parser.parse_args().words
    with tempfile.TemporaryDirectory() as name, patch("semdist.cluster.client.MAX_THREADS", 1):
        server = S3Server(Path(name))
        os.environ.update(server.env, SEMDIST_CACHE=f"{name}/cache")
        try:
            server.start()
            with_retries("bucket", lambda: s3fs.S3FileSystem().mkdir("bucket"))
            with connect(ClusterOptions(workers=2)) as executor:
                is_met = compare(Path(name, "r.toml"), executor, words)
                print_overheads(executor)
        finally:
            server.stop()
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
