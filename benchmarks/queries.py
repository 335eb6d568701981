"""Queries against gensim's on the same vectors: the first, single ones and a batch. And the
private memory of a search through every stored sentence.

python -m benchmarks.queries STORE [--recipe NAME] [--space skipgram] [--composed sentences]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from statistics import median

import numpy as np

import semdist
from benchmarks.peers import timed

BATCH = 1000
FIRST_RUNS = 5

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
    print(f"{what:<22}{ours * 1e3:>10.1f} ms{theirs * 1e3:>10.1f} ms{theirs / ours:>8.2f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--recipe")
    parser.add_argument("--space", default="skipgram")
    parser.add_argument("--composed", default="sentences")
    options = parser.parse_args()
    build = semdist.open(options.store, recipe=options.recipe)
    opening = f"semdist.open({options.store!r}, recipe={options.recipe!r})"
    space = build.space(options.space)
    vectors = space.to_gensim()
    words = np.random.default_rng(0).choice(space.words[:30_000], BATCH, replace=False).tolist()
    print(f"{space!r}\n{'':<22}{'semdist':>13}{'gensim':>13}")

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

    space.neighbors(words[0]), vectors.most_similar(words[0])
    singly = [timed(space.neighbors, word)[0] for word in words[:200]]
    seconds, expected = zip(*(timed(vectors.most_similar, word) for word in words), strict=True)
    show("one query", median(singly), median(seconds))
    batches = [timed(space.neighbors, words) for _ in range(3)]
    show(f"{BATCH:,} queries", median(own for own, _ in batches), sum(seconds))
    found = batches[0][1]
    cosines = [cosine for own in expected for _, cosine in own]
    np.testing.assert_allclose(found["similarity"], cosines, atol=1e-5)
    same = np.mean(found["word"] == [word for own in expected for word, _ in own])
    print(f"Every cosine equals gensim's, and {same:.2%} of the words do.")

    if options.composed in build.names("composed"):
        code = SEARCH.format(opening=opening, name=options.composed)
        texts, memory, (first, second, batch) = json.loads(python(code))
        print(
            f"{texts:,} texts: first search {first:.2f} s, next {second:.2f} s, 100 at once "
            f"{batch:.2f} s; at most {memory:,.0f} MB of private memory."
        )


if __name__ == "__main__":
    main()
