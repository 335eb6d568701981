import time
from collections import Counter
from dataclasses import dataclass
from math import inf
from pathlib import Path

import numpy as np
import pytest

from semdist.builds.progress import Display
from semdist.errors import DamagedError
from semdist.pipeline import placement, tile_data
from semdist.pipeline.job import Job
from semdist.pipeline.placement import Demand, place, placing
from semdist.pipeline.rotation import pace, rotate
from semdist.pipeline.rotation.shelf import Packed, Shelf
from semdist.pipeline.serial import SerialExecutor
from semdist.pipeline.tile_data import TileData, tile_keys
from semdist.pipeline.trainer import Trainer, partitions_for
from semdist.store.artifact import Spec
from semdist.store.folder import Folder
from semdist.store.store import Store
from tests.servers import wait_until
from tests.support import Shaped


def make_job(executor, folder, progress):
    return Job("toy", Store.at(folder), Spec("toy", 1, {}, {}), {}, executor, progress)


@pytest.fixture
def progress():
    with Display().stage("toy") as bar:
        yield bar


def diary_trainer(job, size, files=3, trap=""):
    @dataclass(frozen=True)
    class Diary(Trainer):
        """Each block lists itself, then the blocks that it met. Only odd rounds are durable."""

        def sweeps(self, round):
            return 2

        def is_durable(self, round):
            return round % 2 == 1

        def demand(self, round):
            return Demand(1, 1)

        def data(self, round):
            return TileData(self.round_data(round), size, files, 16 * files * size**2)

        def prepare(self, round, index, item):
            """A tile has a record in each file that does not share its row's number."""
            tiles = [(round, index, i, j) for i in range(size) for j in range(size) if i != index]
            records = np.array(tiles, np.uint32).reshape(-1, 4)
            numbers = sum(tile_keys(records[:, 2], records[:, 3]))
            bounds = np.searchsorted(np.sort(numbers), range(size**2 + 1))
            self.data(round).write(index, records[np.argsort(numbers)], bounds)

        def load(self, round, group):
            if Path(f"{trap}-{round}").exists():
                raise RuntimeError("trapped")
            blocks = self.blocks_in(round, group)
            for block in blocks if round else ():
                assert self.checkpoint(round - 1).read_json(f"{block}") == round - 1
            return [[block] for block in blocks], [[block] for block in blocks]

        def train(self, tile, row, column, records):
            assert (row[0], column[0]) == (tile.row, tile.column)
            assert len(row) == len(column) == tile.step + 1
            expected = [[tile.round, n, row[0], column[0]] for n in range(files) if n != row[0]]
            assert records.reshape(-1, 4).tolist() == expected
            # Uneven tiles let some rows run ahead of others.
            time.sleep(hash(tile) % 4 * 1e-4)
            row.append(column[0])
            column.append(row[0])
            return row, column

        def save(self, last, rows, columns):
            assert [row[0] for row in rows] == list(self.blocks_in(last.round, last.row))
            assert [column[0] for column in columns] == list(
                self.blocks_in(last.round, last.column)
            )
            for row in rows:
                self.checkpoint(last.round).write_json(f"{row[0]}", last.round)
            return rows, columns

    return Diary(job.scratch, size)


def assert_in_order(results, size):
    expected = [[block, *(block ^ s % size for s in range(2 * size))] for block in range(size)]
    for result in results:
        for side in 0, 1:
            assert sorted(block for group in result["saved"] for block in group[side]) == expected


@pytest.mark.parametrize("size", [1, 2, 4])
def test_every_row_block_meets_every_column_block_once_a_sweep(executor, tmp_path, progress, size):
    job = make_job(executor, tmp_path, progress)
    results = rotate(job, diary_trainer(job, size), [range(3)] * 2)
    assert_in_order(results, size)
    assert [len(result["saved"]) for result in results] == [min(size, 2)] * 2
    assert job.scratch.names() == ["receipts", "round-1"]


