"""Console output: a progress bar on a terminal, and a few plain lines on any other stdout."""

import math
import os
import sys
import time
from collections.abc import Mapping
from datetime import timedelta

from rlzoo.loggers.base import Logger, escape_unencodable

PROGRESS_LINE_COUNT = 5  # per run, when stdout is not a terminal
REFRESH_SECONDS = 0.1
METRIC_FORMATS = {
    "train/return": "return {:.1f}",
    "eval/return_mean": "eval {:.1f}",
    "time/steps_per_second": "{:,.0f} steps/s",
}


class Console(Logger):
    """A logger that also displays messages and progress. This base class prints nothing."""

    def print_line(self, line: str) -> None:
        """Print `line` to stdout."""

    def update_progress(self, step: int) -> None:
        """Display progress up to `step`. It is called after every iteration and must be cheap."""


class PlainConsole(Console):
    """Prints the latest metrics PROGRESS_LINE_COUNT times in `total_steps`."""

    def __init__(self, total_steps: int) -> None:
        self._total_steps = total_steps
        self._metrics: dict[str, float] = {}
        self._line_count = 0

    def print_line(self, line: str) -> None:
        try:
            print(line, flush=True)
        except UnicodeEncodeError:
            self.print_line(escape_unencodable(line, "ascii"))
        except OSError:  # a closed pipe, as after `| head`, must not terminate the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def start(self, step: int) -> None:
        self._line_count = step * PROGRESS_LINE_COUNT // self._total_steps

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._metrics.update(metrics)
        if (line_count := step * PROGRESS_LINE_COUNT // self._total_steps) > self._line_count:
            self._line_count = line_count
            width = len(f"{self._total_steps:,}")
            self.print_line(f"step {step:>{width},}  {self._format_metrics()}")

    def _format_metrics(self) -> str:
        names = (name for name in METRIC_FORMATS if name in self._metrics)
        return "  ".join(METRIC_FORMATS[name].format(self._metrics[name]) for name in names)


class LiveConsole(PlainConsole):
    """Displays a progress bar with the latest metrics and the estimated remaining time."""

    def __init__(self, total_steps: int) -> None:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        super().__init__(total_steps)
        columns = TaskProgressColumn(), BarColumn(None), TextColumn("{task.description}")
        # The auto-refresh thread would compete with training for the GIL.
        self._progress = Progress(*columns, auto_refresh=False, expand=True)
        self._task_id = self._progress.add_task("starting", total=total_steps)
        self._first_refresh: tuple[float, int] | None = None  # its time and step
        self._last_refresh_time = -math.inf
        self._step = 0

    def update_progress(self, step: int) -> None:
        self._step = step
        if time.monotonic() - self._last_refresh_time > REFRESH_SECONDS:
            self._refresh_display()

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        self._metrics.update(metrics)

    def close(self) -> None:
        if self._first_refresh is not None:
            self._refresh_display()
            self._progress.stop()

    def _refresh_display(self) -> None:
        self._last_refresh_time = now = time.monotonic()
        if self._first_refresh is None:  # the ETA excludes the first iteration, which compiles
            self._first_refresh = now, self._step
            self._progress.start()
        start_time, start_step = self._first_refresh
        text = self._format_metrics()
        if self._step > start_step:
            seconds_per_step = (now - start_time) / (self._step - start_step)
            remaining_seconds = max(self._total_steps - self._step, 0) * seconds_per_step
            text += f"  {timedelta(seconds=round(remaining_seconds))} left"
        self._progress.update(self._task_id, completed=self._step, description=text, refresh=True)


def create_console(total_steps: int, quiet: bool) -> Console:
    """Return the console for the current stdout, or a silent one if `quiet` is set."""
    if quiet:
        return Console()
    return LiveConsole(total_steps) if sys.stdout.isatty() else PlainConsole(total_steps)
