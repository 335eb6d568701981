"""The sweep behind the `svd` settings in docs/results.md, on development data only.

    python -m benchmarks.count_defaults [--parts 2] [--store FOLDER] [--workers 2] [ROW ...]

Each row is 300 dimensions of PPMI. `mean` averages the four similarity sets and the two analogy
sets, and then those two figures. WordSim-353, SimLex-999 and the Google analogies play no part.
"""

import argparse
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.stats import spearmanr

from benchmarks.harness import DATA, build
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.evaluation.benchmark import DataFile, benchmark_named
from semdist.store import matrix
from semdist.store.folder import Folder

SIMILARITY, ANALOGY = ["men", "mturk771", "rw", "scws"], ["msr-analogy", "bats"]
EXPONENTS = 0.0, 0.25, 0.5
# window, distance, sample, smoothing, core
ROWS = [
    (5, "linear", 1e-4, 0.75, 30_000),
    (5, "linear", 1e-4, 0.75, None),
    (5, "linear", 1e-4, 1, 30_000),
    (5, "linear", 0, 0.75, 30_000),
    (5, "linear", 1e-5, 0.75, 30_000),
    (5, "flat", 0, 1, 30_000),
]


def read(name):
    benchmark = benchmark_named(name)
    paths = (DATA / "eval" / name / file for file in benchmark.files)
    items = benchmark.read([DataFile(str(path), path.read_bytes()) for path in paths])
    return benchmark, benchmark.development(items) if name == "men" else items


def score(benchmark, items, space):
    predictions = benchmark.predict(items, space, None)
    if "rating" not in items:
        return np.nanmean(predictions)
    return spearmanr(predictions, items["rating"], nan_policy="omit").statistic


def rescaled(space, exponent, folder):
    """The exponent only scales the dimensions, so one SVD serves all of them."""
    change = exponent - space.artifact.settings["exponent"]
    vectors = space.matrix[:] * np.array(space.info["singular_values"], np.float32) ** change
    folder = Folder(tempfile.mkdtemp(dir=folder), durable=False)
    layout = matrix.layout([matrix.write_part(folder, "0", vectors)], vectors.shape[1])
    return SimpleNamespace(lexicon=space.lexicon, matrix=matrix.Matrix(folder, **layout))


def recipe(store, parts, window, distance, sample, smoothing, core):
    paths = [str(DATA / "enwiki" / f"part-{part}.parquet") for part in range(parts)]
    return (
        f"store = '{store}'\n[corpus]\npaths = {paths}\n"
        f"[counts.c]\nwindow = {window}\ndistance = '{distance}'\nsample = {sample}\n"
        f"[spaces.s]\nmodel = 'svd'\ncounts = 'c'\nsmoothing = {smoothing}\n"
        + (f"core = {core}" if core else "")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=range(len(ROWS)))
    parser.add_argument("--parts", type=int, default=2, help="8M words each, up to 8.")
    parser.add_argument("--store", default="store")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    sets = [read(name) for name in SIMILARITY + ANALOGY]
    print("window distance sample smoothing core exponent", *SIMILARITY, *ANALOGY, "mean")
    with (
        tempfile.TemporaryDirectory() as folder,
        connect(ClusterOptions(workers=args.workers)) as executor,
    ):
        for row in args.rows:
            text = recipe(args.store, args.parts, *ROWS[row])
            space = build(Path(folder, "count-defaults.toml"), text, executor)[0].space("s")
            for exponent in EXPONENTS:
                scaled = rescaled(space, exponent, folder)
                scores = [score(*own, scaled) for own in sets]
                mean = np.mean([np.mean(part) for part in np.split(scores, [len(SIMILARITY)])])
                print(*ROWS[row], exponent, *(f"{s:.3f}" for s in (*scores, mean)), flush=True)


if __name__ == "__main__":
    main()
