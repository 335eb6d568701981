"""Nothing is made from a damaged file or answered from one, and a repair reaches what was."""

import json
import os
import shutil
import uuid
from contextlib import contextmanager, suppress
from dataclasses import replace

import fsspec
import numpy as np
import pyarrow as pa
import pytest

import semdist
from semdist.cli import verifying
from semdist.errors import DamagedError, SemdistError
from semdist.store import byte_folder, cache, matrix
from semdist.store.artifact import Artifact, Spec
from semdist.store.folder import Folder, Output
from semdist.store.store import Store
from tests import harness
from tests.support import CORPUS, Pickling, planted_documents, shrink, write_planted, write_text

SPACE = CORPUS + '[counts.c]\n[spaces.s]\nmodel = "svd"\ncounts = "c"\ndimensions = 4\n'
COMPOSED = SPACE + '[composed.t]\nspace = "s"\nunits = "sentences"\n'
VECTORS = "artifacts/svd/*/vectors/00000.npy"
VALUES = np.arange(240, dtype=np.float32).reshape(60, 4)


def flip(location, position=-200):
    """Change one bit, as a failing disk does: the file still parses, and keeps its times."""
    filesystem, path = fsspec.url_to_fs(str(location))
    data = bytearray(filesystem.cat_file(path))
    data[position] ^= 0x10
    stat = os.stat(path) if "://" not in str(location) else None
    filesystem.pipe_file(path, bytes(data))
    if stat:
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


@pytest.fixture(params=["local", "remote"])
def stored(request, tmp_path, monkeypatch):
    """Opens anew an artifact with a matrix in three parts, a table and a JSON file."""
    monkeypatch.setenv("SEMDIST_CACHE", str(tmp_path / "cache"))
    url = str(tmp_path / "store") if request.param == "local" else f"memory://{uuid.uuid4().hex}"
    store, spec = Store.at(url), Spec("svd", 1, {}, {})
    path = store.slot(spec)[0]
    out = Output(f"{url}/{path}")
    parts = [matrix.write_part(out, str(n), rows) for n, rows in enumerate(np.split(VALUES, 3))]
    out.write_table("table", pa.table({"x": np.arange(999)}))
    out.write_json("json", [0] * 99)
    info = {"vectors": matrix.layout(parts, 4)}
    whole = Artifact.seal(store.root, path, spec, out.written, info)
    Artifact.seal(store.root, "user", spec, {}, {}, [whole])
    return lambda **options: Artifact.load(Store.at(url, **options).root, path)


READERS = {
    "bytes": ("table", lambda a: a.folder.read("table")),
    "json": ("json", lambda a: a.folder.read_json("json")),
    "table": ("table", lambda a: a.folder.read_table("table", [])),
    "rows": ("table", lambda a: a.folder.read_rows("table", [("x", "<", 0)])),
    "path": ("table", lambda a: a.folder.local("table")),
    "subfolder": ("vectors/1.npy", lambda a: (a.folder / "vectors").read_array("1.npy")),
    "need": ("table", lambda a: Artifact.load(a.root, "user").needs[0].local("table")),
    "row": ("vectors/1.npy", lambda a: matrix.Matrix.of(a)[20]),
    "take": ("vectors/1.npy", lambda a: matrix.Matrix.of(a).take([40, 20])),
    "assembled": ("vectors/1.npy", lambda a: matrix.Matrix.of(a).assembled()),
}


@pytest.mark.parametrize("cached", [False, True], ids=["stage", "query"])
@pytest.mark.parametrize("reader", READERS)
def test_every_reader_refuses_a_changed_bit_until_it_is_restored(stored, reader, cached):
    artifact, (name, read) = stored(cached=cached), READERS[reader]
    flip(f"{artifact.folder.url}/{name}")
    with pytest.raises(DamagedError, match=f"{name} is damaged"):
        read(artifact)
    flip(f"{artifact.folder.url}/{name}")
    read(artifact)


def test_a_file_is_checked_once_in_each_run(stored, monkeypatch):
    stored().folder.local("table")
    hashed, hash_file = [], byte_folder.hash_file
    for module in byte_folder, cache:
        monkeypatch.setattr(module, "hash_file", lambda url: hashed.append(url) or hash_file(url))
    for runs, artifact in enumerate([stored(), stored()], 1):
        for _ in range(3):
            artifact.folder.read_table("table")
        assert len(hashed) == runs


@pytest.mark.parametrize("hashes_kept", [True, False], ids=["damaged", "of an earlier release"])
def test_a_bad_copy_in_the_cache_is_made_again(stored, tmp_path, hashes_kept):
    matrix.Matrix.of(stored()).assembled()
    copies = list(tmp_path.glob("cache/files/*.npy"))
    assert copies
    for copy in copies:
        flip(copy)
        if not hashes_kept:
            copy.with_suffix(".sha256").unlink()
    np.testing.assert_array_equal(matrix.Matrix.of(stored()).assembled(), VALUES)


