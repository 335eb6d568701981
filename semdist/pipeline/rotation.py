"""Block rotation on a cluster: the rounds and the tasks by which workers train one `Trainer`.

Each round groups the blocks anew, for the workers that are there. On one worker the round is one
task. Otherwise row groups stay on their workers, and column groups travel.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from semdist.pipeline import pace
from semdist.pipeline.executor import Call, Future
from semdist.pipeline.job import Job, describe
from semdist.pipeline.placement import placing
from semdist.pipeline.trainer import Tile, Trainer, train_tiles
from semdist.store.artifact import Json
from semdist.store.folder import Folder

# About this many tasks of a round, and at least so many steps, are submitted ahead of time.
TASKS_AHEAD, STEPS_AHEAD = 64, 4
_MARKERS_PER_ROUND = 8


def rotate(job: Job, trainer: Trainer[Any, Any], rounds: Sequence[Sequence[Any]]) -> list[Json]:
    """Train, from the last durable checkpoint if an earlier run was killed.

    rounds: for each, the items that `prepare` is called on. The final checkpoint must be durable.
    Returns, for each round, the results of `prepare` and `save`, as "prepared" and "saved".
    """
    job.releases_gil = True
    ends = [round + 1 for round in range(len(rounds)) if trainer.is_durable(round)]
    # The rounds up to each durable checkpoint leave one receipt.
    spans = {f"round-{end - 1}": range(start, end) for start, end in pairwise([0, *ends])}
    left = [round for receipt, span in spans.items() if not job.is_done(receipt) for round in span]
    steps = [trainer.sweeps(round) * trainer.partitions for round in range(len(rounds))]
    job.progress.begin("train", sum(steps), sum(steps) - sum(steps[round] for round in left))
    data = {round: _RoundData(job, trainer, round, rounds[round]) for round in left}
    results: list[Json] = []

    def run(span: range) -> list[Json]:
        done: list[Json] = []
        for round in span:
            prepared = data.pop(round).finish(remove)
            workers, spills = place(trainer.demand(round))
            groups = *trainer.after(results + done).groups, len(workers)
            placed = replace(trainer, groups=groups, spills=spills)
            saved = _Round(job, placed, round, workers, data.get(round + 1)).run()
            done.append({"prepared": prepared, "saved": saved})
            if round != span[-1]:
                remove(trainer.round_data(round))
                if round != span[0]:
                    remove(placed.checkpoint(round - 1))
                job.progress.note(trainer.review(results + done))
        return done

    with _background_remover() as remove, placing(job.executor, trainer.partitions) as place:
        for receipt, span in spans.items():
            results += job.once(receipt, partial(run, span))
            for round in span:
                remove(trainer.scratch / f"round-data-{round}")
                remove(trainer.scratch / f"round-{round - 1}")
            job.progress.note(trainer.review(results))
    return results


@contextmanager
def _background_remover() -> Iterator[Callable[[Folder], None]]:
    """Deletes folders in a thread, since that takes long enough to keep workers waiting."""
    removals: list[Any] = []
    with ThreadPoolExecutor(1) as pool:
        yield lambda folder: removals.append(pool.submit(folder.remove))
    for removal in removals:
        removal.result()


class _RoundData:
    """The tasks that make a round's data: first `prepare`, and then any merges of its files.

    They have a low priority, so they use what the round before leaves idle.
    """

    def __init__(
        self, job: Job, trainer: Trainer[Any, Any], round: int, items: Sequence[Any]
    ) -> None:
        self._job, self._trainer, self._round, self._items = job, trainer, round, items
        self._data = trainer.data(round) if items else None
        self._preparing: list[Future] | None = None
        self._prepared: list[Any] | None = None
        self._merging: list[Future] = []

    def start(self) -> list[Future]:
        if self._preparing is None:
            prepare = partial(self._trainer.prepare, self._round)
            calls = [self._call(partial(prepare, i, x), x) for i, x in enumerate(self._items)]
            self._preparing = self._job.submit_all("prepare", calls, low_priority=True)
        return self._preparing

    def start_merging(self) -> None:
        """If there are merges, wait for `prepare` and submit them."""
        if self._data and self._data.merges and self._prepared is None:
            self._prepared = self._job.gather(self.start())
            calls = [self._call(partial(self._data.merge, x), x) for x in self._data.merges]
            self._merging = self._job.submit_all("merge", calls, low_priority=True)

    def finish(self, remove: Callable[[Folder], None]) -> list[Any]:
        """Wait until the round can read its data. Returns the results of `prepare`."""
        self.start_merging()
        if self._data and self._prepared is not None:
            self._job.gather(self._merging)
            remove(self._data.unmerged)
            return self._prepared
        return self._job.gather(self.start())

    def _call(self, function: Callable[[], Any], item: Any) -> Call:
        return Call(function, about=f"round {self._round}, on {describe(item)}")


@dataclass(frozen=True)
class _Round:
    """Submits a round's tasks. Each gives a state, (rows, columns), which stays on its worker.

    workers: each row group's. following: the next round's data, which is made meanwhile.
    """

    job: Job
    trainer: Trainer[Any, Any]
    round: int
    workers: list[str | None]
    following: _RoundData | None

    def run(self) -> list[Json]:
        """Returns the results of `save`."""
        job, trainer = self.job, self.trainer
        if len(self.workers) == 1:
            whole = self._call(partial(_run_alone, trainer, Tile(self.round, 0, 0, 0)), 0)
            steps = trainer.sweeps(self.round) * trainer.partitions
            with pace.following(_reports(trainer, self.round), job.progress, steps):
                return self._finish(job.submit_all("train", [whole]))
        saves, unreported = self._run_in_groups()
        results = self._finish(saves)
        job.progress.advance(unreported)
        return results

    def _finish(self, saves: list[Future]) -> list[Json]:
        if self.following:
            self.following.start()
            self.following.start_merging()
        return self.job.gather(saves)

    def _run_in_groups(self) -> tuple[list[Future], int]:
        """Returns the saves as the last steps begin, and how many steps of blocks those are."""
        job, trainer, round, groups = self.job, self.trainer, self.round, len(self.workers)
        steps, size = trainer.sweeps(round) * groups, trainer.partitions // groups
        loads = [self._call(partial(trainer.load, round, g), g) for g in range(groups)]
        states, ahead = job.submit_all("load", loads), max(STEPS_AHEAD, TASKS_AHEAD // groups)
        # A marker is a task too, so a round of many short steps has one only every few.
        stride = max(1, min(steps // _MARKERS_PER_ROUND, ahead // 4))
        markers: deque[Future] = deque()

        def wait(unfinished: int) -> None:
            while len(markers) > unfinished:
                job.gather([markers.popleft()])
                job.progress.advance(stride * size)

        for step in range(steps):
            if step and not step % stride:
                markers += job.submit_all(
                    "mark", [Call(_marker, (states[0],), "", self.workers[0])]
                )
            states = self._step(step, states)
            if self.following:
                self.following.start()
                if step == steps // 2:
                    self.following.start_merging()
            wait(ahead // stride)
        saves = job.submit_all(
            "save",
            [
                self._call(partial(_save, trainer, last), last.row, states[last.row])
                for last in self._tasks(steps - 1)
            ],
        )
        del states
        wait(0)
        return saves, ((steps - 1) % stride + 1) * size

    def _tasks(self, step: int) -> list[Tile]:
        groups = len(self.workers)
        return [Tile(self.round, step, row, row ^ step % groups) for row in range(groups)]

    def _step(self, step: int, states: list[Future]) -> list[Future]:
        # Row group i needs the columns that row group i XOR `flip` had in the step before.
        flip, workers = (step ^ max(0, step - 1)) % len(states), self.workers
        # A worker that has to spill blocks should not fetch a neighbour's rows from disk either.
        passes = {
            row: Call(_columns, (state,), worker=workers[row])
            for row, state in enumerate(states)
            if flip
            and (workers[row] != workers[row ^ flip] or not workers[row] or self.trainer.spills)
        }
        passed = dict(zip(passes, self.job.submit_all("pass", [*passes.values()]), strict=True))
        calls = [
            self._call(
                partial(_train, self.trainer, task),
                task.row,
                states[task.row],
                passed.get(task.row ^ flip, states[task.row ^ flip]),
                when=f", step {step}",
            )
            for task in self._tasks(step)
        ]
        return self.job.submit_all("train", calls)

    def _call(self, function: Any, row: int, *futures: Future, when: str = "") -> Call:
        about = f"round {self.round}{when}, on group {row} of {len(self.workers)}"
        return Call(function, futures, about, self.workers[row])


def _marker(state: object) -> None:
    """Tells the client that a step is over without sending it the step's blocks."""


def _columns(state: Any) -> Any:
    """A state without its rows, to be sent to another worker."""
    return None, state[1]


def _train(trainer: Trainer[Any, Any], task: Tile, own: Any, other: Any) -> Any:
    return train_tiles(trainer, task, own[0], other[1], alone=False)


def _save(trainer: Trainer[Any, Any], last: Tile, state: Any) -> Any:
    return trainer.save(last, *state)


def _run_alone(trainer: Trainer[Any, Any], task: Tile) -> Any:
    """A whole round, in place. A retry loads the checkpoint again, so nothing is copied."""
    report = pace.Reporter(_reports(trainer, task.round))
    blocks = train_tiles(trainer, task, *trainer.load(task.round, 0), alone=True, report=report)
    return trainer.save(task, *blocks)


def _reports(trainer: Trainer[Any, Any], round: int) -> Folder:
    return trainer.round_data(round) / "progress"
