"""Workers that die or stall, how local ones start, and what a run leaves on a shared one."""

import ctypes
import gc
import io
import itertools
import logging
import multiprocessing
import os
import platform
import queue
import re
import resource
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Nanny
from threadpoolctl import threadpool_info, threadpool_limits

from semdist.builds.progress import Display
from semdist.cluster import deaths, forks, options, stalls, tasks, watch
from semdist.cluster.client import connect
from semdist.cluster.gangs import GangBroken
from semdist.cluster.open_files import require_open_files
from semdist.cluster.options import ClusterOptions
from semdist.errors import SemdistError
from semdist.pipeline import rotation
from semdist.pipeline.cost import Capacity
from semdist.pipeline.executor import Call
from semdist.spaces.topics import lda
from semdist.spaces.trained import glove
from tests import harness
from tests.pipeline.test_rotation import make_job
from tests.servers import dask_worker, free_port, wait_until
from tests.support import CORPUS, hashes, write_planted

WORKER = r"The worker \w+://127\.0\.0\.1:\d+"
# Makes a worker's NumPy describe itself as the wheels for macOS do.
ACCELERATE = """
import numpy, os
numpy.__config__.CONFIG["Build Dependencies"]["blas"]["name"] = "accelerate"
os.environ.pop("VECLIB_MAXIMUM_THREADS", None)
"""
TRAINERS = {
    "skipgram": "dimensions = 8\nsample = 0\nepochs = 3",
    "glove": 'counts = "near"\ndimensions = 8\nepochs = 3',
    "lda": "topics = 4\niterations = 3",
}


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module in watch, tasks:
        monkeypatch.setattr(module, "WATCH_SECONDS", 0.2)
    monkeypatch.setattr(stalls, "WARN_SECONDS", 1.5)
    monkeypatch.setattr(stalls, "STALL_SECONDS", 2.5)
    monkeypatch.setattr(options, "MIN_MEMORY", 0)


@pytest.fixture
def log(monkeypatch):
    """What semdist logs. Local workers' start would silence `caplog`."""
    handler = logging.StreamHandler(io.StringIO())
    monkeypatch.setattr(logging.getLogger("semdist"), "handlers", [handler])
    return handler.stream


def run(executor, function):
    futures = executor.submit_all("t", [Call(function, about="[spaces.s] train")])
    ((_, result),) = executor.completed(futures)
    return result


def first_time(marker, action):
    """A task that does `action` on its first try only. It leaves that try's process id."""

    def task(*_):
        if not marker.exists():
            marker.write_text(str(os.getpid()))
            action()
        return os.getpid()

    return task


def holding(size):
    """A task that holds so many bytes until it is killed."""

    def task():
        meal = np.ones(size, np.uint8)
        time.sleep(60)
        return meal

    return task


def signal_self(number):
    return lambda: os.kill(os.getpid(), number)


def test_each_death_is_told_with_its_cause_and_only_frequent_kills_for_memory_end_a_run(
    tmp_path, log, monkeypatch
):
    overeat = holding(400_000_000)
    causes = {
        "exited with status 7": partial(os._exit, 7),
        r"was killed by signal 9 \(Killed": signal_self(signal.SIGKILL),
    }
    with connect(ClusterOptions(workers=1, memory="500MB")) as executor:
        for number, (cause, action) in enumerate(causes.items()):
            run(executor, first_time(tmp_path / f"{number}", action))
            executor._watch.look(now=True)
            assert re.search(rf"{WORKER} {cause}.* \[spaces.s\] train\.", log.getvalue())
        with monkeypatch.context() as patch:
            patch.setattr(deaths, "MEMORY_WINDOW_SECONDS", 0.01)
            for number in range(4):
                run(executor, first_time(tmp_path / f"occasional-{number}", overeat))
            executor._watch.look(now=True)
        assert log.getvalue().count("was killed at its memory limit of 500 MB") == 4

        def die_once_more():
            run(executor, first_time(tmp_path / "frequent", overeat))
            # The second try may end before the watch's next look, which comes once a second.
            executor._watch.look(now=True)

        with pytest.raises(SemdistError, match=r"\[spaces.s\] does not fit .* 500 MB.*--memory"):
            die_once_more()


