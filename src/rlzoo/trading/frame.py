"""Selects the cells of a DataFrame of prices, and finds its dates."""

import re
from typing import Any

import msgspec
import pandas as pd

from rlzoo.trading.columns import (
    ALIASES,
    build_columns_error,
    find_columns,
    has_column,
    normalize_name,
)
from rlzoo.trading.csv_file import check_row_count
from rlzoo.trading.header import Header
from rlzoo.trading.options import LoadOptions

DATE_NAME_PATTERN = r"(?i)((?<!up)date|(^|[\W_])(time|timestamp|ts|dt|epoch|unix|year))$"
# Digits with two separators, a year and a month, a month name, a quarter, or YYYYMMDD and a time.
DATE_TEXT_PATTERN = (
    r"(?i)\d+([-./])\d+\1\d+|^\d{4}([-/年]\d|-?[QM]\d)|^(19|20)\d\d[01]\d[0-3]\d[T ]"
    r"|^(?=.*\d).*(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
# YYYYMM with an optional day and time, or YYMMDD.
COMPACT_DATE_PATTERN = (
    r"^((19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?|\d\d(0[1-9]|1[0-2])[0-3]\d)(\.0)?$"
)
# A spreadsheet's serial dates, and Unix times in s, ms, us and ns.
NUMERIC_DATE_RANGES = [(20_000, 60_000), *((3e8 * 1000**n, 3e9 * 1000**n) for n in range(4))]
SAMPLED_ROWS = 100


def read_frame(
    frame: pd.DataFrame, options: LoadOptions
) -> tuple[pd.DataFrame, Header, dict[str, int]]:
    """Return what `read_csv_file` returns for a file. The rows count as lines from 1."""
    check_row_count(len(frame))
    names, tickers = list(frame.columns), None
    if frame.columns.nlevels == 2:  # yfinance's (field, ticker), in either order
        levels = [list(frame.columns.get_level_values(level)) for level in (0, 1)]
        is_field_first = has_column(levels[0], "close", "adjclose")
        is_field_first |= options.columns.get("close", ...) in levels[0]
        names, tickers = levels if is_field_first else levels[::-1]
    table = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
    index = frame.index
    # Integers above 10**7 are dates, such as 19000101.
    is_row_index = index.nlevels == 1 and index.dtype.kind in "iu" and not (index > 10**7).any()
    for level, name in enumerate(index.names):
        table[len(names)] = index.get_level_values(level)
        is_usable = normalize_name(name or "") not in ("", *map(normalize_name, names))
        names.append(name if is_usable else f"index {level}" if level else "index")
        tickers = tickers and [*tickers, ""]

    header, columns = Header(names, tickers), dict(options.columns)
    if "date" not in columns and index.dtype.kind == "M":  # it overrides any date column
        columns = {"date": names[-1], "time": None} | columns
    elif "date" not in columns and not has_column(names, "date"):
        fallback = None if is_row_index or index.nlevels > 1 else names[-1]
        columns["date"] = _find_date_column(table, names, fallback)
    indices = find_columns(names, tickers, msgspec.structs.replace(options, columns=columns))
    return table[list(indices.values())].set_axis(list(indices), axis=1), header, indices


def _find_date_column(table: pd.DataFrame, names: list[Any], fallback: Any) -> Any:
    """Return the one of `names` whose dtype, values or name suggests dates, or else `fallback`."""
    columns = {str(x): table[i] for i, x in enumerate(names) if not has_column([x], *ALIASES)}
    if datetime_names := [name for name, cells in columns.items() if cells.dtype.kind == "M"]:
        return datetime_names[0]
    candidates = [name for name, cells in columns.items() if _has_date_values(cells)]
    candidates = candidates or [name for name in columns if re.search(DATE_NAME_PATTERN, name)]
    if len(candidates) > 1:
        raise build_columns_error(f"{' or '.join(candidates[:5])} could be its dates", names)
    return candidates[0] if candidates else fallback


def _has_date_values(cells: pd.Series) -> bool:
    """Return whether most of `cells` are written as dates, or all are sorted numeric dates."""
    cells = cells.dropna()
    texts = list(map(str, cells.iloc[:: len(cells) // SAMPLED_ROWS + 1]))
    if len(set(texts)) < 2:
        return False
    patterns = DATE_TEXT_PATTERN, COMPACT_DATE_PATTERN
    if sum(any(re.search(x, text) for x in patterns) for text in texts) > 0.9 * len(texts):
        return True
    is_number = cells.dtype.kind in "iuf"
    if not is_number or not (cells.is_monotonic_increasing or cells.is_monotonic_decreasing):
        return False
    return any(cells.between(low, high).all() for low, high in NUMERIC_DATE_RANGES)
