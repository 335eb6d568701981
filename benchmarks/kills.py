"""Kills a build's client or scheduler at random moments, and checks that it still finishes alike.

    python -m benchmarks.kills [--kills 50] [--seed 0]

It is the test in tests/cluster/kills.py at length: real processes, and up to five kills a build.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.harness import build
from tests.cluster.kills import build_through_kills
from tests.cluster.rig import Rig
from tests.servers import listens, prefect_server, wait_until
from tests.support import EVERY_STAGE, shrink, small_cluster, write_planted, write_word_pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance, killed, builds = random.Random(args.seed), Counter(), 0
    with tempfile.TemporaryDirectory() as name, prefect_server() as (port, _):
        wait_until(lambda: listens(port))
        api = f"http://127.0.0.1:{port}/api"
        source = Path(name, "source")
        write_planted(source)
        write_word_pairs(source)
        shrink()
        with small_cluster(workers=2) as executor:
            expected, _ = build(source / "recipe.toml", EVERY_STAGE, executor)
        while left := args.kills - killed.total():
            builds += 1
            victims = chance.choices(["client", "scheduler"], k=min(left, 5))
            with Rig(Path(name, str(builds)), source, api) as rig:
                killed.update(build_through_kills(rig, victims, chance, expected))
            print(f"{builds} builds finished with the same bytes, after {dict(killed)}", flush=True)


if __name__ == "__main__":
    main()
