"""The files in infra/. What needs no container engine is run, and the rest is validated."""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from itertools import product
from pathlib import Path

import httpx
import kubernetes_validate
import psutil
import pytest
import yaml
from dask.utils import parse_bytes, parse_timedelta
from dask_jobqueue import SLURMCluster
from distributed import Client, Security
from distributed.comm import get_address_host_port

import semdist
from semdist.cluster.client import _private
from semdist.recipe import load_recipe
from tests.prefect_client import post
from tests.servers import free_port, running, wait_until
from tests.support import CORPUS, unavailable, write_planted

INFRA = Path(__file__).resolve().parents[2] / "infra"
KEYS = {
    "SEMDIST_S3_KEY": "test-key",
    "SEMDIST_S3_SECRET": "test-secret",
    "SEMDIST_PREFECT_PASSWORD": "test-password",
    "SEMDIST_DASK_KEYS": "test-key\ntest-certificate",
}
DASK_ROLES = {"scheduler": "SCHEDULER", "worker": "WORKER", "build": "CLIENT"}


def tls_variables(role, keys):
    return {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": keys,
        f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT": keys,
    }


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def listening(processes):
    sockets = (each for process in processes for each in process.net_connections())
    return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]


@contextmanager
def local_cluster(folder, home, workers):
    """Yields the script's process, and a function that gives every descendant seen so far."""
    command = [sys.executable, INFRA / "local-cluster.py", f"--workers={workers}"]
    command += [f"--scheduler-port={free_port()}", f"--prefect-port={free_port()}"]
    (folder / "temporary files").mkdir()
    env = {**os.environ, "PREFECT_HOME": home, "PREFECT_UI_ENABLED": "false"}
    env["TMPDIR"] = str(folder / "temporary files")
    # Importing semdist.flows has set it in this process, and the script must do so itself.
    env.pop("PREFECT_SERVER_ANALYTICS_ENABLED", None)
    seen = set()

    def family():
        with suppress(psutil.NoSuchProcess):
            seen.update(psutil.Process(script.pid).children(recursive=True))
        return seen

    with (
        (folder / "log").open("w") as log,
        running(*command, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as script,
    ):
        try:
            yield script, family
        finally:
            for process in alive(family()):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def secret_files(folder):
    return list(folder.glob("temporary files/semdist-cluster-*"))


def assert_refuses_strangers(scheduler, api):
    others = Security.temporary()
    # They trust any scheduler, so that a refusal can only be the scheduler's.
    for context in (
        ssl.create_default_context(),
        others.get_connection_args("client")["ssl_context"],
    ):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        with (
            socket.create_connection(get_address_host_port(scheduler), timeout=60) as plain,
            suppress(ssl.SSLError, ConnectionError),
            context.wrap_socket(plain) as connection,
        ):
            assert not connection.recv(1), "the scheduler began Dask's handshake"
    for login in None, ("semdist", "wrong"):
        answer = httpx.post(f"{api}/flow_runs/count", auth=login, timeout=60, trust_env=False)
        assert answer.status_code == 401


def test_the_local_cluster_builds_for_its_user_alone_and_leaves_nothing(
    tmp_path, prefect_home, semdist_cli
):
    sentences = write_planted(tmp_path, files=1, documents=20)
    (tmp_path / "recipe.toml").write_text(CORPUS)
    with local_cluster(tmp_path, prefect_home, workers=2) as (script, family):
        source, build = (script.stdout.readline() for _ in range(2))
        assert build, (tmp_path / "log").read_text()
        pasted = (
            f"{source}{shlex.quote(sys.executable)} -m {build.replace('RECIPE', 'recipe.toml')}"
        )
        env = {**os.environ, "PREFECT_HOME": str(tmp_path / "client")}
        subprocess.run(["bash", "-ec", pasted], cwd=tmp_path, env=env, check=True, timeout=120)

        file, scheduler = Path(shlex.split(source)[1]), build.split()[-1]
        settings = dict(word.split("=", 1) for word in shlex.split(file.read_text())[1::2])
        api, login = settings["PREFECT_API_URL"], settings["PREFECT_API_AUTH_STRING"]
        keys = settings["DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"]
        assert secret_files(tmp_path) == [file.parent] == [Path(keys).parent]
        assert not any(os.stat(path).st_mode & 0o077 for path in (file.parent, file, keys))
        assert_refuses_strangers(scheduler, api)
        (tmp_path / "other.toml").write_text(f'store = "other"\n{CORPUS}')
        refused = semdist_cli("build", "other.toml", status=2, PREFECT_API_URL=api)
        assert "Set PREFECT_API_AUTH_STRING" in refused.stderr
        assert post(api.replace("://", f"://{login}@"), "flow_runs/count")
        security = Security(tls_ca_file=keys, tls_client_cert=keys, tls_client_key=keys)
        with Client(scheduler, security=security, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
            assert list(client.nthreads().values()) == [2]
            info = client.scheduler_info()
        for address, worker in info["workers"].items():
            assert address.startswith("tls://")
            assert worker["nanny"].startswith("tls://")
        logs = f"http://127.0.0.1:{info['services']['dashboard']}/info/main/logs.html"
        assert httpx.get(logs, timeout=60, trust_env=False).status_code == 404

        addresses = listening(alive(family()))
        assert {address.ip for address in addresses} == {"127.0.0.1"}
        printed = {int(re.search(r":(\d+)", url)[1]) for url in (api, scheduler)}
        assert printed < {address.port for address in addresses}
        servers = psutil.Process(script.pid).children()
        assert {each.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] for each in servers} == {"false"}
        shown = source + build + " ".join(word for each in servers for word in each.cmdline())

        script.terminate()
        assert script.wait(30) == 0
        wait_until(lambda: not alive(family()), seconds=20)
        shown += script.stdout.read() + (tmp_path / "log").read_text()
    assert login.split(":")[1] not in shown
    assert "PRIVATE KEY" not in shown
    assert not secret_files(tmp_path)
    owls = sum(sentence.count("owl") for sentence in sentences)
    assert list(semdist.open(tmp_path / "store").frequencies(["owl"])["count"]) == [owls]


@pytest.mark.parametrize("cause", ["Ctrl-C", "a death"])
def test_the_local_cluster_ends_as_one(tmp_path, prefect_home, cause):
    with local_cluster(tmp_path, prefect_home, workers=1) as (script, family):
        parent = psutil.Process(script.pid)

        def command_lines():
            return {" ".join(each.cmdline()): each for each in alive(parent.children())}

        wait_until(lambda: any("-m dask worker" in line for line in command_lines()))
        assert len(family()) >= 3
        assert secret_files(tmp_path)
        if cause == "Ctrl-C":
            script.send_signal(signal.SIGINT)
            assert script.wait(30) == 0
        else:
            next(p for line, p in command_lines().items() if "-m dask scheduler" in line).kill()
            assert script.wait(30) == 1
            assert "The scheduler ended with status -9" in (tmp_path / "log").read_text()
        wait_until(lambda: not alive(family()), seconds=20)
    assert not secret_files(tmp_path)


@pytest.fixture
def compose():
    if not shutil.which("docker-compose"):
        unavailable("needs docker-compose on PATH; conda-forge has it")
    command = ["docker-compose", "-f", INFRA / "compose.yaml", "--env-file", os.devnull]
    command += ["--profile", "build", "config", "--format", "json"]
    return lambda variables: subprocess.run(
        command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", KEYS)
def test_compose_has_no_default_credentials(compose, missing):
    done = compose({name: value for name, value in KEYS.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_compose_publishes_on_loopback_and_gives_keys_only_to_s3_and_its_clients(compose):
    done = compose(KEYS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    published = {
        (name, port.get("host_ip"), port["target"])
        for name, service in services.items()
        for port in service.get("ports", [])
    }
    assert published == {("s3", "127.0.0.1", 8333), ("prefect", "127.0.0.1", 4200)}
    assert not any("network_mode" in service for service in services.values())
    secrets = {
        name: secret
        for name, service in services.items()
        if (secret := service.get("environment", {}).get("AWS_SECRET_ACCESS_KEY"))
    }
    assert secrets == dict.fromkeys(["s3", "bucket", "worker", "build"], "test-secret")
    server, client = (services[name]["environment"] for name in ("prefect", "build"))
    assert server["PREFECT_SERVER_API_AUTH_STRING"] == "semdist:test-password"
    assert client["PREFECT_API_AUTH_STRING"] == "semdist:test-password"

    for name, role in DASK_ROLES.items():
        given = services[name]["environment"].items()
        assert given >= tls_variables(role, KEYS["SEMDIST_DASK_KEYS"]).items()
    assert "tcp://" not in done.stdout

    [mount] = services["build"]["volumes"]
    recipe = load_recipe(services["build"]["command"][2].replace(mount["target"], mount["source"]))
    bucket = recipe.store.split("/")[2]
    assert f'mkdir("{bucket}")' in services["bucket"]["command"][-1]


@pytest.fixture(scope="module")
def manifests():
    files = (INFRA / "kubernetes").glob("*.yaml")
    return [each for file in files for each in yaml.safe_load_all(file.read_text())]


def of_kind(manifests, *kinds):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] in kinds}


def pods(manifests):
    owners = of_kind(manifests, "Deployment", "Job")
    assert set(owners) == {"scheduler", "worker", "prefect", "build"}
    return {name: owner["spec"]["template"] for name, owner in owners.items()}


def test_manifests_fit_the_schema_and_expose_nothing(manifests):
    for manifest in manifests:
        kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)
        assert manifest["metadata"].get("namespace", manifest["metadata"]["name"]) == "semdist"
    assert not of_kind(manifests, "Secret", "Ingress")
    for name, service in of_kind(manifests, "Service").items():
        assert service["spec"]["type"] == "ClusterIP"
        assert service["spec"]["selector"] == pods(manifests)[name]["metadata"]["labels"]


def test_pods_are_limited_and_unprivileged_and_take_keys_from_the_secret(manifests):
    for name, pod in pods(manifests).items():
        [container] = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container["securityContext"]["allowPrivilegeEscalation"] is False
        for bound in "requests", "limits":
            assert set(container["resources"][bound]) == {"cpu", "memory"}
        secrets = [source["secretRef"]["name"] for source in container.get("envFrom", [])]
        assert secrets == (["object-store"] if name in ("worker", "build") else [])
        assert not any(each["name"].startswith("AWS_") for each in container.get("env", []))


def test_the_scheduler_and_prefect_admit_only_pods_with_the_secret(manifests):
    variables = {
        name: {
            each["name"]: each.get("value") or each["valueFrom"]["secretKeyRef"]["key"]
            for each in pod["spec"]["containers"][0]["env"]
        }
        for name, pod in pods(manifests).items()
    }
    for name, role in DASK_ROLES.items():
        assert variables[name].items() >= tls_variables(role, "dask").items()
    assert variables["prefect"]["PREFECT_SERVER_API_AUTH_STRING"] == "prefect"
    assert variables["build"]["PREFECT_API_AUTH_STRING"] == "prefect"
    assert "tcp://" not in str(manifests)


def test_the_job_builds_the_recipe_in_its_config_map(manifests, tmp_path):
    spec = pods(manifests)["build"]["spec"]
    [container], [volume] = spec["containers"], [v for v in spec["volumes"] if "configMap" in v]
    [mount] = [each for each in container["volumeMounts"] if each["name"] == volume["name"]]
    file = Path(container["args"][2]).relative_to(mount["mountPath"]).name
    files = of_kind(manifests, "ConfigMap")[volume["configMap"]["name"]]["data"]
    (tmp_path / file).write_text(files[file])
    assert load_recipe(tmp_path / file).store.startswith("s3://")


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert all(each["operator"] == "In" for each in expressions)
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def test_the_policies_allow_the_needed_flows_and_no_other(manifests):
    policies = [each["spec"] for each in of_kind(manifests, "NetworkPolicy").values()]
    assert {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]} in policies
    labels = {name: pod["metadata"]["labels"] for name, pod in pods(manifests).items()}

    def peers(peer):
        if "ipBlock" in peer:
            return ["outside"]
        if "namespaceSelector" in peer:
            return [peer["podSelector"]["matchLabels"]["k8s-app"]]
        return [name for name in labels if selects(peer["podSelector"], labels[name])]

    def allowed(direction, side):
        return {
            (name, other, port["port"])
            for policy, name in product(policies, labels)
            if direction in policy["policyTypes"] and selects(policy["podSelector"], labels[name])
            for rule in policy.get(direction.lower(), [])
            for peer, port in product(rule[side], rule["ports"])
            for other in peers(peer)
        }

    def port(pod, option):
        [container] = pods(manifests)[pod]["spec"]["containers"]
        return int(dict(word.split("=") for word in container["args"] if "=" in word)[option])

    inside = {
        ("build", "prefect", port("prefect", "--port")),
        ("build", "scheduler", port("scheduler", "--port")),
        ("worker", "scheduler", port("scheduler", "--port")),
        ("worker", "worker", port("worker", "--worker-port")),
        ("scheduler", "worker", port("worker", "--worker-port")),
        ("scheduler", "worker", port("worker", "--nanny-port")),
    }
    outside = {
        (name, *to) for name in ("worker", "build") for to in [("kube-dns", 53), ("outside", 443)]
    }
    assert {(source, to, number) for to, source, number in allowed("Ingress", "from")} == inside
    assert allowed("Egress", "to") == inside | outside


def test_the_fargate_recipe_stays_off_public_addresses():
    cluster = load_recipe(INFRA / "recipes" / "aws-fargate.toml").cluster
    assert cluster.factory == "dask_cloudprovider.aws.FargateCluster"
    assert cluster.arguments["fargate_use_private_ip"] is True
    assert cluster.arguments["security_groups"]
    assert not [name for name in cluster.arguments if name.startswith("aws_")]


def test_the_slurm_job_starts_one_worker_that_retires_before_its_wall_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = load_recipe(INFRA / "recipes" / "slurm.toml").cluster
    assert options.factory == "dask_jobqueue.SLURMCluster"
    assert options.arguments["interface"]
    [loopback] = [
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(each.address == "127.0.0.1" for each in addresses)
    ]
    local = {"interface": loopback}
    with ExitStack() as stack:
        arguments = _private(SLURMCluster, options.arguments | local, stack)
        cluster = stack.enter_context(SLURMCluster(**arguments))
        client = stack.enter_context(Client(cluster))
        script = cluster.job_script()
        with running("bash", "-c", script) as job:
            client.wait_for_workers(1, timeout=60)
            [(address, worker)] = client.scheduler_info()["workers"].items()
            parent = psutil.Process(job.pid)
            addresses = listening([parent, *parent.children(recursive=True)])
    assert address.startswith("tls://")
    assert not list(tmp_path.glob(".semdist-keys-*"))
    assert {each.ip for each in addresses} == {"127.0.0.1"}
    assert worker["nthreads"] == 8
    assert worker["nanny"]
    memory = parse_bytes(re.search(r"#SBATCH --mem=(\w+)", script)[1] + "iB")
    assert 2e9 <= worker["memory_limit"] <= memory

    words = shlex.split(script.splitlines()[-1])
    life = [
        parse_timedelta(words[words.index(o) + 1]) for o in ("--lifetime", "--lifetime-stagger")
    ]
    hours, minutes = map(int, re.search(r"#SBATCH -t (\d+):(\d+):", script).groups())
    assert sum(life) + 300 <= 3600 * hours + 60 * minutes
