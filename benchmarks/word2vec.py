"""Skip-gram and CBOW on 16M words: against gensim and pSGNScc, and by partitions.

    python -m benchmarks.word2vec gensim [--model cbow] [--dimensions 300] [--seeds 3]
    python -m benchmarks.word2vec psgnscc [--dimensions 300]
    python -m benchmarks.word2vec partitions [--seeds 3] [--few 1] [--many 32]

semdist's time is its whole training stage on warm workers, from token shards to stored vectors.
gensim's is its `train` call with `corpus_file=`, its fast path. pSGNScc (Rengasamy et al. 2017;
vasupsu/pWord2Vec) must be on PATH, built with MKL. Its time is its own figure for training, once
the text is in memory. A peer gets two threads and the same tokens, vocabulary and learning rate,
and runs once. Exits 1 if a target is missed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, build
from benchmarks.peers import timed, write_sentences
from benchmarks.sixteen import PATHS, compare_partitions
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions

SETTINGS = {"window": 5, "negative": 5, "sample": 1e-4, "epochs": 3}
BENCHMARKS = ["wordsim353", "simlex999", "google-analogy"]
SPEED_UPS = {
    ("gensim", "skipgram", 100): 11,
    ("gensim", "skipgram", 300): 10,
    ("gensim", "cbow", 100): 4,
}


def as_toml(table):
    return "".join(f"{key} = {value!r}\n" for key, value in table.items())


def train(folder, paths, executor, **table):
    """A build of one space, and its seconds."""
    scoring = f"[evaluation]\nbenchmarks = {BENCHMARKS}\ndata = '{DATA}/eval'\n"
    text = f"[corpus]\npaths = {paths}\n[spaces.s]\n{as_toml(table)}"
    built, seconds = build(folder / "r.toml", text + scoring * (table.get("epochs") != 1), executor)
    return built, seconds["spaces.s"]


@contextmanager
def warm(args, workers):
    """A function that builds a space in a new store, on workers that have loaded their kernels."""
    with (
        tempfile.TemporaryDirectory() as name,
        connect(ClusterOptions(workers=workers)) as executor,
    ):
        run = partial(train, Path(name), args.paths, executor)
        # A worker compiles or loads the kernels once, as gensim is imported once.
        run(model=args.model, dimensions=8, epochs=1, sample=1e-6)
        yield run, Path(name)


def table_of(args, **more):
    return {"model": args.model, "dimensions": args.dimensions, **SETTINGS, **more}


def show(label, runs):
    """Prints and returns the mean of the runs' seconds and scores."""
    rows = []
    for built, seconds in runs:
        scores = built.scores.query("subset == 'all'").set_index("benchmark")["score"]
        rows.append([seconds, *scores[BENCHMARKS]])
    for name, row in [*enumerate(rows * (len(rows) > 1)), ("mean", np.mean(rows, axis=0))]:
        name = label if name == "mean" else f"  seed {name}"
        print("{:16}{:7.1f}{:9.3f}{:8.3f}{:11.3f}".format(name, *row), flush=True)
    return np.mean(rows, axis=0)


def train_gensim(args, built, folder):
    """Train on corpus.txt, and write peer.bin. Returns the seconds."""
    from gensim.models import Word2Vec

    space, text = built.space("s"), folder / "corpus.txt"
    model = Word2Vec(
        sg=int(args.model == "skipgram"),
        vector_size=args.dimensions,
        alpha=space.artifact.settings["learning_rate"],
        workers=2,
        **SETTINGS,
    )
    model.build_vocab_from_freq(dict(zip(space.words, space.counts.tolist(), strict=True)))
    words = built.artifact("vocabulary").info["words"]
    seconds, _ = timed(model.train, corpus_file=str(text), total_words=words, epochs=model.epochs)
    model.wv.save_word2vec_format(folder / "peer.bin", binary=True)
    return seconds


def train_psgnscc(args, built, folder):
    """As `train_gensim`. The program takes only short paths, and writes its times to a file."""
    options = {
        "train": "corpus.txt",
        "output": "peer.bin",
        "binary": 1,
        "threads": 2,
        "size": args.dimensions,
        "iter": SETTINGS["epochs"],
        "alpha": built.space("s").artifact.settings["learning_rate"],
        "min-count": built.artifact("vocabulary").settings["min_count"],
        **{key: SETTINGS[key] for key in ("window", "negative", "sample")},
    }
    words = [word for key, value in options.items() for word in (f"-{key}", str(value))]
    subprocess.run(["pSGNScc", *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return float((folder / "pSGNScc_time").read_text().split()[1])


def against(train_peer, args):
    print(f"{'':16}seconds  WordSim  SimLex  analogies")
    with warm(args, 2) as (run, folder):
        runs = [run(**table_of(args, seed=seed)) for seed in range(args.seeds)]
        own = show("semdist", runs)
        write_sentences(runs[0][0], folder / "corpus.txt")
        seconds = train_peer(args, runs[0][0], folder)
        imported, _ = run(model="imported", path=str(folder / "peer.bin"))
        peer = show(args.case, [(imported, seconds)])
    speed_up, worst = peer[0] / own[0], min((own - peer)[1:])
    print(f"{speed_up:.1f} times as fast; the worst score differs by {worst:+.3f}")
    return (
        speed_up >= SPEED_UPS.get((args.case, args.model, args.dimensions), 1) and worst >= -0.015
    )


def by_partitions(args):
    recipe = f"[corpus]\npaths = {args.paths}\n[spaces.s]\n{as_toml(table_of(args))}"
    with tempfile.TemporaryDirectory() as name:
        few, many = compare_partitions(Path(name), recipe, args)
    print(f"The scores differ by at most {max(abs(many - few)[1:]):.3f}")
    return max(abs(many - few)[1:]) <= 0.02


def main():
    cases = {
        "gensim": partial(against, train_gensim),
        "psgnscc": partial(against, train_psgnscc),
        "partitions": by_partitions,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--model", choices=["skipgram", "cbow"], default="skipgram")
    parser.add_argument("--dimensions", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--few", type=int, default=1)
    parser.add_argument("--many", type=int, default=32)
    parser.add_argument("--paths", nargs="+", default=PATHS)
    args = parser.parse_args()
    if args.case == "psgnscc" and args.model != "skipgram":
        parser.error("pSGNScc trains only skip-gram.")
    if args.case == "psgnscc" and not shutil.which("pSGNScc"):
        print("pSGNScc is not on PATH, so it was not run.")
        return 0
    return int(not cases[args.case](args))


if __name__ == "__main__":
    sys.exit(main())
