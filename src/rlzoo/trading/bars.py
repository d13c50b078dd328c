"""A price history with its observation features, and a generator of synthetic ones."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlzoo.core import Array

YEAR = np.timedelta64(8766, "h")
EWM_SPAN = 100  # in bars, of the moving averages that normalize a feature
FEATURE_CLIP = 5.0
SYNTHETIC_BAR_COUNT, VOLATILITY, MEAN_TREND_LENGTH = 10_000, 0.01, 25


@dataclass(frozen=True)
class Bars:
    """Price bars in time order. The first axis of each array is the bar index."""

    name: str
    dates: Array
    fill_prices: Array  # for an order placed at the close of the previous bar
    closes: Array
    extra_columns: Array  # [bars, len(env.kwargs.features)]

    @functools.cached_property
    def content_hash(self) -> str:
        """The value that runs store as `data_hash`."""
        arrays = self.dates, self.fill_prices, self.closes, self.extra_columns
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]

    @functools.cached_property
    def year_fractions(self) -> Array:
        """The time in years from each bar to the next, shape [bars - 1]."""
        return np.diff(self.dates) / YEAR

    @functools.cached_property
    def features(self) -> Array:
        """The log return and the centered extra columns, shape [bars, 1 + extra columns].

        Each is divided by its exponentially weighted RMS up to that bar, and clipped.
        """
        returns = pd.Series(np.log(self.closes / np.append(self.closes[0], self.closes[:-1])))
        extra = pd.DataFrame(self.extra_columns).ffill()
        centered = extra - extra.ewm(span=EWM_SPAN).mean()
        raw = pd.concat([returns, centered], axis=1, ignore_index=True)
        scaled = raw / np.sqrt((raw**2).ewm(span=EWM_SPAN).mean())
        return np.ascontiguousarray(scaled.fillna(0).clip(-FEATURE_CLIP, FEATURE_CLIP), np.float32)


@functools.lru_cache(maxsize=4)
def generate_synthetic_bars(trend_strength: float, seed: int) -> Bars:
    """Return a geometric random walk with a drift of `trend_strength * VOLATILITY` per bar.

    The drift changes sign with probability 1 / MEAN_TREND_LENGTH at each bar.
    """
    rng = np.random.default_rng(seed)
    reversals = rng.random(SYNTHETIC_BAR_COUNT) < 1 / MEAN_TREND_LENGTH
    drift = (-1) ** reversals.cumsum() * trend_strength * VOLATILITY
    fractions = np.array([0.2, 0.8])  # of a bar's drift and variance: overnight, and intraday
    noise = VOLATILITY * fractions**0.5 * rng.standard_normal((SYNTHETIC_BAR_COUNT, 2))
    log_returns = noise + fractions * (drift[:, None] - VOLATILITY**2 / 2)
    opens, closes = (100 * np.exp(log_returns.cumsum())).reshape(-1, 2).T.copy()
    dates = pd.bdate_range("1980-01-01", periods=SYNTHETIC_BAR_COUNT, unit="us").to_numpy()
    name = "synthetic prices with a trend" if trend_strength else "a synthetic random walk"
    return Bars(name, dates, opens, closes, np.zeros((SYNTHETIC_BAR_COUNT, 0)))
