import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import semdist
from flows import sweep
from semdist.errors import SemdistError
from tests.support import CORPUS, write_planted, write_word_pairs

RECIPE = f"""{CORPUS}
[counts.near]
window = 2
[counts.far]
window = 9
[spaces.swept]
model = "explicit"
counts = "near"
[spaces.other]
model = "explicit"
counts = "far"
[evaluation]
benchmarks = ["wordsim353"]
data = "benchmarks"
"""


def test_a_sweep_reuses_stages_and_leaves_the_current_build(
    build, executor, prefect_api, tmp_path, capsys
):
    write_planted(tmp_path, files=1)
    write_word_pairs(tmp_path)
    current = build(RECIPE)
    settings = ["counts.near.window=2,1", "spaces.swept.weighting=ppmi,ratio"]
    flags = ["--scheduler", executor._client.scheduler.address, "--json", "--csv", "all.csv"]
    security, pem = executor._client.security, tmp_path / "tls.pem"
    pem.write_text(security.tls_client_key + security.tls_client_cert)
    env = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(pem) for key in ("CA_FILE", "CLIENT__CERT")}
    env |= {"PREFECT_API_URL": prefect_api, "PREFECT_HOME": str(tmp_path / ".home")}
    done = subprocess.run(
        [sys.executable, Path(sweep.__file__), "recipe.toml", *settings, *flags],
        cwd=tmp_path,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    variants = json.loads(done.stdout)["variants"]
    built = [
        {s["name"] for s in v["stages"] if s["status"] == "built" and "evaluation" not in s["name"]}
        for v in variants
    ]
    assert built == [set(), {"spaces.swept"}, {"counts.near", "spaces.swept"}, {"spaces.swept"}]
    assert semdist.open(tmp_path / "store").id == current.id == variants[0]["build"]

    last = build(RECIPE.replace("= 2", "= 1").replace('"near"', '"near"\nweighting = "ratio"'))
    assert variants[-1]["build"] == last.id
    saved = pd.read_csv(tmp_path / "all.csv").query("build == @last.id")
    assert saved.iloc[0, :2].tolist() == [1, "ratio"]
    assert saved["score"].tolist() == pytest.approx(last.scores["score"].tolist())

    trials = [
        sweep.Trial(v["settings"], semdist.open(tmp_path / "store", build=v["build"]), v)
        for v in variants
    ]
    changes = sweep.changes(trials)
    assert changes["model"].tolist() == ["swept"] * 4
    gaps = changes["score"][1:] - changes["score"][0]
    assert [c.difference for c in changes["change"][1:]] == pytest.approx(gaps.tolist())
    sweep.show(trials)
    assert f"{changes['change'][3].difference:+.3f} (" in capsys.readouterr().out.splitlines()[-1]


def test_values_are_toml_or_bare_words():
    arguments = ["a=1,1e-4,1", "b=ppmi, 2,True", 'c=["x","y"],[]', "d={dev=5},'p,q'", "e=.5"]
    assert sweep.parse_grid(arguments) == {
        "a": [1, 1e-4],
        "b": ["ppmi", 2, True],
        "c": [["x", "y"], []],
        "d": [{"dev": 5}, "p,q"],
        "e": [0.5],
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["counts.nera.window=1,2"], r"no table \[counts.nera\]. Did you mean 'near'"),
        (["counts.near.windw=1,2"], "Did you mean 'window'"),
        (["counts.near.window=1,0"], "window = 0"),
        (["counts.near.window.x=1"], "window is a setting"),
        (["seed"], "should be KEY=VALUES"),
        (["seed=1", "seed=2"], "given twice"),
        (["corpus.paths=[a],[b]"], "must be valid TOML"),
        (["store=a,b"], "cannot be swept"),
        ([f"{key}=1,2,3,4" for key in "abcde"], "1,024 variants"),
    ],
)
def test_a_mistake_in_any_variant_is_refused_before_building(tmp_path, arguments, cause):
    (tmp_path / "r.toml").write_text(RECIPE)
    with pytest.raises(SemdistError, match=cause):
        sweep.variants(tmp_path / "r.toml", sweep.parse_grid(arguments))
