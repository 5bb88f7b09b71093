"""Progress on standard error: redrawn in place on a terminal, plain lines elsewhere."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from shardfit_cluster.stages import StageStatus, describe

if TYPE_CHECKING:
    from rich.table import Table

RunningStages = Callable[[], list[StageStatus]]
_SECONDS_BETWEEN_LINES = 10


class Display:
    """Shows nothing."""

    def open(self) -> None: ...

    def close(self) -> None: ...

    def announce(self, stage: str) -> None: ...

    def say(self, line: str) -> None: ...


class PlainDisplay(Display):
    """A line when a stage starts and ends, and now and then while it lasts."""

    def __init__(self, running: RunningStages) -> None:
        self._running = running
        self._closed = threading.Event()

    def open(self) -> None:
        self._closed = threading.Event()
        threading.Thread(target=self._remind, args=[self._closed], daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def announce(self, stage: str) -> None:
        self.say(f"{stage}: started")

    def say(self, line: str) -> None:
        # A log reader that went away is no reason to lose the job.
        with suppress(OSError):
            sys.stderr.write(f"{_printable(line)}\n")
            sys.stderr.flush()

    def _remind(self, closed: threading.Event) -> None:
        while not closed.wait(_SECONDS_BETWEEN_LINES):
            for status in self._running():
                if status["seconds"] >= _SECONDS_BETWEEN_LINES / 2:
                    self.say(f"{status['name']}: {describe(status)}")


class LiveDisplay(Display):
    """A bar for each running stage, below the lines said so far."""

    def __init__(self, running: RunningStages) -> None:
        from rich.console import Console
        from rich.live import Live

        self._running = running
        self._live = Live(
            console=Console(stderr=True, markup=False, emoji=False, highlight=False),
            get_renderable=self._bars,
            transient=True,
            # Standard output may be a pipe that is waiting for the result.
            redirect_stdout=False,
        )

    def open(self) -> None:
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def say(self, line: str) -> None:
        self._live.console.print(_printable(line), soft_wrap=True)

    def _bars(self) -> "Table":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for status in self._running():
            fraction = status["fraction"]
            bar = ProgressBar(total=1 if fraction else None, completed=fraction or 0, width=20)
            table.add_row(Text(_printable(status["name"]), "bold"), bar, Text(describe(status)))
        return table


def choose_display(running: RunningStages, quiet: bool) -> Display:
    if quiet or sys.stderr is None:
        return Display()
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        return LiveDisplay(running)
    return PlainDisplay(running)


_ESCAPES = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)] if code != ord("\n")}


def _printable(text: str) -> str:
    """Spell out control characters, with which a column's name could drive the terminal."""
    return text.translate(_ESCAPES)
