"""Writes the files of a report."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlzoo.analysis.comparison import GroupSummary, summarize_groups
from rlzoo.analysis.figures import assign_colors, render_figure
from rlzoo.analysis.groups import find_groups
from rlzoo.analysis.page import render_page
from rlzoo.analysis.runs import ExcludedRun, find_corrupt_metrics
from rlzoo.analysis.tables import format_csv, format_latex, format_markdown
from rlzoo.errors import InputError
from rlzoo.outputs import write_output_directory

GENERATOR_TAG = b'<meta name="generator" content="rlzoo report">'
FORMATTERS = {"summary.csv": format_csv, "summary.md": format_markdown, "summary.tex": format_latex}


@dataclass(frozen=True)
class Report:
    """A written report. It is path-like, and refers to its directory `dir`."""

    dir: Path
    summaries: list[GroupSummary]
    excluded_runs: list[ExcludedRun]

    def __fspath__(self) -> str:
        return str(self.dir)


def write_report(paths: Sequence[Path], out: Path) -> Report:
    """Compare the runs under the directories `paths`, and write the report to the directory `out`.

    Raise InputError instead of overwriting a file that an earlier report did not write.
    """
    groups, excluded = find_groups(paths)
    if not groups:
        message = f"There is no finished run in {', '.join(map(str, paths))}"
        if excluded:
            directory, reason = excluded[0]
            message += f". Excluded runs: {len(excluded)}, such as {directory} ({reason})"
        raise InputError(f"{message}.")

    excluded += find_corrupt_metrics(run for group in groups for run in group.runs)
    summaries_by_env = summarize_groups(groups)
    summaries = [summary for rows in summaries_by_env.values() for summary in rows]
    figure_files, pngs = {}, {}
    color_history: dict[str, str] = {}
    for number, (env, rows) in enumerate(summaries_by_env.items(), 1):
        pngs[env], pdf = render_figure(rows, assign_colors(rows, color_history))
        stem = f"{number:02}_{re.sub(r'[^A-Za-z0-9-]+', '_', env)[:80]}"
        figure_files[f"{stem}.png"], figure_files[f"{stem}.pdf"] = pngs[env], pdf
    contents = {f"figures/{name}": content for name, content in figure_files.items()}
    texts = {name: format_table(summaries) for name, format_table in FORMATTERS.items()}
    texts["index.html"] = render_page(summaries_by_env, pngs, excluded)
    contents |= {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    write_output_directory(out, "report", contents, _list_legacy_files(out))
    return Report(out.absolute(), summaries, excluded)


def _list_legacy_files(out: Path) -> list[str]:
    """Return the files of a report in `out` from release 0.1, which listed only its figures."""
    with suppress(OSError, UnicodeError):
        if (out / "index.html").is_file() and GENERATOR_TAG in (out / "index.html").read_bytes():
            figures = (out / "figures" / ".written").read_text().split()
            return ["index.html", *FORMATTERS, *(f"figures/{x}" for x in [".written", *figures])]
    return []
