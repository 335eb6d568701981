import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import semdist
from semdist.errors import SemdistError
from tests.prefect_client import records_of, runs_of
from tests.servers import dask_scheduler, dask_worker, free_port, wait_until
from tests.support import CORPUS, SMALL_RECIPE, hashes, write_planted, write_word_pairs


@pytest.fixture
def project(whole, tmp_path):
    """A recipe in the working folder, already built."""
    shutil.copytree(whole[1], tmp_path, dirs_exist_ok=True)
    return tmp_path / "recipe.toml"


def built(done):
    return {s["name"] for s in json.loads(done.stdout)["stages"] if s["status"] == "built"}


@pytest.mark.usefixtures("whole")  # which compiles the kernels
def test_a_build_is_a_flow_run_with_a_task_for_each_stage(semdist_cli, prefect_api, tmp_path):
    write_planted(tmp_path)
    write_word_pairs(tmp_path)
    twin = '[spaces.twin]\nmodel = "svd"\ncounts = "near"\ndimensions = 6\niterations = 1'
    (tmp_path / "recipe.toml").write_text(SMALL_RECIPE + twin)
    done = semdist_cli("build", "recipe.toml", "--workers", 2, "--json", python=[])
    result = json.loads(done.stdout)
    stages = {stage["name"]: stage for stage in result["stages"]}
    assert {tuple(stage) for stage in stages.values()} == {("name", "key", "status", "seconds")}
    assert {stages[f"spaces.{name}"]["status"] for name in ("svd", "twin")} == {"built", "reused"}
    assert result["build"] == semdist.open(tmp_path / "store").id

    (run,) = runs_of(prefect_api, tmp_path / "recipe.toml")
    assert run["state_type"] == "COMPLETED"

    def task_names():
        return sorted(task["name"] for task in records_of(prefect_api, "task_runs", run))

    # The server records tasks after the fact, and their names only once they run.
    wait_until(lambda: task_names() == sorted(stages))

    port = free_port()
    (tmp_path / "remote.toml").write_text(f'store = "other"\n{SMALL_RECIPE}{twin}')
    with dask_scheduler(port), dask_worker(port, "--nthreads", 3):
        semdist_cli("build", "remote.toml", "--scheduler", f"tcp://127.0.0.1:{port}")
    assert hashes(tmp_path / "other/artifacts") == hashes(tmp_path / "store/artifacts")


@pytest.mark.parametrize(
    "command", ["build recipe.toml", "plan recipe.toml", "neighbors store owl --space topics"]
)
def test_with_nothing_to_build_neither_prefect_nor_dask_is_imported(semdist_cli, project, command):
    log = hashes(project.parent / "store/recipes")
    done = semdist_cli(*command.split(), python=["-X", "importtime"])
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "semdist" in imported
    assert not imported & {"prefect", "dask", "distributed", "numba", "gensim"}
    assert re.search(r"0 stages built|spaces.svd +reuse|hawk", done.stdout)
    assert hashes(project.parent / "store/recipes") == log


def test_a_build_with_nothing_to_make_still_mends_its_record(semdist_cli, project):
    (record,) = project.parent.glob("store/recipes/recipe/sources/*")
    record.unlink()
    semdist_cli("build", project)
    assert semdist.open(project.parent / "store").provenance["files"]


def test_export_writes_a_file_or_a_store_as_its_target_is_named(semdist_cli, project, whole):
    semdist_cli("export", "store", "shared")
    semdist_cli("export", "shared", "out/svd.vec", "--space", "svd")
    header, first, *_ = (project.parent / "out/svd.vec").read_text().splitlines()
    space = whole[0].space("svd")
    assert header == f"{len(space)} 6"
    assert np.float32(first.split()[1:]).tolist() == space[first.split()[0]].tolist()
    page = semdist_cli("report", "shared").stdout.strip()
    assert whole[0].id in (project.parent / page).read_text()


def test_changing_skipgram_rebuilds_only_it_and_what_follows(semdist_cli, project):
    project.write_text(SMALL_RECIPE.replace("epochs = 2", "epochs = 1"))
    assert re.search("spaces.skipgram +build +epochs: 2 → 1", semdist_cli("plan", project).stdout)
    assert built(semdist_cli("build", project, "--json")) == {
        "spaces.skipgram",
        "composed.sentences",
        "evaluation.spaces.skipgram",
        "evaluation",
    }


