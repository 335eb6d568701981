"""What a job needs of a cluster. Jobs see only this, so importing one imports no Dask."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from semdist.errors import SemdistError

# A handle on a result that stays on the cluster. As a task's argument it becomes that result.
Future = Any


class Call(NamedTuple):
    """A task: `function` of the results of `futures`.

    about: names the task and its input, should it kill workers. One that only passes data on has
    no name, and takes none of its worker's cores.
    worker: the address at which it runs, for as long as that worker lives.
    """

    function: Callable[..., Any]
    futures: tuple[Future | None, ...] = ()
    about: str = ""
    worker: str | None = None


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
