import ast
import errno
import gc
import hashlib
import io
import os
import threading
import uuid

import fsspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import semdist
from semdist.errors import DamagedError, SemdistError
from semdist.store import history
from semdist.store.address import Address
from semdist.store.artifact import Artifact, Spec
from semdist.store.folder import Folder, Output
from semdist.store.prune import Retention, prune
from semdist.store.store import Store

PLAIN_NUMBERS = st.sampled_from(["?", "u1", "i2", "i4", ">i4", "i8", "u8", "f2", "f4", "f8"])


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    local = request.param == "local"
    return Folder(str(tmp_path / "a [b] c") if local else f"memory://{uuid.uuid4().hex}")


def test_the_first_writer_of_a_file_wins(folder):
    assert folder.create("a/b", b"first")
    assert not folder.create("a/b", b"second")
    assert folder.read("a/b") == b"first"
    assert (folder / "a").names() == ["b"]


def test_the_empty_object_that_a_cut_upload_leaves_is_no_file():
    root = Folder(f"memory://{uuid.uuid4().hex}")
    out = Output(f"{root.url}/made")
    out.create("sub/whole", b"1")
    fsspec.filesystem("memory").pipe_file(f"{out.url}/part", b"")
    assert (out.exists("part"), out.exists("sub"), out.names()) == (False, True, ["sub"])
    with pytest.raises(FileNotFoundError):
        out.read_json("part")
    with pytest.raises(FileNotFoundError, match="A finished part is gone"):
        Artifact.seal(root, "made", Spec("svd", 1, {}, {}), {"part": {"bytes": 0}}, {})
    assert out.create("part", b"a retry's")
    assert not out.create("part", b"another")
    assert (out.read("part"), out.written["part"]["bytes"]) == (b"a retry's", 9)


def test_an_output_notes_the_file_that_stands(folder):
    folder.create("part", b"earlier")
    out = Output(folder.url)
    out.create("part", b"a retry's")
    assert out.written == {"part": {"bytes": 7, "sha256": hashlib.sha256(b"earlier").hexdigest()}}


def test_a_file_written_through_a_subfolder_is_sealed_with_the_rest(folder):
    out = Output(f"{folder.url}/made")
    (out / "a" / "b").create("part", b"1")
    made = Artifact.seal(folder, "made", Spec("svd", 1, {}, {}), out.written, {})
    assert (list(made.manifest["files"]), made.folder.read("a/b/part")) == (["a/b/part"], b"1")


@pytest.mark.parametrize("attempt", [1, 2, 10])
@pytest.mark.parametrize("kind", ["svd", "held_out_text", "phrase-counts", "model-2", "0" * 32])
def test_an_address_is_read_back_from_each_of_its_spellings(kind, attempt):
    address = Address(kind, "0123456789abcdef" * 2, attempt)
    spellings = [address.path, address.name(), address.name("-")]
    assert Address.among([*spellings, "notes.txt", f"{address.path}.bak"]) == [address] * 3


@pytest.mark.parametrize("compress", [False, True])
def test_pieces_are_read_one_at_a_time(folder, compress):
    pieces = [np.arange(n) for n in (3, 0, 5)]
    folder.write_pieces("f", ({"x": piece, "y": -piece} for piece in pieces), compress=compress)
    for index, piece in enumerate(pieces):
        np.testing.assert_array_equal(folder.read_arrays("f", index), [piece, -piece])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays(PLAIN_NUMBERS, array_shapes(max_dims=4, min_side=0, max_side=12)))
def test_arrays_are_written_as_numpy_saves_them_and_read_back(folder, array):
    name, saved = f"{uuid.uuid4().hex}.npy", io.BytesIO()
    np.save(saved, array)
    folder.write_array(name, array)
    assert folder.read(name) == saved.getvalue()
    read = folder.read_array(name)
    np.testing.assert_array_equal(read, array, strict=True)
    assert not read.flags.writeable


@pytest.mark.parametrize("dtype", ["i4,f4", "U3", "c8", "O"])
def test_an_array_that_could_not_be_read_back_is_not_written(folder, dtype):
    with pytest.raises(TypeError, match="plain numbers"):
        folder.write_array("a.npy", np.zeros(2, dtype))
    assert not folder.exists("a.npy")


def test_an_array_cut_anywhere_or_with_a_spoilt_header_is_damaged(folder):
    folder.write_array("whole.npy", np.ones((3, 2), np.float32))
    whole = folder.read("whole.npy")
    changes = [(b"<f4", b"|O8"), (b"False", b"True "), (b"(3, 2)", b"(4, 2)"), (b"}", b"'")]
    spoilt = [whole[:end] for end in range(1, len(whole))] + [whole.replace(*c) for c in changes]
    for number, data in enumerate(spoilt):
        folder.create(f"{number}.npy", data)
        with pytest.raises(DamagedError, match=rf"/{number}\.npy is damaged"):
            folder.read_array(f"{number}.npy")


