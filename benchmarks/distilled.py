"""How much faster a distilled table encodes sentences than its teacher, in CPU time.

    semdist build flows/recipes/distilled.toml
    python -m benchmarks.distilled flows/recipes/store

Both tables encode the sentences of the STS benchmark's development set, from strings to an array,
after a first call that loads them. The teacher gets one thread, as the student does.
"""

import argparse
import time
from dataclasses import replace

import semdist
from benchmarks.harness import DATA
from semdist.neural.encoders.encoder import open_encoder


def rate(encode, texts, repeats):
    encode(texts[:10])
    started = time.process_time()
    for _ in range(repeats):
        encode(texts)
    return repeats * len(texts) / (time.process_time() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--recipe", default="distilled")
    options = parser.parse_args()
    build = semdist.open(options.store, recipe=options.recipe)
    lines = (DATA / "eval/stsbenchmark/sts-dev.csv").read_text(encoding="utf-8").split("\n")
    texts = [text for line in lines for text in line.split("\t")[5:7]]
    stored = build.artifact("spaces.distilled.encoder")
    # Opened as a task opens it. A query's threads would add the CPU time of their waiting.
    teacher = open_encoder(replace(stored, root=replace(stored.root, cached=False)))
    ours, theirs = (
        rate(build.composed("sentences").encode, texts, 20),
        rate(teacher.encode, texts, 1),
    )
    print(
        f"{len(texts):,} sentences. In a second of CPU time, the distilled table encodes "
        f"{ours:,.0f} and its teacher {theirs:,.0f}: {ours / theirs:,.0f} times as many."
    )


if __name__ == "__main__":
    main()
