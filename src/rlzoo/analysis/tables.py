"""Formats the summary table as Markdown, LaTeX and CSV, with env names and labels escaped."""

import csv
import io
import math
import re
from collections.abc import Sequence

import numpy as np

from rlzoo.analysis.comparison import GroupSummary
from rlzoo.analysis.groups import group_by, tabulate_settings
from rlzoo.analysis.statistics import Estimate

HEADER = ("env", "method", "n", "mean [95% CI]", "IQM [95% CI]", "steps", "train seconds")
CSV_COLUMNS = ["env", "method", "n", "mean", "mean_ci95_low", "mean_ci95_high"]
CSV_COLUMNS += ["iqm", "iqm_ci95_low", "iqm_ci95_high", "steps", "train_seconds"]
CAPTION = (
    "n is the number of seeds. Brackets are 95% confidence intervals over seeds, and are omitted "
    "if the scores tie. IQM is the interquartile mean."
)
SETTINGS_TITLE = "Settings that differ"
LATEX_ESCAPES = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {"[": "{[}", "]": "{]}"}
LATEX_ESCAPES |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX_ESCAPES |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "*": "{*}"}


def format_interval(estimate: Estimate, decimals: int | None = None) -> str:
    """Return "value [low, high]". The default is 3 significant digits, and at least 1 decimal.

    Decimals are added if the bounds would otherwise be rounded to one number.
    """
    if decimals is None:
        magnitude = max(abs(number) for number in estimate if number is not None)
        decimals = max(1, 2 - math.floor(math.log10(magnitude))) if magnitude > 1e-9 else 1
    if estimate.low is not None and estimate.high is not None:
        decimals = max(decimals, math.ceil(-math.log10(estimate.high - estimate.low)))
    value, *bounds = (f"{number:z.{decimals}f}" for number in estimate if number is not None)
    return f"{value} [{', '.join(bounds)}]" if bounds else value


def format_row(summary: GroupSummary) -> list[str]:
    """Return the unescaped cells of `summary` for the columns in HEADER."""
    steps, seconds = _compute_mean_cost(summary)
    cost = ["", ""] if steps is None else [f"{steps:,}", f"{seconds:,.1f}"]
    intervals = format_interval(summary.mean), format_interval(summary.iqm)
    return [summary.env, summary.label, str(summary.run_count), *intervals, *cost]


def format_markdown(summaries: Sequence[GroupSummary]) -> str:
    """Return the content of summary.md."""
    lines = []
    for row in HEADER, *map(format_row, summaries):
        lines.append(f"| {' | '.join([*map(_escape_markdown, row[:2]), *row[2:]])} |")
    lines.insert(1, "|---|---|" + "--:|" * (len(HEADER) - 2))
    lines += ["", CAPTION, ""]
    for env, groups in group_by([x.group for x in summaries if x.group], lambda x: x.env).items():
        if rows := tabulate_settings(groups):
            header, *body = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)
            lines += [f"{SETTINGS_TITLE} on {_escape_markdown(env)}:", ""]
            lines += [header, "|" + "---|" * len(rows[0]), *body, ""]
    return "\n".join(lines)


def format_latex(summaries: Sequence[GroupSummary]) -> str:
    """Return the content of summary.tex."""
    lines = []
    for row in HEADER, *map(format_row, summaries):
        names = [
            cell.replace("\n", " ").translate(str.maketrans(LATEX_ESCAPES)) for cell in row[:2]
        ]
        numbers = [re.sub(r"-(?=\d)", "$-$", cell.replace("%", r"\%")) for cell in row[2:]]
        lines.append(" & ".join(names + numbers) + " \\\\\n")
    return (
        f"% Requires the booktabs package. {CAPTION}\n\\begin{{tabular}}{{llrrrrr}}\n\\toprule\n"
        f"{lines[0]}\\midrule\n{''.join(lines[1:])}\\bottomrule\n\\end{{tabular}}\n"
    )


def format_csv(summaries: Sequence[GroupSummary]) -> str:
    """Return the content of summary.csv, with numbers at full precision."""
    writer = csv.writer(buffer := io.StringIO(), lineterminator="\n")
    writer.writerow(CSV_COLUMNS)
    for row in summaries:
        # The quote prevents a spreadsheet from evaluating a name as a formula.
        names = (re.sub(r"^(?=\s*[=+\-@])", "'", name) for name in (row.env, row.label))
        writer.writerow([*names, row.run_count, *row.mean, *row.iqm, *_compute_mean_cost(row)])
    return buffer.getvalue()


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~!])", r"\\\1", " ".join(text.split()))


def _compute_mean_cost(summary: GroupSummary) -> tuple[int | None, float | None]:
    """Return the mean steps and train seconds per run, or Nones for an aggregate."""
    if summary.group is None:
        return None, None
    steps, seconds = np.mean([(run.steps, run.train_seconds) for run in summary.group.runs], 0)
    return round(steps), float(seconds)
