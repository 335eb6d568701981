import os
import time
from datetime import UTC, datetime, timedelta

import pytest

import semdist
from semdist.builds.graph import build_graph
from semdist.builds.in_order import run_in_order
from semdist.builds.publish import publish, writing
from semdist.cli import verifying
from semdist.errors import SemdistError
from semdist.recipe import load_recipe
from semdist.store import curation, history
from semdist.store.prune import Retention, prune
from semdist.store.store import Store
from tests.support import CORPUS, hashes, planted_documents, write_text

RECIPE = (
    CORPUS + '[nightly]\nalign = false\n[counts.c]\n[spaces.s]\nmodel = "explicit"\ncounts = "c"\n'
)
SCORED = RECIPE + '[evaluation]\nbenchmarks = ["wordsim353"]\ndata = "benchmarks"\n'
NOW = Retention(days=0)


@pytest.fixture
def store(tmp_path):
    return Store.at(tmp_path / "store")


@pytest.fixture
def grow(night, tmp_path):
    """Adds a file to the corpus, and returns the id of that night's build."""

    def grow(recipe=SCORED):
        number = len(list(tmp_path.glob("corpus/*")))
        write_text(tmp_path / f"corpus/{number}.txt", planted_documents(40, number))
        decision = night(recipe)
        assert decision.status == "promoted", decision
        return decision.build

    return grow


def test_rollbacks_walk_back_and_pins_never_move(grow, store, tmp_path):
    first, second, third = (grow(CORPUS) for _ in range(3))
    log = store.history("recipe")
    assert curation.pin(log, "paper-2027", None) == third
    assert curation.roll_back(log, None) == (third, second)
    assert curation.roll_back(log, None) == (second, first)
    assert semdist.open(tmp_path / "store", "paper-2027").id == third
    for mistake, cause in [
        (lambda: curation.roll_back(log, None), "was current before"),
        (lambda: curation.roll_back(log, third), "is rolled back"),
        (lambda: curation.pin(log, "paper-2027", None), "already names"),
        (lambda: curation.pin(log, first, None), "cannot name a pin"),
        (lambda: curation.promote(log, "paper"), "Did you mean 'paper-2027'"),
    ]:
        with pytest.raises(SemdistError, match=cause):
            mistake()
    assert curation.promote(log, None) == log.current() == third
    assert [log.ledger().status(b) for b in (first, second)] == ["replaced", "rolled back"]


def test_pruning_frees_only_what_no_kept_build_needs(grow, night, store, tmp_path):
    pinned, other, old = grow(), night(RECIPE + "smoothing = 0.5", "other").build, grow()
    kept, current = grow(), grow()
    log, folder = store.history("recipe"), tmp_path / "store"
    curation.pin(log, "cited", pinned)
    notebook = semdist.open(folder, old)
    space = notebook.space("s")
    before = hashes(folder)

    assert not prune(store, log, Retention()).artifacts
    rule = Retention(keep=2, days=0)
    rehearsed = prune(store, log, rule, dry_run=True)
    assert hashes(folder) == before
    assert prune(store, log, rule) == rehearsed
    assert rehearsed.builds == [old]
    kinds = sorted(path.split("/")[1] for path in rehearsed.artifacts)
    assert kinds == ["corpus", "counts", "documents", "explicit", "split", "vocabulary"]
    for build in pinned, other, kept, current:
        assert verifying.run(str(folder), None, build)
    for read in (
        lambda: semdist.open(folder, old),
        lambda: notebook.counts("c"),
        lambda: space["owl"],
    ):
        with pytest.raises(SemdistError, match="was pruned"):
            read()

    assert prune(store, log, NOW).builds == [kept]
    grow()
    (tmp_path / "corpus/4.txt").unlink()
    (tmp_path / "corpus/3.txt").unlink()
    assert night(SCORED).build == kept
    assert verifying.run(str(folder), None, kept)


def test_what_was_current_or_written_this_week_is_spared(grow, store, tmp_path, monkeypatch):
    def days_ago(days):
        when = (datetime.now(UTC) - timedelta(days)).isoformat()
        monkeypatch.setattr(history, "now", lambda: when)

    builds = []
    for days in 30, 20, 3:
        days_ago(days)
        builds.append(grow(CORPUS))
    for path in tmp_path.glob("store/artifacts/**/*"):
        os.utime(path, (0, time.time() - 8 * 86_400))
    for name, age in ("f" * 32, 6), ("5" * 32, 8), ("the user's own", 8):
        part = tmp_path / f"store/artifacts/svd/{name}/part"
        part.parent.mkdir(parents=True)
        part.touch()
        os.utime(part, (0, time.time() - age * 86_400))
    # The second was made 20 days ago, but was current until 3 days ago.
    assert prune(store, store.history("recipe"), Retention()).builds == builds[:1]
    assert (store.root / "artifacts/svd").names() == ["f" * 32, "the user's own"]


def test_a_running_build_keeps_what_it_reuses_and_makes(grow, store, tmp_path, executor):
    grow(RECIPE)
    grow(RECIPE)
    (tmp_path / "corpus/1.txt").unlink()
    (tmp_path / "trial.toml").write_text(RECIPE + "smoothing = 0.5")
    trial = load_recipe(tmp_path / "trial.toml")
    with writing(trial) as lease:
        outcomes = run_in_order(graph := build_graph(trial).held_by(lease), executor)
        pruned = prune(store, store.history("recipe"), NOW)
        assert [path.split("/")[1] for path in pruned.artifacts] == ["explicit"]
        publish(graph, outcomes, lease)
    assert verifying.run(str(tmp_path / "store"), "trial", None)


def test_downloaded_dumps_go_with_the_builds_that_used_them(grow, store, tmp_path):
    log = store.history("recipe")
    dates = ["20260101", "20260201", "20260301", "20260401", "20260501"]
    for date in dates:
        store.root.create(f"cache/wikipedia/simplewiki/{date}/dump.bz2", b"dump")
    for date in dates[:2]:
        build = grow(CORPUS)
        sources = {**log.sources(build), "wikipedia": {"wiki": "simplewiki", "date": date}}
        log.folder.remove(f"sources/{build}.json")
        log.folder.write_json(f"sources/{build}.json", sources)
    prune(store, log, NOW)
    assert (store.root / "cache/wikipedia/simplewiki").names() == [dates[1], *dates[3:]]
