"""LDA on 16M words: against tomotopy, on one worker and two, and in 1 partition and 32.

    python -m benchmarks.lda peer [--topics 100] [--sweeps 50]
    python -m benchmarks.lda partitions [--topics 100] [--sweeps 50] [--seeds 3]

semdist's time is its whole stage on warm workers, from token shards to stored vectors, mixtures
and coherence. tomotopy's is its `train` call on the same documents, with two workers. Both keep
alpha = 0.1 and beta = 0.01, and report log p(words, topics) for each token. Exits 1 if a target
is missed.
"""

import shutil

import numpy as np

import semdist
from benchmarks.harness import build
from benchmarks.peers import timed
from benchmarks.sixteen import CORPUS, PATHS, compare_partitions, run_case
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions

ALPHA, BETA = 0.1, 0.01


def recipe(topics, sweeps):
    return f'{CORPUS}[spaces.s]\nmodel = "lda"\ntopics = {topics}\niterations = {sweeps}\n'


def ours(folder, args, workers):
    text = recipe(args.topics, args.sweeps) + f"alpha = {ALPHA}\nbeta = {BETA}"
    shutil.rmtree(folder / "store/artifacts/lda", ignore_errors=True)
    with connect(ClusterOptions(workers=workers)) as executor:
        # A worker loads the kernels once, as tomotopy is imported once.
        build(folder / "r.toml", recipe(2, 1), executor)
        built, seconds = build(folder / "r.toml", text, executor)
    space = built.space("s")
    return space, seconds["spaces.s"], -space.info["loss"]["values"][-1]


def tomotopys(args, space):
    import tomotopy

    model, known = tomotopy.LDAModel(k=args.topics, alpha=ALPHA, eta=BETA, seed=0), set(space.words)
    model.optim_interval = 0
    for document in semdist.read_corpus(PATHS):
        model.add_doc([word for words in document.sentences for word in words if word in known])
    seconds, _ = timed(model.train, args.sweeps, workers=2)
    assert model.num_words == space.info["account"]["words.kept"]
    return seconds, model.ll_per_word


def peer(folder, args):
    _, alone, _ = ours(folder, args, 1)
    space, seconds, likelihood = ours(folder, args, 2)
    print(f"{'':24}seconds  likelihood")
    print(f"{'semdist, one worker':24}{alone:7.1f}{likelihood:12.4f}")
    print(f"{'semdist, two workers':24}{seconds:7.1f}{likelihood:12.4f}", flush=True)
    theirs, their_likelihood = tomotopys(args, space)
    print(f"{'tomotopy, two workers':24}{theirs:7.1f}{their_likelihood:12.4f}")
    gain = 1 - likelihood / their_likelihood
    print(f"{theirs / seconds:.2f} times tomotopy's speed; the likelihood differs by {gain:+.2%}")
    print(f"two workers are {alone / seconds:.2f} times as fast as one")
    floor = 4 if args.topics >= 1000 else 1.2
    return theirs / seconds >= floor and gain > -0.005 and alone / seconds >= 1.7


def partitions(folder, args):
    one, many = compare_partitions(folder, recipe(args.topics, args.sweeps), args.seeds)
    return abs(many[0] / one[0] - 1) < 0.01 and np.abs(many - one)[1:].max() < 0.02


if __name__ == "__main__":
    run_case(__doc__, [peer, partitions], topics=100, sweeps=50, seeds=3)
