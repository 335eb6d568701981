"""`semdist.build`, as a script calls it."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import semdist
from semdist.builds.from_python import recipe_from
from semdist.errors import SemdistError
from tests.support import write_planted

SCRIPT = """
import json, logging, os, signal
import pandas as pd, psutil, semdist
from semdist.builds.progress import Display

print("began")
texts = pd.DataFrame({"text": ["the owl and the hawk hunt at night"] * 50})

results = []

def build(window):
    semdist.build({"corpus": texts, "counts": {"near": {"window": window}}}, workers=1)

def note_processes():
    results.append(sorted(child.pid for child in psutil.Process().children(recursive=True)))

build(3)
note_processes()
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
Display.finished = lambda *_: (note_processes(), os.kill(os.getpid(), signal.SIGINT))
try:
    build(2)
except KeyboardInterrupt:
    results.append(semdist.open("store").counts("near").count("owl", "hawk"))
assert not logging.getLogger().handlers
print(json.dumps(results))
"""


def test_a_script_without_a_guard_builds_on_warm_workers_and_leaves_none(prefect_api, tmp_path):
    (tmp_path / "study.py").write_text(SCRIPT)
    env = os.environ | {"PREFECT_API_URL": prefect_api, "PREFECT_HOME": str(tmp_path / ".home")}
    done = subprocess.run(
        [sys.executable, "study.py"], cwd=tmp_path, env=env, capture_output=True, timeout=300
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"Traceback" not in done.stderr
    began, results = done.stdout.splitlines()
    first, second, after_interrupt = json.loads(results)
    assert (began, after_interrupt) == (b"began", 50)
    assert first == second != []
    left = [psutil.Process(pid) for pid in first if psutil.pid_exists(pid)]
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(left, 5)[1])


def test_a_dict_gives_the_build_of_its_file(build, tmp_path, monkeypatch):
    write_planted(tmp_path)
    built = build('[corpus]\npaths = ["corpus"]\n[counts.near]\nwindow = 2')
    monkeypatch.chdir(tmp_path)
    tables = {
        "corpus": {"paths": (tmp_path / "corpus",)},
        "counts": {"near": {"window": np.int8(2)}},
    }
    assert semdist.build(tables).id == semdist.build("recipe.toml").id == built.id
    with pytest.raises(SemdistError, match="is a Dask Client, not a str"):
        semdist.build(tables, client="somewhere")


def test_dataframes_become_files_that_keep_their_index_and_names(tmp_path):
    texts = pd.DataFrame({"text": ["An owl.", 1984, None]}, ["a", "b", "c"])
    ratings = pd.DataFrame([("owl", "hawk", 7)])
    benchmarks = [ratings, {"path": ratings, "metric": "pearson"}]
    tables = {"store": tmp_path, "corpus": texts, "evaluation": {"benchmarks": benchmarks}}
    recipe = recipe_from(tables)
    documents = semdist.read_corpus(recipe.corpus.paths)
    assert {d.id: d.sentences for d in documents} == {"a": [["an", "owl"]], "b": [["1984"]]}
    assert [os.path.basename(path) for path in recipe.evaluation.locations()] == [
        "ratings.tsv",
        "ratings-2.tsv",
    ]
    assert recipe_from(tables).corpus == recipe.corpus
    assert recipe_from(tables | {"corpus": texts[:2]}).corpus != recipe.corpus


def test_a_series_or_a_set_is_a_list_where_no_texts_belong(tmp_path):
    texts = pd.DataFrame({"text": ["An owl.", "A ship."], "kind": ["owl", "ship"]})

    def recipe(words, stop_words, day):
        where = {"kind": words, "day": {"min": day}}
        corpus = {"paths": texts, "where": where, "stop_words": stop_words}
        counts = {"near": {"context_words": words}}
        return recipe_from({"store": tmp_path, "corpus": corpus, "counts": counts})

    given = recipe(texts["kind"], {"an", "a"}, np.datetime64("2001-02-03", "ns"))
    typed = recipe(["owl", "ship"], ["a", "an"], pd.Timestamp("2001-02-03"))
    assert (given.corpus, given.counts) == (typed.corpus, typed.counts)
