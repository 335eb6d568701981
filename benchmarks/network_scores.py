"""The scores of a built flows/recipes/networks.toml, with the mean over each model's seeds.

    python -m benchmarks.network_scores STORE [--recipe networks]

The column "parsed" is SICK's test set again, given to `predict` as the constituency trees of
data/eval/sick-parses. Exits 1 if tree_lstm misses a target.
"""

import argparse
import sys

import numpy as np
import pandas as pd

import semdist
from benchmarks import harness

TARGETS = {("sst", "all"): 0.46, ("sst", "binary"): 0.84, ("sick", "all"): 0.83}
PARSES = harness.DATA / "eval/sick-parses/test"


def bracketed(tokens, parents):
    """The first nodes are the tokens, and `parents` counts from 1."""
    below = {}
    for word in range(len(tokens)):
        node = word + 1
        while node:
            if node not in (siblings := below.setdefault(parents[node - 1], [])):
                siblings.append(node)
            node = parents[node - 1]

    def written(node):
        return f"(X {' '.join(map(written, below[node])) if node in below else tokens[node - 1]})"

    return written(0)


def parses(side):
    tokens, parents = ((PARSES / f"{side}.{end}").read_text() for end in ("toks", "cparents"))
    lines = zip(tokens.splitlines(), parents.splitlines(), strict=True)
    return [bracketed(words.split(), list(map(int, links.split()))) for words, links in lines]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--recipe", default="networks")
    options = parser.parse_args()
    build = semdist.open(options.store, recipe=options.recipe)
    scores = build.scores.dropna(subset="composition")
    rows = scores[["model", "composition", "benchmark", "subset", "score"]].to_numpy().tolist()
    trees, ratings = (parses("a"), parses("b")), np.loadtxt(PARSES / "sim.txt")
    for name, model, task, *_ in [row for row in rows if row[2:4] == ["sick", "all"]]:
        if not (table := build.composed(name)).composer.function.sequential:
            answers = table.predict(*trees)["prediction"]
            rows.append([name, model, task, "parsed", np.corrcoef(answers, ratings)[0, 1]])
    table = pd.DataFrame(rows, columns=["table", "model", "task", "subset", "score"])
    for _, own in table.groupby("task"):
        print(own.pivot(index="table", columns="subset", values="score").round(3), end="\n\n")
    means = table.query("model == 'tree_lstm'").groupby(["task", "subset"])["score"].mean()
    print("tree_lstm, the mean of its seeds:", means.round(4).to_string(), sep="\n")
    sys.exit(any(means[key] < target for key, target in TARGETS.items()))


if __name__ == "__main__":
    main()
