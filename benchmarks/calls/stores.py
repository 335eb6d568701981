"""Makes a small and a large store with every table that the cases open.

    python -m benchmarks.calls.stores FOLDER [small] [large]

The small one has the 1.8M words of the State of the Union addresses, and the large one 65M words of
Wikipedia besides. Training is brief, since a query takes as long on poor vectors. Each store has
two builds, and its recipe beside it.
"""

import argparse
import json
from pathlib import Path

from benchmarks.calls.case import python
from benchmarks.harness import DATA

CORPORA = {"small": ["speeches"], "large": ["speeches", "enwiki"]}
RECIPE = """
store = "{name}"

[corpus]
paths = {paths}
held_out = {{ dev = 20000, test = 20000 }}

[counts]
window5 = {{ window = 5 }}
documents = {{ context = "document" }}

[spaces]
svd = {{ model = "svd", counts = "window5", weighting = "ppmi", dimensions = 300 }}
simple = {{ model = "explicit", counts = "window5", weighting = "ratio", contexts = 2000 }}
ppmi = {{ model = "explicit", counts = "window5", weighting = "ppmi" }}
lsa = {{ model = "svd", counts = "documents", weighting = "log_entropy", dimensions = 100 }}
topics = {{ model = "lda", topics = 100, iterations = {sweeps} }}
skipgram = {{ model = "skipgram", dimensions = 300, epochs = 1 }}
words = {{ model = "subword", space = "skipgram" }}
eras = {{ model = "sliced", space = "skipgram", by = "year", edges = [1850, 1900, 1950] }}

[composed]
sentences = {{ space = "skipgram", units = "sentences", max_units = 100_000 }}
indexed = {{ space = "skipgram", units = "sentences", max_units = 100_000, index = true }}
phrases = {{ space = "simple", model = "multiplicative", units = "phrases", max_units = 100_000 }}
matrices = {{ space = "lsa", model = "full_additive", max_phrases = 2000 }}
sentiment = {{ space = "lsa", model = "srn", task = "sst", dimensions = 20, epochs = 1 }}

[language_models]
trigram = {{ model = "ngram" }}

[evaluation]
data = {data}
compositions = ["additive"]
benchmarks = {benchmarks}
"""


def make(folder, name):
    recipe = folder / f"{name}.toml"
    for benchmarks in ["wordsim353"], ["wordsim353", "simlex999"]:
        values = {
            "paths": [str(DATA / corpus) for corpus in CORPORA[name]],
            "sweeps": 30 if name == "small" else 5,
            "data": str(DATA / "eval"),
            "benchmarks": benchmarks,
        }
        recipe.write_text(RECIPE.format(name=name, **{k: json.dumps(v) for k, v in values.items()}))
        print(python("-m", "semdist", "build", recipe).splitlines()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(CORPORA))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        make(options.folder, name)
