"""Computes the numbers in a report: per-env summaries, the aggregate, and pairwise comparisons."""

import itertools
from dataclasses import dataclass

import numpy as np

from rlzoo.analysis import statistics
from rlzoo.analysis.groups import ENV_KEYS, Group, group_by
from rlzoo.analysis.statistics import Estimate, estimate_iqm, estimate_mean
from rlzoo.core import Array

MAX_PLOTTED_GROUPS = 8  # per figure, and per table of pairwise comparisons
# The spelling is part of the output: the env column of summary.csv, and a figure's file name.
AGGREGATE_ENV = "all envs, normalised"
VARYING_CONFIG_SUFFIX = " (settings vary by env)"


@dataclass(frozen=True)
class GroupSummary:
    """One row of a report: a group on one env, or a method aggregated over several envs."""

    env: str
    label: str
    strata: list[Array]  # the scores on each env
    mean: Estimate
    iqm: Estimate
    group: Group | None = None  # None in an aggregate

    @property
    def run_count(self) -> int:
        return sum(map(len, self.strata))


def summarize_groups(groups: list[Group]) -> dict[str, list[GroupSummary]]:
    """Return the summaries on each env, in the order of `groups`, after the aggregate if any."""
    summaries = _aggregate_over_envs(groups)
    for group in groups:
        strata = [group.scores]
        mean, iqm = estimate_mean(strata), estimate_iqm(strata)
        summaries.append(GroupSummary(group.env, group.label, strata, mean, iqm, group))
    return group_by(summaries, lambda summary: summary.env)


def compare_pairs(summaries: list[GroupSummary]) -> list[tuple[str, str, Estimate]]:
    """Return (x.label, y.label, P(x > y)) for each pair of the first MAX_PLOTTED_GROUPS."""
    return [
        (x.label, y.label, statistics.estimate_probability_of_improvement(x.strata, y.strata))
        for x, y in itertools.combinations(summaries[:MAX_PLOTTED_GROUPS], 2)
    ]


def _aggregate_over_envs(groups: list[Group]) -> list[GroupSummary]:
    """Return a summary of min-max normalized scores per method, by descending mean.

    An env on which all runs tie cannot be normalized and is skipped. A method is included only if
    it ran on every remaining env.
    """
    score_ranges = {}
    for env, members in group_by(groups, lambda group: group.env).items():
        scores = np.concatenate([group.scores for group in members])
        if span := np.ptp(scores):
            score_ranges[env] = scores.min(), span
    if len(score_ranges) < 2:
        return []

    summaries, unmatched = [], [group for group in groups if group.env in score_ranges]
    # Match groups by config first, then by label, which covers presets that differ between envs.
    for get_key, suffix in (_get_method_key, ""), (lambda x: x.label, VARYING_CONFIG_SUFFIX):
        candidates, unmatched = group_by(unmatched, get_key), []
        for members in candidates.values():
            if len(members) == len(score_ranges):
                summaries.append(_summarize_method(members, suffix, score_ranges))
            elif len(members) < len(score_ranges):
                unmatched += members
    return sorted(summaries, key=lambda summary: -summary.mean.value)


def _get_method_key(group: Group) -> str:
    return repr(sorted(item for item in group.config.items() if not item[0].startswith(ENV_KEYS)))


def _summarize_method(
    groups: list[Group], label_suffix: str, score_ranges: dict[str, tuple[float, float]]
) -> GroupSummary:
    """Summarize one group per env. `score_ranges` maps each env to (min, max - min)."""
    strata = [(x.scores - score_ranges[x.env][0]) / score_ranges[x.env][1] for x in groups]
    # A group that is normalized by its own range has heavier tails than the interval assumes.
    is_self_normalized = all(np.ptp(scores) == 1 for scores in strata)
    mean = estimate_mean(strata, 0.99 if is_self_normalized else statistics.UPPER_QUANTILE)
    label = max((group.label for group in groups), key=len) + label_suffix
    return GroupSummary(AGGREGATE_ENV, label, strata, mean, estimate_iqm(strata))
