"""The recipe that `semdist init` writes, on 8M and then 65M words, with 1 GB for each worker.

    python -m benchmarks.count_memory [--store FOLDER]

Memory is the peak resident size, as Linux records it. The client's includes the Dask scheduler.
Exits 1 if a worker dies, the client grows by over a tenth, or a score at 65M words is missed.
"""

import argparse
import os
import re
import subprocess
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


def initial_recipe(corpus, path, store):
    subprocess.run([sys.executable, "-m", "semdist", "init", corpus, "-o", path], check=True)
    return path.read_text().replace('store = "store"', f"store = '{store}'")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default="store", help="It must not hold these counts yet.")
    args = parser.parse_args()
    corpora = {"8m": DATA / "enwiki/part-0.parquet", "65m": DATA / "enwiki"}
    options, clients = ClusterOptions(workers=2, memory="1GB"), []
    with tempfile.TemporaryDirectory() as folder, connect(options) as executor:
        workers = executor._client.run(os.getpid)
        for size, corpus in corpora.items():
            path = Path(folder, f"init-{size}.toml")
            text = initial_recipe(corpus, path, args.store)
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
