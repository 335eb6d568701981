"""Nights that each add 2% to a corpus, and edit and delete a few documents.

    python -m benchmarks.nights [--words 16] [--nights 25] [--models svd skipgram lda]
                                [--modes align update] [--aligned 1 2 3 25]

`align` is the default of `semdist nightly`. `--aligned` builds only these of its nights, which
saves most of the time but leaves fewer alignments to drift. `update` builds every night, and turns
off the automatic full trainings, so that the last night is the worst case; `--retrain` keeps them.

Two classifiers are fitted on night 0, and tested on each night's vectors of other items. One tells
the class of an article outside the corpus from its words' mean vector, and the other the class in
which a word is most at home. The classes are 20 clusters of those articles' TF-IDF vectors.

Everything runs in this process, and times are CPU seconds. Exits 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

import semdist
from benchmarks.harness import DATA
from benchmarks.sixteen import BENCHMARKS
from semdist.builds.decision import decide
from semdist.builds.graph import build_graph
from semdist.builds.planner import Planner
from semdist.builds.progress import Display
from semdist.builds.publish import record, writing
from semdist.pipeline.serial import SerialExecutor
from semdist.recipe import parse_recipe
from semdist.store.prune import Retention, prune
from semdist.vectors.rows import unit

WORDS_PER_ARTICLE, FILE_ARTICLES = 2_130, 250
GROWTH, EDITED, DELETED = 0.02, 0.0004, 0.0004
CLASSES = 20
KEPT = {
    "align": {"svd": 0.95, "skipgram": 0.95, "lda": 0.9},
    "update": {"skipgram": 0.97, "lda": 0.97},
}


class Feed:
    """A corpus folder that goes from night to night, the same way in every run."""

    def __init__(self, folder, words):
        parts = (DATA / "enwiki" / f"part-{part}.parquet" for part in range(7))
        self.size = round(words / WORDS_PER_ARTICLE)
        self.articles = pd.concat(map(pd.read_parquet, parts), ignore_index=True)
        self.folder = folder

    def restart(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        self.night, self.used = 0, self.size
        for first in range(0, self.size, FILE_ARTICLES):
            articles = self.articles[first : min(first + FILE_ARTICLES, self.size)]
            articles.to_parquet(self.folder / f"base-{first:05}.parquet", index=False)

    def advance(self):
        self.night += 1
        first, self.used = self.used, self.used + round(GROWTH * self.size)
        path = self.folder / f"night-{self.night:03}.parquet"
        self.articles[first : self.used].to_parquet(path, index=False)
        files = sorted(self.folder.glob("base-*"))
        old = pd.read_parquet(path := files[self.night % len(files)])
        old = old[max(1, round(DELETED * self.size)) :].copy()
        edited = old.index[-max(1, round(EDITED * self.size)) :]
        old.loc[edited, "text"] += f"\nThis article was revised on night {self.night}."
        old.to_parquet(path, index=False)


class Consumer:
    """The two classifiers of one space."""

    def __init__(self, task, space):
        self.task, self.classifiers = task, []
        for features, labels in self._data(space):
            mean, scale = features[::2].mean(axis=0), features[::2].std()
            fitted = LogisticRegression(C=0.1, max_iter=300)
            fitted.fit((features[::2] - mean) / scale, labels[::2])
            self.classifiers.append((fitted, mean, scale))
        self.first = self.accuracies(space)

    def _data(self, space):
        rows = np.array(space.lexicon.rows(self.task.words))
        words = unit(space.vectors[rows]) * (rows >= 0)[:, None]
        yield unit(self.task.counts @ words), self.task.classes
        yield words[self.task.typical], self.task.homes

    def accuracies(self, space):
        return np.array(
            [
                fitted.score((features[1::2] - mean) / scale, labels[1::2])
                for (fitted, mean, scale), (features, labels) in zip(
                    self.classifiers, self._data(space), strict=True
                )
            ]
        )


class Task:
    """Classes of articles, and of words, which no model of semdist's has a part in."""

    def __init__(self):
        texts = pd.read_parquet(DATA / "enwiki" / "part-7.parquet")["text"]
        counter = CountVectorizer(token_pattern="[a-z]{3,}", stop_words="english", min_df=10)
        self.counts = counter.fit_transform(texts[texts.str.len() > 2_000].str[:3_000])
        self.words = counter.get_feature_names_out().tolist()
        weighted = TfidfTransformer(sublinear_tf=True).fit_transform(self.counts)
        self.classes = KMeans(CLASSES, n_init=1, random_state=0).fit_predict(weighted)
        uses = (self.counts > 0).T @ np.eye(CLASSES)[self.classes]
        self.typical = np.flatnonzero(uses.max(axis=1) > 0.4 * uses.sum(axis=1))
        self.homes = uses.argmax(axis=1)[self.typical]


