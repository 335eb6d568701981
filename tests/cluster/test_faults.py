import os
import random
import re
import shutil
import signal
from itertools import count

import httpx
import pytest
from distributed import Client

import semdist
from semdist.cluster.deaths import Deaths, task_key
from semdist.cluster.stalls import STALLED
from semdist.pipeline.executor import Call, WorkLost
from tests.cluster.kills import build_through_kills
from tests.cluster.rig import midway, refusal, result
from tests.servers import wait_until
from tests.support import CORPUS, SMALL_RECIPE, hashes, small_cluster

# With those of test_object_store.py, a task of each family of stages. many_kills.py has all.
TRAPS = [
    "[spaces.glove] train",
    "[spaces.nmf]",
    "[spaces.names] train",
    "[composed.functions.fit]",
    "[composed.recursive.fit] epoch",
    "[language_models.lstm] epoch",
]


def test_every_kind_of_stage_outlives_its_client_its_scheduler_and_its_workers(rig, every_kind):
    victims = ["client", "scheduler"]
    assert build_through_kills(rig, victims, random.Random(0), every_kind[1], TRAPS) == victims


def test_a_task_that_keeps_killing_workers_is_named(rig):
    (rig.traps / "deadly.always").write_text("corpus/1.txt")
    rig.scheduler()
    rig.worker()
    message = refusal(rig.start_build())
    assert re.search(r"keeps killing its workers: \[corpus\] read, \S+/corpus/1.txt\.", message)


def test_a_result_that_has_arrived_is_not_made_again_when_its_worker_dies(tmp_path):
    runs = tmp_path / "runs"

    def early():
        with runs.open("a") as file:
            file.write("run\n")

    with small_cluster(workers=1) as executor:
        futures = executor.submit_all("early", [Call(early)])
        assert list(executor.completed(futures)) == [(0, None)]
        # The scheduler reads a client's messages in order, so it has now heard of any release.
        ((_, worker),) = executor.completed(executor.submit_all("next", [Call(os.getpid)]))
        os.kill(worker, signal.SIGKILL)
        ((_, successor),) = executor.completed(
            executor.submit_all("last", [Call(os.getpid)], low_priority=True)
        )
        # A task that is tied to a worker runs elsewhere once that is dead.
        executor._watch.look(now=True)
        (address,) = executor.threads()
        tied = Call(lambda: os.getpid() == successor and os._exit(1), worker=address)
        assert list(executor.completed(executor.submit_all("tied", [tied]))) == [(0, False)]
    assert successor != worker
    assert runs.read_text() == "run\n"


@pytest.fixture
def deaths():
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=0, set_as_default=False, **private) as client:
        yield Deaths(client, "run")


def test_workers_that_expire_together_blame_no_task(deaths):
    clock = count()

    def begin(worker):
        deaths._note_start((next(clock), {"address": worker, "task": "unlucky"}))

    def die(worker):
        removal = {"action": "remove-worker", "expected": False, "stimulus_id": STALLED}
        tasks = {task_key("t-run", 1, "earlier"), task_key("t-run", 2, "unlucky"), "another's"}
        deaths._note_removal((next(clock), removal | {"worker": worker, "processing-tasks": tasks}))
        deaths.report(workers=10)
        return deaths.explain_lost_task()

    old = [f"old-{n}" for n in range(10)]
    for worker in old:
        begin(worker)
    assert all(isinstance(die(worker), WorkLost) for worker in old)
    for worker, is_blamed in ("new-0", False), ("new-1", False), ("new-2", True):
        begin(worker)
        assert ("keeps killing its workers: unlucky" in str(die(worker))) == is_blamed


def test_one_writer_at_a_time_and_a_stalled_one_does_no_harm(rig, whole):
    rig.scheduler()
    rig.write("seed = 1\n" + SMALL_RECIPE)
    stalled = rig.start_build()
    wait_until(lambda: list(rig.store.glob("recipes/*/log/*.json")))
    assert f"being built by process {stalled.pid}" in refusal(rig.start_build())

    rig.worker("--no-nanny")
    wait_until(lambda: len(rig.begun()) > 10)
    stalled.send_signal(signal.SIGSTOP)
    rig.diary.write_text("")
    rig.write(SMALL_RECIPE)
    successor = rig.start_build()
    wait_until(lambda: len(list(rig.store.glob("recipes/*/log/*.json"))) == 2)
    stalled.send_signal(signal.SIGCONT)
    assert f"process {successor.pid}" in refusal(stalled)
    assert result(successor)["build"] == semdist.open(rig.store).id == whole[0].id


def test_a_full_disk_is_named_and_the_store_stays_whole(rig, whole, blind_to):
    """All in one shell, since the small file system lasts only as long as its namespace."""
    rig.store.mkdir()
    size = sum(4096 + path.stat().st_size for path in (whole[1] / "store").rglob("*.*"))
    rig.write(SMALL_RECIPE.replace("dimensions = 12", "dimensions = 40"))
    script = f"""
        cp -r '{whole[1]}/store/.' store
        "$@" build recipe.toml --workers 1; status=$?
        "$@" verify store >&2 && cp -r store/recipes after && exit $status
    """
    client = rig.start(prefix=[*blind_to(rig.store, size), "sh", "-c", script, "sh"])
    assert "The disk is full" in refusal(client)
    assert hashes(rig.folder / "after/recipe/builds") == hashes(
        whole[1] / "store/recipes/recipe/builds"
    )


def test_an_unreachable_scheduler_is_named(rig, whole):
    shutil.copytree(whole[1] / "store", rig.store)
    rig.write(CORPUS)
    assert f"No Dask scheduler answers at {rig.address}" in refusal(rig.start_build())
    assert semdist.open(rig.store).id == whole[0].id


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda s: s.name)
def test_no_process_outlives_a_local_run(rig, ending, prefect_home):
    rig.env |= {"PREFECT_API_URL": "", "PREFECT_HOME": prefect_home}
    rig.write(SMALL_RECIPE.replace("iterations = 15", "iterations = 100000"))
    client = rig.start("build", "recipe.toml", "--workers", 1, fresh=True)
    midway(client, lambda: list(rig.store.glob("artifacts/vocabulary/*/manifest.json")))
    commands = {" ".join(process.cmdline()): process for process in rig.processes()}
    assert any("multiprocessing" in command for command in commands)
    (server,) = (process for command, process in commands.items() if "flows.server" in command)
    flows = f"{server.environ()['PREFECT_API_URL']}/flows/filter"
    assert httpx.post(flows, timeout=60, trust_env=False).status_code == 401
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(client.pid, ending)
    _, err = client.communicate(timeout=60)
    assert client.returncode == (130 if ending == signal.SIGINT else -ending), err
    assert "Traceback" not in err, err
    wait_until(lambda: not rig.processes(), 20)
