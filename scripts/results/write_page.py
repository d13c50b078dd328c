"""Writes docs/results.md and its figures, from page_template.md and the runs in runs/suites.

    python -m scripts.results.write_page

Run train_suites and compare_rl_zoo3 first. `make results` runs all three.
"""

import re
import statistics
import sys
from pathlib import Path
from string import Template

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from PIL import Image

import rlzoo
from rlzoo.analysis.comparison import GroupSummary
from rlzoo.analysis.figures import COLORS, STYLE_PATH, plot_mean_curve
from rlzoo.analysis.runs import read_curve
from rlzoo.analysis.tables import format_interval
from scripts.processes import REPOSITORY_ROOT
from scripts.results.compare_rl_zoo3 import ALGO_ENV_PAIRS, LIBRARIES, SEEDS, Trial
from scripts.results.train_suites import RUNS_DIRECTORY, SUITES
from scripts.tables import choose_decimals, format_mean_and_range, format_table

TEMPLATE_PATH = Path(__file__).with_name("page_template.md")
PAGE_PATH = REPOSITORY_ROOT / "docs" / "results.md"
FIGURES_DIRECTORY = PAGE_PATH.parent / "figures" / "results"
REPORTS_DIRECTORY = RUNS_DIRECTORY / "reports"
SCORE_HEADER = ["algo", "mean [95% CI]", "worst seed", "steps", "train s", "wall s"]
COMPARISON_HEADER = ["algo", "env", "rlzoo", "rl-baselines3-zoo", "rlzoo s", "peer s", "speedup"]

SummariesByEnv = dict[str, list[GroupSummary]]


def summarize_suite(suite: str) -> SummariesByEnv:
    """Return each env's groups by descending score. Exit unless the runs match SUITES[suite]."""
    report = rlzoo.report(RUNS_DIRECTORY / suite, out=REPORTS_DIRECTORY / suite)
    summaries = [summary for summary in report.summaries if summary.group is not None]
    actual = sorted((x.env, x.group.config["algo_name"], x.run_count) for x in summaries)
    expected = sorted((x.env, algo, x.num_seeds) for x in SUITES[suite] for algo in x.algos)
    if report.excluded_runs or actual != expected:
        sys.exit(
            f"{RUNS_DIRECTORY / suite} has missing runs, or runs with other configs. Delete the "
            f"runs of any changed preset, then run: python -m scripts.results.train_suites {suite}"
        )
    return {sweep.env: [x for x in summaries if x.env == sweep.env] for sweep in SUITES[suite]}


def export_figure(suite: str, env: str) -> str:
    """Copy the report's figure for `env` to docs/, with 128 colors. Return its Markdown link."""
    report_stem, env_name = re.sub(r"[^A-Za-z0-9-]+", "_", env), env.rpartition(":")[2]
    (source,) = (REPORTS_DIRECTORY / suite / "figures").glob(f"*_{report_stem}.png")
    destination = FIGURES_DIRECTORY / f"{suite}_{env_name}.png"
    Image.open(source).convert("RGB").quantize(128).save(destination)
    link = destination.relative_to(PAGE_PATH.parent).as_posix()
    return f"![Learning curves and final scores on {env_name}]({link})"


def format_score_row(summary: GroupSummary) -> list[str]:
    """Return the cells for SCORE_HEADER."""
    runs, scores = summary.group.runs, summary.group.scores
    wall_seconds = statistics.mean(rlzoo.Run(run.directory).result["wall_seconds"] for run in runs)
    return [
        f"`{summary.label}`",
        format_interval(summary.mean, choose_decimals(scores)),
        f"{scores.min():.{choose_decimals([scores.min()])}f}",
        f"{statistics.mean(run.steps for run in runs):,.0f}",
        f"{statistics.mean(run.train_seconds for run in runs):.0f}",
        f"{wall_seconds:.0f}",
    ]


def render_suite(suite: str, summaries_by_env: SummariesByEnv) -> str:
    """Return a table and a figure per env, under a heading if there are several envs."""
    blocks = []
    for env, summaries in summaries_by_env.items():
        if len(summaries_by_env) > 1:
            blocks.append(f"### {env}")
        blocks.append(format_table(SCORE_HEADER, map(format_score_row, summaries)))
        blocks.append(export_figure(suite, env))
    return "\n\n".join(blocks)


def format_toy_text_table(summaries_by_env: SummariesByEnv) -> str:
    """Return a table with a row per algorithm and a column per env."""
    cells = {
        (summary.label, env): format_interval(summary.mean, 3 if abs(summary.mean.value) < 1 else 2)
        for env, summaries in summaries_by_env.items()
        for summary in summaries
    }
    rows = (
        [f"`{algo}`", *(cells.get((algo, env), "") for env in summaries_by_env)]
        for algo in SUITES["toy_text"][0].algos
    )
    return format_table(["algo", *summaries_by_env], rows)


def format_comparison_row(algo: str, env: str) -> list[str]:
    """Return the cells for COMPARISON_HEADER."""
    scores, seconds = [], []
    for library in LIBRARIES:
        records = [Trial(algo, env, seed, library).read_record() for seed in SEEDS]
        scores.append(format_mean_and_range([record["score"] for record in records]))
        seconds.append(statistics.median(record["seconds"] for record in records))
    speedup = seconds[1] / seconds[0]
    return [f"`{algo}`", env, *scores, *(f"{x:.1f}" for x in seconds), f"{speedup:.1f}x"]


def write_readme_figures(summary: GroupSummary) -> None:
    """Write the README's learning curve, and a video of the first seed's policy."""
    runs = summary.group.runs
    curves = [read_curve(run.directory, "train/return")[:, [0, 2]] for run in runs]
    with style.context(STYLE_PATH):
        ax = Figure((4.5, 3), layout="constrained").subplots()
        plot_mean_curve(ax, curves, COLORS[0])
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        title = f"{summary.label.upper()} on {summary.env}, {summary.run_count} seeds"
        ax.set(title=title, xlabel="env steps", ylabel="training return")
        ax.figure.savefig(FIGURES_DIRECTORY / "curve.png", dpi=130)
    rlzoo.record(runs[0].directory, FIGURES_DIRECTORY / "agent.gif")


def main() -> None:
    summaries = {suite: summarize_suite(suite) for suite in SUITES}
    FIGURES_DIRECTORY.mkdir(exist_ok=True)
    comparison_rows = [format_comparison_row(*pair) for pair in ALGO_ENV_PAIRS]
    page = Template(TEMPLATE_PATH.read_text(encoding="utf-8")).substitute(
        {suite: render_suite(suite, summaries[suite]) for suite in SUITES if suite != "toy_text"},
        toy_text=format_toy_text_table(summaries["toy_text"]),
        toy_text_curves=export_figure("toy_text", "FrozenLake8x8-v1"),
        rl_zoo3_comparison=format_table(COMPARISON_HEADER, comparison_rows, num_label_columns=2),
    )
    PAGE_PATH.write_text(page, encoding="utf-8")
    lunar_lander = {x.label: x for x in summaries["control"]["LunarLander-v3"]}
    write_readme_figures(lunar_lander["ppo"])
    print(f"Wrote {PAGE_PATH}")


if __name__ == "__main__":
    main()
