"""An executor for tests and for debugging, which needs no cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

from semdist.pipeline.executor import Call


@dataclass
class Finished:
    """The future of a task that has already run."""

    result: Any


class _NoLink:
    """The `Link` of a task that is its whole gang."""

    member = 0

    def listen(self, receive: object, fail: object) -> None:
        pass


class SerialExecutor:
    """Runs each task at once, in this process. It gives the same bytes as any cluster."""

    def __init__(self) -> None:
        # The limit below reaches only libraries that are loaded, and SciPy has a BLAS of its own.
        import_module("scipy.linalg")
        self._libraries = ThreadpoolController()

    def submit_all(self, label: str, calls: Sequence[Call], **options: bool) -> list[Finished]:
        return [self.submit(label, call.function, about=call.about) for call in calls]

    def submit(self, label: str, function: Callable[[], Any], **about: Any) -> Finished:
        # The number of BLAS threads changes the order of its sums, and so a result's bytes.
        with self._libraries.limit(limits=1, user_api="blas"):
            return Finished(function())

    def run_gang(
        self, label: str, plan: Callable[[], Sequence[Call]], meanwhile: Callable[[], object]
    ) -> list[Any]:
        (call,) = plan()
        done = self.submit(label, partial(call.function, _NoLink()), about=call.about)
        meanwhile()
        return [done.result]

    def reserve(self, cores: int) -> AbstractContextManager[None]:
        return nullcontext()

    def threads(self) -> dict[str, int]:
        return {"": 1}

    def workers(self) -> int:
        return 1

    def memory(self) -> float:
        return math.inf

    def completed(self, futures: Sequence[Finished]) -> Iterator[tuple[int, Any]]:
        return enumerate(future.result for future in futures)
