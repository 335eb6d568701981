"""The progress of one long task, which reaches the client as the names of files in scratch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from semdist.errors import SemdistError
from semdist.pipeline import threads
from semdist.pipeline.job import Progress
from semdist.store.folder import Folder

REPORT_SECONDS = 3.0


class Reporter:
    """A task's threads call it with how much is done. It writes that down now and then."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._due = folder, time.monotonic() + REPORT_SECONDS

    def __call__(self, done: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + REPORT_SECONDS
            with threads.waiting():
                self._folder.create(str(done), b"\n")


@contextmanager
def following(folder: Folder, progress: Progress, total: int) -> Iterator[None]:
    """Advance by `total`: as a `Reporter` tells of it, and the rest when the block succeeds."""
    ended, lock, shown = threading.Event(), threading.Lock(), 0

    def follow() -> None:
        nonlocal shown
        while not ended.wait(REPORT_SECONDS):
            # A fault of the store is the task's to raise.
            with suppress(SemdistError, OSError):
                done = max(map(int, folder.names()), default=0)
                with lock:
                    if done > shown and not ended.is_set():
                        progress.advance(done - shown)
                        shown = done

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        with lock:
            ended.set()
    progress.advance(total - shown)