def test_a_stopped_worker_is_named_and_replaced_but_a_busy_one_is_kept(tmp_path, log):
    def hold_the_gil():
        interval, end = sys.getswitchinterval(), time.monotonic() + 6
        sys.setswitchinterval(60)
        while time.monotonic() < end:
            sum(range(500_000))
            ctypes.PyDLL(None).usleep(100_000)
        sys.setswitchinterval(interval)

    busy, stopped = tmp_path / "busy", tmp_path / "stopped"
    with connect(ClusterOptions(workers=1)) as executor:
        assert run(executor, first_time(busy, hold_the_gil)) == int(busy.read_text())
        assert re.search(f"{WORKER} has not answered", log.getvalue())
        assert "dropped" not in log.getvalue()
        successor = run(executor, first_time(stopped, signal_self(signal.SIGSTOP)))
        assert re.search(rf"{WORKER} was dropped, since it had stalled.*spaces.s", log.getvalue())
        assert successor != int(stopped.read_text())
        assert not psutil.pid_exists(int(stopped.read_text()))


def test_local_workers_are_threads_with_helper_processes_that_die_alone(tmp_path, log):
    def meet(number):
        (tmp_path / f"here-{number}").touch()
        wait_until(lambda: len(list(tmp_path.glob("here-*"))) == 2, 60)
        return os.getpid(), {pool["num_threads"] for pool in threadpool_info()}

    def processes(releases_gil):
        calls = [Call(partial(meet, number), about="meet") for number in range(2)]
        done = dict(executor.completed(executor.submit_all("t", calls, releases_gil=releases_gil)))
        for path in tmp_path.glob("here-*"):
            path.unlink()
        assert [threads for _, threads in done.values()] == [{1}, {1}]
        return {pid for pid, _ in done.values()}

    overeat = holding(700_000_000)
    causes = {
        "exited with status 7": partial(os._exit, 7),
        "was dropped, since it had stalled": signal_self(signal.SIGSTOP),
        "was killed at its memory limit of 800 MB": overeat,
    }
    ended = tmp_path / "ended"
    with connect(ClusterOptions(workers=2, memory="400MB")) as executor:
        assert Capacity.of(executor) == (2, 8e8, 2)
        (worker,), helpers = processes(releases_gil=True), processes(releases_gil=False)
        assert len(helpers - {worker}) == 2
        # Helpers are forks too, and not of a second process that had to import everything.
        assert len({psutil.Process(pid).ppid() for pid in (worker, *helpers)}) == 1
        with pytest.raises(FileNotFoundError) as raised:
            run(executor, (tmp_path / "absent").read_text)
        assert raised.value.filename == str(tmp_path / "absent")
        executor.client.run(lambda: setattr(stalls, "STALL_SECONDS", 0.5))
        bystander = first_time(tmp_path / "bystander", partial(wait_until, ended.exists))
        waiting = executor.submit_all("t", [Call(bystander, about="wait")])
        wait_until((tmp_path / "bystander").exists)
        for number, (cause, action) in enumerate(causes.items()):
            run(executor, first_time(tmp_path / f"{number}", action))
            executor._watch.look(now=True)
            said = rf"A helper process of the worker \S+ {cause}\. .* \[spaces.s\] train\."
            assert re.search(said, log.getvalue())
        with pytest.raises(SemdistError, match=r"keeps killing .*\[spaces.s\] train.*status 7"):
            run(executor, partial(os._exit, 7))
        with pytest.raises(SemdistError, match=r"\[spaces.s\] does not fit .* 800 MB.*--memory"):
            run(executor, overeat)
        ended.touch()
        ((_, survivor),) = executor.completed(waiting)
        assert survivor == int((tmp_path / "bystander").read_text())
        assert processes(releases_gil=True) == {worker}
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: not any(map(psutil.pid_exists, helpers)), 20)


def test_ctrl_c_as_workers_start_closes_them(monkeypatch):
    nannies = []

    async def instantiate(nanny):
        nannies.append(nanny)
        os.kill(os.getpid(), signal.SIGINT)
        return await plain(nanny)

    plain = Nanny.instantiate
    monkeypatch.setattr(Nanny, "instantiate", instantiate)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), connect(ClusterOptions(workers=1)):
            pass
    finally:
        signal.signal(signal.SIGINT, handler)
    assert [nanny.status.name for nanny in nannies] == ["closed"]


