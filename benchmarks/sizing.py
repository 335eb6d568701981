"""Projects the main recipe, with its default epochs and sweeps, to all of English Wikipedia.

    python -m benchmarks.sizing FOLDER/big --rate 215

FOLDER is that of `benchmarks.scale`, and the rate is that of empty tasks from `benchmarks.traffic`.
A stage lasts as long as the slowest of its work, its bytes and its tasks' turns at the scheduler.
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.scale import figures
from semdist.pipeline.cost import amount, duration, rounded
from semdist.pipeline.placement import useful_groups
from semdist.pipeline.trainer import MAX_PARTITIONS
from semdist.spaces.trained.skipgram import EPOCH_ROUNDS

GROWTH = 4e9 / 650e6
VOCABULARY = 650_000 * GROWTH**0.56
WORKER_BANDWIDTH = 250e6
# A dump is read this many times as slowly as Parquet.
DUMP = 3
REPEATS = {"skipgram": 5, "topics": 200 / 3}
REPEATED = r"(\w+ )?(prepare|load|train|save|pass|mark)"
SKETCH_ROW_BYTES = 4 * 384


def needs(folder, name, measured, workers):
    """A table's seconds of work, bytes moved and tasks, and how many workers it can use."""
    tasks = pd.read_json(folder / f"{name}.tasks", lines=True)
    label, seconds, size = (tasks[column] for column in range(3))
    repeats = REPEATS.get(name, 1)
    times = GROWTH * label.str.fullmatch(REPEATED).map({True: repeats, False: 1})
    work, count = (seconds * times).sum() * (DUMP if name == "corpus" else 1), times.sum()
    # Mapped files are not in "read MB", so all that is written is taken to be read once more.
    written = 1e6 * measured["written MB"]
    moved = GROWTH * repeats * (written + max(written, 1e6 * measured["read MB"]))
    if name == "skipgram":
        rounds = repeats * EPOCH_ROUNDS
        groups = useful_groups(work / rounds)
        passed = rounds * groups * 4 * 300 * VOCABULARY
        return work, moved + passed, rounds * 2 * groups**2, min(workers, groups)
    if name == "topics":
        moved += (size * times)[label == "pass"].sum()
        return work, moved, count, min(workers, MAX_PARTITIONS)
    if name == "svd":
        # Each task of a product reads the whole sketch of the other side.
        moved += times[label.str.contains("product")].sum() * VOCABULARY * SKETCH_ROW_BYTES
    return work, moved, count, workers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rate", type=float, required=True, help="Empty tasks in a second.")
    args = parser.parse_args()
    print("| Table | Work | Moved | Tasks | 8 workers | 64 | 512 |\n|" + "---|" * 7)
    # Scoring has a few tasks for each space, whatever the corpus.
    for name, measured in figures(args.folder).drop("evaluation").iterrows():
        cells = []
        for workers in 8, 64, 512:
            work, moved, tasks, used = needs(args.folder, name, measured, workers)
            limits = {
                "work": work / used,
                "bytes": moved / used / WORKER_BANDWIDTH,
                "scheduler": tasks / args.rate,
            }
            limit = max(limits, key=limits.get)
            cells.append(f"{duration(limits[limit])}, {limit}")
        row = name, duration(work), amount(moved), rounded(tasks), *cells
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
