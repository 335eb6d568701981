"""Planted change: a `sliced` space against a gensim model for each slice, aligned by Procrustes.

    python -m benchmarks.change [--parts 8] [--seed 1] [--workers 2] [--no-gensim]

Wikipedia articles, 8M words a part, are dealt at random into three slices. In the last, each of 50
words takes over 5% to 100% of the uses of another word of like frequency. Both programs rank the
words by their change, and are scored by Spearman's correlation of that order with the shares.

gensim trains skip-gram on each slice with the shared space's settings. Its score is the best of
three usual measures, and so is chosen with the answers in view. semdist's time is the `sliced`
stage, given the shared space. The slices are then dealt again, so that no word has changed, to see
how many pass the floor. With one worker, the times are CPU seconds. Exits 1 under a correlation of
.8 or gensim's, over a fifth of gensim's time, or if more than 2% pass the floor.
"""

import argparse
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from functools import reduce
from operator import and_
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from gensim.models import Word2Vec
from scipy.linalg import orthogonal_procrustes
from scipy.stats import spearmanr

from benchmarks.harness import DATA, build
from benchmarks.peers import sentences_of
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.serial import SerialExecutor
from semdist.vectors.rows import unit

PLANTED, SLICES = 50, 3
# The planted words' ranks by frequency. The rarest has about 40 uses a slice in one part.
RANKS = 200, 6000
SKIPGRAM = {"window": 5, "negative": 5, "sample": 1e-4, "epochs": 5}


def count_words(texts):
    return Counter(word for text in texts for word in re.findall(r"\w+", text.lower()))


def plant(path, parts, seed):
    """Write the corpus. Returns each planted word's share."""
    random = np.random.default_rng(seed)
    table = pd.concat(map(pd.read_parquet, sorted((DATA / "enwiki").glob("*.parquet"))[:parts]))
    table["period"], table["shuffled"] = random.integers(SLICES, size=(2, len(table)))
    last = (table["period"] == SLICES - 1).to_numpy()
    counts = [count_words(texts) for _, texts in table.groupby("period")["text"]]
    # By their lowest count, since a word that only one slice has cannot be seen to change.
    words = [w for w, _ in reduce(and_, counts).most_common() if w.isalpha() and len(w) > 2]
    ranks = np.geomspace(*RANKS, PLANTED).astype(int) + random.integers(5, size=PLANTED)
    shares = random.permutation(np.linspace(0.05, 1, PLANTED))
    takers = {words[rank + 1]: (words[rank], s) for rank, s in zip(ranks, shares, strict=True)}

    def take(use):
        taker, share = takers.get(use[0].lower(), (None, 0))
        return taker if share and random.random() < share else use[0]

    table.loc[last, "text"] = [re.sub(r"\w+", take, text) for text in table["text"][last]]
    table.to_parquet(path, index=False)
    return pd.Series(dict(takers.values()))


def recipe(dimensions, by=None):
    settings = ", ".join(f"{key} = {value}" for key, value in SKIPGRAM.items())
    return f"""[corpus]
        paths = ["corpus.parquet"]
        [spaces]
        shared = {{ model = "skipgram", dimensions = {dimensions}, {settings} }}
        {f'eras = {{ model = "sliced", space = "shared", by = "{by}" }}' if by else ""}
        """


def write_slices(built, folder):
    """Each slice's tokens as a file, with a sentence on each line."""
    documents, paths = built.training_documents(), [folder / f"{n}.txt" for n in range(SLICES)]
    for shard, table in zip(documents.shards, documents.tables(["period"]), strict=True):
        periods = np.repeat(table[0].to_numpy(), shard.documents(["sentences"])[0].to_numpy())
        lines = pc.binary_join(sentences_of(shard), " ")
        for period, path in enumerate(paths):
            with path.open("a", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in lines.filter(periods == period).to_pylist())
    return paths


def gensim_distances(paths, dimensions, workers):
    """Cosine distances between the slices, for the words that all have, by three measures."""
    options = {"sg": 1, "vector_size": dimensions, "workers": workers, **SKIPGRAM}
    models = [Word2Vec(corpus_file=str(path), **options).wv for path in paths]
    words = [word for word in models[0].index_to_key if all(word in model for model in models)]
    a, b, c = (unit(model[words]) for model in models)
    b, c = (x @ orthogonal_procrustes(x[:10_000], a[:10_000])[0] for x in (b, c))
    ab, ac, bc = (1 - (x * y).sum(axis=1) for x, y in ((a, b), (a, c), (b, c)))
    measures = {"first to last": ac, "largest": np.max([ab, ac, bc], 0), "mean": (ab + ac + bc) / 3}
    return pd.DataFrame(measures, words)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"parts": 8, "seed": 1, "dimensions": 100, "workers": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-gensim", action="store_true", help="It takes most of the time.")
    args = parser.parse_args()
    alone = args.workers == 1
    clock = time.process_time if alone else time.perf_counter
    workers = (
        nullcontext(SerialExecutor()) if alone else connect(ClusterOptions(workers=args.workers))
    )

    with tempfile.TemporaryDirectory() as name, workers as executor:
        folder = Path(name)
        shares = plant(folder / "corpus.parquet", args.parts, args.seed)
        built, _ = build(folder / "recipe.toml", recipe(args.dimensions, "shuffled"), executor)
        null = built.space("eras").changes().dropna(subset="distance")
        started = clock()
        built, _ = build(folder / "recipe.toml", recipe(args.dimensions, "period"), executor)
        ours, own = built.space("eras").changes(), clock() - started
        ranks = pd.Series(ours.index, ours["word"])[shares.index]
        score, passed = spearmanr(-ranks, shares).statistic, null["moved"].mean()
        print(f"semdist: Spearman {score:.3f}, {(ranks < 100).sum()} in the top 100, {own:.1f} s")
        print(f"Past the floor: {ours['moved'][ranks].sum()} of {len(shares)} planted words")
        print(f"With shuffled labels: {passed:.2%} of {len(null):,} words", flush=True)
        failed = score < 0.8 or passed > 0.02
        if args.no_gensim:
            return int(failed)
        paths = write_slices(built, folder)
        started = clock()
        theirs, peer = gensim_distances(paths, args.dimensions, args.workers), clock() - started

    scores = theirs.reindex(shares.index).corrwith(shares, method="spearman")
    found = theirs.nlargest(100, best := scores.idxmax()).index.isin(shares.index).sum()
    print(f"gensim: Spearman {scores[best]:.3f} ({best}), {found} in the top 100, {peer:.1f} s")
    print(f"semdist is {peer / own:.1f} times as fast")
    return int(failed or score < scores[best] or own > peer / 5)


if __name__ == "__main__":
    sys.exit(main())
