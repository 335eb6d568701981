"""Progress on standard error: bars, or else a line a minute, and each stage's end."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from rich.console import Console, Group
from rich.padding import Padding
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.text import Text

LINE_SECONDS = 60.0


class Bar:
    """One stage's current step. Time left follows the pace of what this run has done of it."""

    def __init__(self, bars: Progress, name: str) -> None:
        self._bars, self._name = bars, name
        self.id = bars.add_task(name, total=None, step="", left="", note="")
        self._printed = time.monotonic()
        self._printing = threading.Lock()
        self._start("", 0, 0)

    def begin(self, step: str, total: int, done: int = 0) -> None:
        self._start(step, total, done)
        self._bars.reset(self.id, total=total, completed=done, step=step, left="", note="")

    def _start(self, step: str, total: int, done: int) -> None:
        self._step, self._total, self._note = step, total, ""
        self._done = self._resumed = done
        self._began = time.monotonic()

    def note(self, text: str) -> None:
        self._note = text
        self._bars.update(self.id, note=text)

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        self._bars.update(self.id, completed=self._done, left=self._time_left())
        self.print_if_due()

    def print_if_due(self) -> None:
        """Where there are no bars, a line a minute, whether or not the stage gets any further."""
        with self._printing:
            now = time.monotonic()
            console = self._bars.console
            if console.is_terminal or console.is_jupyter or now < self._printed + LINE_SECONDS:
                return
            self._printed = now
        share = f"{self._step} {self._done / max(1, self._total):.0%}" if self._step else "starting"
        parts = share, self._time_left(), self._note
        line = f"{'':6} {self._name:<32} {', '.join(filter(None, parts))}"
        self._bars.console.print(line, soft_wrap=True)

    def _time_left(self) -> str:
        if (done := self._done - self._resumed) <= 0:
            return ""
        pace = (time.monotonic() - self._began) / done
        return f"{timedelta(seconds=round(pace * max(0, self._total - self._done)))} left"


class _NotebookOutput:
    """One output of a Jupyter cell, drawn again and again. Rich's own would need ipywidgets."""

    def __init__(self, bars: Progress) -> None:
        from IPython.display import DisplayHandle

        self.lines: list[Text] = []
        self._bars, self._handle, self._ended = bars, DisplayHandle(), threading.Event()
        self._handle.display(self._picture())
        self._thread = threading.Thread(target=self._keep_drawing, daemon=True)
        self._thread.start()

    def _picture(self) -> Padding:
        # Unlike a group, padding shows itself as HTML.
        return Padding(Group(*self.lines, self._bars.get_renderable()), 0, expand=False)

    def _keep_drawing(self) -> None:
        while not self._ended.wait(0.5):
            self._handle.update(self._picture())

    def close(self) -> None:
        self._ended.set()
        self._thread.join()
        self._handle.update(Padding(Group(*self.lines), 0, expand=False))


class Display:
    """The progress of all the stages that are running."""

    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            TextColumn("{task.fields[step]}", style="dim", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[left]}", style="progress.remaining", markup=False),
            TextColumn("{task.fields[note]}", style="dim", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=console.is_jupyter or not console.is_terminal,
        )
        self._notebook: _NotebookOutput | None = None

    def __enter__(self) -> Self:
        if self._bars.console.is_jupyter:
            self._notebook = _NotebookOutput(self._bars)
        self._bars.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._bars.__exit__(None, None, None)
        if self._notebook:
            self._notebook.close()

    @contextmanager
    def stage(self, name: str) -> Iterator[Bar]:
        bar = Bar(self._bars, name)
        ended = threading.Event()

        def keep_printing() -> None:
            while not ended.wait(LINE_SECONDS / 60):
                bar.print_if_due()

        threading.Thread(target=keep_printing, daemon=True).start()
        try:
            yield bar
        finally:
            ended.set()
            self._bars.remove_task(bar.id)

    def finished(self, name: str, status: str, seconds: float) -> None:
        line = f"{status:<6} {name:<32} {seconds:7.1f} s"
        if self._notebook:
            self._notebook.lines.append(Text(line))
        else:
            self._bars.console.print(line, soft_wrap=True)