def test_local_workers_start_with_apples_blas_on_one_thread(executor):
    def at_start():
        return psutil.Process().environ().get("VECLIB_MAXIMUM_THREADS")

    assert run(executor, at_start) == "1"


def test_results_that_are_too_many_to_arrive_in_time_come_a_few_at_once(executor, monkeypatch):
    def fetch(futures):
        assert next(tries) < 100
        return plain(futures) if len(futures) <= 3 else None

    plain, tries = executor._fetch, itertools.count()
    monkeypatch.setattr(executor, "_fetch", fetch)
    futures = executor.submit_all("t", [Call(partial(int, number)) for number in range(20)])
    wait_until(lambda: all(future.done() for future in futures))
    assert dict(executor.completed(futures)) == {number: number for number in range(20)}


def test_a_client_too_busy_to_fetch_in_time_still_raises_the_tasks_error(executor, monkeypatch):
    monkeypatch.setattr(tasks, "WATCH_SECONDS", 1e-9)
    with pytest.raises(ZeroDivisionError):
        run(executor, lambda: 1 / 0)


def in_a_fork(function, *arguments):
    process = multiprocessing.get_context(forks.prepare()).Process(target=function, args=arguments)
    process.start()
    process.join(120)
    return process.exitcode


def _start_with_few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (30, 150))
    require_open_files(local_workers=2)
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == (150, 150)
    refused = pytest.raises(SemdistError, match=r"240 open files.* 150.*ulimit.*--workers")
    with refused, connect(ClusterOptions(workers=8)):
        pass


def test_the_limit_on_open_files_is_raised_or_else_named():
    assert in_a_fork(_start_with_few_files) == 0


@pytest.fixture
def shared_cluster():
    """Somebody's scheduler, with their client, and a way to start workers on it."""
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, **private) as cluster,
        Client(cluster, set_as_default=False) as client,
        ExitStack() as workers,
    ):

        def start(*flags, **options):
            return workers.enter_context(dask_worker(cluster.scheduler.port, *flags, **options))

        yield client, ClusterOptions(scheduler=cluster.scheduler_address), start


def _run_and_be_killed(cluster):
    with connect(cluster) as executor:
        run(executor, int)
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_shared_worker_gets_its_settings_back_after_the_last_run(
    shared_cluster, tmp_path, log, monkeypatch
):
    def settings(dask_worker):
        found = {
            "collector": gc.get_threshold(),
            "pause": dask_worker.memory_manager.memory_pause_fraction,
        }
        if platform.libc_ver()[0] == "glibc":
            libc = ctypes.CDLL(None)
            libc.malloc.restype = ctypes.c_void_p
            blocks = [libc.malloc(30_000_000) for _ in range(8)]
            # A bit in its header says whether a block was mapped by itself.
            found["maps"] = ctypes.c_size_t.from_address(blocks[-1] - 8).value & 2
            for block in blocks:
                libc.free(ctypes.c_void_p(block))
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return found | {"blas": blas}

    def limit_blas(threads):
        import scipy.linalg  # noqa: F401

        # From a thread that ends, and so gives up its hold on the limit.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(threadpool_limits, threads).result()

    def current():
        (found,) = client.run(settings).values()
        return found

    client, cluster, start = shared_cluster
    start(fresh=True)
    client.wait_for_workers(1, timeout=120)
    client.run(limit_blas, 2)
    theirs = current()
    with connect(cluster) as first:
        run(first, int)
        ours = current()
        assert not [(name, ours[name]) for name in ours if ours[name] == theirs[name]]
        with connect(cluster) as second:
            run(second, int)
        time.sleep(2.2)
        assert current() == ours
    wait_until(lambda: current() == theirs, 30)
    assert in_a_fork(_run_and_be_killed, cluster) == -signal.SIGKILL
    wait_until(lambda: current() == theirs, 30)
    assert list(client.run(gc.get_freeze_count).values()) == [0]

    # Its nanny is another process, and is asked for the cause all the same.
    with connect(cluster) as executor:
        run(executor, int)
        # No look falls due before the run ends.
        monkeypatch.setattr(watch, "WATCH_SECONDS", 600)
        run(executor, first_time(tmp_path / "exit", partial(os._exit, 7)))
    assert re.search(f"{WORKER} exited with status 7", log.getvalue())


