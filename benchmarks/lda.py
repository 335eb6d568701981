"""LDA against tomotopy and WarpLDA, and its likelihood at several numbers of partitions.

    python -m benchmarks.lda peer [--topics 100] [--sweeps 100] [--words 8] [--modelled 20000]
    python -m benchmarks.lda warplda [--topics 100 1000 10000] [--sweeps 300] [--words 4]
    python -m benchmarks.lda partitions [--topics 100] [--sweeps 16] [--words 8] [--seeds 3]

`--words` is in millions of Wikipedia's. All keep alpha = 0.1 and beta = 0.01, and the likelihood is
log p(words, topics) for each token. semdist's time is its whole stage on two warm workers, from
token shards to stored vectors, mixtures and coherence. Exits 1 if a target is missed.

peer: tomotopy's time is its `train` call for as many sweeps, with two workers.
warplda: WarpLDA runs `--sweeps` iterations on two threads, from its own binary input to its model.
semdist then runs the fewest sweeps that reach its likelihood, which one function computes from the
counts that each has stored. It needs the programs of thu-ml/warplda on PATH, with `format` named
`warplda-format`.
partitions: 1, the default and 256, of which the last has one seed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import gammaln

from benchmarks.cores import corpus
from benchmarks.harness import build
from benchmarks.peers import shards_of, timed
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.serial import SerialExecutor
from semdist.store.words import read_words

ALPHA, BETA = 0.1, 0.01
CORES = 2
# From so many topics on, semdist should be so many times as fast as tomotopy.
TARGETS = {1000: 7, 100: 2.5, 1: 1}


def recipe(topics, sweeps, words=8, modelled=20_000):
    return (
        f'{corpus(1e6 * words)}[spaces.s]\nmodel = "lda"\ntopics = {topics}\n'
        f"iterations = {sweeps}\nmax_words = {modelled}\nalpha = {ALPHA}\nbeta = {BETA}\n"
    )


def train(folder, text, executor):
    """The build, the stage's seconds, and the likelihood after each sweep."""
    for made in "artifacts/lda", "builds":
        shutil.rmtree(folder / "store" / made, ignore_errors=True)
    built, seconds = build(folder / "r.toml", text, executor)
    return built, seconds["spaces.s"], -np.array(built.space("s").info["loss"]["values"])


def warm_up(folder, topics, executor):
    """A worker loads the kernels once, as a peer is imported once."""
    (folder / "warm").mkdir(exist_ok=True)
    train(folder / "warm", recipe(min(topics, 1025), 1, 0.05, 1025), executor)


def documents_of(built):
    """Each training document's modelled words."""
    words = np.array([*read_words(built.artifact("vocabulary").folder).to_pylist(), ""], object)
    is_modelled = pd.Index(words).isin(built.space("s").words)
    for shard in shards_of(built):
        ids, _, bounds = shard.tokens()
        for document in np.split(ids, bounds[1:-1]):
            yield words[document[is_modelled[document]]].tolist()


def peer(folder, args):
    import tomotopy

    warnings.filterwarnings("ignore", "The training result may differ")
    passed = True
    print("topics   semdist  likelihood   tomotopy  likelihood   ratio")
    for topics in args.topics:
        text = recipe(topics, args.sweeps, args.words, args.modelled)
        with connect(ClusterOptions(workers=CORES)) as executor:
            warm_up(folder, topics, executor)
            built, ours, likelihoods = train(folder, text, executor)
        print(f"{topics:6}{ours:8.1f} s{likelihoods[-1]:12.4f}", end="", flush=True)
        model = tomotopy.LDAModel(k=topics, alpha=ALPHA, eta=BETA, seed=0)
        model.optim_interval = 0
        for document in documents_of(built):
            model.add_doc(document)
        theirs, _ = timed(model.train, args.sweeps, workers=CORES)
        assert model.num_words == built.space("s").info["account"]["words.kept"]
        print(f"{theirs:9.1f} s{model.ll_per_word:12.4f}{theirs / ours:8.2f}", flush=True)
        target = next(ratio for least, ratio in TARGETS.items() if topics >= least)
        passed &= theirs / ours >= target and likelihoods[-1] >= model.ll_per_word
    return passed


def likelihood(documents, words):
    """From two tables of the non-zero counts: (document, topic, count) and (word, topic, count)."""

    def polya(groups, counts, prior, size):
        totals = np.bincount(groups, counts)
        gains = gammaln(counts + prior) - gammaln(prior)
        return gains.sum() - (gammaln(totals + size * prior) - gammaln(size * prior)).sum()

    topics, size = len(np.bincount(words[1])), len(np.unique(words[0]))
    total = polya(documents[0], documents[2], ALPHA, topics) + polya(*words[1:], BETA, size)
    return total / words[2].sum()


