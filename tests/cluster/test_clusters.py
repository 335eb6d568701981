import shutil
import signal
import socket
import ssl
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import dask
import httpx
import psutil
import pytest
from distributed.comm import get_address_host_port
from distributed.security import Security

import semdist
from semdist.cluster.client import connect
from semdist.cluster.options import ClusterOptions
from semdist.cluster.worker import PROBE, Needs
from semdist.errors import SemdistError
from semdist.pipeline.executor import Call
from semdist.recipe import load_recipe
from semdist.store.folder import Folder
from tests.cluster.rig import midway, refusal, result
from tests.servers import dask_worker, wait_until
from tests.support import CORPUS, SMALL_RECIPE

JOBQUEUE = """
[cluster]
class = "dask_jobqueue.local.LocalCluster"
workers = 2
[cluster.arguments]
cores = 2
processes = 2
memory = "4GB"
name = "secret-4e1d"
worker_extra_args = [
    "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0",
    "--preload", "tests.cluster.preload", "--preload-nanny", "tests.cluster.nanny",
]
"""


# The scheduler's address comes from the site's Dask settings, which semdist must not displace.
SITE = {"DASK_JOBQUEUE__LOCAL__SCHEDULER_OPTIONS__HOST": "127.0.0.1"}


def jobs(rig):
    return [p for p in rig.processes() if "distributed.cli.dask_worker" in p.cmdline()]


