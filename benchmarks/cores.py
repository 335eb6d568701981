"""One core against two for each trainer, at its default settings, on the default local cluster.

    python -m benchmarks.cores [--words 4] [--models skipgram glove lda] [--repeats 1] [--sweeps N]

`--words` is in millions of Wikipedia's, up to 65. The time is the whole stage's, on a cluster that
has just started, once the kernels are compiled. With one core, the client and the scheduler still
have the other. It fails if two cores are under 1.8 times as fast, or give other bytes. `--sweeps`
shortens LDA, which leaves a larger share to the steps that one core runs alone.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, build
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.pipeline.serial import SerialExecutor

TABLES = {"skipgram": "", "glove": 'counts = "near"\n[counts.near]', "lda": ""}
PART_WORDS = 8.2e6
SPEED_UP = 1.8


def corpus(words):
    parts = sorted((DATA / "enwiki").glob("*.parquet"))[: int(words // PART_WORDS) + 1]
    return f"[corpus]\npaths = {list(map(str, parts))}\nmax_words = {int(words)}\n"


def recipe(words, model):
    return f'{corpus(words)}[spaces.s]\nmodel = "{model}"\n{TABLES[model]}\n'


def train(folder, text, model, cores):
    """The stage's seconds and its artifact, which is then removed. Its inputs stay."""
    with connect(ClusterOptions(workers=cores)) as executor:
        built, seconds = build(folder / "r.toml", text, executor)
    name = "spaces.s.trained" if model == "glove" else "spaces.s"
    artifact = built.artifact(name)
    for made in folder / "store" / "artifacts" / model, folder / "store" / "builds":
        shutil.rmtree(made, ignore_errors=True)
    return seconds[name], artifact


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=float, default=4)
    parser.add_argument("--models", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--repeats", type=int, default=1, help="The best time counts.")
    parser.add_argument("--sweeps", type=int)
    args = parser.parse_args()
    passed = True
    print("model     partitions  one core  two cores  ratio  bytes")
    with tempfile.TemporaryDirectory() as name:
        for model in args.models:
            folder = Path(name, model)
            (folder / "compile").mkdir(parents=True)
            build(folder / "compile" / "r.toml", recipe(100_000, model), SerialExecutor())
            text = recipe(1e6 * args.words, model)
            if model == "lda" and args.sweeps:
                text += f"iterations = {args.sweeps}\n"
            runs = [train(folder, text, model, cores) for cores in (2, 1) * args.repeats]
            two, one = (min(seconds for seconds, _ in runs[first::2]) for first in (0, 1))
            same = len({artifact.digest for _, artifact in runs}) == 1
            figures = f"{runs[0][1].info['partitions']:10}{one:8.1f} s{two:9.1f} s{one / two:7.2f}"
            print(f"{model:10}{figures}  {'same' if same else 'OTHER'}", flush=True)
            passed &= same and one / two >= SPEED_UP
    sys.exit(int(not passed))


if __name__ == "__main__":
    main()
