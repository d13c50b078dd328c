"""Rejects bars that parse, but that a typo, a stock split or missing values have likely changed."""

import numpy as np
import pandas as pd

from rlzoo.core import Array
from rlzoo.errors import InputError
from rlzoo.trading.bars import Bars

# A price jump exceeds both limits. A 2-for-1 split has a ratio near 2.
MAX_PRICE_RATIO = 1.8
MAX_MEDIAN_RETURNS = 8
# A date jump exceeds both limits. A mistyped year is at least 365 days off.
MAX_GAP = np.timedelta64(300, "D")
MAX_MEDIAN_INTERVALS = 10
MAX_MISDATED_ROWS = 10  # the longest block of rows that is tested for a mistyped date
MIN_SORTED_FRACTION = 0.75  # of the steps between rows, in a table that is not shuffled
# Holidays are 4% of the weekdays, and at most 10 consecutive days.
MAX_MISSING_FRACTION, MAX_CONSECUTIVE_MISSING = 0.1, 10
KEEP_REMEDY = "If the data is correct, set env.kwargs.jumps=keep"


def check_missing_closes(is_missing: pd.Series) -> None:
    """Reject more missing closes than holidays explain. `is_missing` is indexed by line number."""
    if (missing_count := is_missing.sum()) <= 2:
        return
    ends_long_gap = is_missing.rolling(MAX_CONSECUTIVE_MISSING + 1).min() == 1
    if ends_long_gap.any() or is_missing.mean() > MAX_MISSING_FRACTION:
        start = ends_long_gap.argmax() - MAX_CONSECUTIVE_MISSING
        raise InputError(
            f"line {is_missing.iloc[max(start, 0) :].idxmax()} has no close, like "
            f"{missing_count:,} of its {len(is_missing):,} rows. Add the missing values, or set "
            "env.kwargs.bad_prices=drop to skip these rows."
        )


def check_date_jumps(dates: pd.Series) -> None:
    """Reject a likely typo in `dates`, which are in table order and indexed by line number."""
    if len(dates := dates.drop_duplicates()) < 3:
        return
    values = dates.to_numpy()
    order = values.argsort(kind="stable")
    gaps = np.diff(values[order])
    interval = np.median(gaps)
    max_gap = max(MAX_GAP, MAX_MEDIAN_INTERVALS * interval)
    index = _find_displaced_row(values, order.argsort(kind="stable"), interval, max_gap)
    # A mistyped year can also leave a few rows far before or after all others.
    for gap_index in np.flatnonzero(gaps > max_gap) if index is None else ():
        earlier_count, later_count = gap_index + 1, len(gaps) - gap_index
        if min(earlier_count, later_count) <= min(MAX_MISDATED_ROWS, len(gaps) // 4):
            index = order[gap_index + (later_count < earlier_count)]
    if index is not None:
        date = str(dates.iloc[index]).removesuffix(" 00:00:00")
        problem = f"line {dates.index[index]} has the date {date}, far from the rows around it"
        raise InputError(f"{problem}. Fix that date. {KEEP_REMEDY}.")


def check_price_jumps(bars: Bars, lines: pd.Index) -> None:
    """Reject a jump from a close to the next open or close. `lines` has each bar's line number."""
    if len(bars.closes) < 2:
        return
    # The first open, on which no order is filled, is not checked.
    pairs = [(bars.closes[:-1], prices[1:]) for prices in (bars.closes, bars.fill_prices)]
    with np.errstate(divide="ignore"):
        moves = np.abs([np.log(after) - np.log(before) for before, after in pairs])
    max_move = max(np.log(MAX_PRICE_RATIO), MAX_MEDIAN_RETURNS * np.median(moves[0]))
    for index, kind in np.argwhere(max_move < moves.T)[:1]:
        before, after = (prices[index] for prices in pairs[kind])
        raise InputError(
            f"the price jumps from {before:g} on line {lines[index]} to {after:g} on line "
            f"{lines[index + 1]}. Fix a wrong value, or use prices that are adjusted for stock "
            f"splits. {KEEP_REMEDY}."
        )


def _find_displaced_row(
    dates: Array, ranks: Array, interval: np.timedelta64, max_gap: np.timedelta64
) -> int | None:
    """Return the index of a row that sorting would move out of an otherwise sorted table."""
    steps = np.sign(np.diff(ranks))
    direction = 1 if steps.sum() >= 0 else -1
    if not MIN_SORTED_FRACTION <= (steps == direction).mean() < 1:
        return None
    # Two rows are consecutive in time, with a gap for the rows between them, which sort elsewhere.
    for offset in range(2, min(MAX_MISDATED_ROWS + 2, len(ranks))):
        are_consecutive = ranks[offset:] - ranks[:-offset] == direction
        has_room = abs(dates[offset:] - dates[:-offset]) > (offset - 0.5) * interval
        is_far = abs(ranks[1 : 1 - offset] - ranks[:-offset]) > offset
        if (is_displaced := are_consecutive & has_room & is_far).any():
            return int(is_displaced.argmax()) + 1
    for index, neighbor in (0, 1), (-1, -2):
        is_in_order = steps[index] == direction
        if not is_in_order and abs(dates[index] - dates[neighbor]) > max_gap:
            return index
    return None