def test_a_worker_without_a_nanny_is_dropped_and_does_no_harm_on_waking(
    shared_cluster, tmp_path, log
):
    _, cluster, start = shared_cluster
    stop = first_time(tmp_path / "stopped", signal_self(signal.SIGSTOP))

    def write(task, text):
        task.out.create("before", text.encode())
        stop()
        task.out.create("after", text.encode())

    workers = {process.pid: process for process in (start("--no-nanny"), start("--no-nanny"))}
    with connect(cluster) as executor, Display().stage("toy") as bar:
        job = make_job(executor, tmp_path / "store", bar)
        job.call("write", write, "text")
        job.seal({})
        executor._watch.look(now=True)
        assert re.search(f"{WORKER} was dropped", log.getvalue())
        sealed = hashes(tmp_path / "store/artifacts")
        sleeper = workers.pop(int((tmp_path / "stopped").read_text()))
        sleeper.send_signal(signal.SIGCONT)
        sleeper.wait(60)
        assert hashes(tmp_path / "store/artifacts") == sealed
        assert [run(executor, os.getpid)] == list(workers)


@pytest.mark.parametrize("model", TRAINERS)
def test_a_worker_that_joins_late_trains_from_the_next_round_and_changes_no_byte(
    shared_cluster, tmp_path, serial, monkeypatch, model
):
    def tasks_of(trainer, round, place):
        """A worker with two threads joins during the first round, and dies as the third starts."""
        calls = plain(trainer, round, place)
        gangs.append((round, len(calls)))
        if gangs == [(0, 1)]:
            late.append(start("--no-nanny", "--nthreads", 2))
            wait_until(lambda: len(executor.threads()) == 2)
        if gangs[-1] == (2, 2):
            late[0].kill()
        return calls

    def built(name, on):
        recipe = f'store = "{name}"\n{CORPUS}[counts.near]\nwindow = 2\n[spaces.s]\n'
        recipe += f'model = "{model}"\npartitions = 4\n{TRAINERS[model]}'
        harness.build(tmp_path / "recipe.toml", recipe, on)
        return hashes(tmp_path / name / "artifacts")

    _, cluster, start = shared_cluster
    start("--no-nanny")
    write_planted(tmp_path, files=1)
    # The client plans the rounds, and here gives GloVe one for each epoch.
    monkeypatch.setattr(glove, "ROUND_CELLS", 1)
    monkeypatch.setattr(lda, "FIT_EVERY", 1)
    expected, gangs, late, plain = built("alone", serial), [], [], rotation._tasks
    monkeypatch.setattr(rotation, "_tasks", tasks_of)
    with connect(cluster) as executor:
        wait_until(executor.threads)
        assert built("joined", executor) == expected
    assert gangs[:4] == [(0, 1), (1, 2), (2, 2), (2, 1)]


def test_a_gang_starts_again_without_a_member_that_died_and_ends_at_an_error(
    shared_cluster, tmp_path
):
    def exchange(act, link):
        """Member 1 acts on a message from member 0, which waits until it is called off."""
        inbox = queue.SimpleQueue()
        link.listen(inbox.put, inbox.put)
        if link.member:
            assert inbox.get() == "go"
            act()
        elif len(workers[-1]) > 1:
            link.send(1, "go")
            assert isinstance(inbox.get(), GangBroken)
            time.sleep(0.5)
            (tmp_path / f"called-off-{len(workers)}").touch()
        else:
            assert (tmp_path / "called-off-2").exists(), "two tries held their blocks at once"
        return "alone"

    def fail():
        raise ValueError("diverged")

    def plan(act):
        workers.append(list(executor.threads()))
        return [Call(partial(exchange, act), "train", worker) for worker in workers[-1]]

    (_, cluster, start), workers = shared_cluster, []
    for _ in range(2):
        start("--no-nanny")
    with connect(cluster) as executor:
        wait_until(lambda: len(executor.threads()) == 2)
        with pytest.raises(ValueError, match="diverged"):
            executor.run_gang("t", partial(plan, fail), int)
        wait_until((tmp_path / "called-off-1").exists, 20)
        assert executor.run_gang("t", partial(plan, partial(os._exit, 1)), int) == ["alone"]
    assert [len(gang) for gang in workers] == [2, 2, 1]


