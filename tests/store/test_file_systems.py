"""Stores on file systems that promise less than a local disk does."""

import errno
import gc
import os
import stat
import uuid
import weakref
from pathlib import Path

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from semdist.errors import StorageError
from semdist.store import cache
from semdist.store.artifact import Artifact, Spec
from semdist.store.folder import Folder, Output
from semdist.store.lease import claim
from semdist.store.prune import Retention, prune
from semdist.store.store import Store
from tests.support import CORPUS, write_planted


@pytest.fixture
def bucket():
    return f"memory://{uuid.uuid4().hex}"


def overwrite(filesystem, path, value, **_):
    filesystem.open(path, "wb", data=value)


@pytest.mark.parametrize(
    "pipe_file",
    [overwrite, fsspec.AbstractFileSystem.pipe_file],
    ids=["ignores the condition", "checks and then writes"],
)
@pytest.mark.parametrize("copied", [False, True])
def test_a_store_without_create_only_writes_is_refused(bucket, monkeypatch, pipe_file, copied):
    store = Store.at(bucket)
    if copied:
        store.create()
    before = store.root.files()
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", pipe_file)

    def open_for_writing():
        store.create()
        with claim(store.history("recipe")):
            pass

    with pytest.raises(StorageError, match="lacks create-only writes"):
        open_for_writing()
    assert store.root.files() == before


@pytest.mark.parametrize(("refused", "freed"), [("big", ["small", "manifest.json"]), ("json", [])])
def test_pruning_counts_only_what_was_deleted(bucket, monkeypatch, caplog, refused, freed):
    store, spec = Store.at(bucket), Spec("svd", 1, {}, {})
    path = store.slot(spec)[0]
    out = Output(f"{bucket}/{path}")
    out.create("big", b"x" * 5000)
    out.create("small", b"x")
    Artifact.seal(store.root, path, spec, out.written, {})
    before, rm = out.files(), MemoryFileSystem.rm

    def rm_as_s3fs_does(filesystem, path, **_):
        for key in filesystem.find(path):
            if not key.endswith(refused):
                rm(filesystem, key)

    monkeypatch.setattr(MemoryFileSystem, "rm", rm_as_s3fs_does)
    # This file system lists no times of change.
    monkeypatch.setattr("semdist.store.byte_folder._modified", lambda _: 0)
    caplog.set_level("WARNING")
    pruned = prune(store, store.history("recipe"), Retention(days=0))
    assert (pruned.artifacts, pruned.bytes) == ([], sum(before[name].size for name in freed))
    assert out.files().keys() == before.keys() - freed
    assert f"{path} could not be deleted" in caplog.text


@pytest.mark.parametrize("existing", [False, True])
def test_no_other_user_may_read_the_cache(tmp_path, monkeypatch, existing):
    monkeypatch.setenv("SEMDIST_CACHE", str(tmp_path))
    if existing:
        cache.file("url", "digest", "a.npy", lambda path: path.write_text("private"))
        (tmp_path / "files").chmod(0o755)
    copy = cache.file("url", "digest", "a.npy", lambda path: path.write_text("private"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copy.parent, copy)] == [0o700, 0o600]


@pytest.fixture
def remembered(monkeypatch):
    """Paths that this machine takes for missing until it opens their folder again, as NFS does."""
    missing = set()

    def look_up(function, opens_folder):
        def call(path=".", *args, **options):
            if isinstance(path, str | os.PathLike):
                if not missing.isdisjoint([Path(path), *Path(path).parents]):
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
                if opens_folder:
                    missing.difference_update([p for p in missing if p.parent == Path(path)])
            return function(path, *args, **options)

        return call

    for name in "os.stat", "os.lstat", "builtins.open", "io.open", "os.scandir", "os.listdir":
        module, _, function = name.partition(".")
        monkeypatch.setattr(name, look_up(getattr(__import__(module), function), "dir" in function))
    return missing


@pytest.mark.parametrize("hidden", [["a"], ["a/b"], ["a/b/file"], ["a", "a/b", "a/b/file"]])
def test_a_file_that_nfs_remembers_as_missing_is_found(tmp_path, remembered, hidden):
    folder = Folder(str(tmp_path / "a/b"))
    folder.create("file", b"1")
    for use, expected in [
        (lambda: folder.read("file"), b"1"),
        (lambda: folder.exists("file"), True),
        (lambda: folder.local("file").read_bytes(), b"1"),
        (lambda: folder.measure("file")[1], 1),
        (lambda: folder.names(), ["file"]),
        (lambda: list(folder.files()), ["file"]),
        (lambda: folder.create("file", b"2"), False),
    ]:
        remembered.update(tmp_path / name for name in hidden)
        assert use() == expected
    assert not folder.exists("absent")


def test_a_build_sees_what_its_workers_wrote_after_it_looked(
    build, serial, tmp_path, monkeypatch, remembered
):
    write_planted(tmp_path, files=2, documents=10)
    submit, store = serial.submit, tmp_path / "store"

    def on_another_machine(*args, **options):
        before = set(store.rglob("*"))
        done = submit(*args, **options)
        remembered.update(set(store.rglob("*")) - before)
        return done

    monkeypatch.setattr(serial, "submit", on_another_machine)
    assert build(CORPUS + "[counts.c]").counts("c").count("owl", "hawk")
    assert not (store / "damaged").exists()


def test_written_bytes_are_freed_without_the_collector(tmp_path):
    array = np.zeros(100, np.uint8)
    alive = weakref.ref(array)
    gc.disable()
    try:
        Folder(str(tmp_path)).create("file", array.data)
        del array
        assert alive() is None
    finally:
        gc.enable()
