"""Times the build that adds `[evaluation]` to the main recipe's five spaces of 65M words.

    python -m benchmarks.scoring FOLDER [--source CHECKOUT]

The time is that of the whole command on two workers, with its start. The first run also builds the
spaces, briefly trained, and FOLDER keeps them. --source times another checkout of semdist, which
needs a FOLDER of its own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import DATA
from benchmarks.scale import FLAGS, recipes

# The kinds of artifact that `[evaluation]` adds.
KINDS = "benchmarks", "composition", "scores", "evaluation"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--source", type=Path, default=Path(__file__).parents[1])
    parser.add_argument("--corpus", type=Path, default=DATA / "enwiki")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "semdist", "build", "recipe.toml", *FLAGS]
    environment = os.environ | {"PYTHONPATH": str(args.source.resolve())}
    texts = dict(recipes(args.corpus.resolve()))
    for last in "phrases", "evaluation":
        for kind in KINDS:
            shutil.rmtree(args.folder / "store/artifacts" / kind, ignore_errors=True)
        (args.folder / "recipe.toml").write_text(texts[last])
        started = time.perf_counter()
        subprocess.run(command, cwd=args.folder, env=environment, check=True)
    print(f"Scoring took {time.perf_counter() - started:.1f} s.")


if __name__ == "__main__":
    main()
