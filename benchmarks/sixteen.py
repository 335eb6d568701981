"""What the benchmarks on 16M words share: the text, its scores, and few partitions against many."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, build
from semdist.pipeline.serial import SerialExecutor

PATHS = [str(DATA / "enwiki" / f"part-{part}.parquet") for part in (0, 1)]
CORPUS = f"[corpus]\npaths = {PATHS}\n"
BENCHMARKS = ["wordsim353", "simlex999", "men", "google-analogy"]
EVALUATION = f'[evaluation]\nbenchmarks = {BENCHMARKS}\ndata = "{DATA / "eval"}"\n'


def headlines(built, model):
    scores = built.scores[(built.scores["subset"] == "all") & (built.scores["model"] == model)]
    return scores.groupby("benchmark")["score"].first()[BENCHMARKS].to_numpy()


def compare_partitions(folder, recipe, args):
    """The mean loss and scores with few partitions and with many. `recipe` ends in [spaces.s]."""
    means = []
    print("partitions  seed       loss", *BENCHMARKS)
    for count in args.few, args.many:
        runs = []
        for seed in range(args.seeds):
            text = f"{recipe}partitions = {count}\nseed = {seed}\n{EVALUATION}"
            built, _ = build(folder / "r.toml", text, SerialExecutor())
            runs.append([built.space("s").info["loss"]["values"][-1], *headlines(built, "s")])
            print(f"{count:10}{seed:6}", *(f"{x:10.4f}" for x in runs[-1]), flush=True)
        means.append(np.mean(runs, axis=0))
        print(f"{count:10}  mean", *(f"{x:10.4f}" for x in means[-1]))
    return means


def run_case(description, cases, **options):
    """Call the case that the command line names, with a new folder and the integer options."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("case", choices=by_name)
    for name, default in options.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(int(not by_name[args.case](Path(folder), args)))