def tables(args, models):
    spaces = {
        "svd": {"counts": "near", "dimensions": args.dimensions, "core": 10_000},
        "glove": {"counts": "near", "dimensions": args.dimensions},
        "nmf": {"counts": "near", "dimensions": args.topics, "contexts": 5_000},
        "lda": {"topics": args.topics},
    }
    spaces = {m: {"model": m, **spaces.get(m, {"dimensions": args.dimensions})} for m in models}
    counted = any("counts" in space for space in spaces.values())
    counts = {"near": {"window": 5, "distance": "harmonic"}} if counted else {}
    return {"corpus": {"paths": ["corpus"]}, "counts": counts, "spaces": spaces}


def night(folder, name, document):
    """Run a night. Returns its build, its decision, and the seconds of each stage and in all."""
    recipe, seconds = parse_recipe(folder / f"{name}.toml", document), {}
    began = time.process_time()
    with writing(recipe) as lease, Display() as display:
        graph = build_graph(recipe, nightly=True).held_by(lease)
        planner = Planner(graph)
        planner.start(SerialExecutor())
        for step in planner.pending:
            table, start = graph.table_of(step.name), time.process_time()
            with display.stage(step.name) as progress:
                planner.run(step.name, progress)
            seconds[table] = seconds.get(table, 0) + time.process_time() - start
        decision = decide(recipe, lease, record(graph, planner.outcomes()))
    seconds["night"] = time.process_time() - began
    prune(graph.store, graph.history, Retention(days=0))
    return semdist.open(recipe.store, decision.build, name), decision, seconds


def same_numbers(space, first):
    """The share of topics whose partner, in the best matching with night 0's, has their number."""
    rows = np.array(space.lexicon.rows(first.words))
    ours, theirs = unit(space.vectors[rows[rows >= 0]].T), unit(first.vectors[rows >= 0].T)
    topics, partners = linear_sum_assignment(ours @ theirs.T, maximize=True)
    return np.mean(topics == partners)


def scores(space):
    if space.artifact.kind == "lda":
        return {"likelihood": -space.info["loss"]["values"][-1]}
    table = semdist.evaluate(space, BENCHMARKS, DATA / "eval").query("subset == 'all'")
    return table.groupby("benchmark")["score"].first()[BENCHMARKS].to_dict()


def shown(values):
    return ", ".join(f"{name} {value:.3f}" for name, value in values.items())


def follow(folder, args, feed, mode, models, first, consumers):
    """Run a mode's nights. Returns the last build, each night's seconds, and the targets missed."""
    document, times, missed = tables(args, models), [], []
    if mode == "update":
        never = {"max_change": 100.0, "forget_after": 10**6}
        document["nightly"] = {"update": True, **({} if args.retrain else never)}
    feed.restart()
    night(folder, mode, document)
    while feed.night < args.nights:
        feed.advance()
        if mode == "align" and args.aligned and feed.night not in [*args.aligned, args.nights]:
            continue
        build, decision, seconds = night(folder, mode, document)
        times.append(seconds)
        if decision.status != "promoted":
            sys.exit(f"Night {feed.night} was held: {decision.verdict.reasons}")
        print(f"{mode}, night {feed.night}: {seconds['night']:.1f} s", flush=True)
        for model in models:
            space, consumer = build.space(model), consumers[model]
            articles, words = consumer.accuracies(space) / consumer.first
            kept = {"articles": articles, "words": words}
            least = dict.fromkeys(kept, KEPT[mode].get(model, 0))
            if model in ("lda", "nmf"):
                kept["topics"], least["topics"] = same_numbers(space, first.space(model)), 0.9
            print(
                f"  {model:9}{seconds[f'spaces.{model}']:6.1f} s; kept: {shown(kept)}", flush=True
            )
            if feed.night <= 3:
                low = (name for name in kept if kept[name] < least[name])
                missed += [f"{mode}, night {feed.night}, {model}, {name}" for name in low]
    return build, times, missed


