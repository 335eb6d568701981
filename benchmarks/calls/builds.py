"""A build's own calls: its scores, its text, and what changed since another."""

import shutil
from itertools import product

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from gensim.utils import simple_preprocess

import semdist
from benchmarks.calls.case import Race, case, cases_on
from benchmarks.harness import DATA

SPEECHES = DATA / "speeches" / "sotu.parquet"
WORDS = ["war", "peace", "liberty", "railroad"]

cases_on(
    lambda build: build,
    {
        "Build.names, Build.space, Build.composed, Build.counts: every table": lambda build: [
            *map(build.space, build.names("spaces")),
            *map(build.composed, build.names("composed")),
            *map(build.counts, build.names("counts")),
        ],
        "Build.provenance, Build.artifact, Build.inputs": lambda build: build.provenance,
        "Build.scores": lambda build: build.scores,
        "Build.score_history": lambda build: build.score_history(),
        "Build.predictions": lambda build: build.predictions("svd", "wordsim353"),
        "Build.compare_models": lambda build: build.compare_models("svd", "skipgram"),
        "Build.previous": lambda build: build.previous(),
        "Build.documents": lambda build: build.documents,
        "Build.concordance: 20 uses": lambda build: build.concordance("war"),
        "Build.concordance: every use": lambda build: build.concordance("war", None),
        "Build.concordance: a rare phrase": lambda build: build.concordance("lunar module"),
        "Build.concordance: where": lambda build: build.concordance(
            "war", where={"words": {"min": 5000}}
        ),
        "Build.frequencies: words": lambda build: build.frequencies(WORDS),
        "Build.frequencies: a phrase": lambda build: build.frequencies("civil war"),
        "Build.frequencies: by a field": lambda build: build.frequencies(WORDS, by="file"),
    },
)
cases_on(
    lambda build: (build, build.previous() or build),
    {
        "Build.compare, Comparison.scores": lambda pair: pair[0].compare(pair[1]).scores,
        "Comparison.gained": lambda pair: pair[0].compare(pair[1]).gained,
        "Comparison.lost": lambda pair: pair[0].compare(pair[1]).lost,
        "Comparison.changes": lambda pair: pair[0].compare(pair[1]).changes,
    },
)


@case("semdist.open")
def _(subject):
    return lambda: semdist.open(subject.store)


@case("Build.report")
def _(subject):
    return lambda: subject.build.report(subject.scratch / "report.html")


@case("Build.export")
def _(subject):
    def export():
        subject.build.export(subject.scratch / "exported")
        shutil.rmtree(subject.scratch / "exported")

    return export


@case("semdist.evaluate", "word pairs", peer="gensim")
def _(subject):
    space, vectors = subject.build.space("skipgram"), subject.gensim
    pairs = pd.read_table(DATA / "eval" / "wordsim353" / "combined.tab")
    pairs.to_csv(file := subject.scratch / "pairs.tsv", sep="\t", header=False, index=False)
    return Race(
        lambda: semdist.evaluate(space, "wordsim353", DATA / "eval"),
        lambda: vectors.evaluate_word_pairs(file),
    )


@case("semdist.evaluate", "analogies")
def _(subject):
    space = subject.build.space("skipgram")
    return lambda: semdist.evaluate(space, "google-analogy", DATA / "eval")


@case("semdist.explain_activations")
def _(subject):
    space = subject.build.space("svd")
    phrases = list(product(["new", "old", "large", "small"], ["city", "war", "book", "state"]))
    index = pd.MultiIndex.from_tuples(phrases, names=["adjective", "noun"])
    voxels = pd.DataFrame(np.random.default_rng(0).normal(size=(len(index), 500)), index)
    return lambda: semdist.explain_activations(space, voxels)


@case("semdist.read_corpus", "1.8M words", peer="gensim", once=True)
def _(subject):
    return Race(
        lambda: list(semdist.read_corpus(SPEECHES)),
        lambda: list(map(simple_preprocess, pq.read_table(SPEECHES)["text"].to_pylist())),
    )
