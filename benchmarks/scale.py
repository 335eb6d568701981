"""Builds the main recipe on two corpora, and compares each stage's time, memory and disk.

    python -m benchmarks.enlarge big
    python -m benchmarks.scale FOLDER ../shared/data/enwiki big [--whole]

The recipe grows by one table at a time, and `semdist build --workers 2 --memory 4GB` runs after
each, so that no two stages overlap. Each run's figures are kept in FOLDER, and not measured again.
With --whole, one run builds it all, and is set beside the estimate of `semdist plan`.
Exits 1 if a stage takes over 12 times as long, a worker dies, the client grows by over a quarter,
scratch files are left, or an estimate is off by more than a factor of 2. It needs 40 GB of disk.
"""

import argparse
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks import task_log
from benchmarks.harness import DATA
from semdist.builds.forecast import forecast
from semdist.builds.graph import build_graph
from semdist.builds.plan import plan
from semdist.cluster.client import capacity
from semdist.cluster.options import ClusterOptions
from semdist.recipe import load_recipe

WORKERS = 2
FLAGS = "--workers", str(WORKERS), "--memory", "4GB"
TABLES = {
    "corpus": "",
    "counts": "[counts.window5]\nwindow = 5",
    "simple": '[spaces.simple]\nmodel = "explicit"\ncounts = "window5"\nweighting = "ratio"\n'
    "contexts = 2000",
    "ppmi": '[spaces.ppmi]\nmodel = "explicit"\ncounts = "window5"\nweighting = "ppmi"',
    "svd": '[spaces.svd]\nmodel = "svd"\ncounts = "window5"\nweighting = "ppmi"\ndimensions = 300',
    "topics": '[spaces.topics]\nmodel = "lda"\ntopics = 100\niterations = 3',
    "skipgram": '[spaces.skipgram]\nmodel = "skipgram"\ndimensions = 300\nepochs = 1',
    "sentences": '[composed.sentences]\nspace = "skipgram"\nmodel = "additive"\n'
    'units = "sentences"\nmax_units = 100_000',
    "phrases": '[composed.phrases]\nspace = "simple"\nmodel = "multiplicative"\nunits = "phrases"\n'
    "max_units = 100_000",
    "evaluation": f"[evaluation]\ndata = '{DATA / 'eval'}'",
}


def size(folder):
    """In MB, while files come and go."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(os.path.join(parent, name)).st_size
    return total / 1e6


def watch(client, scratch):
    """Until `client` ends: each process's last figures, the workers' most memory and scratch."""
    seen, memory, most, turn = {}, 0, 0, 0
    while client.poll() is None:
        held = 0
        with suppress(psutil.NoSuchProcess):
            for process in client, *client.children(recursive=True):
                with suppress(psutil.Error, OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = int(status.split("VmHWM:")[1].split()[0]) / 1000
                    cpu, io = process.cpu_times(), process.io_counters()
                    # Linux adds an ended worker's bytes to those of the process that forked it.
                    forks = process.ppid() == client.pid
                    moved = (0, 0) if forks else (io.read_chars, io.write_chars)
                    held += 0 if forks or process == client else process.memory_info().rss / 1e6
                    seen[process.pid] = peak, cpu.user + cpu.system, *moved
        memory = max(memory, held)
        if (turn := turn + 1) % 6 == 0:
            most = max(most, size(scratch))
        time.sleep(0.5)
    return seen, memory, most


def measure(recipe, store, log):
    before, started = size(store), time.perf_counter()
    log.write_text("")
    client = psutil.Popen(
        [sys.executable, "-m", "semdist", "build", recipe, "--json", *FLAGS],
        stdout=(printed := log.with_suffix(".out")).open("w"),
        env=os.environ
        | {
            task_log.VARIABLE: str(log),
            "DASK_DISTRIBUTED__SCHEDULER__PRELOAD": str([task_log.__name__]),
        },
    )
    seen, memory, scratch = watch(client, store / "scratch")
    if client.returncode:
        sys.exit(f"The build of {recipe} failed.")
    stages = json.loads(printed.read_text())["stages"]
    own = seen.pop(client.pid)
    peaks, cpu, read, written = zip(*seen.values(), strict=True)
    tasks = pd.read_json(log, lines=True)
    joined = tasks[0] == task_log.JOINED
    return {
        "stages": {s["name"]: s["seconds"] for s in stages if s["status"] == "built"},
        "seconds": time.perf_counter() - started,
        "worker CPU": sum(cpu),
        "client MB": own[0],
        "process MB": max(peaks),
        "workers MB": memory,
        "restarts": int(joined.sum()) - 1,
        "tasks": int((~joined).sum()),
        "task seconds": float(tasks[1].sum()),
        "read MB": sum(read) / 1e6,
        "written MB": sum(written) / 1e6,
        "stored MB": size(store) - before,
        "scratch MB": scratch,
        "left MB": size(store / "scratch"),
    }


def recipes(corpus):
    """By table, the recipe that ends with it."""
    text = f"[corpus]\npaths = ['{corpus}']\nheld_out = {{ dev = 50000, test = 50000 }}\n"
    for name, table in TABLES.items():
        yield name, (text := f"{text}{table}\n")


def build(folder, corpus):
    """A row of figures for each table, built in a store of the corpus's own."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in recipes(corpus):
        if not (kept := folder / f"{name}.json").exists():
            (recipe := folder / "recipe.toml").write_text(text)
            kept.write_text(json.dumps(measure(recipe, folder / "store", folder / f"{name}.tasks")))
    return figures(folder)


