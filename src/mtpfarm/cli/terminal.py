"""Progress on stderr: a bar on a terminal, plain lines elsewhere."""

import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mtpfarm.events import Progress

if TYPE_CHECKING:
    import rich.progress

_PLAIN_INTERVAL = 15


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def as_typed(argv: list[str]) -> str:
    """A command, for this system's shell."""
    return subprocess.list2cmdline(argv) if sys.platform == "win32" else shlex.join(argv)


class Terminal:
    def __init__(self) -> None:
        self._interactive = sys.stderr.isatty()
        self._lock = threading.Lock()
        self._display: rich.progress.Progress | None = None

    def note(self, text: str) -> None:
        with self._lock:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def step(self, title: str) -> Iterator[Progress]:
        started = time.monotonic()
        display = self._bar if self._interactive else self._lines
        try:
            with display(title) as progress:
                yield progress
        except BaseException:
            self.note(f"{title}: stopped after {duration(time.monotonic() - started)}")
            raise
        self.note(f"{title}: done in {duration(time.monotonic() - started)}")

    @contextmanager
    def _lines(self, title: str) -> Iterator[Progress]:
        self.note(f"{title}: started")
        last = time.monotonic()

        def progress(done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last >= _PLAIN_INTERVAL:
                last = time.monotonic()
                self.note(f"{title}: {done}/{total}")

        yield progress

    @contextmanager
    def _bar(self, title: str) -> Iterator[Progress]:
        # Steps that run side by side share one display.
        with self._lock:
            display = self._display = self._display or _new_display()
            bar = display.add_task(title, total=None, count="")
            display.start()
        try:
            # A finished bar stops its clock, and another command of the step may follow.
            yield lambda done, total: display.update(
                bar, completed=done, total=total + 0.01, count=f"{done}/{total}"
            )
        finally:
            with self._lock:
                display.remove_task(bar)
                if not display.tasks:
                    display.stop()
                    self._display = None


def _new_display() -> "rich.progress.Progress":
    from rich import console, progress

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
