"""A sweep's terminal output: a line for each completed job, a progress bar, and a final table."""

import contextlib
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from rlzoo.experiment.run_summary import format_command
from rlzoo.experiment.sweep import JobOutcome, Sweep

POLL_INTERVAL_SECONDS = 0.3


class SweepDisplay:
    """Shows a sweep of `job_count` jobs, or of an unknown number if that is None."""

    def __init__(self, job_count: int | None) -> None:
        width = None if sys.stdout.isatty() else 200
        self.console = Console(markup=False, highlight=False, soft_wrap=True, width=width)
        self._job_count = job_count
        self._completed_indices: set[int] = set()

    @contextlib.contextmanager
    def show_progress(self, sweep: Sweep) -> Iterator[None]:
        """Poll the outcomes of `sweep` on a background thread. Only a terminal gets the bar."""
        description = TextColumn("{task.description}", markup=False)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), description
        bar = Progress(*columns, console=self.console, transient=True, auto_refresh=False)
        task, stop_event = bar.add_task("", total=self._job_count), threading.Event()

        def poll_until_stopped() -> None:
            while not stop_event.wait(POLL_INTERVAL_SECONDS):
                status, completed_count = self._poll_outcomes(sweep), len(self._completed_indices)
                bar.update(task, completed=completed_count, description=status, refresh=True)

        with bar if sys.stdout.isatty() else contextlib.nullcontext():
            (thread := threading.Thread(target=poll_until_stopped, daemon=True)).start()
            try:
                yield
            finally:
                stop_event.set()
                thread.join()
                self._poll_outcomes(sweep)

    def print_summary(self, path: Path, outcomes: list[JobOutcome]) -> None:
        """Print the scores of each group of runs, and the commands that inspect the sweep."""
        from rlzoo.analysis.groups import find_groups

        runs = [Path(x.run_directory) for x in outcomes if x.run_directory and x.score is not None]
        if not runs:
            return
        columns = [Column(name, justify="right") for name in ("seeds", "mean", "worst", "best")]
        table = Table("env", "method", *columns, box=None, pad_edge=False)
        for group in find_groups(runs)[0]:
            scores = group.scores.mean(), group.scores.min(), group.scores.max()
            cells = (f"{score:.4g}" for score in scores)
            table.add_row(group.env, group.label, str(len(group.runs)), *cells)
        self.console.print("", table, soft_wrap=False)
        self.console.print(f"\nReport: {format_command('rlzoo', 'report', path)}")
        self.console.print(f"Curves: {format_command('tensorboard', '--logdir', path)}")

    def _poll_outcomes(self, sweep: Sweep) -> str:
        """Print each newly completed job, and return a description of the running ones."""
        running = []
        for index, outcome in sweep.read_outcomes(self._completed_indices).items():
            if outcome.status in ("running", "interrupted"):  # a preempted job is requeued
                running.append(f"{outcome.label} at {_read_latest_step(outcome):,}")
                continue
            self._completed_indices.add(index)
            score = "" if outcome.score is None else f", score {outcome.score:.4g}"
            count = f"{len(self._completed_indices)}/{self._job_count or '?'}"
            presets = f" (presets: {', '.join(outcome.presets)})" if outcome.presets else ""
            self.console.print(f"[{count}] {outcome.label}: {outcome.status}{score}{presets}")
        return "; ".join(running[:2]) + f" and {len(running) - 2} more" * (len(running) > 2)


def _read_latest_step(outcome: JobOutcome) -> int:
    with contextlib.suppress(OSError, IndexError, UnicodeError):
        metrics = Path(outcome.run_directory or "", "metrics.csv").read_text()
        return int(re.findall(r"^(\d+),", metrics, re.MULTILINE)[-1])
    return 0