def test_an_array_may_be_read_in_the_middle_of_a_parse(folder):
    """As another thread does when a collection lets it run. `np.load` fails this in 3.11.7."""
    folder.write_array("a.npy", np.arange(6))
    sums, thresholds, thread = set(), gc.get_threshold(), threading.get_ident()

    def interrupt(*_):
        if threading.get_ident() == thread:
            sums.add(folder.read_array("a.npy").sum())

    gc.callbacks.append(interrupt)
    gc.set_threshold(5, 10**6)
    try:
        parsed = ast.literal_eval("[" + "(1,), " * 30 + "]")
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(interrupt)
    assert (sums, parsed) == ({15}, [(1,)] * 30)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "semdist.json").write_text('{"format": 99}')
    with pytest.raises(SemdistError, match=r"format 99.*Upgrade"):
        semdist.open(tmp_path)


def test_a_folder_that_is_no_store_is_named_and_left_alone(tmp_path):
    with pytest.raises(SemdistError, match="nowhere is not a store"):
        semdist.open(tmp_path / "nowhere")
    assert not list(tmp_path.iterdir())


def test_a_disk_without_hard_links_is_named_at_the_first_write(tmp_path, monkeypatch):
    def link(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", link)
    with pytest.raises(SemdistError, match="without hard links"):
        Store.at(tmp_path).create()
    assert not list(tmp_path.iterdir())


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["promoted", "rolled_back", "held", "claimed"]), max_size=12))
def test_the_end_of_the_log_names_the_build_that_its_replay_does(kinds):
    log = Store.at(f"memory://{uuid.uuid4().hex}").history("nightly")
    for number, kind in enumerate(kinds):
        line, event = log.ledger().promoted, {"event": kind, "build": str(number)}
        if kind != "rolled_back":
            log.append(lambda _, event=event: event)
        elif line[1:]:
            event |= {"build": line[-1], "to": line[number % (len(line) - 1)]}
            log.append(lambda _, event=event: event)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_READERS", 2)
        assert log.current() == log.ledger().current


def test_opening_reads_only_the_end_of_the_log(tmp_path):
    (store := Store.at(tmp_path)).create()
    log = store.history("nightly")
    log.add({"id": "latest", "recipe": {}, "stages": []}, {})
    for build in [*"abcdefghijklmnopqrst", "latest"]:
        log.append(lambda _, build=build: {"event": "promoted", "build": build})
    log.folder.remove("log/00000001.json")
    assert semdist.open(tmp_path).id == "latest"
    with pytest.raises(DamagedError, match="lost an event"):
        store.history("nightly").ledger()


@pytest.fixture
def chain(tmp_path):
    """A store, and three artifacts of which each is made of the one before."""
    store, made = Store.at(tmp_path), []
    for kind in "ngram", "semantic", "interpolation":
        spec = Spec(kind, 1, {}, {})
        made.append(Artifact.seal(store.root, store.slot(spec)[0], spec, {}, {}, made[-1:]))
    return store, made


def test_damage_reaches_all_that_is_made_of_it(chain):
    store, (first, _, last) = chain
    store.mark(first.path, damaged=True)
    assert store.slot(Spec("interpolation", 1, {}, {})) == (f"{last.path}-2", None)


def test_a_kind_with_a_hyphen_is_repaired_and_pruned(tmp_path):
    store, log = Store.at(tmp_path), Store.at(tmp_path).history("nightly")
    specs = [Spec("phrase-counts", version, {}, {}) for version in (1, 2)]
    old, kept = (Artifact.seal(store.root, store.slot(s)[0], s, {}, {}) for s in specs)
    stage = {"name": "phrases", "path": kept.path, "digest": kept.digest}
    log.add({"id": "kept", "stages": [stage], "artifacts": [kept.path]}, {})
    log.append(lambda _: {"event": "promoted", "build": "kept"})
    store.mark(kept.path, damaged=True)
    Artifact.seal(store.root, store.slot(specs[1])[0], specs[1], {}, {})
    killed = store.slot(Spec("phrase-counts", 3, {}, {}))[0]
    store.scratch(killed).create("shuffle", b"1")
    assert prune(store, log, Retention(days=0)).artifacts == [old.path, killed]
    assert Store.at(tmp_path).load(stage).path == f"{kept.path}-2"


def test_a_pruned_build_keeps_its_scores_but_not_what_was_fitted_for_them(tmp_path):
    store, log = Store.at(tmp_path), Store.at(tmp_path).history("nightly")
    kinds = ["benchmarks", "scores", "language_scores", "evaluation", "composition", "observed"]
    specs = [Spec(kind, 1, {}, {}) for kind in kinds]
    paths = [Artifact.seal(store.root, store.slot(s)[0], s, {}, {}).path for s in specs]
    stages = [{"name": f"evaluation.{n}", "path": path} for n, path in enumerate(paths)]
    log.add({"id": "old", "stages": stages, "artifacts": paths}, {})
    log.append(lambda _: {"event": "pruned", "build": "old"})
    assert prune(store, log, Retention(days=0)).artifacts == paths[4:]


def test_pruning_spares_all_that_a_kept_stage_is_made_of(chain):
    store, (_, middle, last) = chain
    spec, log = Spec("ngram", 2, {}, {}), store.history("nightly")
    unused = Artifact.seal(store.root, store.slot(spec)[0], spec, {}, {})
    # Records of earlier releases list only a stage's own needs.
    stages, listed = [{"name": "mixed", "path": last.path}], [last.path, middle.path]
    log.add({"id": "kept", "stages": stages, "artifacts": listed}, {})
    log.append(lambda _: {"event": "promoted", "build": "kept"})
    assert prune(store, log, Retention(days=0)).artifacts == [unused.path]
