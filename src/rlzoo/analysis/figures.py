"""Plots one figure per env: learning curves over steps and over time, and the final scores."""

import io
import textwrap
import warnings
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlzoo.analysis.comparison import MAX_PLOTTED_GROUPS, VARYING_CONFIG_SUFFIX, GroupSummary
from rlzoo.analysis.runs import CURVE_METRICS, read_curve
from rlzoo.analysis.statistics import compute_confidence_band
from rlzoo.core import Array

# The colorblind-safe Okabe-Ito palette.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c")
CURVE_POINT_COUNT = 50
STYLE_PATH = Path(__file__).with_name("figures.mplstyle")


def assign_colors(summaries: list[GroupSummary], history: dict[str, str]) -> list[str]:
    """Return a distinct color for each of the first MAX_PLOTTED_GROUPS `summaries`.

    `history` maps labels to their colors in earlier figures, which are reused where possible. New
    labels are added to it.
    """
    labels = [summary.label for summary in summaries[:MAX_PLOTTED_GROUPS]]
    colors: dict[str, str] = {}
    for label in sorted(labels, key=lambda label: (label not in history, label)):
        unused = [color for color in COLORS if color not in colors.values()]
        colors[label] = history[label] if history.get(label) in unused else unused[0]
        history.setdefault(label.removesuffix(VARYING_CONFIG_SUFFIX), colors[label])
    return [colors[label] for label in labels]


def render_figure(summaries: list[GroupSummary], colors: list[str]) -> tuple[bytes, bytes]:
    """Return a PNG and a PDF of the first `len(colors)` of `summaries`, which share an env."""
    summaries, png, pdf = summaries[: len(colors)], io.BytesIO(), io.BytesIO()
    is_aggregate = summaries[0].group is None
    # Matplotlib warns about each glyph in a label that its font lacks.
    with style.context(STYLE_PATH), warnings.catch_warnings(action="ignore"):
        figure = Figure((11, 0.9 + 0.4 * len(summaries) if is_aggregate else 3.2))
        bottom = 0.5 / figure.get_figheight()
        if is_aggregate:
            for left, statistic in (0.18, "mean"), (0.68, "IQM"):
                ax = figure.add_axes((left, bottom, 0.3, 0.96 - bottom))
                _plot_scores(ax, summaries, colors, statistic, "normalized score")
        else:
            curve_axes = [figure.add_axes((left, bottom, 0.25, 0.8)) for left in (0.06, 0.36)]
            _plot_curves(curve_axes, summaries, colors)
            ax = figure.add_axes((0.78, bottom, 0.2, 0.8))
            _plot_scores(ax, summaries, colors, "mean", "final return")
        figure.savefig(png, format="png", dpi=150)
        figure.savefig(pdf, format="pdf", dpi=150)
    return png.getvalue(), pdf.getvalue()


def plot_mean_curve(ax: Axes, curves: list[Array], color: str) -> None:
    """Plot the mean of `curves`, each with (x, y) rows, and its 95% confidence band."""
    grid, values = resample_curves(curves)
    ax.plot(grid, values.mean(0), color=color, marker="o" if grid[0] == grid[-1] else None)
    if len(values) > 1:
        # The band of 2 or 3 runs can be many times their range, so only the runs set the limits.
        ax.update_datalim([(grid[0], values.min()), (grid[-1], values.max())])
        limits = ax.dataLim.frozen()
        ax.fill_between(grid, *compute_confidence_band(values), color=color, alpha=0.18, lw=0)
        ax.dataLim.set(limits)


def resample_curves(curves: list[Array]) -> tuple[Array, Array]:
    """Return a grid [points] over the x range common to `curves`, and values [curves, points].

    Each curve has (x, y) rows sorted by x. A value is the mean of the rows within half a grid step,
    so that no row is skipped, or a linear interpolation where there is none.
    """
    start, end = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    grid, spacing = np.linspace(min(start, end), end, CURVE_POINT_COUNT, retstep=True)
    values = []
    for x, y in (curve.T for curve in curves):
        in_bin = abs(x - grid[:, None]) <= spacing / 2
        bin_means = in_bin @ y / in_bin.sum(1).clip(1)
        values.append(np.where(in_bin.any(1), bin_means, np.interp(grid, x, y)))
    return grid, np.array(values)


def _plot_curves(axes: list[Axes], summaries: list[GroupSummary], colors: list[str]) -> None:
    groups = [summary.group for summary in summaries if summary.group]
    curves = {
        metric: [[read_curve(run.directory, metric) for run in group.runs] for group in groups]
        for metric in CURVE_METRICS
    }
    # All groups show the metric that most runs logged. A planner logs no training return.
    metric = max(curves, key=lambda key: sum(len(x) > 0 for runs in curves[key] for x in runs))
    for x_column, ax in enumerate(axes):
        for group_curves, color in zip(curves[metric], colors, strict=True):
            if points := [curve[:, [x_column, -1]] for curve in group_curves if len(curve)]:
                plot_mean_curve(ax, points, color)
        ax.xaxis.set_major_locator(MaxNLocator(5))
    axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    axes[0].set(xlabel="env steps", ylabel=CURVE_METRICS[metric])
    axes[1].set(xlabel="training seconds")


def _plot_scores(
    ax: Axes, summaries: list[GroupSummary], colors: list[str], statistic: str, quantity: str
) -> None:
    """Plot a row per summary: each run's score, and `statistic` (mean or IQM) with its interval."""
    labels = []
    for row, (summary, color) in enumerate(zip(summaries, colors, strict=True)):
        value, low, high = summary.iqm if statistic == "IQM" else summary.mean
        scores = np.concatenate(summary.strata)
        ax.plot(scores, np.full(len(scores), row), "|", color=color, alpha=0.5, markersize=11)
        if low is not None and high is not None:
            ax.plot([low, high], [row, row], color=color, lw=5, alpha=0.45, solid_capstyle="butt")
        ax.plot(value, row, "o", color=color)
        placeholder = f"... (row {row + 1})"
        labels.append(textwrap.fill(summary.label, 24, max_lines=2, placeholder=placeholder))
    ax.set_yticks(range(len(summaries)), labels)
    for tick_label, color in zip(ax.get_yticklabels(), colors, strict=True):
        tick_label.set_color(color)
    ax.set(ylim=(len(summaries) - 0.4, -0.6), xlabel=f"{quantity}: {statistic}, 95% CI")
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.grid(False, axis="y")
