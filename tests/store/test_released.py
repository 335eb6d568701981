"""A store that a release wrote opens, whole, in every later one. freeze.py writes such stores."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import semdist
from semdist.builds.graph import build_graph
from semdist.builds.plan import plan
from semdist.corpus.sources.hashes import READING_VERSION
from semdist.evaluation.paired import difference
from semdist.recipe import load_recipe
from semdist.store.artifact import MANIFEST
from semdist.store.store import Store
from semdist.store.verify import verify
from tests.store.answers import answer, questions
from tests.support import CORPUS

ARCHIVES = sorted(Path(__file__).with_name("released").glob("*.tar.xz"))
LAST_RELEASE = ARCHIVES[0].with_name("c8c446f.tar.xz")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def released(request, tmp_path):
    """The current build of a store that lies beside its recipe, inputs and recorded answers."""
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return semdist.open(tmp_path / "store")


def test_it_gives_the_answers_that_its_release_gave(released, tmp_path, monkeypatch):
    asked = questions(tmp_path)
    for name, expected in json.loads((tmp_path / "answers.json").read_text()).items():
        near = [pytest.approx(v, 1e-4, 1e-5) if isinstance(v, float) else v for v in expected]
        assert answer(asked[name]) == near, name
    assert not verify(Store.at(tmp_path / "store"), released.record["stages"]).damage
    assert released.predictions("svd", "ml2010", "additive")["rating"].between(1, 7).all()
    for headline in {key.benchmark: own for key, own in released.headlines.items()}.values():
        assert difference(headline, headline).after == pytest.approx(headline.score, nan_ok=True)
    # Rendering hundreds of labels is slow, and reads nothing from the store.
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    released.report(tmp_path / "report.html")
    released.export(tmp_path / "copy")
    copy = semdist.open(tmp_path / "copy")
    assert copy.scores.equals(released.scores)
    assert not verify(Store.at(tmp_path / "copy"), copy.record["stages"]).damage
    for name in copy.names("spaces"):
        assert copy.space(name).neighbors("owl").equals(released.space(name).neighbors("owl"))
    for name in set(copy.names("composed")) - {"clauses"}:
        pair = (side.composed(name).compose("owl nest") for side in (copy, released))
        np.testing.assert_array_equal(*pair)


def test_its_own_recipe_still_plans_its_stages(released, tmp_path):
    steps = {step.name: step for step in plan(build_graph(load_recipe(tmp_path / "recipe.toml")))}
    assert steps.keys() >= {stage["name"] for stage in released.record["stages"]}
    if released.artifact("corpus").needs[0].read_json(MANIFEST)["version"] == READING_VERSION:
        assert steps["counts.near"].artifact.path == released.artifact("counts.near").path
        return
    # Its text was read by earlier rules, and that is the only reason to count again.
    assert re.fullmatch(r"(\d+) of \1 files to read", steps["corpus"].reason)
    assert steps["counts.near"].reason.startswith("follows corpus")


def test_a_recipe_builds_on_it_and_compares_with_it(released, tmp_path, build):
    tables = tomllib.loads((tmp_path / "recipe.toml").read_text())
    held_out = ", ".join(f"{k} = {v}" for k, v in tables["corpus"]["held_out"].items())
    new = build(
        f"""{CORPUS}held_out = {{ {held_out} }}
        [counts.near]
        window = 2
        [spaces.svd]
        model = "svd"
        counts = "near"
        dimensions = 5
        [evaluation]
        benchmarks = ["wordsim353", "google-analogy", "ml2010"]
        compositions = ["additive"]
        data = "benchmarks"
        """
    )
    assert new.previous().id == released.id
    # Its text is clean English, so reading it again gives the same counts.
    before, after = released.counts("near"), new.counts("near")
    assert after.words == before.words
    np.testing.assert_array_equal(after.matrix.toarray(), before.matrix.toarray())
    assert (new.compare(released).scores["items"] > 0).tolist() == [True] * 3


def test_the_last_release_s_stages_keep_their_keys_unless_their_version_was_raised(
    tmp_path, monkeypatch
):
    # This raised version enters the key of any stage that reads a file of ratings.
    monkeypatch.setattr("semdist.evaluation.custom.pairs.OwnPairs.version", 1)
    shutil.unpack_archive(LAST_RELEASE, tmp_path, filter="data")
    released, raised = semdist.open(tmp_path / "store"), set()
    store = Store.at(tmp_path / "store")
    stages = build_graph(load_recipe(tmp_path / "recipe.toml")).stages
    del stages["corpus.documents"]
    assert list(stages) == list(released.outline.inputs)
    for name, stage in stages.items():
        stored = released.artifact(name)
        spec = stage.spec({role: released.artifact(s) for role, s in stage.inputs().items()})
        if spec.version > stored.manifest["version"]:
            raised.add(spec.kind)
        elif name == "corpus":
            # Its key is made of those of its shards, which carry the version of reading.
            for need in stored.manifest["needs"]:
                shards = store.load(need).manifest
                assert shards["version"] < READING_VERSION
                raised.add(shards["kind"])
        else:
            assert spec.key == stored.key, name
    assert raised == {
        *("shards", "texts", "scores", "evaluation", "composed"),
        *("skipgram", "cbow", "glove", "lda", "svd", "nmf"),
    }
