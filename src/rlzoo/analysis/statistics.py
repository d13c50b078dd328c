"""Statistics over runs (Agarwal et al., 2021), with 95% confidence intervals for few seeds.

The intervals are analytic, because a bootstrap of 3 to 10 scores covers only 75% to 90%.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlzoo.core import Array

UPPER_QUANTILE = 0.975
TIE_TOLERANCE = 1e-12  # scores that differ by this fraction differ only by rounding


class Estimate(NamedTuple):
    """A point estimate and its confidence bounds.

    The bounds are None if the scores give no estimate of their spread: there is one, or all tie.
    """

    value: float
    low: float | None = None
    high: float | None = None


def estimate_mean(strata: Sequence[Array], quantile: float = UPPER_QUANTILE) -> Estimate:
    """Return the mean of the means of `strata`, which hold one 1-D array of scores per env.

    The interval is Student's for one env. For several, the half-widths add in quadrature
    (Banerjee, 1961), which allows unequal variances. `quantile` is that of the upper bound.
    """
    value = float(np.mean([scores.mean() for scores in strata]))
    if min(map(len, strata)) < 2:
        return Estimate(value)
    half_widths = [_compute_half_width(scores, len(scores), quantile) for scores in strata]
    return _create_estimate(value, math.hypot(*half_widths) / len(strata))


def estimate_iqm(strata: Sequence[Array]) -> Estimate:
    """Return the interquartile mean of all n scores in `strata`: n // 4 are trimmed from each end.

    The interval is Yuen's (1974), from the winsorized variance. That includes the differences
    between envs, which makes the interval conservative for several.
    """
    scores = np.sort(np.concatenate(strata))
    trimmed = scores[len(scores) // 4 : len(scores) - len(scores) // 4]
    value = float(trimmed.mean())
    if min(map(len, strata)) < 2:
        return Estimate(value)
    winsorized = scores.clip(trimmed[0], trimmed[-1])
    return _create_estimate(value, float(_compute_half_width(winsorized, len(trimmed))))


def estimate_probability_of_improvement(x: Sequence[Array], y: Sequence[Array]) -> Estimate:
    """Return P(X > Y) + P(X = Y) / 2 averaged over envs. `x` and `y` hold 1-D scores per env.

    On one env, its variance is at most that of a proportion of min(len(x), len(y)) trials (van
    Dantzig, 1951). The interval is Clopper and Pearson's for that many trials on each env.
    """
    pairs = zip(x, y, strict=True)
    value = float(np.mean([(np.sign(a[:, None] - b).mean() + 1) / 2 for a, b in pairs]))
    if (run_count := min(map(len, [*x, *y]))) < 2:
        return Estimate(value)
    from scipy.special import betaincinv

    wins, losses = value * run_count * len(x), (1 - value) * run_count * len(x)
    low = betaincinv(wins, losses + 1, 1 - UPPER_QUANTILE) if wins else 0
    high = betaincinv(wins + 1, losses, UPPER_QUANTILE) if losses else 1
    return Estimate(value, float(low), float(high))


def compute_confidence_band(curves: Array) -> Array:
    """Return Student's bounds [2, points] for the mean of `curves` [runs, points]; NaN at ties."""
    half_width = _compute_half_width(curves, len(curves))
    return curves.mean(0) + np.outer([-1, 1], np.where(half_width > 0, half_width, np.nan))


def _compute_half_width(scores: Array, count: int, quantile: float = UPPER_QUANTILE) -> Array:
    """Return the half-width of a t interval over axis 0 of `scores`, or 0 where they all tie.

    `count` is the number of scores that were not winsorized.
    """
    is_tied = np.ptp(scores, 0) <= TIE_TOLERANCE * abs(scores).max(0)
    if is_tied.all():
        return np.zeros(is_tied.shape)
    from scipy.special import stdtrit  # scipy.stats takes several times as long to import

    standard_error = np.sqrt(scores.var(0) * len(scores) / (count * (count - 1)))
    return np.where(is_tied, 0, stdtrit(count - 1, quantile) * standard_error)


def _create_estimate(value: float, half_width: float) -> Estimate:
    if not half_width:
        return Estimate(value)
    return Estimate(value, value - half_width, value + half_width)
