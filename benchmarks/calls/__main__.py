"""Times every public call and command, beside its peer where it has one.

    python -m benchmarks.calls.stores FOLDER
    python -m benchmarks.calls FOLDER/small FOLDER/large [-k REGEX] [--cpu]

Cases with a peer come first, from the one furthest below its target, and then the others, from the
slowest first run. `first` is a run on a build that was just opened, and `best` the best of a few.
"""

import argparse
import pkgutil
import re
import resource
import sys
import tempfile
import time
import warnings
from importlib import import_module
from pathlib import Path

import pandas as pd

from benchmarks.calls.case import CASES, Race, Subject
from benchmarks.calls.coverage import public_names
from semdist.errors import NotFoundError

MOST_RUNS = 5
SECONDS_A_CASE = 0.4
"""No further run starts after this long."""
SECONDS_A_RACE = 3
"""But beside a peer a second one does, unless the first took longer than this."""


def cpu_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(case, subject, clock):
    """One row of the table, with the milliseconds of one call."""
    race = case.prepare(subject)
    race = race if isinstance(race, Race) else Race(race)
    sides = [side for side in (race.ours, race.theirs) if side]
    seconds, results, began = {side: [] for side in sides}, {}, clock()
    for run in range(MOST_RUNS):
        for side in sides:
            started = clock()
            results[side] = side()
            seconds[side].append(clock() - started)
        if clock() - began > (SECONDS_A_RACE if race.theirs and not run else SECONDS_A_CASE):
            break
    ours, *theirs = ([1e3 * s / race.calls for s in seconds[side]] for side in sides)
    row = {"call": case.name, "store": subject.store.name, "first": ours[0], "best": min(ours)}
    if theirs:
        ratio = min(theirs[0]) / min(ours)
        row |= {"peer": case.peer, "its best": min(theirs[0]), "ratio": ratio}
        row |= {"target": case.target, "of target": ratio / case.target}
    return row | {"note": race.check(*results.values()) if race.check else None}


def show(rows):
    columns = ["call", "store", "first", "best", "peer", "its best", "ratio", "target"]
    table = pd.DataFrame(rows, columns=[*columns, "of target", "note"])
    table = table.sort_values(["of target", "first"], ascending=[True, False])
    table["call"] = table["call"].str.ljust(table["call"].str.len().max())
    print("Times are in milliseconds. A ratio above 1 is in semdist's favour.")
    print(table[columns].to_string(index=False, na_rep="", float_format=_figure))
    for call, store, note in table.dropna(subset="note")[["call", "store", "note"]].to_numpy():
        print(f"{call.strip()}, {store}: {note}")


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+", type=Path, metavar="STORE")
    parser.add_argument("-k", default="", metavar="REGEX", help="only cases whose name matches")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    warnings.simplefilter("ignore")

    chosen = [case for case in CASES if re.search(options.k, case.name)]
    clock, rows, skipped = cpu_time if options.cpu else time.perf_counter, [], []
    for store in options.stores:
        with tempfile.TemporaryDirectory() as scratch:
            subject = Subject(store.resolve(), Path(scratch))
            for case in chosen:
                if case.once and store != options.stores[0]:
                    continue
                if sys.stderr.isatty():
                    print(f"\033[K{store}: {case.name}", end="\r", file=sys.stderr)
                try:
                    rows.append(measure(case, subject, clock))
                except NotFoundError as missing:
                    skipped.append(f"Skipped {case.name}, on {store}: {missing}")
    if rows:
        show(rows)
    if not options.k:
        untimed = public_names().difference(*(case.calls for case in CASES))
        skipped.append(f"Public, but without a case: {', '.join(sorted(untimed)) or 'nothing'}.")
    print(*skipped, sep="\n")


if __name__ == "__main__":
    main()
