"""GloVe on 16M words: against Stanford's, on one worker and two, and in 1 partition and 32.

    python -m benchmarks.glove peer [--epochs 10]
    python -m benchmarks.glove partitions [--epochs 10] [--seeds 3] [--few 1] [--many 32]

Both fit the same counts (window 5, harmonic weights) in 100 dimensions, with x_max = 10 and their
own default rates, and are scored by semdist on their summed vectors. semdist's time is its whole
training stage on warm workers. Stanford's is its `glove` program, which must be on PATH, with two
threads, on cells that are already shuffled. Exits 1 if a target is missed.
"""

import shutil
import subprocess

import numpy as np

from benchmarks.harness import build
from benchmarks.peers import timed
from benchmarks.sixteen import (
    BENCHMARKS,
    CORPUS,
    EVALUATION,
    compare_partitions,
    headlines,
    run_case,
)
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.serial import SerialExecutor

COUNTS = '[counts.c]\nwindow = 5\ndistance = "harmonic"\n'
DIMENSIONS, X_MAX = 100, 10


def recipe(epochs, dimensions=DIMENSIONS):
    return (
        f'{CORPUS}{COUNTS}[spaces.s]\nmodel = "glove"\ncounts = "c"\ndimensions = {dimensions}\n'
        f"epochs = {epochs}\nx_max = {X_MAX}\n"
    )


def ours(folder, epochs, workers):
    shutil.rmtree(folder / "store/artifacts/glove", ignore_errors=True)
    with connect(ClusterOptions(workers=workers)) as executor:
        # A worker loads the kernels once.
        build(folder / "r.toml", recipe(1, dimensions=1) + 'vectors = "input"', executor)
        built, seconds = build(folder / "r.toml", recipe(epochs), executor)
    return built, seconds["spaces.s.trained"] + seconds["spaces.s"]


def stanfords(folder, epochs, counts):
    """Its seconds and last loss. Leaves its summed vectors in `stanford.bin`."""
    matrix = counts.matrix.tocoo()
    order = np.random.default_rng(0).permutation(matrix.nnz)
    cells = np.rec.fromarrays([matrix.row + 1, matrix.col + 1, matrix.data], "<i4,<i4,<f8")
    cells.take(order).tofile(folder / "cells")
    (folder / "words").write_text("".join(f"{word} 1\n" for word in counts.words), "utf-8")
    options = (
        f"-input-file cells -vocab-file words -save-file out -binary 1 -threads 2 -iter {epochs} "
        f"-vector-size {DIMENSIONS} -x-max {X_MAX} -seed 1"
    )
    command = ["glove", *options.split()]
    seconds, done = timed(
        subprocess.run, command, cwd=folder, check=True, capture_output=True, text=True
    )
    vectors = np.fromfile(folder / "out.bin").reshape(2, len(counts.words), -1).sum(axis=0)
    with (folder / "stanford.bin").open("wb") as file:
        file.write(f"{len(vectors)} {DIMENSIONS}\n".encode())
        for word, vector in zip(counts.words, vectors[:, :-1].astype("<f4"), strict=True):
            file.write(word.encode() + b" " + vector.tobytes() + b"\n")
    return seconds, float(done.stderr.rpartition("cost:")[2].split()[0])


def peer(folder, args):
    _, alone = ours(folder, args.epochs, 1)
    built, seconds = ours(folder, args.epochs, 2)
    print(f"one worker {alone:.1f} s, two {seconds:.1f} s: {alone / seconds:.2f} times", flush=True)
    if not shutil.which("glove"):
        print("Stanford's `glove` is not on PATH, so there is nothing to compare with.")
        return False
    theirs, their_loss = stanfords(folder, args.epochs, built.counts("c"))
    imported = '[spaces.stanford]\nmodel = "imported"\npath = "stanford.bin"\n'
    built, _ = build(
        folder / "r.toml", recipe(args.epochs) + imported + EVALUATION, SerialExecutor()
    )
    loss = built.space("s").info["loss"]["values"][-1]
    scores, their_scores = headlines(built, "s"), headlines(built, "stanford")
    print(f"{'':10}seconds      loss", *BENCHMARKS)
    print(f"{'semdist':10}{seconds:7.1f}", *(f"{x:9.4f}" for x in (loss, *scores)))
    print(f"{'Stanford':10}{theirs:7.1f}", *(f"{x:9.4f}" for x in (their_loss, *their_scores)))
    worst = (scores - their_scores).min()
    print(f"{theirs / seconds:.1f} times as fast; the worst score differs by {worst:+.3f}")
    return theirs / seconds >= 2 and worst >= -0.015 and alone / seconds >= 1.7


def partitions(folder, args):
    few, many = compare_partitions(folder, recipe(args.epochs), args)
    return np.abs(many - few)[1:].max() < 0.02


if __name__ == "__main__":
    run_case(__doc__, [peer, partitions], epochs=10, seeds=3, few=1, many=32)
