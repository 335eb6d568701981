"""Kills a build's client or scheduler at random moments, and checks that it still finishes alike.

    python -m tests.cluster.many_kills [--kills 50] [--seed 0]

It is the test in tests/cluster/kills.py at length: real processes, and up to 25 kills a build.
A worker also dies once in most kinds of stage.
"""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from tests.cluster.kills import build_through_kills
from tests.cluster.rig import Rig
from tests.harness import build
from tests.servers import listens, prefect_server, wait_until
from tests.store.every_stage import EVERY_KIND, shared_compilations, write_project
from tests.support import Pickling, shrink


class Noting(Pickling):
    """Notes the kind of each stage that starts a task, by the table that messages name."""

    def __init__(self):
        super().__init__()
        self.kinds = {}

    def submit(self, label, function, about=""):
        if about:
            self.kinds[about.split()[0]] = label.split()[0]
        return super().submit(label, function)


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
        write_project(source)
        shrink()
        with shared_compilations(source):
            expected, _ = build(source / "recipe.toml", EVERY_KIND, noting := Noting())
        # A smaller build reads the corpus first. Of stages with one key, any may be the one to run.
        stages = expected.record["stages"]
        keys = Counter(stage["key"] for stage in stages)
        unsure = {f"[{s['name']}]" for s in stages if keys[s["key"]] > 1}
        unsure |= {"[corpus]", "[corpus.documents]"}
        traps = list({kind: t for t, kind in noting.kinds.items() if t not in unsure}.values())
        while left := args.kills - killed.total():
            builds += 1
            victims = chance.choices(["client", "scheduler"], k=min(left, 25))
            with Rig(Path(name, str(builds)), source, api) as rig:
                killed.update(build_through_kills(rig, victims, chance, source, traps))
            print(f"{builds} builds finished with the same bytes, after {dict(killed)}", flush=True)


if __name__ == "__main__":
    main()
