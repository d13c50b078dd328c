"""Renders the report as one self-contained HTML page without scripts."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from string import Template

from rlzoo.analysis.comparison import AGGREGATE_ENV, MAX_PLOTTED_GROUPS, GroupSummary, compare_pairs
from rlzoo.analysis.groups import tabulate_settings
from rlzoo.analysis.runs import ExcludedRun
from rlzoo.analysis.tables import CAPTION, HEADER, SETTINGS_TITLE, format_interval, format_row

TEMPLATE_PATH = Path(__file__).with_name("page.html")
MAX_EXPANDED_PAIRS = 6  # a longer table of pairwise comparisons is initially collapsed
ENV_NOTE = "Bands are 95% confidence intervals of the mean. Ticks are individual runs."
AGGREGATE_NOTE = (
    "Scores are min-max normalized per env over the runs in this report. Envs on which all runs "
    "tie, and methods that lack an env, are excluded."
)


def render_page(
    summaries: dict[str, list[GroupSummary]], pngs: dict[str, bytes], excluded: list[ExcludedRun]
) -> str:
    """Return the content of index.html. `summaries` and the figures `pngs` are keyed by env."""
    groups = [row.group for rows in summaries.values() for row in rows if row.group]
    run_count, envs = sum(len(group.runs) for group in groups), {group.env for group in groups}
    counts = {"run": run_count, "group": len(groups), "env": len(envs)}
    contents = [(env, _render_env(env, rows, pngs[env])) for env, rows in summaries.items()]
    if excluded:
        table = _render_table(["run", "reason"], excluded, "excluded")
        contents.append((f"{len(excluded)} excluded", table))
    links = sections = ""
    for index, (title, body) in enumerate(contents):
        links += f'<a href="#s{index}">{escape(title)}</a>'
        sections += f'<section id="s{index}"><h2>{escape(title)}</h2>{body}</section>\n'
    totals = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    template = Template(TEMPLATE_PATH.read_text(encoding="utf-8"))
    return template.substitute(totals=totals, caption=CAPTION, links=links, sections=sections)


def _render_env(env: str, summaries: list[GroupSummary], png: bytes) -> str:
    # The heading shows the env, and an aggregate has no steps or train seconds.
    columns = slice(1, -2 if env == AGGREGATE_ENV else None)
    note = AGGREGATE_NOTE if env == AGGREGATE_ENV else ENV_NOTE
    if len(summaries) > MAX_PLOTTED_GROUPS:
        note += f" Only the top {MAX_PLOTTED_GROUPS} groups are plotted and compared."
    html = _render_table(HEADER[columns], (format_row(row)[columns] for row in summaries), "scores")
    image_url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    html += f'<img alt="Scores on {escape(env)}" src="{image_url}"><p>{note}</p>'
    if rows := tabulate_settings([summary.group for summary in summaries if summary.group]):
        table = _render_table(rows[0], rows[1:], "settings")
        html += f"<details open><summary>{SETTINGS_TITLE}</summary>{table}</details>"
    if pairs := [(x, y, format_interval(p, decimals=2)) for x, y, p in compare_pairs(summaries)]:
        table = _render_table(["method X", "method Y", "P(X > Y) [95% CI]"], pairs, "pairs")
        html += "<details open>" if len(pairs) <= MAX_EXPANDED_PAIRS else "<details>"
        html += f"<summary>Probability of improvement</summary>{table}</details>"
    return html


def _render_table(header: Sequence[str], rows: Iterable[Sequence[object]], css_class: str) -> str:
    def render_row(tag: str, row: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in row)}</tr>\n"

    content = render_row("th", header) + "".join(render_row("td", row) for row in rows)
    return f'<div class="scroll"><table class="{css_class}">{content}</table></div>'
