"""Failed nights, stale feeds and erased text, with a real server to hear the notices."""

import json
import logging
import os
import re
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import semdist
from semdist.builds.from_python import recipe_from
from semdist.builds.in_order import build_in_order, night_in_order
from semdist.builds.publish import writing
from semdist.builds.reporting import failures, notices
from semdist.builds.reporting.failures import NightFailed, report_failure, reported
from semdist.cli import listing, planning, running
from semdist.corpus.formats.rows import lacks_column
from semdist.errors import SemdistError
from semdist.files.secrets import redact
from semdist.recipe import load_recipe
from semdist.store import cache, curation, lease
from semdist.store.prune import Retention, prune
from semdist.store.store import Store
from tests.servers import free_port
from tests.support import CORPUS, planted_documents, write_text

SECRET = "hook-5f2c9e"


@pytest.fixture
def heard(monkeypatch):
    """The notices that reach the URL in SEMDIST_NOTIFY."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("SEMDIST_NOTIFY", f"json://127.0.0.1:{server.server_port}/{SECRET}")
        yield received
        server.shutdown()


def everything_in(folder):
    def text(path):
        if path.suffix == ".parquet":
            return str(pq.read_table(path).to_pylist())
        return path.read_text(errors="replace")

    return {path: text(path) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("mistake", ["[vocabulary]\nmin_cont = 1", "[spaces", "[gate]\nscore = []"])
def test_a_bad_recipe_is_sent_logged_listed_and_printed(night, heard, tmp_path, capsys, mistake):
    write_text(tmp_path / "corpus/a.txt", planted_documents(20))
    first = night(f'name = "owls"\n{CORPUS}').build
    (tmp_path / "recipe.toml").write_text(f'name = "owls"\n[corpus]\npaths = "corpus"\n{mistake}')
    capsys.readouterr()
    with pytest.raises(SemdistError) as raised:
        running.run_and_print("nightly", tmp_path / "recipe.toml", True)
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["reasons"]) == ("failed", [str(raised.value)])
    assert [(n["title"], n["message"]) for n in heard] == [
        ("semdist owls: a night failed", str(raised.value))
    ]
    rows = listing.rows(str(tmp_path / "store"), None)
    assert [(row["build"], row["status"]) for row in rows] == [(first, "current"), (None, "failed")]
    listing.show(rows)
    assert f"failed: {raised.value}" in capsys.readouterr().out

    store, build = Store.at(tmp_path / "store"), semdist.open(tmp_path / "store")
    assert (build.id, build.previous(), list(build.history.ledger().last_events)) == (
        first,
        None,
        [first],
    )
    assert not prune(store, build.history, Retention(days=0)).builds


def test_a_first_night_that_fails_is_listed_even_if_nobody_hears(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SEMDIST_NOTIFY", f"json://127.0.0.1:{free_port()}/{SECRET},no://{SECRET}")
    (tmp_path / "recipe.toml").write_text(CORPUS)
    with caplog.at_level(logging.INFO), pytest.raises(SemdistError, match="corpus"):
        running.run_and_print("nightly", tmp_path / "recipe.toml", False)
    assert re.search(
        "(?s)cannot use URL 2.*not be sent to URL 1.*not be sent to URL 2", caplog.text
    )
    assert SECRET not in caplog.text + str(everything_in(tmp_path))
    assert [row["status"] for row in listing.rows(str(tmp_path / "store"), "recipe")] == ["failed"]


@pytest.mark.parametrize(
    ("format", "shown"), [("html", "&lt;b&gt;[a](b)"), ("markdown", r"\<b\>\[a\]\(b\)")]
)
def test_a_reason_stays_text(heard, monkeypatch, format, shown):
    monkeypatch.setenv("SEMDIST_NOTIFY", f"{os.environ['SEMDIST_NOTIFY']}?format={format}")
    notices.send("title", "<b>[a](b)", failure=True)
    assert [notice["message"] for notice in heard] == [shown]


def test_credentials_are_masked(heard, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "abc/def+123")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path))
    text = "{} for tls://{}@a:1/b?x=1&X-Amz-Signature={}&y=2 in {} to {}"
    given = "abc/def+123", "me:p@ss", "0f0f", tmp_path, os.environ["SEMDIST_NOTIFY"]
    assert redact(text.format(*given)) == text.format("***", "***", "***", tmp_path, "***")


def test_a_killed_night_is_listed_and_then_logged_once(tmp_path, monkeypatch):
    store = Store.at(tmp_path)
    store.create()
    log = store.history("recipe")
    with lease.claim(log, nightly=True) as killed:
        assert [row["status"] for row in listing.rows(str(tmp_path), None)] == ["running"]
    # What a kill leaves is a lease that was not given back.
    killed.folder.create("beat-3", b"\n")
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    (before,) = listing.rows(str(tmp_path), None)
    assert before["status"] == "failed"
    with lease.claim(log) as taken:
        assert taken.killed["reasons"] == before["reasons"]
    with lease.claim(log) as taken:
        assert not taken.killed
    assert [row["reasons"] for row in listing.rows(str(tmp_path), None)] == [before["reasons"]]


def test_a_night_that_finds_another_running_is_no_failure(heard, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.02)
    (path := tmp_path / "recipe.toml").write_text(CORPUS)
    recipe = load_recipe(path)
    with writing(recipe, nightly=True):
        with pytest.raises(NightFailed, match="being built") as raised, reported(path):
            night_in_order(recipe)
        assert [row["status"] for row in listing.rows(recipe.store, None)] == ["running"]
    assert (raised.value.result["status"], heard) == ("skipped", [])


def test_a_night_that_hangs_says_so(heard, tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "OVERDUE_SECONDS", 0.01)
    (path := tmp_path / "recipe.toml").write_text(f'name = "owls"\n{CORPUS}')
    deadline = time.monotonic() + 60
    with failures.reported_if_overdue(path):
        while not heard and time.monotonic() < deadline:
            time.sleep(0.01)
    assert heard[0]["title"] == "semdist owls: a night is overdue"
    assert f"24 hours, as process {os.getpid()}" in heard[0]["message"]


def test_what_an_error_quotes_is_listed_until_it_is_pruned(tmp_path):
    (path := tmp_path / "recipe.toml").write_text(CORPUS)
    messages = [
        """a.csv, line 3: "Quilliam's debt" under 'year' is no number.""",
        f"b.csv is a table {lacks_column(['7', 'Quilliam owes'], 'text')}",
    ]
    for message in messages:
        report_failure(path, SemdistError(message))
    store = Store.at(tmp_path / "store")

    def listed(days):
        prune(store, store.history("recipe"), Retention(days=days))
        return [row["reasons"][0] for row in listing.rows(str(tmp_path / "store"), None)]

    assert listed(1) == messages
    assert listed(0)[0] == "a.csv, line 3: ... is no number."
    assert "Quilliam" not in str(everything_in(tmp_path))


def test_only_a_feed_that_has_stopped_is_stale(night, heard, tmp_path, capsys):
    recipe = '[corpus]\npaths = ["fixed", "news", "mail"]\n[gate]\nenabled = false\n'

    def bring(days_ago, *feeds):
        for feed in feeds:
            seed = len(list(tmp_path.glob("*/*.txt")))
            write_text(tmp_path / f"{feed}/{seed}.txt", planted_documents(10, seed))
        path = tmp_path / f"store/recipes/recipe/builds/{night(recipe).build}.json"
        created = (datetime.now(UTC) - timedelta(days_ago)).isoformat()
        path.write_text(json.dumps(json.loads(path.read_text()) | {"created": created}))

    def stale(setting=""):
        (tmp_path / "recipe.toml").write_text(f"{recipe}[nightly]\n{setting}")
        capsys.readouterr()
        assert running.run_and_print("nightly", tmp_path / "recipe.toml", True) == 0
        found = json.loads(capsys.readouterr().out)["stale"]
        assert listing.rows(str(tmp_path / "store"), None)[-1]["stale"] == found
        return [warning.partition(" is stale")[0] for warning in found]

    bring(20, "fixed", "news", "mail")
    assert stale() == ["The corpus"]
    bring(15, "fixed", "news", "mail")  # One correction makes no feed.
    bring(10, "news", "mail")
    bring(3, "news")
    assert stale() == ["The feed mail"]
    assert stale("stale_after = 2") == ["The feed news", "The feed mail"]
    assert stale("stale_after = 12") == stale("stale_after = 0") == []
    assert [notice["type"] for notice in heard] == ["warning"] * 3


def test_deleted_text_is_gone_after_unpinning_and_pruning(night, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SEMDIST_CACHE", str(tmp_path / "cache"))
    recipe = f'{CORPUS}[counts.c]\n[spaces.s]\nmodel = "explicit"\ncounts = "c"\n'
    private = "Zebediah owes Quilliam seventeen guineas since Michaelmas."
    write_text(tmp_path / "corpus/a.txt", planted_documents(60))
    night(recipe)
    (tmp_path / "corpus/b.txt").write_text("".join(f"{private} {n}\n\n" for n in range(400)))
    held = night(recipe)
    assert "quilliam" in str(held.verdict.reasons).lower()
    assert night(recipe).verdict.reasons == held.verdict.reasons
    store = Store.at(tmp_path / "store")
    log = store.history("recipe")
    curation.pin(log, "evidence", held.build)
    # As a query of a remote store would copy them.
    for folder in semdist.open("store", "evidence").artifact("corpus").needs:
        text = str(everything_in(Path(folder.url)))
        folder.derived("copy.txt", lambda path, text=text: path.write_text(text))
    for texts in [private, "Owls hunt mice."], ["Owls hunt voles."]:
        tables = {"name": "notes", "corpus": pd.Series(texts), "vocabulary": {"min_count": 1}}
        build_in_order(recipe_from(tables))

    def holders():
        files = everything_in(tmp_path / "store") | everything_in(cache.root())
        return {path.parent.name for path, text in files.items() if "quilliam" in text.lower()}

    (tmp_path / "corpus/b.txt").unlink()
    write_text(tmp_path / "corpus/c.txt", planted_documents(20, 3))
    assert night(recipe).status == "promoted"
    prune(store, log, Retention(days=0))
    assert {"files", "sentences", held.build} <= holders()
    assert curation.unpin(log, "evidence") == held.build
    with pytest.raises(SemdistError, match="no pin 'evidence'"):
        curation.unpin(log, "evidence")
    for name in "recipe", "notes":
        prune(store, store.history(name), Retention(days=0))
    assert not holders()
    assert len(list(tmp_path.glob("store/cache/frames/*"))) == 1


def test_plan_says_what_a_night_adds(night, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(planning, "amount", lambda size: f"{size:.0f} B")
    recipe = f'{CORPUS}[counts.c]\n[spaces.s]\nmodel = "explicit"\ncounts = "c"\n[retention]\n'

    def stored():
        files = (path for path in tmp_path.glob("store/artifacts/*/*/**/*") if path.is_file())
        kept = (p for p in files if "shards" not in p.parts and p.name != "manifest.json")
        return sum(path.stat().st_size for path in kept)

    write_text(tmp_path / "corpus/a.txt", planted_documents(60))
    night(recipe)
    before = stored()
    planning.show(tmp_path / "recipe.toml")
    said = int(re.search(r"(?s)adds an estimated (\d+) B.*keeps 8 ", capsys.readouterr().out)[1])
    write_text(tmp_path / "corpus/b.txt", planted_documents(2, 1))
    night(recipe)
    assert stored() - before == pytest.approx(said, rel=0.3)