def test_a_cluster_class_is_started_restaffed_and_closed(rig, whole):
    rig.write(SMALL_RECIPE + JOBQUEUE)
    rig.env |= SITE
    client = rig.start("build", "recipe.toml", "--json")
    midway(client, lambda: len(rig.begun()) > 70)
    listening = [c for c in psutil.Process(client.pid).net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    # This is how a batch system ends a job at its wall time.
    for job in jobs(rig):
        job.terminate()
    assert result(client)["build"] == whole[0].id
    wait_until(lambda: not rig.processes(), 20)
    assert not any(b"secret-4e1d" in path.read_bytes() for path in rig.store.rglob("*.json"))


def test_sigterm_closes_a_cluster_class(rig):
    rig.write(SMALL_RECIPE.replace("iterations = 15", "iterations = 100000") + JOBQUEUE)
    rig.env |= SITE
    client = rig.start("build", "recipe.toml")
    midway(client, rig.begun)
    assert {job.cmdline()[3].partition("://")[0] for job in jobs(rig)} == {"tls"}
    (keys,) = rig.folder.glob(".semdist-keys-*")
    assert keys.stat().st_mode & 0o777 == 0o600
    client.terminate()
    _, err = client.communicate(timeout=60)
    assert client.returncode == 128 + signal.SIGTERM, err
    assert "Traceback" not in err, err
    wait_until(lambda: not rig.processes(), 20)
    assert not list(rig.store.glob("recipes/*/leases/*"))
    assert not keys.exists()


def run_one_task(options, needs=None, seconds=0):
    with connect(options, needs) as executor:
        futures = executor.submit_all("nap", [Call(lambda: time.sleep(seconds))])
        return list(executor.completed(futures))


def test_each_worker_is_checked_as_it_joins(rig, blind_to, tmp_path):
    other = tmp_path / "other/semdist"
    shutil.copytree(Path(semdist.__file__).parent, other, ignore=lambda *_: ["__pycache__"])
    with (other / "ranges.py").open("a") as file:
        file.write("# changed\n")
    probe = Folder(str(rig.store))
    probe.create(PROBE, b"")
    needs = Needs(str(rig.store), probe, (str(rig.folder / "corpus/0.txt"),))
    rig.scheduler()
    for options, lack in [
        ({"prefix": blind_to(rig.store)}, "does not see the store .*store"),
        ({"prefix": blind_to(rig.folder / "corpus")}, "does not see the corpus file .*0.txt"),
        ({"cwd": other.parent}, "runs another semdist"),
        (
            {"more": ["--preload", "import sys; sys.modules['semdist'] = None"]},
            "lacks a package.*semdist",
        ),
    ]:
        more = "--no-nanny", *options.pop("more", [])
        refused = pytest.raises(SemdistError, match=rf"The worker tcp://127.0.0.1:\d+ .*{lack}")
        with dask_worker(rig.port, *more, fresh=True, **options), refused:
            run_one_task(ClusterOptions(scheduler=rig.address), needs)
    with pytest.raises(SemdistError, match=r"no worker for 1 s.*\[cluster\] wait"):
        run_one_task(ClusterOptions(scheduler=rig.address, wait=1))


def test_a_scheduler_behind_tls(rig, tmp_path):
    security = Security.temporary()
    pem = tmp_path / "tls.pem"
    pem.write_text(security.tls_client_key + security.tls_client_cert)
    files = "--tls-ca-file", pem, "--tls-cert", pem
    rig.scheduler("--protocol", "tls", *files)
    rig.worker("--no-nanny", *files, protocol="tls")
    options = ClusterOptions(scheduler=f"tls://127.0.0.1:{rig.port}")
    # In a process of its own: a client that failed to start can block whichever thread collects it.
    refused = rig.start("build", "recipe.toml", "--scheduler", options.scheduler)
    assert "TLS settings" in refusal(refused)
    settings = {
        "distributed.comm.tls.ca-file": str(pem),
        "distributed.comm.tls.client.cert": str(pem),
    }
    with dask.config.set(settings):
        assert run_one_task(options) == [(0, None)]


def test_local_workers_take_tasks_only_from_their_own_client(executor):
    host, port = get_address_host_port(executor._client.scheduler.address)
    stranger = Security.temporary().get_connection_args("client")["ssl_context"]
    stranger.verify_mode = ssl.CERT_NONE
    # Dask greets whom it admits.
    with (
        socket.create_connection((host, port), 60) as plain,
        suppress(ssl.SSLError, ConnectionError),
        stranger.wrap_socket(plain) as connection,
    ):
        assert connection.recv(1) == b""
    assert executor._client.scheduler.address.startswith("tls://127.0.0.1:")


def test_local_workers_and_their_scheduler_serve_no_pages(executor):
    info = executor._client.scheduler_info()
    ports = [own["services"]["dashboard"] for own in (info, *info["workers"].values())]
    assert len(ports) == 3
    for port, page in product(ports, ("health", "metrics", "info/main/logs.html")):
        assert httpx.get(f"http://127.0.0.1:{port}/{page}", timeout=60).status_code == 404


def test_an_adaptive_cluster_starts_from_no_worker():
    with connect(ClusterOptions(workers=[0, 1])) as executor:
        with executor.reserve(4):
            assert len(wait_until(executor.threads)) == 1
        assert list(executor.completed(executor.submit_all("t", [Call(int)]))) == [(0, 0)]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('class = "dask_jobqueue.SlurmCluster"\nworkers = 1', "cannot be imported"),
        ('class = "os.getcwd"\nworkers = 1', "not a Dask cluster class"),
        ('class = "dask_jobqueue.SLURMCluster"', "needs `workers`"),
        (
            'class = "dask_jobqueue.SLURMCluster"\nworkers = 1\n[cluster.arguments]\ncores = 1\n'
            'memory = "1GB"\nscheduler_options = { host = "127.0.0.1" }',
            "did not start.*sbatch",
        ),
        ('clas = "a.B"', "Did you mean 'class'"),
        ("workers = [4, 2]", "least, most"),
        ('scheduler = "tcp://127.0.0.1:1"\nworkers = 2', "one or the other"),
    ],
)
def test_a_mistaken_cluster_table_is_named(tmp_path, monkeypatch, table, cause):
    monkeypatch.setenv("PATH", "")  # No job may reach a real queue.
    (tmp_path / "r.toml").write_text(f"{CORPUS}[cluster]\n{table}")
    with pytest.raises(SemdistError, match=cause):
        run_one_task(load_recipe(tmp_path / "r.toml").cluster)


def test_the_command_line_overrides_the_table(tmp_path):
    (tmp_path / "r.toml").write_text(
        CORPUS + JOBQUEUE.replace("workers = 2", "workers = 2\nwait = 5")
    )
    table = load_recipe(tmp_path / "r.toml").cluster
    assert table.overridden(workers=7, memory=None) == table.model_copy(update={"workers": 7})
    assert dict(table.overridden(scheduler="tcp://a")) == dict(
        ClusterOptions(scheduler="tcp://a", wait=5)
    )