def judge_aligned(last, fresh):
    """Print the last aligned night beside a build from scratch, and yield the targets missed."""
    for model in last.names("spaces"):
        if model in ("lda", "nmf"):
            print(f"  {model} aligned: {shown(scores(last.space(model)))}")
            continue
        ours, theirs = (unit(build.space(model).vectors[:2_000]) for build in (last, fresh))
        moved = np.abs(ours @ ours.T - theirs @ theirs.T).max()
        print(f"  {model} aligned: cosines differ by at most {moved:.1e}")
        if moved > 1e-5:
            yield f"{model}, cosines"


def judge_updated(last, times, best, full):
    """best: the scores from scratch. full: the seconds of night 0 and of that build."""
    stages = {model: f"spaces.{model}" for model in last.names("spaces")}
    for model, stage in stages.items():
        ours = scores(last.space(model))
        # The first update also loads or compiles kernels.
        shares = times[:2][-1][stage] / full[0][stage], times[-1][stage] / full[1][stage]
        print(f"  {model} updated: {shown(ours)}")
        print("    its time on night 2 and the last, as a share: {:.3f}, {:.3f}".format(*shares))
        if model in KEPT["update"]:
            margin = -0.01 * best[model]["likelihood"] if model == "lda" else 0.02
            low = (name for name in ours if ours[name] < best[model][name] - margin)
            yield from (f"{model}, {name}" for name in low)
            yield from [f"{model}, time"] * (max(shares) > 0.1)
    whole = times[-1]["night"] + sum(full[1][s] - times[-1][s] for s in stages.values())
    print(f"  the last night: {shown(times[-1])}; with full trainings in their place {whole:.1f}")


def run(folder, args):
    feed, task, missed = Feed(folder / "corpus", args.words * 1e6), Task(), []
    feed.restart()
    first, _, first_seconds = night(folder, "first", tables(args, args.models))
    consumers = {model: Consumer(task, first.space(model)) for model in args.models}
    print(f"night 0, {first.record['corpus']['words']:,} words: {shown(first_seconds)}")
    for model, consumer in consumers.items():
        print(f"  {model}: accuracy on articles and words", consumer.first.round(3), flush=True)

    while feed.night < args.nights:
        feed.advance()
    fresh, _, seconds = night(folder, "fresh", tables(args, args.models))
    best = {model: scores(fresh.space(model)) for model in args.models}
    print(f"from scratch, {fresh.record['corpus']['words']:,} words: {shown(seconds)}")
    for model, consumer in consumers.items():
        kept = consumer.accuracies(fresh.space(model)) / consumer.first
        print(f"  {model}: {shown(best[model])}; kept", kept.round(3), flush=True)

    for mode in args.modes:
        models = [m for m in args.models if mode == "align" or m not in ("svd", "nmf")]
        last, times, low = follow(folder, args, feed, mode, models, first, consumers)
        missed += low
        if mode == "align":
            missed += judge_aligned(last, fresh)
        else:
            missed += judge_updated(last, times, best, (first_seconds, seconds))
    print("Missed:", "; ".join(missed) or "nothing")
    return not missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--words", type=float, default=16, help="millions, on night 0")
    parser.add_argument("--nights", type=int, default=25)
    parser.add_argument("--aligned", type=int, nargs="+", help="the nights of `align` to build")
    parser.add_argument("--retrain", action="store_true", help="keep the automatic trainings")
    parser.add_argument("--dimensions", type=int, default=100)
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--modes", nargs="+", choices=KEPT, default=list(KEPT))
    models = "svd", "skipgram", "lda", "cbow", "glove", "nmf"
    parser.add_argument("--models", nargs="+", choices=models, default=models[:3])
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(int(not run(Path(folder), parser.parse_args())))
