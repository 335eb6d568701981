import gzip
import json
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

import semdist
from tests.builds.test_notices import SECRET, heard  # noqa: F401
from tests.prefect_client import post, records_of, runs_of
from tests.servers import free_port, running, wait_until
from tests.support import CORPUS, planted_documents, write_text

RECIPE = f"""{CORPUS}[counts.c]
[spaces.s]
model = "explicit"
counts = "c"
[evaluation]
benchmarks = ["wordsim353"]
data = "benchmarks"
[cluster]
workers = 1
"""


@pytest.fixture
def recipe(tmp_path, night):
    write_text(tmp_path / "corpus/a.txt", planted_documents(60))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path / "recipe.toml"


def deployments_of(api, recipe):
    found = post(api, "deployments/filter")
    return [own for own in found if own["parameters"].get("recipe") == str(recipe)]


def test_a_held_build_fails_the_run_until_it_is_promoted(
    recipe,
    night,
    semdist_cli,
    prefect_api,
    heard,  # noqa: F811
):
    store = recipe.parent / "store"
    first = night(RECIPE).build
    notebook = semdist.open(store)
    write_text(recipe.parent / "corpus/a.txt", planted_documents(20))
    recipe.write_text(RECIPE + "[retention]\ndays = 0")

    held = json.loads(semdist_cli("nightly", recipe, "--json", status=3).stdout)
    assert (held["status"], semdist.open(store).id) == ("held", first)
    (run,) = runs_of(prefect_api, recipe)
    assert run["state_type"] == "FAILED"
    assert held["reasons"][0] in run["state"]["message"]
    assert [held["reasons"][0] in notice["message"] for notice in heard] == [True]
    (report,) = records_of(prefect_api, "artifacts", run)
    assert re.search(r"(?s)held.*corpus shrank.*\| s on wordsim353 \|.*Lost \d", report["data"])
    listing = semdist_cli("builds", "store").stdout
    assert re.search(rf"{first} .* current .* 0\.\d+ s\n{held['build']} .* held ", listing)

    assert held["build"] in semdist_cli("promote", "store").stdout
    assert semdist.open(store).id == held["build"]
    assert notebook.space("s").neighbors("owl")["similarity"].notna().all()
    assert first in semdist_cli("rollback", "store").stdout
    semdist_cli("promote", "store", held["build"])
    semdist_cli("pin", "store", "thesis")
    assert (
        f"Would prune build {first}"
        in semdist_cli("prune", "store", "--days", 0, "--dry-run").stdout
    )

    assert json.loads(semdist_cli("nightly", recipe, "--json").stdout)["status"] == "unchanged"
    builds = json.loads(semdist_cli("builds", "store", "--json").stdout)["builds"]
    assert [(b["status"], b["pins"]) for b in builds] == [("pruned", []), ("current", ["thesis"])]
    assert held["build"] in semdist_cli("unpin", "store", "thesis").stdout
    assert (
        "was pruned" in semdist_cli("neighbors", "store", "owl", "--build", first, status=2).stderr
    )


def test_a_schedule_catches_up_once_promotes_and_holds(recipe, prefect_api, tmp_path, heard):  # noqa: F811
    env = {
        **os.environ,
        "PREFECT_API_URL": prefect_api,
        "PREFECT_HOME": str(tmp_path / "home"),
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    command = sys.executable, "-m", "semdist", "schedule", recipe, "--cron", "* * * * *"

    def states():
        return [run["state_name"] for run in runs_of(prefect_api, recipe)]

    with running(*command, "--timezone", "asia/tokyo", env=env):
        (deployment,) = wait_until(lambda: deployments_of(prefect_api, recipe))
    assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Tokyo"
    for days in 3, 2, 1:
        missed = {"scheduled_time": (datetime.now(UTC) - timedelta(days)).isoformat()}
        run = {"state": {"type": "SCHEDULED", "state_details": missed}, "tags": ["auto-scheduled"]}
        post(prefect_api, f"deployments/{deployment['id']}/create_flow_run", **run)

    log = tmp_path / "schedule.log"
    with log.open("w") as errors, running(*command, env=env, stderr=errors) as server:
        wait_until(lambda: states()[0] in ("Completed", "Failed", "Crashed"))
        assert states()[:3] == ["Completed", "Skipped", "Skipped"]
        notebook = semdist.open(tmp_path / "store")
        vectors = notebook.space("s").vectors.copy()
        write_text(tmp_path / "new.txt", planted_documents(30, seed=5))
        (tmp_path / "new.txt").rename(tmp_path / "corpus/b.txt")

        def promoted():
            assert (
                semdist.open(tmp_path / "store", notebook.id).space("s").vectors == vectors
            ).all()
            time.sleep(0.5)
            return semdist.open(tmp_path / "store").id != notebook.id

        wait_until(promoted, 200)
        wait_until(lambda: "Running" not in states())
        (tmp_path / "corpus/c.jsonl").write_text("<html>502")
        post(prefect_api, f"deployments/{deployment['id']}/create_flow_run")
        wait_until(lambda: "Finished in state Failed" in log.read_text())
        server.terminate()
        server.wait(60)
    assert re.search(r"(?s)WARNING .* is held.*c\.jsonl", log.read_text())
    assert not re.search(f"Traceback|{SECRET}", log.read_text())
    assert "c.jsonl" in heard[0]["message"]
    assert len(semdist.open(tmp_path / "store").provenance["files"]) == 2
    assert notebook.counts("c").count("owl", "hawk") > 0
    done = [run for run in runs_of(prefect_api, recipe) if run["state_name"] == "Completed"]
    assert all(a["end_time"] <= b["start_time"] for a, b in pairwise(done))
    assert len(done) >= 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--cron", "nightly"], "not a cron line"),
        (["--cron", "0 2 * * *", "--timezone", "Mars"], "Mars"),
    ],
)
def test_a_mistaken_schedule_is_one_message(recipe, semdist_cli, options, cause):
    (message,) = semdist_cli("schedule", recipe, *options, status=2).stderr.splitlines()
    assert cause in message


