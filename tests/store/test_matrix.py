import pickle
from dataclasses import replace

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array

from semdist.errors import SemdistError
from semdist.store import matrix
from semdist.store.artifact import Artifact, Spec
from semdist.store.folder import Folder, Output

VALUES = np.random.default_rng(0).integers(0, 3, (11, 4)).astype(np.float32)


@pytest.fixture(params=[False, True], ids=["dense", "sparse"])
def stored(request, tmp_path):
    out = Output(str(tmp_path / "made"))
    blocks = [csr_array(b) if request.param else b for b in np.split(VALUES, [4, 5])]
    parts = [matrix.write_part(out, f"p{n}", block) for n, block in enumerate(blocks)]
    info = {"vectors": matrix.layout(parts, 4, sparse=request.param)}
    spec = Spec("svd", 1, {}, {})
    return matrix.Matrix.of(Artifact.seal(Folder(str(tmp_path)), "made", spec, out.written, info))


@pytest.mark.parametrize(
    "key",
    [
        *(0, -1, np.int64(4), [9, 0, 4, 4], [], VALUES[:, 0] > 0, np.array([[1, 8], [4, -1]])),
        *np.s_[:, 2:9:3, ::-1, 5:5, ...],
        *(np.s_[3, 1], np.s_[2:7, 1:3], np.s_[[1, 9], [0, 3]], np.s_[..., 2], np.s_[:, [3, 0]]),
    ],
    ids=repr,
)
def test_it_slices_like_an_array(stored, key):
    np.testing.assert_array_equal(stored[key], VALUES[key], strict=True)


def test_it_assembles_read_only(stored):
    whole = stored.assembled()
    for same in whole, np.asarray(stored), np.array(list(stored)):
        np.testing.assert_array_equal(same, VALUES)
    assert not whole.flags.writeable
    with pytest.raises(IndexError):
        stored[11]


@pytest.mark.parametrize("rows", [[-1], [0, -11], [11], [9, 3, 400]], ids=repr)
def test_it_takes_no_row_that_it_lacks(stored, rows):
    with pytest.raises(IndexError, match=f"row {rows[-1]} is out of range for 11 rows"):
        stored.take(rows)


def test_too_large_an_array_is_refused(stored, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_DENSE_BYTES", 100)
    with pytest.raises(SemdistError, match="by word or by slice"):
        stored.assembled()
    np.testing.assert_array_equal(stored[:2], VALUES[:2])


def test_kept_parts_are_mapped_once_and_stay_behind_when_it_travels(stored):
    kept = replace(stored, kept=True)
    unread = pickle.dumps(kept)
    assert kept.part(0) is kept.part(0)
    assert stored.part(0) is not stored.part(0)
    kept[0][:] = -1
    assert pickle.dumps(kept) == unread
    np.testing.assert_array_equal(pickle.loads(unread)[:], VALUES)
    np.testing.assert_array_equal(kept[:], VALUES)


@pytest.mark.parametrize("limit", [0, 10**6])
def test_a_reader_keeps_many_files_mapped_without_descriptors_unless_large(
    stored, monkeypatch, limit
):
    monkeypatch.setattr(matrix, "_MAPPED", 2)
    monkeypatch.setattr(matrix, "_KEPT_BYTES", limit)
    read = replace(stored, folder=replace(stored.folder, cached=True))
    np.testing.assert_array_equal(read[:], VALUES)
    assert not [file for file in psutil.Process().open_files() if stored.folder.url in file.path]
    assert (read.part(0) is read.part(0)) == bool(limit)
    for rows in [3, 0], [10, 1, 4, 1], [*range(11)] * 8:
        np.testing.assert_array_equal(read[rows], VALUES[rows])
    for row in -1, 11:
        with pytest.raises(IndexError):
            read.take([0, row])