def test_a_gang_does_without_workers_that_are_paused_or_retiring(shared_cluster):
    def plan():
        """The second of its workers retires before its task arrives, but stays connected."""
        gangs.append(list(executor.threads()))
        if len(gangs) == 1:
            client.retire_workers(gangs[0][1:], close_workers=False, remove=False)
        return [Call(lambda link: link.member, "train", worker) for worker in gangs[-1]]

    def statuses():
        return sorted(worker["status"] for worker in client.scheduler_info()["workers"].values())

    (client, cluster, start), gangs = shared_cluster, []
    start("--no-nanny", "--memory-limit", "1MB")
    wait_until(lambda: statuses() == ["paused"])
    with (
        pytest.raises(SemdistError, match=r"no worker for 0\.1 s\. Those .* are paused"),
        connect(cluster.model_copy(update={"wait": 0.1})) as executor,
    ):
        run(executor, int)
    for _ in range(2):
        start("--no-nanny")
    wait_until(lambda: statuses() == ["paused", "running", "running"])
    with connect(cluster) as executor:
        assert executor.run_gang("t", plan, int) == [0]
    assert [len(gang) for gang in gangs] == [2, 1]


def test_a_worker_that_comes_back_at_its_address_does_not_run_its_member_again(
    shared_cluster, tmp_path
):
    def train(link):
        with open(tmp_path / "diary", "a") as diary:
            diary.write(f"{link._task.gang}\n")
        first_time(tmp_path / "died", partial(os._exit, 1))()
        return "trained"

    def restart():
        """The client does not look at the cluster meanwhile."""
        if not restarted:
            worker.wait()
            wait_until(lambda: not client.scheduler_info()["workers"])
            restarted.append(start(*flags))
            wait_until(lambda: client.scheduler_info()["workers"])
            wait_until(lambda: not any(client.processing().values()))

    def plan():
        return [Call(train, "train", address) for address in wait_until(executor.threads)]

    (client, cluster, start), port, restarted = shared_cluster, free_port(), []
    # The scheduler knows the worker by another name than it does itself.
    flags = ["--no-nanny", "--host", "", "--listen-address", f"tcp://127.0.0.1:{port}"]
    flags += ["--contact-address", f"tcp://localhost:{port}"]
    worker = start(*flags)
    with connect(cluster) as executor:
        assert executor.run_gang("t", plan, restart) == ["trained"]
    assert len(set((tmp_path / "diary").read_text().split())) == 2


def test_a_gang_that_breaks_with_no_death_says_why(shared_cluster):
    def send(link):
        inbox = queue.SimpleQueue()
        link.listen(inbox.put, inbox.put)
        link._task.workers[0] = closed
        link.send(0, "go")
        raise inbox.get()

    def plan():
        return [Call(send, "train", address) for address in wait_until(executor.threads)]

    (_, cluster, start), closed = shared_cluster, f"tcp://127.0.0.1:{free_port()}"
    hurry = "from semdist.cluster import gangs; gangs._GRACE_SECONDS = 0; import dask; "
    start(
        "--no-nanny",
        "--preload",
        hurry + "dask.config.set({'distributed.comm.timeouts.connect': '0.1s'})",
    )
    with (
        connect(cluster) as executor,
        pytest.raises(SemdistError, match=f"cannot reach .*{closed}"),
    ):
        executor.run_gang("t", plan, int)


def test_reserved_cores_are_counted_in_workers_of_the_size_that_comes(shared_cluster):
    (_, cluster, start), kept = shared_cluster, []
    with connect(cluster) as executor:
        executor._keep = kept.append
        with executor.reserve(8):
            start("--no-nanny", "--nthreads", 4)
            wait_until(executor.threads)
    assert kept == [8, 2, 0]


def test_a_worker_whose_blas_cannot_be_limited_is_refused(shared_cluster):
    client, cluster, start = shared_cluster
    start("--no-nanny", "--preload", ACCELERATE)
    refused = pytest.raises(SemdistError, match=f"{WORKER} .*VECLIB_MAXIMUM_THREADS=1")
    with refused, connect(cluster) as executor:
        run(executor, int)
    client.run(lambda: os.environ.update(VECLIB_MAXIMUM_THREADS="1"))
    with connect(cluster) as executor:
        assert run(executor, int) == 0
