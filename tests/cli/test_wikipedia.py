"""Nights on a recipe that downloads its corpus."""

import bz2
import json

import pytest

from tests.corpus.sources.test_downloads import (
    days_ago,
    server,  # noqa: F401
)
from tests.corpus.support import dump
from tests.prefect_client import runs_of

pytestmark = pytest.mark.filterwarnings("ignore:The dump of dewiki")

RECIPE = "[vocabulary]\nmin_count = 1\n[cluster]\nworkers = 1\n"


def test_a_stale_dump_shows_in_each_night_and_in_the_builds(
    server,  # noqa: F811
    semdist_cli,
    prefect_api,
    tmp_path,
):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(server.recipe + RECIPE)
    server.export(days_ago(50), "Mäuse fliehen")
    assert "has no newer one" in semdist_cli("nightly", recipe).stdout
    asked = [path for path, _ in server.requests]
    assert len(asked) == len(set(asked))
    (run,) = runs_of(prefect_api, recipe)
    assert "has no newer one" in run["state"]["message"]

    # The same text under a fresh date, which changes only the names of its documents' files.
    server.export(days_ago(1), "Mäuse fliehen")
    fresh = json.loads(semdist_cli("nightly", recipe, "--json").stdout)
    built = [stage["name"] for stage in fresh["stages"] if stage["status"] == "built"]
    assert (built, fresh["stale"]) == (["corpus.documents"], [])
    assert "stale" not in fresh["wikipedia"]
    *_, replaced, current = semdist_cli("builds", "store").stdout.splitlines()
    assert ("replaced, stale dump" in replaced, "stale" in current) == (True, False)

    server.files.clear()
    away = json.loads(semdist_cli("nightly", recipe, "--json").stdout)
    assert (away["status"], away["build"]) == ("unchanged", fresh["build"])
    listing = semdist_cli("builds", "store").stdout
    assert "current, stale dump" in listing
    assert away["wikipedia"]["stale"] in listing
    assert away["stale"] == [away["wikipedia"]["stale"]]


def test_the_talk_pages_of_an_export_do_not_hold_the_night(night, tmp_path):
    articles = dump(["Owls hunt mice"] * 20)
    talk = b"<page><title>Talk:Owl</title><ns>1</ns><revision><text>Hi</text></revision></page>\n"
    recipe = f'[corpus]\npaths = "wiki.xml.bz2"\n{RECIPE}'
    (tmp_path / "wiki.xml.bz2").write_bytes(bz2.compress(articles))
    night(recipe)
    export = articles.replace(b"</mediawiki>", talk * 40 + b"</mediawiki>")
    (tmp_path / "wiki.xml.bz2").write_bytes(bz2.compress(export))
    decision = night(recipe)
    assert (decision.status, decision.verdict.reasons) == ("promoted", [])
