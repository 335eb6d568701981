"""Indexed against exact search of a `[composed]` table with `index = true`: time, recall and size.

python -m benchmarks.index STORE [--recipe NAME] [--composed sentences] [--queries FILE]

The queries are the lines of FILE, or else stored texts with every third word left out.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import semdist
from benchmarks.peers import timed
from semdist.errors import UnknownWordsWarning

QUERIES = 500
EXACT_RUNS = 20
K = 10


def altered_texts(table):
    random, texts = np.random.default_rng(0), []
    for part in random.integers(len(table.vectors.parts), size=QUERIES // 10):
        name, size = table.vectors.parts[part]
        rows = random.integers(size, size=10)
        texts += table.artifact.folder.read_cells(f"texts/{name}.parquet", "text", rows)
    return [" ".join(w for n, w in enumerate(text.split()) if n % 3 != 2) for text in texts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--recipe")
    parser.add_argument("--composed", default="sentences")
    parser.add_argument("--queries", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnknownWordsWarning)
    build = semdist.open(options.store, recipe=options.recipe)
    table = build.composed(options.composed)
    files = build.artifact(f"composed.{options.composed}.index").manifest["files"]
    size = sum(file["bytes"] for file in files.values()) / len(table)
    print(f"{table!r}, {table.vectors.columns} dimensions: {size:.1f} bytes a text in the index")

    queries = options.queries.read_text().splitlines() if options.queries else altered_texts(table)
    answered = table.compose(queries, skip_unknown=True)["problem"] == ""
    queries = np.array(queries, object)[answered][:QUERIES].tolist()
    first, _ = timed(table.neighbors, queries[0], K)
    first_exact, _ = timed(table.neighbors, queries[0], K, exact=True)
    print(f"First query: {first:.2f} s, and {first_exact:.2f} s exact")

    # The two take turns, so that both meet the same load.
    indexed, exact, found = [], [], []
    for number, query in enumerate(queries):
        seconds, hits = timed(table.neighbors, query, K)
        indexed.append(seconds), found.append(hits["similarity"])
        if number % -(-len(queries) // EXACT_RUNS) == 0:
            exact.append(timed(table.neighbors, query, K, exact=True)[0])
    indexed, exact = np.median(indexed), np.median(exact)
    print(
        f"Median: {indexed * 1e3:.1f} ms, and {exact * 1e3:.1f} ms exact ({exact / indexed:.1f}x)"
    )

    # A text may be stored many times, so a hit is right if it is as near as the exact tenth.
    seconds, truth = timed(table.neighbors, queries, K, exact=True, skip_unknown=True)
    tenth = truth["similarity"].to_numpy().reshape(-1, K)[:, -1:]
    print(f"Recall@{K} over {len(queries)} queries: {np.mean(np.array(found) >= tenth - 1e-6):.3f}")
    batch, _ = timed(table.neighbors, queries, K, skip_unknown=True)
    print(f"All in one batch: {batch:.2f} s, and {seconds:.2f} s exact")


if __name__ == "__main__":
    main()
