"""An executor that runs each task at once, in this process. It gives a cluster's bytes."""

from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits


@dataclass
class Done:
    result: Any


class Serial:
    def __init__(self):
        threadpool_limits(1, user_api="blas")

    def submit(self, label, function, *futures, **placement):
        return Done(function(*(future and future.result for future in futures)))

    def workers(self):
        return 1

    def memory(self):
        return float("inf")

    def completed(self, futures):
        return enumerate(future.result for future in futures)
