"""Skip-gram plus `subword` against fastText's skip-gram, on 16M words and two cores.

    python -m benchmarks.subword [--dimensions 100] [--epochs 5] [--words 300000]

It needs the package `fasttext`, which is no dependency. Both get the same tokens and fastText's
default sizes: a window of 5, 5 negatives, subsampling at 1e-4, words seen 5 times, and n-grams of 3
to 6 characters. Each has its own default learning rate. semdist's time is its two stages on warm
workers, from token shards to stored vectors. fastText's is `train_unsupervised` on two threads,
which also counts the words, so semdist's includes that stage too. Exits 1 under 8 times as fast.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import semdist
from benchmarks.harness import DATA, build
from benchmarks.peers import timed, write_sentences
from benchmarks.sixteen import CORPUS
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.spaces.in_memory import space_in_memory

PAIRS, ANALOGIES = ["wordsim353", "simlex999", "men", "rw"], ["google-analogy", "msr-analogy"]
SPEED_UP = 8


def recipe(words, dimensions, epochs):
    return f"""{CORPUS}{f"max_words = {words}" if words else ""}
        [spaces]
        skipgram = {{ model = "skipgram", dimensions = {dimensions}, epochs = {epochs} }}
        words = {{ model = "subword", space = "skipgram" }}
        """


def scores(on_pairs, on_analogies):
    asked = (on_pairs, PAIRS), (on_analogies, ANALOGIES)
    table = pd.concat(semdist.evaluate(model, names, DATA / "eval") for model, names in asked)
    table = table.query("subset == 'all'").set_index("benchmark")
    return table["score"].map("{:.3f}".format) + table["coverage"].map(" ({:.0%})".format)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dimensions", type=int, default=100)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--words", type=int, help="Train on a sample, for a quick trial.")
    args = parser.parse_args()
    import fasttext

    with tempfile.TemporaryDirectory() as name:
        path, text = Path(name, "recipe.toml"), Path(name, "corpus.txt")
        with connect(ClusterOptions(workers=2)) as executor:
            # A worker compiles or loads the kernels once, as fastText is imported once.
            build(path, recipe(100_000, 8, 1), executor)
            built, seconds = build(path, recipe(args.words, args.dimensions, args.epochs), executor)
        stages = {n: seconds[n] for n in ("vocabulary", "spaces.skipgram", "spaces.words")}
        write_sentences(built, text)
        options = {"dim": args.dimensions, "epoch": args.epochs, "thread": 2, "verbose": 0}
        theirs, peer = timed(fasttext.train_unsupervised, str(text), model="skipgram", **options)

        def encode(words):
            return np.array([peer.get_word_vector(word.lower()) for word in words])

        ours, plain = built.space("words"), built.space("skipgram")
        table = {
            "skipgram": scores(plain, plain),
            "with subword": scores(ours, ours),
            "fastText": scores(encode, space_in_memory("fastText", ours.words, encode(ours.words))),
        }
    print(pd.DataFrame(table).to_string(), "\nCoverage is in brackets.")
    own = sum(stages.values())
    print(
        f"semdist {own:.1f} s {stages}; fastText {theirs:.1f} s: {theirs / own:.1f} times as fast"
    )
    return int(theirs / own < SPEED_UP)


if __name__ == "__main__":
    sys.exit(main())
