"""What the nightly gate holds and passes on real text, with benchmarks and without.

    python -m benchmarks.gate [--words 2000000] [--seeds 10]

Every case starts from the same current build. The seed cases also add one document, since the gate
passes a change of seed alone without looking. Exits 1 if any verdict is wrong.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import semdist
from benchmarks.harness import DATA, build, night
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.store.curation import promote

MODELS = """
[corpus]
paths = ["corpus"]
[counts.c]
[spaces.simple]
model = "explicit"
counts = "c"
weighting = "ratio"
contexts = 2000
[spaces.svd]
model = "svd"
counts = "c"
dimensions = 100
[spaces.topics]
model = "lda"
topics = 50
iterations = 50
[spaces.skipgram]
model = "skipgram"
dimensions = 100
"""
EVALUATION = f"[evaluation]\ndata = '{DATA / 'eval'}'\ncompositions = ['additive']\n"


def read(words):
    documents, total = [], 0
    for document in semdist.read_corpus(DATA / "enwiki"):
        documents.append(document.sentences)
        total += sum(map(len, document.sentences))
        if total >= words:
            return documents
    return documents


def shuffled(documents):
    words = [word for document in documents for sentence in document for word in sentence]
    stream = iter(np.random.default_rng(0).permutation(np.array(words, object)))
    return [[[next(stream) for _ in sentence] for sentence in document] for document in documents]


def cases(words, seeds):
    """Each case's name, documents, recipe, and whether it must be held."""
    double = read(2 * words)
    base = double[: len(double) // 2]
    yield "base", base, MODELS, False
    for seed in range(1, seeds + 1):
        yield f"seed {seed}", [*base, double[-seed]], f"seed = {seed}{MODELS}", False
    yield "doubled", double, MODELS, False
    yield "cut to a third", base[::3], MODELS, True
    yield "shuffled", shuffled(base), MODELS, True
    for old, new in [
        ('"skipgram"', '"skipgram"\nlearning_rate = 1e-6'),
        ('"skipgram"', '"skipgram"\nlearning_rate = 1e-3'),
        ('"skipgram"', '"skipgram"\nsample = 1e-8'),
        ('"skipgram"\ndimensions = 100', '"skipgram"\ndimensions = 2'),
        ('"c"\ndimensions = 100', '"c"\ndimensions = 2'),
        ("iterations = 50", "iterations = 1"),
    ]:
        yield f"{old.split()[0]} {new.splitlines()[-1]}", base, MODELS.replace(old, new), True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=2_000_000)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    wrong, first = 0, {}
    with tempfile.TemporaryDirectory() as name, connect(ClusterOptions(workers=2)) as executor:
        folder = Path(name)
        (folder / "corpus").mkdir()
        for case, documents, recipe, must_hold in cases(args.words, args.seeds):
            text = "\n\n".join("\n".join(map(" ".join, document)) for document in documents)
            (folder / "corpus/text.txt").write_text(text, encoding="utf-8")
            line = [f"{case:32}"]
            for label, evaluation in ("scored", EVALUATION), ("unscored", ""):
                path = folder / f"{label}.toml"
                if label not in first:
                    first[label] = build(path, recipe + evaluation, executor)[0]
                    continue
                promote(first[label].history, first[label].id)
                decision = night(path, recipe + evaluation, executor)
                wrong += (decision.status == "held") != must_hold
                line.append(f"{label}: {decision.status:8}")
                if not must_hold:
                    line += decision.verdict.reasons
            if case != "base":
                found = re.findall(
                    r"spaces.(\w+): neighbours agree (\S+)", str(decision.verdict.notes)
                )
                print(
                    *line, "agreement:", *(f"{space} {value}" for space, value in found), flush=True
                )
            if case.startswith("seed"):
                scores = (
                    semdist.open(folder / "store", recipe="scored").compare(first["scored"]).scores
                )
                worst = scores.groupby("model")["difference"].agg(lambda d: d.abs().max())
                print(f"{'':32} largest change of a score:", worst.round(3).to_dict(), flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
