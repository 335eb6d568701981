"""Counts and their SVD, on 8M and then 65M words, with 1 GB for each worker.

    python -m benchmarks.count_memory [--store FOLDER]

Memory is the peak resident size, as Linux records it. The client's includes the Dask scheduler.
Exits 1 if a worker dies, the client grows by over a tenth, or a score at 65M words is missed.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, build
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions

TARGETS = {"wordsim353": 0.71, "simlex999": 0.32, "google-analogy": 0.52}


def peak(pid="self"):
    """In MB."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def svd_recipe(corpus, store):
    return f"""store = '{store}'
        corpus.paths = ['{corpus}']
        counts.window5 = {{ window = 5, distance = "linear", sample = 1e-4 }}
        [spaces.svd]
        model = "svd"
        counts = "window5"
        weighting = "ppmi"
        smoothing = 0.75
        dimensions = 300
        core = 30_000
        """


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default="store", help="It must not hold these counts yet.")
    args = parser.parse_args()
    corpora = {"8m": DATA / "enwiki/part-0.parquet", "65m": DATA / "enwiki"}
    options, clients = ClusterOptions(workers=2, memory="1GB"), []
    with tempfile.TemporaryDirectory() as folder, connect(options) as executor:
        workers = executor._client.run(os.getpid)
        for size, corpus in corpora.items():
            path = Path(folder, f"svd-{size}.toml")
            text = svd_recipe(corpus, args.store)
            _, seconds = build(path, text, executor)
            clients.append(peak())
            if executor._client.run(os.getpid) != workers:
                return "A worker was restarted."
            most = max(map(peak, workers.values()))
            print(f"{size}: client {clients[-1]:.0f} MB, worker {most:.0f} MB; seconds: {seconds}")
        text += f"[evaluation]\nbenchmarks = {list(TARGETS)}\ndata = '{DATA / 'eval'}'"
        scores = build(path, text, executor)[0].scores.query("subset == 'all'")
    print(scores[["benchmark", "score", "low", "high", "coverage"]].to_string(index=False))
    missed = (scores["score"] < scores["benchmark"].map(TARGETS)).any()
    return int(missed or clients[1] > 1.1 * clients[0])


if __name__ == "__main__":
    sys.exit(main())