def test_a_schedule_refuses_a_bad_url_and_does_not_show_it(recipe, semdist_cli):
    urls = f"json://127.0.0.1:{free_port()} jason://{SECRET}"
    done = semdist_cli("schedule", recipe, "--cron", "0 2 * * *", status=2, SEMDIST_NOTIFY=urls)
    assert "URL 2 of SEMDIST_NOTIFY" in done.stderr
    assert SECRET not in done.stderr


def test_a_prefect_server_that_is_down_is_one_message(recipe, semdist_cli, heard):  # noqa: F811
    url = f"http://127.0.0.1:{free_port()}/api"
    done = semdist_cli("nightly", recipe, status=2, PREFECT_API_URL=url)
    assert f"{url} does not answer" in done.stderr
    assert [f"Error: {notice['message']}" for notice in heard] == done.stderr.splitlines()


def test_the_work_pool_deployment_runs_the_same_flow(recipe, prefect_api, tmp_path):
    env = {
        **os.environ,
        "PREFECT_API_URL": prefect_api,
        "PREFECT_HOME": str(tmp_path / "home"),
        "DO_NOT_TRACK": "1",
        "SEMDIST_POOL": "pool",
        "SEMDIST_RECIPE": str(recipe),
    }

    def prefect(*arguments):
        command = [sys.executable, "-m", "prefect", "--no-prompt", *map(str, arguments)]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stdout + done.stderr

    post(prefect_api, "work_pools/", name="pool", type="process")
    prefect("deploy", "--all", "--prefect-file", Path(__file__).parents[2] / "flows/prefect.yaml")
    (deployment,) = deployments_of(prefect_api, recipe)
    assert deployment["name"] == "nightly"
    # Or at two in the morning the night's own run would compete with this one.
    post(prefect_api, f"deployments/{deployment['id']}/pause_deployment")
    # A run under such a limit is cancelled when the server restarts and forgets its lease.
    assert deployment["global_concurrency_limit"] is None
    for _ in range(2):
        post(prefect_api, f"deployments/{deployment['id']}/create_flow_run")
    prefect("worker", "start", "--pool", "pool", "--run-once")
    states = {run["state_name"] for run in runs_of(prefect_api, recipe)}
    assert states - {"Scheduled", "Skipped"} == {"Completed"}
    assert "owl" in semdist.open(tmp_path / "store").space("s")


@pytest.mark.parametrize("seen_by", ["the client", "a worker"])
def test_a_file_that_goes_bad_holds_the_night(recipe, night, semdist_cli, prefect_api, seen_by):
    file = recipe.parent / "corpus/b.jsonl.gz"
    rows = "".join(f'{{"text": "An owl hunts {number} voles."}}\n' for number in range(300))
    file.write_bytes(gzip.compress(rows.encode()))
    first = night(RECIPE).build
    # The second is too far in for the client, which reads only a file's start.
    late = rows * 200 + "\0" * 4096
    file.write_bytes(gzip.compress((late if seen_by == "a worker" else "<html>502").encode()))

    held = json.loads(semdist_cli("nightly", recipe, "--json", status=3).stdout)
    (reason,) = held["reasons"]
    assert re.match(rf"{file} is .*\[corpus\] exclude", reason)
    assert (held["status"], held["build"]) == ("held", None)
    (run,) = runs_of(prefect_api, recipe)
    assert run["state_type"] == "FAILED"
    assert reason in run["state"]["message"]
    if seen_by == "the client":
        for command in "build", "plan":
            assert reason in semdist_cli(command, recipe, status=2).stderr
    assert semdist.open(recipe.parent / "store").id == first