@pytest.mark.parametrize("stored", ["local"], indirect=True)
def test_only_a_query_that_samples_a_large_table_skips_the_check(stored, monkeypatch):
    monkeypatch.setattr(matrix, "SAMPLED_BYTES", 1000)
    queried, sample = matrix.Matrix.of(stored(cached=True)), [0, 20, 40]
    flip(f"{queried.folder.url}/vectors/1.npy")
    np.testing.assert_array_equal(queried.take(sample), VALUES[sample])
    in_a_stage = replace(queried, folder=stored().folder)
    for table, rows in (queried, [20]), (queried, range(0, 60, 2)), (in_a_stage, sample):
        with pytest.raises(DamagedError):
            table.take(rows)


@pytest.fixture
def store(build, tmp_path):
    """The folder of a store with one space."""
    write_planted(tmp_path, files=1, documents=30)
    build(SPACE)
    return tmp_path / "store"


def verified(store, recipe=None):
    return verifying.run(str(store), recipe, None)


def test_a_worker_that_checked_a_file_last_night_checks_it_again(executor, tmp_path, monkeypatch):
    shrink(monkeypatch.setattr)
    write_planted(tmp_path, files=1)
    recipe, store = tmp_path / "recipe.toml", tmp_path / "store"
    first, _ = harness.build(recipe, COMPOSED, executor)
    flip(next(store.glob(VECTORS)))
    with pytest.raises(DamagedError, match=r"00000\.npy is damaged"):
        semdist.open(store).space("s").neighbors("owl")
    more = COMPOSED + '[composed.u]\nspace = "s"\nunits = "sentences"\nmodel = "multiplicative"\n'
    with pytest.raises(SemdistError, match=r"composed\.u\] found damage.*/vectors/00000\.npy"):
        harness.night(recipe, more, executor)
    assert semdist.open(store).id == first.id
    assert harness.night(recipe, more, executor).status == "promoted"
    # This table was made from checked files, so the repair leaves it alone.
    assert semdist.open(store).artifact("composed.t").path == first.artifact("composed.t").path
    assert verified(store)


@pytest.mark.parametrize("file", ["sentences/00000.parquet", "manifest.json"])
def test_a_remade_shard_mends_the_build_that_the_gate_compares_with(store, tmp_path, file):
    current = semdist.open(store)
    lines = current.concordance("owl")
    flip(next(store.glob(f"artifacts/shards/*/{file}")), -20)
    write_text(tmp_path / "corpus/new.txt", planted_documents(3, seed=9))
    with suppress(SemdistError):
        harness.night(tmp_path / "recipe.toml", SPACE, Pickling())
    write_text(tmp_path / "corpus/new.txt", planted_documents(4, seed=9))
    notes = harness.night(tmp_path / "recipe.toml", SPACE, Pickling()).verdict.notes
    assert not [note for note in notes if "damaged" in note]
    assert verifying.run(str(store), None, current.id)
    mended = semdist.open(store, current.id)
    assert mended.concordance("owl").equals(lines)


@contextmanager
def earlier_release(store):
    """Within this, stages check nothing that they read, and their manifests do not claim it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Folder, "_require_as_listed", lambda *_: None)
        patch.setattr(Store, "suspects", lambda *_: {})
        yield
    for path in store.glob("artifacts/*/*/manifest.json"):
        manifest = json.loads(path.read_text())
        manifest.pop("inputs_checked", None)
        path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("story", ["verified", "repaired", "repaired and verified", "restored"])
def test_a_repair_reaches_what_an_earlier_release_made_of_damage(build, store, capsys, story):
    right = build(COMPOSED).composed("t").vectors[:]
    for made in "recipes", "artifacts/composed":
        shutil.rmtree(store / made)
    flip(file := next(store.glob(VECTORS)))
    with earlier_release(store):
        assert (build(COMPOSED).composed("t").vectors[:] != right).any()
        if "repaired" in story:
            assert not verified(store)
            assert (build(COMPOSED).composed("t").vectors[:] != right).any()
            assert verified(store)
    if story != "repaired":
        assert not verified(store)
        assert f"may be made from the damaged {file.parents[1].relative_to(store)}" in (
            capsys.readouterr().out
        )
        with pytest.raises(DamagedError, match=r"composed\.t is damaged"):
            semdist.open(store).composed("t")
    if story == "restored":
        flip(file)
        assert [verified(store), verified(store)] == [False, False]
    mended = build(COMPOSED)
    np.testing.assert_array_equal(semdist.open(store).composed("t").vectors[:], right)
    assert verified(store)
    assert build(COMPOSED).artifact("composed.t").path == mended.artifact("composed.t").path
    assert "-" not in mended.artifact("counts.c").path


def test_a_repair_reaches_other_recipes_and_what_was_built_on_a_suspect(build, store, capsys):
    with earlier_release(store):
        pass
    other = build(COMPOSED, "other")
    assert other.artifact("composed.t").inputs_checked
    flip(next(store.glob("artifacts/shards/*/sentences/00000.parquet")))
    assert not verified(store, "recipe")
    assert "of other builds that may be made from damage: 1." in capsys.readouterr().out
    with pytest.raises(DamagedError, match=r"composed\.t is damaged"):
        semdist.open(store, recipe="other").artifact("composed.t")
    # The damage came later, so all comes out the same, and the second repair changes nothing.
    for _ in range(2):
        mended = build(COMPOSED, "other")
        assert (mended.id, mended.artifact("composed.t").path[-2:]) == (other.id, "-2")
        assert [verified(store, "recipe"), verified(store, "other")] == [True, True]
