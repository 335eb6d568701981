"""Memory with many short documents that have fields, and the cost of one new file among many.

    python -m benchmarks.documents [--documents 500000 5000000] [--files 20000]

Memory is the peak resident size, as Linux records it. The client's includes the Dask scheduler.
Exits 1 if it grows by over a quarter in a worker or the client, or if another file is read again.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.count_memory import peak
from benchmarks.harness import build
from semdist.builds.graph import build_graph
from semdist.builds.plan import plan
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.serial import SerialExecutor
from semdist.recipe import load_recipe

FILE_ROWS, WORDS = 100_000, pa.array([f"w{number}" for number in range(5000)])
CORPUS = '[corpus]\npaths = "corpus"\nlanguage = "en"\n'
RECIPE = f'{CORPUS}path_fields = "{{part}}.parquet"\nwhere = {{ year = {{ min = 1810 }} }}\n'


def texts(random, count, length):
    words = (WORDS.take(random.integers(len(WORDS), size=count)) for _ in range(length))
    return pc.binary_join_element_wise(*words, " ")


def many_documents(folder, counts):
    (folder / "corpus").mkdir()
    peaks = []
    for count in counts:
        for part in range(count // FILE_ROWS):
            random = np.random.default_rng(part)
            years, authors = random.integers(1800, 2000, FILE_ROWS), texts(random, FILE_ROWS, 1)
            rows = {"year": years, "author": authors, "text": texts(random, FILE_ROWS, 4)}
            pq.write_table(pa.table(rows), folder / f"corpus/{part}.parquet")
        with connect(ClusterOptions(workers=1, memory="1GB")) as executor:
            recipe = f'store = "store-{count}"\n{RECIPE}'
            built, seconds = build(folder / "recipe.toml", recipe, executor)
            worker, client = max(map(peak, executor._client.run(os.getpid).values())), peak()
        started = time.process_time()
        built.frequencies(["w1", "w2"], by="year")
        built.concordance("w1 w2", k=None, where={"year": {"max": 1900}})
        peaks.append((worker, client, peak()))
        print(
            f"{count:,} documents: worker {worker:.0f} MB, client {client:.0f} MB, and "
            f"{peak():.0f} MB after two queries of {time.process_time() - started:.1f} CPU "
            f"seconds; seconds: {seconds}"
        )
    return bool((np.array(peaks[-1]) > 1.25 * np.array(peaks[0])).any())


def many_files(folder, count):
    (folder / "corpus").mkdir()
    path, paragraphs = folder / "recipe.toml", texts(np.random.default_rng(0), count + 1, 120)
    for files in range(count), [count]:
        for number in files:
            (folder / f"corpus/{number}.txt").write_text(paragraphs[number].as_py())
        path.write_text(CORPUS)
        graph = build_graph(load_recipe(path))
        # As a command does, keep the files' hashes for the next one.
        graph.prepare()
        reason, started = plan(graph)[0].reason, time.process_time()
        build(path, CORPUS, SerialExecutor())
        print(f"{reason}: {time.process_time() - started:.1f} CPU seconds for the build")
    return not reason.startswith("1 of")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, nargs="*", default=[500_000, 5_000_000])
    parser.add_argument("--files", type=int, default=20_000)
    args, missed = parser.parse_args(), False
    for trial, size in (many_documents, args.documents), (many_files, args.files):
        with tempfile.TemporaryDirectory() as folder:
            missed |= bool(size) and trial(Path(folder), size)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
