import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from semdist.pipeline import threads


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr(threads._cores, "count", 3)


def test_a_lone_task_uses_every_core():
    together = threading.Barrier(3, timeout=30)
    with threads.task(3):
        assert sorted(threads.map_in_threads(lambda _: together.wait(), range(3))) == [0, 1, 2]


def test_tasks_and_their_threads_never_outnumber_the_cores():
    def work(item):
        busy.append(item)
        most.append(len(busy))
        time.sleep(0.001)
        busy.pop()
        return item * 2

    def task(number):
        with threads.task(3):
            return work(number) if number % 2 else threads.map_in_threads(work, range(20))

    busy, most = [], []
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(task, range(6)))
    assert results[:2] == [list(range(0, 40, 2)), 2]
    assert max(most) <= 3


def test_a_long_loop_makes_room_for_a_task_and_lends_it_the_only_core():
    def short():
        with threads.task(1):
            ran.set()

    ran = threading.Event()
    with threads.task(1, secede=threading.Thread(target=short).start):
        assert any(ran.wait(0.01) for _ in threads.giving_way(range(3000)))


def test_an_error_stops_the_other_threads_and_frees_their_cores():
    def work(item):
        begun.append(item)
        time.sleep(0.001 if item else 1 / item)

    begun = []
    with pytest.raises(ZeroDivisionError), threads.task(3):
        threads.map_in_threads(work, range(10_000))
    assert len(begun) < 10_000
    test_a_lone_task_uses_every_core()