@pytest.mark.parametrize(("read_bytes", "files"), [(1, 3), (100, 3), (10**6, 3), (10**6, 11)])
def test_each_round_follows_the_workers_and_keeps_the_order_of_tiles(
    tmp_path, progress, monkeypatch, read_bytes, files
):
    monkeypatch.setattr(tile_data, "READ_BYTES", read_bytes)
    monkeypatch.setattr(tile_data, "MAX_FILES", 4)
    job = make_job(Shaped([1], [3], [2, 2], [1] * 3, [1, 1], [16, 16]), tmp_path, progress)
    results = rotate(job, diary_trainer(job, 8, files), [range(files)] * 6)
    assert_in_order(results, 8)
    assert [len(result["saved"]) for result in results] == [1, 1, 4, 8, 2, 1]


@pytest.mark.parametrize("workers", ["aaaa", "aabb"])
def test_blocks_that_do_not_fit_wait_on_disk(tmp_path, progress, monkeypatch, workers):
    def put(shelf, *block):
        plain(shelf, *block)
        held.append(len(shelf._kept))

    held, plain = [], Shelf.put
    monkeypatch.setattr(Shelf, "put", put)
    monkeypatch.setattr(placement, "place", lambda *_: placement.Placement([*workers], True))
    job = make_job(Shaped([2, 2]), tmp_path, progress)
    assert_in_order(rotate(job, diary_trainer(job, 8), [range(3)] * 2), 8)
    assert 4 <= max(held) <= 5


def test_arrays_arrive_aligned_and_as_writable_as_they_were():
    arrays = [np.arange(9.0)[1:], np.frombuffer(b"abc", np.uint8), np.zeros((0, 3))]
    copies = Packed.of(arrays).unpack()
    for array, copy in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(array, copy, strict=True)
        assert array.flags.writeable == copy.flags.writeable
    assert copies[0].ctypes.data % 64 == 0
    assert not np.shares_memory(arrays[0], copies[0])


def test_training_resumes_after_its_last_durable_round_on_more_workers(
    executor, tmp_path, progress
):
    trap = str(tmp_path / "trap")
    Path(f"{trap}-3").touch()
    job = make_job(Shaped([2]), tmp_path, progress)
    with pytest.raises(RuntimeError, match="trapped"):
        rotate(job, diary_trainer(job, 2, trap=trap), [range(3)] * 4)
    Path(f"{trap}-3").rename(f"{trap}-1")
    job = make_job(executor, tmp_path, progress)
    results = rotate(job, diary_trainer(job, 2, trap=trap), [range(3)] * 4)
    assert_in_order(results, 2)
    assert [len(result["saved"]) for result in results] == [1, 1, 2, 2]


