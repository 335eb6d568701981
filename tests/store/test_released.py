"""A store that a release wrote opens, whole, in every later one. Its fixture is never remade."""

import json
import shutil
from pathlib import Path

import pytest

import semdist
from semdist.store.store import Store
from semdist.store.verify import verify
from tests.store.answers import answers


@pytest.fixture
def released(tmp_path):
    """Two builds of a planted corpus in format 1, with their recipe and recorded answers."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    return tmp_path / "store"


def test_format_1_gives_the_answers_that_its_release_gave(released, tmp_path):
    found = answers(released, (tmp_path / "earlier.txt").read_text())
    for name, expected in json.loads((tmp_path / "answers.json").read_text()).items():
        near = [pytest.approx(v, 1e-4, 1e-6) if isinstance(v, float) else v for v in expected]
        assert found[name] == near, name
    build = semdist.open(released)
    assert not verify(Store.at(released), build.record["stages"]).damage
    assert build.predictions("svd", "ml2010", "additive")["rating"].between(1, 7).all()
    build.report(tmp_path / "report.html")
    build.export(tmp_path / "copy")


def test_its_recipe_builds_on_and_compares_with_it(released, tmp_path, build):
    old = semdist.open(released)
    new = build((tmp_path / "recipe.toml").read_text())
    assert new.previous().id == old.id
    assert new.artifact("counts.near").path == old.artifact("counts.near").path
    assert len(new.compare(old).scores) == len(old.headlines)
