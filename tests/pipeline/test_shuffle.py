import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

from semdist.builds.progress import Display
from semdist.counts.shuffle import add_up, as_piece
from semdist.errors import DamagedError
from semdist.pipeline.job import Job
from semdist.pipeline.shuffle import partition
from semdist.store.artifact import Spec
from semdist.store.byte_folder import MissingFromStore
from semdist.store.store import Store
from tests.support import Pickling


@pytest.fixture
def new_job(tmp_path):
    with Display().stage("toy") as bar:
        yield lambda: Job("toy", Store.at(tmp_path), Spec("toy", 1, {}, {}), {}, Pickling(), bar)


def expected(sender, reducer):
    return {"number": [sender] * reducer, "word": [f"{sender} to {reducer}"]}


def greet(task, sender):
    for reducer in range(7):
        piece = expected(sender, reducer)
        yield {"number": np.array(piece["number"], np.int64), "word": pa.array(piece["word"])}
    return -sender


def received(pieces):
    return [{name: array.to_pylist() for name, array in piece.items()} for piece in pieces]


@pytest.mark.parametrize(("file_bytes", "files"), [(1, 7), (120, 3), (10**6, 1)])
def test_reducers_get_their_pieces_in_order(new_job, monkeypatch, file_bytes, files):
    monkeypatch.setattr("semdist.pipeline.shuffle.FILE_BYTES", file_bytes)
    shuffle, values = new_job().shuffle("greet", greet, [5, 3, 4])
    shuffle = pickle.loads(pickle.dumps(shuffle))
    assert values == [-5, -3, -4]
    assert len(shuffle.folder.names()) == 3 * files
    for reducer in range(7):
        assert received(shuffle.pieces(reducer)) == [expected(s, reducer) for s in (5, 3, 4)]
    assert received(shuffle.pieces(2, [0, 2])) == [expected(5, 2), expected(4, 2)]


@pytest.mark.parametrize("file_bytes", [1, 120, 1500, 10**6])
@pytest.mark.parametrize(("merged", "merge_bytes"), [(0, 0), (2, 10**6), (5, 300)])
def test_merging_changes_no_piece(new_job, monkeypatch, file_bytes, merged, merge_bytes):
    sizes = {"FILE_BYTES": file_bytes, "MERGED_SENDERS": merged, "MERGE_BYTES": merge_bytes}
    for name, value in {**sizes, "FEW_PIECES": 34 if merged else 35}.items():
        monkeypatch.setattr(f"semdist.pipeline.shuffle.{name}", value)
    for _ in "first", "resumed":
        shuffle, values = new_job().shuffle("greet", greet, range(5))
        assert (values, shuffle.bundle_size) == ([0, -1, -2, -3, -4], merged or 1)
    for reducer in range(7):
        assert received(shuffle.pieces(reducer)) == [expected(s, reducer) for s in range(5)]
    assert received(shuffle.pieces(2, [1, 4])) == [expected(1, 2), expected(4, 2)]
    found = sorted(shuffle.read(range(2, 6)), key=lambda each: each[0])
    wanted = [(r, s, [expected(s, r)]) for r in range(2, 6) for s in range(5)]
    assert [(r, s, received([piece])) for r, s, piece in found] == wanted


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:20], lambda b: bytes(len(b)), lambda b: b[::-1]]
)
def test_a_damaged_file_is_named(new_job, damage):
    shuffle, _ = new_job().shuffle("greet", greet, range(2))
    file = Path(shuffle.folder.url, "1-0")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DamagedError, match="1-0"):
        list(shuffle.pieces(6))
    file.unlink()
    with pytest.raises(MissingFromStore, match="1-0"):
        list(shuffle.pieces(6))


def test_a_shuffle_resumes_after_a_sender_dies_between_its_files(new_job, monkeypatch):
    def dying(task, sender):
        for reducer, piece in enumerate(greet(task, sender)):
            if (sender, reducer) == (1, 4):
                raise RuntimeError("killed")
            yield piece

    def refusing(task, sender):
        assert sender > 0, "a finished sender ran again"
        return greet(task, sender)

    monkeypatch.setattr("semdist.pipeline.shuffle.FILE_BYTES", 60)
    with pytest.raises(RuntimeError, match="killed"):
        new_job().shuffle("greet", dying, range(3))
    shuffle, _ = new_job().shuffle("greet", refusing, range(3))
    for reducer in range(7):
        assert received(shuffle.pieces(reducer)) == [expected(s, reducer) for s in range(3)]


def test_partition_sends_each_row_to_its_reducer():
    keys = [9, 2, 4, 5, 1, 8]
    pieces = partition({"row": np.arange(len(keys))}, np.array(keys), 4)
    assert [piece["row"].tolist() for piece in pieces] == [[2, 5], [0, 3, 4], [1], []]


@pytest.mark.parametrize("senders", [1, 2, 7])
def test_counts_of_every_width_add_up(new_job, senders):
    limits = [1, 2**8, 2**16, 2**32, 2**50]
    random = np.random.default_rng(senders)
    counts = random.integers(0, np.reshape(limits, (-1, 1, 1)), (senders, len(limits), 3, 4))
    counts[random.random(counts.shape) < 0.5] = 0
    shuffle, _ = new_job().shuffle(
        "count", lambda task, blocks: (as_piece(csr_array(block)) for block in blocks), list(counts)
    )
    for part, total in enumerate(counts.sum(axis=0)):
        np.testing.assert_array_equal(add_up(shuffle, part, 4).toarray(), total)
