"""Point estimates against references, and the coverage of each interval by simulation."""

import statistics

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from rlzoo.analysis.comparison import AGGREGATE_ENV, summarize_groups
from rlzoo.analysis.figures import resample_curves
from rlzoo.analysis.groups import Group
from rlzoo.analysis.runs import FinishedRun
from rlzoo.analysis.statistics import (
    compute_confidence_band,
    estimate_iqm,
    estimate_mean,
    estimate_probability_of_improvement,
)
from rlzoo.analysis.tables import format_interval

SCORE_ARRAYS = st.lists(st.integers(-5, 5).map(float), min_size=1, max_size=12).map(np.array)
MIN_COVERAGE = 0.93
with_seed_counts = pytest.mark.parametrize("seed_count", [3, 5, 10])


def compute_coverage(estimates, true_values):
    _, low, high = np.transpose(estimates)
    return np.mean((low <= true_values) & (true_values <= high))


@given(SCORE_ARRAYS, SCORE_ARRAYS)
def test_point_estimates_match_references(x, y):
    assert estimate_iqm([x]).value == pytest.approx(scipy.stats.trim_mean(x, 0.25))
    expected = statistics.mean((a > b) + (a == b) / 2 for a in x for b in y)
    assert estimate_probability_of_improvement([x], [y]).value == pytest.approx(expected)


def test_interval_of_the_mean_matches_scipy():
    scores = np.random.default_rng(0).normal(size=7)
    expected = scipy.stats.ttest_1samp(scores, 0).confidence_interval()
    assert estimate_mean([scores])[1:] == pytest.approx(expected)
    assert tuple(compute_confidence_band(scores[:, None])[:, 0]) == pytest.approx(expected)


@with_seed_counts
def test_coverage_of_mean_iqm_and_band(seed_count):
    samples = np.random.default_rng(0).normal(size=(3000, seed_count))
    for estimate in estimate_mean, estimate_iqm:
        assert MIN_COVERAGE <= compute_coverage([estimate([x]) for x in samples], 0) < 0.97
    low, high = compute_confidence_band(samples.T)
    assert np.mean((low <= 0) & (high >= 0)) >= MIN_COVERAGE


@with_seed_counts
@pytest.mark.parametrize(("env_count", "std"), [(1, 1), (1, 0.001), (3, 1)])
def test_coverage_of_probability_of_improvement(seed_count, env_count, std):
    rng = np.random.default_rng(0)
    for shift in 0, 0.85, 2:
        samples = rng.normal(size=(300, 2, env_count, seed_count))
        estimates = [estimate_probability_of_improvement(x + shift, y * std) for x, y in samples]
        expected = scipy.stats.norm.cdf(shift / np.hypot(1, std))
        assert compute_coverage(estimates, expected) >= MIN_COVERAGE


@with_seed_counts
@pytest.mark.parametrize("methods", ["a", "ab"])
def test_coverage_of_aggregates_over_envs(seed_count, methods):
    """The true values are those of method a's distributions, normalized as in each report."""
    rng, summaries, means, iqms = np.random.default_rng(0), [], [], []
    env_means, env_stds = np.array([[0], [50], [-3]]), np.array([[1], [20], [0.1]])
    population = env_means + env_stds * scipy.stats.norm.ppf((np.arange(100) + 0.5) / 100)
    for _ in range(400):
        scores = rng.normal(env_means, env_stds, (len(methods), 3, seed_count))
        groups = [
            Group({"algo_name": name}, [FinishedRun("", {}, 0, x, 0, 0) for x in row], env, name)
            for name, rows in zip(methods, scores, strict=True)
            for env, row in zip("xyz", rows, strict=True)
        ]
        summaries += [x for x in summarize_groups(groups)[AGGREGATE_ENV] if x.label == "a"]
        normalized = (population.T - scores.min((0, 2))) / np.ptp(scores, (0, 2))
        means.append(normalized.mean())
        iqms.append(np.sort(normalized, None)[75:225].mean())
    assert compute_coverage([x.mean for x in summaries], means) >= MIN_COVERAGE
    assert compute_coverage([x.iqm for x in summaries], iqms) >= MIN_COVERAGE


def test_no_interval_has_zero_width():
    separated = estimate_probability_of_improvement([np.array([5, 6])], [np.array([1, 2, 3])])
    assert format_interval(separated, 2) == "1.00 [0.16, 1.00]"
    for tied in np.full(3, 500.0), np.array([0.3, 0.1 + 0.2]):
        assert estimate_mean([tied]).low is estimate_iqm([tied]).low is None
        assert np.isnan(compute_confidence_band(tied[:, None])).all()
    almost_tied = estimate_mean([np.array([500, 500, 499.99])])
    assert format_interval(almost_tied) == "500.00 [499.98, 500.01]"


def test_curves_are_resampled_on_their_common_x_range():
    grid, values = resample_curves([np.array([[0, 0], [10, 10]]), np.array([[2, 4], [6, 12]])])
    assert (grid[0], grid[-1]) == (2, 6)
    np.testing.assert_allclose(values, [grid, 2 * grid])
