"""What the terminal shows while a sweep runs. It all goes to standard error."""

import contextlib
import datetime
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event
from rich import progress
from rich.console import Console

LOG_SECONDS = 10.0
"""Where there is no terminal to draw a bar on, a line is written this often."""


class Display(event.Listener):
    """A bar with the time left. As Numba's listener, it says when this process is compiling."""

    def __init__(self, enabled: bool) -> None:
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False, emoji=False)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=self._console,
            disable=not enabled,
            refresh_per_second=4,  # drawing holds the GIL, which the runs need too
            redirect_stdout=False,
        )
        self._said: set[str] = set()
        self._logged = time.monotonic()
        self.subject = ""
        """What is being compiled, should anything be."""

    def say(self, message: str) -> None:
        """Print a line, unless it has been printed before."""
        if message not in self._said:
            self._said.add(message)
            self._console.print(message, soft_wrap=True)

    def on_start(self, _: Any) -> None:
        self.say(f"Compiling {self.subject}")

    def on_end(self, _: Any) -> None:
        pass

    @contextlib.contextmanager
    def stage(self, description: str, total: int) -> Iterator[None]:
        line = self._bar.add_task(description, total=total)
        try:
            with self._bar:
                yield
        finally:
            self._bar.remove_task(line)

    def advance(self, runs: int) -> None:
        line = self._bar.tasks[0]
        self._bar.advance(line.id, runs)
        if not self._console.is_terminal and time.monotonic() > self._logged + LOG_SECONDS and line.time_remaining:
            self._logged = time.monotonic()
            left = datetime.timedelta(seconds=line.time_remaining)
            self.say(f"{line.description}: {line.completed:,.0f} of {line.total:,.0f} runs, {left} left")