def figures(folder):
    rows = {name: json.loads((folder / f"{name}.json").read_text()) for name in TABLES}
    return pd.DataFrame.from_dict(rows, orient="index")


def stage_seconds(measured):
    """The scoring stages overlap each other, so they count as one, by the whole command's time."""
    alone = measured.drop("evaluation")["stages"]
    seconds = {name: seconds for stages in alone for name, seconds in stages.items()}
    return pd.Series(seconds | {"evaluation": measured["seconds"]["evaluation"]})


def compare_stages(folder, corpora):
    small, large = (build(folder / corpus.stem, corpus) for corpus in corpora)
    for corpus, measured in zip(corpora, (small, large), strict=True):
        print(corpus, measured.drop(columns="stages").round().to_string(), sep="\n", end="\n\n")
    times = pd.DataFrame({"small": stage_seconds(small), "large": stage_seconds(large)})
    print(times.assign(ratio=times["large"] / times["small"]).round(1))
    return (times["large"] <= 12 * times["small"].clip(lower=1)).all() and is_sound(small, large)


def compare_estimates(folder, corpora):
    """What `semdist plan` foretells for an empty store, beside one run of the whole recipe."""
    runs, close = [], True
    for corpus in corpora:
        (own := folder / f"{corpus.stem}-whole").mkdir(parents=True)
        (recipe := own / "recipe.toml").write_text(dict(recipes(corpus))["evaluation"])
        graph = build_graph(load_recipe(recipe))
        ahead = forecast(
            graph, plan(graph), capacity(ClusterOptions(workers=WORKERS, memory="4GB"))
        )
        runs.append(run := measure(recipe, own / "store", own / "tasks"))
        rows = {
            "seconds": (ahead.seconds, run["seconds"]),
            "workers MB": (ahead.peak_memory / 1e6, run["workers MB"]),
            "disk MB": (ahead.disk / 1e6, run["stored MB"] + run["scratch MB"]),
        }
        table = pd.DataFrame.from_dict(rows, orient="index", columns=["estimated", "measured"])
        table["ratio"] = table["estimated"] / table["measured"]
        print(corpus, json.dumps(run), table.round(2), sep="\n", end="\n\n", flush=True)
        close &= table["ratio"].between(0.5, 2).all()
    return close and is_sound(*(pd.DataFrame([run]) for run in runs))


def is_sound(small, large):
    faults = any(own[["restarts", "left MB"]].any(axis=None) for own in (small, large))
    return not faults and (large["client MB"] <= 1.25 * small["client MB"]).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("small", type=Path)
    parser.add_argument("large", type=Path, help="Ten times as many words.")
    parser.add_argument("--whole", action="store_true", help="Build all tables in one run.")
    args = parser.parse_args()
    compare = compare_estimates if args.whole else compare_stages
    return int(not compare(args.folder.resolve(), [args.small.resolve(), args.large.resolve()]))


if __name__ == "__main__":
    sys.exit(main())
