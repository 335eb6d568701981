"""One run of a stage: its tasks, their receipts, and the manifest that ends it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Protocol, TypeVar

from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.executor import Call, Executor, Future
from semdist.pipeline.shuffle import Merge, Piece, Shuffle, send
from semdist.pipeline.source import code_digest
from semdist.store.artifact import MANIFEST, Artifact, Json, Spec
from semdist.store.folder import Folder, Output
from semdist.store.store import Store

T = TypeVar("T")


class Progress(Protocol):
    """Where a job reports how far it is."""

    def begin(self, step: str, total: int, done: int = 0) -> None:
        """done: how much of `total` an earlier run finished."""

    def note(self, text: str) -> None:
        """Show a few words beside the step, such as the latest loss."""

    def advance(self, amount: int = 1) -> None: ...


@dataclass(frozen=True)
class Task:
    """One call of a step's function on a worker, which gets this as its first argument.

    out: the artifact's folder. What is written with its methods enters the manifest.
    scratch: a folder for files that later steps read. It is deleted when the stage ends.
    index: the position of this task's item in the step's items, for file names and seeds.
    """

    out: Output
    scratch: Folder
    index: int = 0


class Job:
    """One run of a stage: its inputs, its output folder, and the means to run tasks on a cluster.

    A stage works in steps, such as one `map`. Step names must be unique in a job, and tasks must
    return small JSON values. Each task stores its value as a receipt, so that a killed job resumes
    after the tasks that finished.

    name: what messages call the stage, such as "spaces.svd".
    store: where the artifact is made.
    spec: what decides the artifact's bytes, and so its key.
    inputs: the finished artifact in each role that the stage's `inputs` names.
    executor: runs the tasks.
    progress: shows how far the current step is.
    """

    def __init__(
        self,
        name: str,
        store: Store,
        spec: Spec,
        inputs: Mapping[str, Artifact],
        executor: Executor,
        progress: Progress,
    ) -> None:
        self.name = name
        self.store = store
        self.inputs = inputs
        self.executor = executor
        self.progress = progress
        self._spec = spec
        self.path = store.slot(spec)[0]
        # Another semdist may have other steps and scratch files under the same key.
        self.scratch = store.scratch(self.path) / code_digest()
        self.out = Output((store.root / self.path).url)
        """For the few small files that the client writes itself."""
        self.needs: list[Artifact] = []
        """Other artifacts that this one is made of."""
        self.releases_gil = False
        """Set this if the next steps' tasks are thread-safe and run mostly outside the GIL.

        They then share a worker's process. Otherwise each that runs at once has one to itself.
        """
        self._receipts = self.scratch / "receipts"
        self._done = set(self._receipts.names())

    def map(self, step: str, function: Callable[[Task, T], Any], items: Sequence[T]) -> list[Any]:
        """Run `function(task, item)` on the cluster for each item; results in the items' order."""
        receipts, calls = {}, {}
        for index, item in enumerate(items):
            name = f"{step}-{index}.json"
            if name in self._done:
                receipts[index] = self._receipts.read_json(name)
            else:
                work = _Work(function, item, index, self.out.url, self.scratch, name)
                calls[index] = Call(work, about=f"task {index}, on {describe(item)}")
        self.progress.begin(step, len(items), len(receipts))
        indices, futures = list(calls), self.submit_all(step, list(calls.values()))
        for position, receipt in self.executor.completed(futures):
            receipts[indices[position]] = receipt
            self.progress.advance()
        for receipt in receipts.values():
            self.out.written.update(receipt["files"])
        return [receipts[index]["result"] for index in range(len(items))]

    def call(self, step: str, function: Callable[[Task, T], Any], item: T) -> Any:
        """`map` over one item."""
        return self.map(step, function, [item])[0]

    def shuffle(
        self, step: str, function: Callable[[Task, T], Iterable[Piece]], items: Sequence[T]
    ) -> tuple[Shuffle, list[Any]]:
        """`map` a function that yields a piece for each reducer in turn, and may return a value.

        Every call yields as many pieces. Returns the shuffle, from which the tasks of later steps
        read their pieces, and the values.
        """
        folder = self.scratch / "shuffles" / step
        sent = self.map(
            f"{step} and shuffle",
            lambda task, item: send(folder, task.index, function(task, item)),
            items,
        )
        files, sizes, values = ([result[field] for result in sent] for field in range(3))
        shuffle = Shuffle(folder, files, len(files))
        if merges := shuffle.merges(sizes):
            target = self.scratch / "merged" / step
            firsts = self.map(f"{step} and merge", partial(_merge, shuffle, target), merges)
            shuffle = shuffle.merged(target, merges, firsts)
            folder.remove()
        return shuffle, values

    def submit_all(
        self, step: str, calls: Sequence[Call], low_priority: bool = False
    ) -> list[Future]:
        """Start tasks that leave no receipt, in one message to the scheduler."""
        return self.executor.submit_all(
            f"{self._spec.kind} {step}",
            self._named(step, calls),
            low_priority=low_priority,
            releases_gil=self.releases_gil,
        )

    def run_gang(
        self, step: str, plan: Callable[[], Sequence[Call]], meanwhile: Callable[[], object]
    ) -> list[Any]:
        """As `Executor.run_gang`. Its tasks leave no receipt."""
        label = f"{self._spec.kind} {step}"
        return self.executor.run_gang(label, lambda: self._named(step, plan()), meanwhile)

    def _named(self, step: str, calls: Sequence[Call]) -> list[Call]:
        return [call._replace(about=f"[{self.name}] {step}, {call.about}") for call in calls]

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        results = dict(self.executor.completed(futures))
        return [results[index] for index in range(len(futures))]

    def finished_tasks(self) -> int:
        return len(self._receipts.names())

    def is_done(self, step: str) -> bool:
        return f"{step}.json" in self._done

    def once(self, step: str, action: Callable[[], Any]) -> Any:
        """Call `action` here on the client, unless an earlier run got past it."""
        if not self.is_done(step):
            self._receipts.write_json(f"{step}.json", action())
        return self._receipts.read_json(f"{step}.json")

    def seal(self, info: Json) -> Artifact:
        """Finish the artifact, with `info` as its statistics, and delete the scratch files."""
        for name in sorted(self.out.files().keys() - {*self.out.written, MANIFEST}):
            if not PurePosixPath(name).name.startswith("."):
                raise SemdistError(
                    f"[{self.name}] has a file that none of its steps recorded: "
                    f"{self.out.url}/{name}. A task must write with the methods of `task.out`, "
                    "and only the stage itself with those of `job.out`. If the file is not the "
                    "stage's, delete it."
                )
        artifact = Artifact.seal(
            self.store.root, self.path, self._spec, self.out.written, info, self.needs
        )
        self.store.scratch(self.path).remove()
        return artifact


