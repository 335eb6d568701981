"""Queries against gensim's on the same vectors: the first, single ones and batches. And the
private memory of a search through every stored sentence.

python -m benchmarks.queries STORE [--recipe NAME] [--space skipgram] [--composed sentences]
                             [--cpu]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from gensim.utils import simple_preprocess

import semdist
from benchmarks.peers import shards_of, timed
from semdist.errors import UnknownWordsWarning

BATCH = 1000
SINGLE = 100
SENTENCES = 20_000
PAIRS = 5000
FIRST_RUNS = 5
RUNS = 3

SEARCH = """
import json, re, threading, time
import semdist

def private():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024

def watch():
    while True:
        seen.append(private())
        time.sleep(0.005)

seen, seconds = [], []
threading.Thread(target=watch, daemon=True).start()
composed = {opening}.composed({name!r})
for query in "owls hunt at night", "the ship sank", ["owls hunt at night"] * 100:
    started = time.perf_counter()
    composed.neighbors(query)
    seconds.append(time.perf_counter() - started)
print(json.dumps([len(composed), max(seen), seconds]))
"""


def python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def show(what, ours, theirs):
    print(f"{what:<30}{ours * 1e3:>10.3f} ms{theirs * 1e3:>10.3f} ms{theirs / ours:>8.2f} times")


def race(what, ours, theirs, calls=1, clock=time.perf_counter):
    """Show the best of a few runs of each, taken in turn. Returns what both gave."""
    seconds, results = np.empty((RUNS, 2)), [None, None]
    for run, side in np.ndindex(RUNS, 2):
        started = clock()
        results[side] = (ours, theirs)[side]()
        seconds[run, side] = clock() - started
    show(what, *seconds.min(axis=0) / calls)
    return results


def race_singly(what, ours, theirs, queries, clock):
    def loop(call):
        return lambda: [call(*query) for query in queries]

    return race(what, loop(ours), loop(theirs), len(queries), clock)


def race_searches(space, vectors, words, clock):
    singles = [[word] for word in words[:SINGLE]]
    race_singly("one neighbors", space.neighbors, vectors.most_similar, singles, clock)
    triples = np.reshape(words[: 3 * SINGLE], (-1, 3)).tolist()
    analogy = lambda a, b, c: vectors.most_similar([b, c], [a])  # noqa: E731
    race_singly("one analogy", space.analogy, analogy, triples, clock)
    found, expected = race(
        f"neighbors, {len(words):,} words",
        lambda: space.neighbors(words),
        lambda: [hit for word in words for hit in vectors.most_similar(word)],
        clock=clock,
    )
    np.testing.assert_allclose(found["similarity"], [cosine for _, cosine in expected], atol=1e-5)
    same = np.mean(found["word"] == [word for word, _ in expected])
    print(f"Every cosine equals gensim's, and {same:.2%} of the words do.")


def race_similarity(space, vectors, clock):
    a, b = np.random.default_rng(0).choice(space.words[:30_000], (2, PAIRS)).tolist()
    pairs = list(zip(a, b, strict=True))
    race_singly("one similarity", space.similarity, vectors.similarity, pairs[:BATCH], clock)
    found, expected = race(
        f"similarity, {PAIRS:,} pairs",
        lambda: space.similarity(a, b),
        lambda: [vectors.similarity(*pair) for pair in pairs],
        clock=clock,
    )
    np.testing.assert_allclose(found["similarity"], expected, atol=1e-5)


def race_composing(space, vectors, sentences, clock):
    """gensim has no call for texts. Its users tokenise with it, or just split at blanks."""
    sentences = [s for s in sentences if any(word in vectors for word in simple_preprocess(s))]
    sentences, singles = sentences[:SENTENCES], [[text] for text in sentences[:BATCH]]
    for name, split in ("tokenise", simple_preprocess), ("split", lambda s: s.lower().split()):

        def mean(text, split=split):
            return vectors.get_mean_vector(split(text), pre_normalize=False)

        print(f"Against a loop in which gensim's users {name}:")
        race_singly("  one compose", space.compose, mean, singles, clock)
        for call in space.compose, space.encode:
            race(
                f"  {call.__name__}, {len(sentences):,} sentences",
                lambda call=call: call(sentences, skip_unknown=True),
                lambda mean=mean: np.array(list(map(mean, sentences))),
                clock=clock,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--recipe")
    parser.add_argument("--space", default="skipgram")
    parser.add_argument("--composed", default="sentences")
    parser.add_argument("--cpu", action="store_true", help="CPU time, and only the warm queries")
    options = parser.parse_args()
    build = semdist.open(options.store, recipe=options.recipe)
    opening = f"semdist.open({options.store!r}, recipe={options.recipe!r})"
    space = build.space(options.space)
    vectors = space.to_gensim()
    words = np.random.default_rng(0).choice(space.words[:30_000], BATCH, replace=False).tolist()
    print(f"{space!r}\n{'':<30}{'semdist':>13}{'gensim':>13}")

    clock = time.process_time if options.cpu else time.perf_counter
    warnings.simplefilter("ignore", UnknownWordsWarning)
    race_searches(space, vectors, words, clock)
    race_similarity(space, vectors, clock)
    sentences = shards_of(build)[0].sentences(["text"])["text"][: 2 * SENTENCES].to_pylist()
    race_composing(space, vectors, sentences, clock)
    if options.cpu:
        return

    with tempfile.TemporaryDirectory() as folder:
        # gensim's own format, memory-mapped, is the fastest that it loads.
        vectors.save(f"{folder}/saved")
        ours = f"import semdist; {opening}.space({space.name!r}).neighbors({words[0]!r})"
        theirs = (
            "from gensim.models import KeyedVectors; "
            f"KeyedVectors.load({folder + '/saved'!r}, mmap='r').most_similar({words[0]!r})"
        )
        runs = [[timed(python, code)[0] for code in (ours, theirs)] for _ in range(FIRST_RUNS)]
    show("import, load and query", *np.median(runs, axis=0))

    if options.composed in build.names("composed"):
        code = SEARCH.format(opening=opening, name=options.composed)
        texts, memory, (first, second, batch) = json.loads(python(code))
        print(
            f"{texts:,} texts: first search {first:.2f} s, next {second:.2f} s, 100 at once "
            f"{batch:.2f} s; at most {memory:,.0f} MB of private memory."
        )


if __name__ == "__main__":
    main()