def test_evaluate_needs_only_the_store_and_trains_nothing(semdist_cli, project, whole):
    shutil.rmtree(project.parent / "corpus")
    project.write_text(SMALL_RECIPE.replace("epochs = 2", "epochs = 1"))
    with (project.parent / "benchmarks/wordsim353/combined.tab").open("a") as file:
        file.write("\nowl\tunseen\t3")
    assert {name.split(".")[0] for name in built(semdist_cli("evaluate", project, "--json"))} == {
        "evaluation"
    }
    build = semdist.open(project.parent / "store")
    assert build.artifact("spaces.skipgram").key == whole[0].artifact("spaces.skipgram").key
    assert build.provenance["recipe"]["spaces"]["skipgram"]["epochs"] == 2
    assert build.scores["coverage"].tolist() == [66 / 68] * 4


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ('[corpus]\npaths = ["corpus", "lost.txt"]', "lost.txt does not exist"),
        ('[corpus]\npaths = ["corpus", "corpus/*.xml"]', r"corpus/\*.xml matches no files"),
        ('[corpus]\npaths = ["empty.txt"]', "corpus is empty.*empty.txt"),
        (SMALL_RECIPE.replace("window =", "windw ="), "unknown key 'windw'.*'window'"),
        (SMALL_RECIPE.replace('space = "simple"', 'space = "simpel"'), r"\[spaces.simpel\]"),
        (SMALL_RECIPE.replace("wordsim353", "men"), "needs .*men/MEN_dataset"),
        (SMALL_RECIPE.replace("dimensions = 6", "dimensions = 44"), "dimensions = 44.* 43 words"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_mistake_is_one_message_and_leaves_the_current_build(semdist_cli, project, recipe, cause):
    (project.parent / "empty.txt").touch()
    project.write_text(recipe)
    before = semdist.open(project.parent / "store").id
    done = semdist_cli("build", project, "--workers", 1, "--json", status=2)
    (message,) = (line for line in done.stderr.splitlines() if not line.startswith("built "))
    assert re.search(cause, message)
    assert not done.stdout
    assert semdist.open(project.parent / "store").id == before
    assert len(hashes(project.parent / "store/recipes/recipe/builds")) == 1


def test_a_corpus_or_vocabulary_without_a_word_is_named(build, tmp_path):
    (tmp_path / "dots.txt").write_text("... !\n\n")
    with pytest.raises(SemdistError, match=r"corpus is empty.*dots\.txt"):
        build('[corpus]\npaths = ["dots.txt"]')
    write_planted(tmp_path, files=1, documents=5)
    with pytest.raises(SemdistError, match=r"vocabulary is empty.*min_count"):
        build(CORPUS + "[vocabulary]\nmin_count = 999999")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("build absent.toml", "absent.toml cannot be read"),
        ("build recipe.toml --memory lots", "memory lots is not a size"),
        ("build recipe.toml --workers 0", "workers = 0"),
        ("neighbors store fether", "Did you mean 'feather'"),
        ("demo .", "will not replace it"),
        ("export store out.txt", "Choose one --space (simple, svd, topics, skipgram)"),
        ("export store out.csv --space svd", "does not tell a format"),
    ],
)
def test_a_mistaken_command_is_one_message(semdist_cli, project, command, cause):
    (message,) = semdist_cli(*command.split(), status=2).stderr.splitlines()
    assert cause in message


def test_a_server_in_prefects_settings_file_is_used(semdist_cli, project):
    url = f"http://127.0.0.1:{free_port()}/api"
    project.with_name("prefect.toml").write_text(f'api.url = "{url}"')
    project.write_text(CORPUS + "max_words = 500")
    done = semdist_cli("build", project, status=2, PREFECT_API_URL=None)
    assert f"{url} does not answer" in done.stderr
    assert not project.with_name(".home").joinpath("prefect.db").exists()


def test_the_demo_runs_from_a_wheel_with_a_temporary_prefect_server(demo):
    out, err = ((demo.parent / name).read_text() for name in ("out", "err"))
    assert str(demo.parent / "site/semdist/cli") in err
    assert "Traceback" not in err
    assert re.search(r"moon +svd .*lunar", out)
    assert re.search(r"goverment +government,", out)
    assert re.search(r"civil war +military conflict +\d\.\d+", out)
    scores = semdist.open(demo / "store").scores.query("benchmark == 'wordsim353'")
    assert scores.set_index("model").loc[["svd", "skipgram"], "score"].min() > 0.3
    assert out.count("wordsim353") == 5
    assert (demo / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "Sample neighbours" in (demo / "report.html").read_text()
    with closing(sqlite3.connect(demo.parent / "home/prefect.db")) as database:
        states = database.execute(
            "select state_type from flow_run union all select state_type from task_run"
        )
        stages = semdist.open(demo / "store").provenance["stages"]
        assert states.fetchall() == [("COMPLETED",)] * (1 + len(stages))


def test_the_notebooks_run_on_the_demo(demo, prefect_api, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    root = Path(semdist.__file__).parents[1]
    # One kernel runs them all, with its names cleared between them, since each start is slow.
    (tmp_path / "notebooks").mkdir()
    notebooks = [nbformat.read(path, 4) for path in sorted(root.glob("notebooks/*.ipynb"))]
    cells = [c for own in notebooks for c in (nbformat.v4.new_code_cell("%reset -f"), *own.cells)]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3")
    variables = {"PREFECT_API_URL": prefect_api, "PREFECT_HOME": str(tmp_path / ".home")}
    executed = client.execute(cwd=tmp_path / "notebooks", env=os.environ | variables)
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    assert not [out.text for out in outputs if "Warning" in out.get("text", "")]
    assert not [
        c for c in cells if re.search(r"(?m)subprocess|os\.system|^\s*!|%%(ba)?sh", c.source)
    ]
    # A build's bars are one output, which ends as the list of its stages.
    shown = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert sum("built  counts.near" in html and "built  spaces.svd" in html for html in shown) == 2
    drawn = sum("image/png" in output.get("data", {}) for output in outputs)
    assert drawn == sum(cell.source.count("plots.") for cell in cells) > 0