@contextmanager
def background_remover() -> Iterator[Callable[[Folder], None]]:
    """Deletes folders in a thread, since that takes long enough to keep workers waiting."""
    removals: list[Any] = []
    with ThreadPoolExecutor(1) as pool:
        yield lambda folder: removals.append(pool.submit(folder.remove))
    for removal in removals:
        removal.result()


def _merge(shuffle: Shuffle, target: Folder, _: Task, merge: Merge) -> list[int]:
    return shuffle.merge(target, merge)


def describe(item: object) -> str:
    """A task's input in a few words."""
    if isinstance(item, list | tuple):
        more = f" and {len(item) - 3:,} more" if len(item) > 3 else ""
        return ", ".join(map(describe, item[:3])) + more
    if isinstance(item, Folder | Artifact):
        return item.url if isinstance(item, Folder) else item.folder.url
    return f"part {item}" if isinstance(item, int) else str(item)[:500]


@dataclass(frozen=True)
class _Work:
    """A task that leaves a receipt."""

    function: Callable[[Task, Any], Any]
    item: Any
    index: int
    out: str
    scratch: Folder
    receipt: str

    def __call__(self) -> Json:
        receipts = self.scratch / "receipts"
        # Dask runs a task again if its worker dies with the result.
        with threads.waiting():
            if receipts.exists(self.receipt):
                return receipts.read_json(self.receipt)
        task = Task(Output(self.out), self.scratch, self.index)
        receipt = {"result": self.function(task, self.item), "files": task.out.written}
        with threads.waiting():
            if not receipts.write_json(self.receipt, receipt):
                return receipts.read_json(self.receipt)
        # A fresh result must have the types and the order of one that is read back.
        return json.loads(json.dumps(receipt, sort_keys=True))
