"""Times `semdist demo` by part: cold, warm, and with nothing left to build.

    python -m benchmarks.demo [--rounds 1] [--against CHECKOUT]

Cold is the first run after installing: no compiled kernel, Prefect database or list of fonts.
Warm builds the same in a new folder. The parts are read from Prefect's own record of the run.
Another checkout's demo is run in turn with this one's.
"""

import argparse
import compileall
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import pandas as pd
import psutil

PARTS = [
    "Imports, the plan and starting Prefect",
    "Starting Dask",
    "The stages",
    "Closing Dask, recording the build",
    "Queries, map, report and exit",
]
CACHES = "NUMBA_CACHE_DIR", "PREFECT_HOME", "MPLCONFIGDIR", "SEMDIST_CACHE"
LAST_RUN = """
select f.start_time, min(t.start_time), max(t.end_time), f.end_time
from flow_run f join task_run t on t.flow_run_id = f.id group by f.id order by 1 desc limit 1
"""


def run(folder, env):
    """Seconds by part, and of CPU by kind of process."""
    began, used = time.time(), {}
    command = sys.executable, "-m", "semdist", "demo", folder
    client = psutil.Popen(command, env=env, cwd=folder.parent, stdout=subprocess.DEVNULL)
    while client.poll() is None:
        with suppress(psutil.Error):
            for process in client, *client.children(recursive=True):
                seconds = sum(process.cpu_times()[:2])
                if words := process.cmdline():
                    server = any("semdist.flows.server" in word for word in words)
                    kind = "client" if process == client else "Prefect" if server else "workers"
                    used[process.pid] = kind, seconds
        with suppress(psutil.TimeoutExpired):
            client.wait(0.2)
    ended = time.time()
    assert client.returncode == 0
    with closing(sqlite3.connect(Path(env["PREFECT_HOME"], "prefect.db"))) as database:
        stamps = map(datetime.fromisoformat, database.execute(LAST_RUN).fetchone())
    marks = [stamp.replace(tzinfo=UTC).timestamp() for stamp in stamps]
    spans = pairwise([began, *marks, ended]) if marks[0] > began else []
    row = {part: end - start for part, (start, end) in zip(PARTS, spans, strict=False)}
    cpu = Counter()
    for kind, seconds in used.values():
        cpu[f"CPU: {kind}"] += seconds
    return {**row, "In all": ended - began, **cpu}


def install(checkout, folder):
    """Copy and compile a checkout's package, as `make demo` would. Returns its environment."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(checkout / "semdist", folder / "site" / "semdist", ignore=ignore)
    compileall.compile_dir(folder / "site", quiet=1)
    caches = {cache: str(folder / cache) for cache in CACHES}
    return {**os.environ, **caches, "PREFECT_API_URL": "", "PYTHONPATH": str(folder / "site")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="warm runs; the median is printed")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    checkouts = {"this": Path(__file__).parents[1]} | (
        {"other": args.against} if args.against else {}
    )
    runs = [("Cold", 0), *(("Warm", n + 1) for n in range(args.rounds)), ("Unchanged", 0)]
    with tempfile.TemporaryDirectory() as name:
        envs = {side: install(checkout, Path(name, side)) for side, checkout in checkouts.items()}
        rows = [
            {"run": label, "checkout": side, **run(Path(name, side, f"demo-{number}"), env)}
            for label, number in runs
            for side, env in envs.items()
        ]
    table = pd.DataFrame(rows).groupby(["run", "checkout"], sort=False).median().T
    print(table.to_string(float_format="{:.1f}".format, na_rep=""))
    if args.against:
        ours, theirs = table["Warm"].loc["In all"]
        print(f"Warm, this demo takes {ours / theirs:.0%} of the other's time.")


if __name__ == "__main__":
    main()
