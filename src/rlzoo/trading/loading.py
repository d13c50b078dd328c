"""Loads validated bars from a price file or a DataFrame, and caches them."""

import contextlib
import functools
import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlzoo.errors import InputError
from rlzoo.trading.bars import YEAR, Bars
from rlzoo.trading.columns import PRICE_ROLES, get_feature_key, select_ticker_rows
from rlzoo.trading.csv_file import read_csv_file
from rlzoo.trading.dates import parse_dates
from rlzoo.trading.frame import read_frame
from rlzoo.trading.options import LoadOptions
from rlzoo.trading.parsing import infer_decimal_separator, mask_missing_values, parse_numbers
from rlzoo.trading.plausibility import check_date_jumps, check_missing_closes, check_price_jumps

# Data without dates gets 252 evenly spaced bars per year.
DEFAULT_START_DATE = np.datetime64("2000-01-03", "us")
DEFAULT_BAR_INTERVAL = YEAR.astype("m8[s]") // 252


@dataclass(frozen=True)
class _Source:
    """A path or a DataFrame with its options, which `lru_cache` compares by `cache_key` only."""

    data: Any = field(compare=False)
    options: LoadOptions = field(compare=False)
    cache_key: object


def load_bars(data: Any, options: LoadOptions) -> Bars:
    """Return the bars in `data`, which is a path, a DataFrame or a Series of closes.

    Unchanged data gives the same object, so that all instances of an env share it.
    """
    data, version = data.to_frame("close") if isinstance(data, pd.Series) else data, None
    if isinstance(data, pd.DataFrame):
        return _load_cached(_Source(data, options, (_hash_frame(data), repr(options))))
    if not isinstance(data, str | int | os.PathLike):
        expected = "a path, a pandas DataFrame or a Series"
        raise InputError(f"env.kwargs.data is a {type(data).__name__}, but must be {expected}.")
    path = Path(str(data)).expanduser()
    with contextlib.suppress(OSError):  # reading the file reports it
        version = path.stat().st_mtime_ns, path.stat().st_size
    return _load_cached(_Source(path, options, (path.absolute(), version, repr(options))))


def _hash_frame(frame: pd.DataFrame) -> bytes:
    digest = hashlib.sha256(
        repr([*frame.dtypes.items(), frame.index.names, frame.index.dtype]).encode()
    )
    for values in frame.index, *(cells for _, cells in frame.items()):
        if isinstance(values, pd.Series) and pd.api.types.is_object_dtype(values):
            values = values.map(repr)  # a cell may be unhashable
        digest.update(pd.util.hash_pandas_object(values, index=False).to_numpy().tobytes())
    return digest.digest()


@functools.lru_cache(maxsize=2)
def _load_cached(source: _Source) -> Bars:
    name = str(source.data) if isinstance(source.data, Path) else "the DataFrame"
    try:
        return _parse_bars(name, source.data, source.options)
    except InputError as error:
        raise InputError(f"Cannot use {name}: {error}") from error


def _parse_bars(name: str, data: Path | pd.DataFrame, options: LoadOptions) -> Bars:
    read = read_csv_file if isinstance(data, Path) else read_frame
    table, header, indices = read(data, options)
    for role in {"ticker", "time"} & indices.keys():
        table[role] = mask_missing_values(table[role])
    table = select_ticker_rows(table, options.ticker)
    price_columns = [role for role in PRICE_ROLES if role in table]
    if header.tickers is not None:  # the other rows are trading days of other tickers
        table = table.dropna(how="all", subset=price_columns)
    default_decimal = "." if header.delimiter in ",|" else ","
    price_decimal = infer_decimal_separator(table[price_columns], default_decimal)
    rows = _parse_prices(table, price_decimal or default_decimal, options.bad_prices == "drop")
    table = table.loc[rows.index]
    for index, feature in enumerate(options.features):
        cells = table[get_feature_key(feature)]
        decimal = infer_decimal_separator(cells.to_frame(), default_decimal, price_decimal)
        values = parse_numbers(cells, decimal or default_decimal)
        rows[index] = values.replace([np.inf, -np.inf], np.nan)
    if "date" in table:
        date_name = header.names[indices["date"]]
        rows["date"] = parse_dates(table["date"], table.get("time"), date_name, options)
    else:
        rows["date"] = DEFAULT_START_DATE + np.arange(len(rows)) * DEFAULT_BAR_INTERVAL
    dates, rows = rows["date"], _drop_duplicate_dates(rows, options.duplicates).sort_values("date")

    fill_prices = closes = rows[price_columns[-1]].to_numpy()
    # An open is adjusted by the factor adjclose / close, which is unknown without the raw close.
    if "open" in rows and "close" in rows:
        fill_prices = (rows["open"] * (closes / rows["close"])).to_numpy()
    extra_columns = rows[list(range(len(options.features)))].to_numpy(float)
    bars = Bars(name, rows["date"].to_numpy(), fill_prices, closes, extra_columns)
    if options.jumps != "keep":
        check_date_jumps(dates)
        check_price_jumps(bars, rows.index)
    return bars


def _parse_prices(table: pd.DataFrame, decimal: str, drop_invalid: bool) -> pd.DataFrame:
    """Return the price columns as positive floats, without the rows that have no close."""
    cells = table.filter(PRICE_ROLES)
    prices = pd.DataFrame({column: parse_numbers(cells[column], decimal) for column in cells})
    closes = prices.drop(columns="open", errors="ignore")  # close, adjclose or both
    if (is_partial := closes.isna().any(axis=1) & closes.notna().any(axis=1)).any():
        problem = f"line {is_partial.idxmax()} has only one of the close and the adjusted close"
        raise InputError(f"{problem}. Add the missing value, or remove its column.")
    if not drop_invalid:
        check_missing_closes(closes.iloc[:, 0].isna()[_find_listed_rows(table)])
    # A missing open defaults to the close. Yahoo writes a day without trading as a row of nulls.
    prices = prices.fillna({"open": closes.iloc[:, 0]}).dropna()
    is_invalid = (prices <= 0) | np.isinf(prices)
    if is_invalid.any(axis=None) and not drop_invalid:
        line, column = is_invalid.stack().idxmax()
        problem = f"line {line} has the {column} {prices[column][line]:g}, an invalid price"
        raise InputError(f"{problem}. Make it positive, or set env.kwargs.bad_prices=drop.")
    if (prices := prices[~is_invalid.any(axis=1)]).empty:
        raise InputError("no row contains prices. Check env.kwargs.data.")
    return prices


def _find_listed_rows(table: pd.DataFrame) -> pd.Series:
    """Return which rows need a close: those with a date, from the first price to the last."""
    has_price = table.filter(PRICE_ROLES).notna().any(axis=1)
    is_listed = has_price.cummax() & has_price[::-1].cummax()[::-1]
    return is_listed & table["date"].notna() if "date" in table else is_listed


def _drop_duplicate_dates(rows: pd.DataFrame, duplicates: str) -> pd.DataFrame:
    if duplicates != "refuse":
        return rows.drop_duplicates("date", keep=duplicates)
    rows = rows if rows["date"].is_unique else rows.drop_duplicates()
    if (is_conflict := rows["date"].duplicated()).any():
        date = rows["date"][line := is_conflict.idxmax()]
        raise InputError(
            f"lines {(rows['date'] == date).idxmax()} and {line} differ, but both have the date "
            f"{date}. Remove one, or set env.kwargs.duplicates to first or last. For several "
            "assets or intraday bars, add a Ticker or Time column."
        )
    return rows
