import json
import shutil
import subprocess
import sys
from itertools import count

import pytest
import s3fs

from semdist.files.access import with_retries
from tests.cluster.rig import midway, refusal, result
from tests.prefect_client import post, runs_of
from tests.servers import S3Server, wait_until
from tests.support import SMALL_RECIPE, hashes, unavailable

KINDS_OF_TASK = [
    "[corpus] read",
    "[vocabulary] count",
    "[counts.near] add",
    "[spaces.simple] write vectors",
    "[spaces.svd] product 2",
    "[spaces.skipgram] train, round 1",
    "[spaces.topics] train, round 0",
    "[composed.sentences] compose",
    "[evaluation.spaces.svd] score",
]
MARKER = "bucket/store/semdist.json"
FIRST_EVENT = "bucket/store/recipes/recipe/log/00000001.json"
QUERY = """
import sys, semdist
space = semdist.open("s3://bucket/store").space("svd")
print(space.neighbors("owl", k=1)["word"].item(), space.vectors.shape)
"""


@pytest.fixture
def s3(tmp_path_factory, rig):
    if not shutil.which("weed"):
        unavailable("needs SeaweedFS (conda-forge: seaweedfs) as the S3 server")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    rig.callback(server.stop)
    server.start()
    rig.env |= server.env
    endpoint = server.env["AWS_ENDPOINT_URL"]
    server.files = s3fs.S3FileSystem(
        key=server.KEY, secret=server.SECRET, endpoint_url=endpoint, use_listings_cache=False
    )
    with_retries("bucket", lambda: server.files.mkdir("bucket"))
    return server


def test_a_build_on_s3_outlives_its_workers_and_the_server(rig, s3, whole, blind_to, prefect_api):
    for name in "corpus", "benchmarks":
        with_retries(
            name, lambda n=name: s3.files.put(f"{rig.folder}/{n}", f"bucket/{n}", recursive=True)
        )
        shutil.rmtree(rig.folder / name)
    recipe = SMALL_RECIPE.replace('"corpus"', '"s3://bucket/corpus"')
    recipe = recipe.replace('"benchmarks"', '"s3://bucket/benchmarks"')
    rig.write(f'store = "s3://bucket/store"\n{recipe}')
    for number, task in enumerate(KINDS_OF_TASK):
        (rig.traps / f"{number}{'.midway' * ('round' in task)}").write_text(task)
    # This server keeps an empty object when an upload is cut just before its body.
    svd = f"bucket/store/{whole[0].artifact('spaces.svd').path}"
    for path in f"{svd}/words.parquet", f"{svd}/manifest.json", FIRST_EVENT, MARKER:
        s3.files.pipe_file(path, b"")

    rig.scheduler()
    rig.worker(prefix=blind_to(rig.folder))
    client = rig.start_build()
    midway(client, lambda: len(rig.begun()) > 20)
    rig.worker(prefix=blind_to(rig.folder))
    midway(client, lambda: len(rig.begun()) > 80)
    s3.stop()
    s3.start()
    assert result(client)["build"] == whole[0].id
    assert not list(rig.traps.iterdir()), "every kind of task killed a worker"

    copy = rig.folder / "copy"
    s3.files.get("bucket/store", str(copy), recursive=True)
    assert hashes(copy / "artifacts") == hashes(whole[1] / "store/artifacts")
    recorded = [path.read_bytes() for path in copy.rglob("*.json")]
    (run,) = runs_of(prefect_api, rig.folder / "recipe.toml")
    logs = post(prefect_api, "logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
    assert logs
    recorded.append(json.dumps([run, logs]).encode())
    assert not any(key.encode() in text for key in (s3.KEY, s3.SECRET) for text in recorded)
    assert "is whole" in rig.start("verify", "s3://bucket/store").communicate()[0]

    # A second notebook finds the vectors and words on this machine, and fetches neither.
    def query():
        return subprocess.check_output([sys.executable, "-c", QUERY], env=rig.env, text=True)

    expected = f"{whole[0].space('svd').neighbors('owl', k=1)['word'].item()} (43, 6)\n"
    assert query() == expected
    s3.files.rm([f"{svd}/words.parquet", *s3.files.find(f"{svd}/vectors")])
    assert query() == expected

    def swept():
        """Only a run that records a build sweeps, so each is of a new recipe."""
        again = shutil.copy(rig.folder / "recipe.toml", rig.folder / f"again-{next(runs)}.toml")
        assert result(rig.start("build", again, "--json"))["build"] == whole[0].id
        # This server lists an emptied folder too.
        return not any(map(s3.files.isfile, s3.files.find("bucket/store/scratch")))

    # The restarted server may yet finish an upload that timed out, as this one stands for.
    runs, scratch = count(), svd.replace("artifacts/svd/", "scratch/svd-")
    s3.files.pipe_file(f"{scratch}/step-1/late.npy", b"late")
    wait_until(swept, 20)

    rig.env["AWS_SECRET_ACCESS_KEY"] = "wrong-secret"
    message = refusal(rig.start("plan", "recipe.toml"))
    assert "credentials" in message
    assert "wrong-secret" not in message
