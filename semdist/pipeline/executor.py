"""What a job needs of a cluster. Jobs see only this, so importing one imports no Dask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from semdist.errors import SemdistError

# A handle on a task's result.
Future = Any


class Call(NamedTuple):
    """A task.

    about: names the task and its input, should it kill workers.
    worker: the address at which it runs, for as long as that worker lives.
    """

    function: Callable[..., Any]
    about: str = ""
    worker: str | None = None


class Link(Protocol):
    """How one of a gang's tasks reaches the others. Messages are pickled."""

    member: int
    """The task's place among the gang's calls."""

    def listen(self, receive: Callable[[Any], None], fail: Callable[[Exception], None]) -> None:
        """Have other threads call `receive` on each message, and `fail` if the task must end."""

    def send(self, member: int, message: Any) -> None:
        """Send a message in the background, after `listen`. It must not change afterwards."""


class Stopped(Exception):
    """The run was called off, so this job's tasks will not finish."""


class WorkLost(SemdistError):
    """Dask gave up a task because workers died for other reasons. The job can resume."""


class Executor(Protocol):
    """Runs a job's tasks: on a Dask cluster, or one by one in this process."""

    def submit_all(
        self,
        label: str,
        calls: Sequence[Call],
        *,
        low_priority: bool = False,
        releases_gil: bool = False,
    ) -> list[Future]:
        """Start these tasks, in about this order.

        label: shared by like tasks.
        low_priority: whether they should wait for a worker that has nothing else to do.
        releases_gil: whether they may share their worker's process with other tasks.
        """

    def run_gang(
        self, label: str, plan: Callable[[], Sequence[Call]], meanwhile: Callable[[], object]
    ) -> list[Any]:
        """Run tasks at once, each on its `worker` and with a `Link` as its argument.

        They must be thread-safe. If a worker is lost, all are called off and planned again.
        meanwhile: is called after each start. Returns their results.
        """

    def reserve(self, cores: int) -> AbstractContextManager[None]:
        """In this context, an adaptive cluster keeps so many cores, however few its tasks are."""

    def threads(self) -> dict[str, int]:
        """By address, the threads of each worker that is there now. No result may depend on it."""

    def workers(self) -> int:
        """The workers' cores, with those that may come. No result may depend on it."""

    def memory(self) -> float:
        """The bytes that the smallest worker's threads share; infinite if none has a limit."""

    def completed(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        """Each future's index in `futures` and its result, as it arrives. Raises its error.

        The cluster then forgets that result, so its future is of no more use.
        """