def test_requests_for_tiles_follow_the_data_and_not_the_partitions(tmp_path, monkeypatch):
    def requests(partitions, files):
        folder, tiles = Folder(f"{tmp_path}/{partitions}-{files}", durable=False), partitions**2
        data = TileData(folder, partitions, files, files * tile_data.READ_BYTES)
        for file in range(files):
            data.write(file, np.zeros(tiles, np.uint32), np.arange(tiles + 1))
        asked.clear()
        for item in data.merges:
            data.merge(item)
        side = data.square_side(partitions)
        for row, column in np.ndindex(partitions // side, partitions // side):
            assert len(data.read(row * side, column * side, side)[0][0]) == files
        return len(asked)

    asked, plain = [], Folder.read_ranges
    monkeypatch.setattr(
        Folder, "read_ranges", lambda f, spans: asked.extend(spans) or plain(f, spans)
    )
    monkeypatch.setattr(tile_data, "MAX_FILES", 16)
    assert requests(16, 16) == requests(64, 16) == 16 + 16 * 16
    # Merging into 8 strips of 4 bundles, then their headers, then 64 squares.
    assert requests(16, 64) == 2 * 64 * 8 + 8 * 4 + 64 * 4


def test_progress_moves_within_a_round_that_is_one_task(tmp_path, progress, monkeypatch):
    def train(trainer, tile, *arguments):
        wait_until(lambda: progress._done == 4 * tile.round + tile.step, 20)
        time.sleep(pace.REPORT_SECONDS)
        return plain(trainer, tile, *arguments)

    monkeypatch.setattr(pace, "REPORT_SECONDS", 0.002)
    job = make_job(SerialExecutor(), tmp_path, progress)
    trainer = diary_trainer(job, 2)
    plain, type(trainer).train = type(trainer).train, train
    rotate(job, trainer, [range(3)] * 2)
    assert progress._done == progress._total == 8


@pytest.mark.parametrize("bounds", [[0, 3, 1, 2, 4], [4, 3, 2, 1, 0], [-10] * 5, [0] * 4 + [2**50]])
def test_damaged_offsets_never_reach_the_kernel(tmp_path, bounds):
    data = TileData(Folder(str(tmp_path)), 2, 1, 16)
    data.write(0, np.zeros(4, np.uint32), np.array(bounds))
    with pytest.raises(DamagedError):
        data.read(0, 0, 2)


def test_two_trainers_part_the_workers_between_them():
    cluster, demand = Shaped([8] * 8), Demand(1000, 1e9)
    with placing(cluster, 128) as first:
        assert len(set(first(demand).workers)) == 8
        with placing(cluster, 128) as second:
            theirs, ours = set(second(demand).workers), set(first(demand).workers)
            assert len(theirs) == len(ours) == 4
            assert not theirs & ours
            assert set(second(demand).workers) == theirs
        assert len(set(first(demand).workers)) == 8
        with placing(cluster, 1) as small:
            theirs = set(small(demand).workers)
            assert (
                len(theirs | set(first(demand).workers)) == 8 == len({*first(demand).workers}) + 1
            )


@pytest.mark.parametrize(
    ("threads", "memory", "demand", "groups", "spills"),
    [
        ([64], 64e9, Demand(1700, 2.4e9), [1], False),
        ([8] * 8, 16e9, Demand(1700, 2.4e9), [2] * 8, False),
        ([8] * 32, 16e9, Demand(165, 2.4e9), [1] * 32, False),
        ([24, 8], inf, Demand(1700, 2.4e9), [3, 1], False),
        ([8] * 7, inf, Demand(1700, 2.4e9), [5, 4, 5, 4, 5, 4, 5], False),
        ([8] * 32, 16e9, Demand(1, 1e8), [2] * 8, False),
        ([1], 2e9, Demand(1700, 2.4e9), [16], True),
        # Each has 1.3 GB for blocks. One that lags holds its rows, and four workers' columns.
        ([1] * 8, 2e9, Demand(1700, 4e9), [1] * 8, False),
        ([1] * 8, 2e9, Demand(1700, 5e9), [4] * 8, True),
        ([2, 2], 4e9, Demand(100, 9e9, streamed=8e9), [1], True),
    ],
)
def test_groups_follow_machines_and_their_memory(threads, memory, demand, groups, spills):
    workers = {f"worker-{n}": count for n, count in enumerate(threads)}
    placement = place(demand, 256, workers, memory, len(workers))
    assert (list(Counter(placement.workers).values()), placement.spills) == (groups, spills)


def test_a_job_resumes_after_its_finished_tasks(executor, tmp_path, progress):
    def write(task, item):
        task.out.create(f"part-{task.index}", item.encode())
        return item

    def refuse(task, item):
        return write(task, item.upper())

    make_job(executor, tmp_path, progress).map("write", write, ["a", "b"])
    job = make_job(executor, tmp_path, progress)
    assert job.map("write", refuse, ["a", "b", "c"]) == ["a", "b", "C"]
    assert sorted(job.seal({}).manifest["files"]) == ["part-0", "part-1", "part-2"]
    assert not list((tmp_path / "scratch").iterdir())


def test_a_job_reads_no_scratch_of_another_semdist(executor, tmp_path, progress, monkeypatch):
    def run(word):
        def write(task, _):
            task.scratch.write_json("note", word)
            return task.scratch.read_json("note")

        job = make_job(executor, tmp_path, progress)
        return job, job.call("write", write, None)

    with monkeypatch.context() as patch:
        patch.setattr("semdist.pipeline.job.code_digest", lambda: "other")
        run("theirs")
    job, word = run("ours")
    assert word == "ours"
    job.seal({})
    assert not list((tmp_path / "scratch").iterdir())


def test_partitions_follow_the_square_root_of_the_work():
    assert [partitions_for(n * 1e6, 1e6) for n in (0, 1, 16, 65, 1e3, 1e9)] == [1, 1, 4, 8, 32, 256]