def stored_counts(space):
    """The tables for `likelihood`, recovered from the mixtures and the vectors."""
    lengths = space.document_words[:, None] + space.alpha.sum()
    masses = np.array(space.info["topic_tokens"]) + BETA * len(space.words)
    scaled = (
        ((i, x * lengths[i : i + len(x)] - ALPHA) for i, x in space.mixtures.blocks()),
        ((i, x * masses - BETA) for i, x in space.matrix.blocks()),
    )
    for blocks in scaled:
        cells = [(i + (at := np.nonzero(x > 0.5))[0], at[1], np.rint(x[at])) for i, x in blocks]
        yield [np.concatenate(column) for column in zip(*cells, strict=True)]


def assigned_counts(path):
    """The tables for `likelihood`, from WarpLDA's lines of a length and then word:topic pairs."""
    lines = [np.array(line.replace(":", " ").split()[1:], int) for line in path.open()]
    words, topics = np.concatenate(lines).reshape(-1, 2).T
    for rows in np.repeat(range(len(lines)), [len(line) // 2 for line in lines]), words:
        cells, counts = np.unique(rows << 16 | topics, return_counts=True)
        yield *np.divmod(cells, 1 << 16), counts


def warplda(folder, args):
    if not (shutil.which("warplda") and shutil.which("warplda-format")):
        print("Skipped: warplda and warplda-format are not on PATH.")
        return True

    def run(program, **options):
        command = [program, "-prefix=peer", *(f"-{key}={value}" for key, value in options.items())]
        environment = os.environ | {"OMP_NUM_THREADS": str(CORES)}
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)

    def ours(topics, sweeps):
        return train(folder, recipe(topics, sweeps, args.words, args.modelled), executor)

    passed = True
    print("topics   WarpLDA  likelihood    semdist  likelihood  sweeps   ratio")
    with connect(ClusterOptions(workers=CORES)) as executor:
        lines = (f"- - {' '.join(words)}\n" for words in documents_of(ours(2, 1)[0]) if words)
        (folder / "peer.txt").write_text("".join(lines), "utf-8")
        run("warplda-format")
        for topics in args.topics:
            options = {"k": topics, "alpha": ALPHA * topics, "beta": BETA, "niter": args.sweeps}
            theirs, _ = timed(run, "warplda", **options)
            goal = likelihood(*assigned_counts(folder / "peer.z.estimate"))
            warm_up(folder, topics, executor)
            sweeps = args.sweeps // 4 + 1
            while not (reached := np.flatnonzero(ours(topics, sweeps)[2] >= goal)).size:
                sweeps *= 2
                if sweeps > 4 * args.sweeps:
                    sys.exit(f"At {topics} topics, semdist does not reach {goal:.4f}.")
            built, seconds, _ = ours(topics, reached[0] + 1)
            own = likelihood(*stored_counts(built.space("s")))
            figures = f"{theirs:8.1f} s{goal:12.4f}{seconds:9.1f} s{own:12.4f}{reached[0] + 1:8}"
            print(f"{topics:6}{figures}{theirs / seconds:8.2f}", flush=True)
            passed &= seconds <= theirs
    return passed


def partitions(folder, args):
    text, means = recipe(args.topics[0], args.sweeps, args.words, args.modelled), []
    print("partitions  likelihood of each seed")
    for line, seeds in ("partitions = 1", args.seeds), ("", args.seeds), ("partitions = 256", 1):
        found = []
        for seed in range(seeds):
            built, _, likelihoods = train(folder, f"{text}seed = {seed}\n{line}", SerialExecutor())
            found.append(likelihoods[-1])
        means.append(np.mean(found))
        count, change = built.space("s").info["partitions"], 1 - means[-1] / means[0]
        print(f"{count:10}", *(f"{x:8.4f}" for x in found), f"({change:+.2%})", flush=True)
    return min(means) > 1.01 * means[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    cases = parser.add_subparsers(required=True)
    for case, topics, sweeps, words in (
        (peer, [100], 100, 8),
        (warplda, [100, 1000, 10_000], 300, 4),
        (partitions, [100], 16, 8),
    ):
        options = cases.add_parser(case.__name__)
        options.add_argument("--topics", type=int, nargs="+", default=topics)
        options.add_argument("--sweeps", type=int, default=sweeps)
        options.add_argument("--words", type=float, default=words)
        options.add_argument("--modelled", type=int, default=20_000)
        options.set_defaults(case=case)
    cases.choices["partitions"].add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        sys.exit(int(not args.case(Path(name), args)))
