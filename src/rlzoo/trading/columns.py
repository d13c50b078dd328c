"""Finds the column for each role (date, close, ...) in a price table, and selects one ticker."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from rlzoo.errors import InputError, build_unknown_name_error
from rlzoo.trading.options import LoadOptions

# Role -> normalized column names, in order of priority.
ALIASES = {
    "close": (
        "close",
        "closelast",
        "closeprice",
        "closingprice",
        "last",
        "price",
        "收盘",
        "收盘价",
    ),
    "adjclose": ("adjclose", "adjustedclose", "closeadj", "adjusted"),
    "open": ("open", "openprice", "openingprice", "开盘", "开盘价"),
    "date": (
        "date",
        "datetime",
        "opentime",
        "timestamp",
        "tradedate",
        "日期",
        "day",
        "time",
        "时间",
    ),
    "time": ("time", "时间"),
    "volume": ("volume", "tickvol", "vol", "成交量"),
    "ticker": ("ticker", "symbol", "name", "tscode", "tic", "股票代码"),
}
PRICE_ROLES = ("open", "close", "adjclose")
UNDATED_SETTING = "env.kwargs.columns.date=null"


def normalize_name(name: Any) -> str:
    """Return `name` in lower case, with only its letters and digits."""
    return re.sub(r"\W|_", "", str(name).lower())


def has_column(names: Iterable[Any], *roles: str) -> bool:
    """Return whether one of `names` is an alias of one of `roles`."""
    return any(normalize_name(name) in ALIASES[role] for name in names for role in roles)


def get_feature_key(feature: str) -> str:
    """Return the name that the column for `feature` has in a loaded table."""
    return f"feature '{feature}'"


def build_columns_error(problem: str, names: Sequence[Any]) -> InputError:
    """Return an error that lists the column `names` and shows how to set `env.kwargs.columns`."""
    listed = textwrap.shorten(", ".join(str(name)[:40] for name in names), 300)
    return InputError(
        f"{problem}. Its columns are: {listed}. Name the ones to use: "
        '"env.kwargs.columns={date:NAME,close:NAME,open:NAME}".'
    )


def find_columns(
    names: Sequence[Any], tickers: Sequence[Any] | None, options: LoadOptions
) -> dict[str, int]:
    """Return the index in `names` of the column for each role and each feature key.

    `tickers` is the ticker of each column in a two-level header, or "" for a shared column.
    """
    labels = {index: normalize_name(name) for index, name in enumerate(names)}
    if tickers is not None:
        selected = _select_ticker(filter(None, tickers), options.ticker, "the header")
        labels = {
            i: x for (i, x), t in zip(labels.items(), tickers, strict=False) if t in ("", selected)
        }
    indices = {label: index for index, label in labels.items() if label}
    roles = _assign_roles(names, indices, options)
    if "close" not in roles and "adjclose" not in roles:
        raise build_columns_error("there is no Close column", names)
    used = {role: roles[role] for role in ("date", "time", "ticker", *PRICE_ROLES) if role in roles}
    for feature in options.features:
        label = normalize_name(feature)
        aliased = [roles[role] for role in roles if label in (role, *ALIASES.get(role, ()))]
        if label not in indices and not aliased:
            raise build_unknown_name_error("feature", feature, [*indices, *roles])
        used[get_feature_key(feature)] = indices[label] if label in indices else aliased[0]
    for index in used.values():
        if list(labels.values()).count(labels[index]) > 1:
            raise InputError(f"two columns are named {labels[index]}. Remove one.")
    if options.ticker is not None and tickers is None and "ticker" not in used:
        raise InputError("there is no Ticker column. Set env.kwargs.columns.ticker to its name.")
    return used


def select_ticker_rows(table: pd.DataFrame, ticker: str | int | None) -> pd.DataFrame:
    """Return the rows for `ticker`. A row with an empty ticker cell continues the previous row."""
    if "ticker" not in table or (ticker is None and table["ticker"].isna().all()):
        return table
    row_tickers = table["ticker"].astype("string").ffill().bfill().fillna("")
    row_tickers = row_tickers.map({x: x.strip().upper() for x in row_tickers.unique()})
    distinct = row_tickers.drop_duplicates()
    location = f"line {max(distinct.index[:2], default=1)}"  # where a second ticker starts, if any
    return table[row_tickers == _select_ticker(distinct, ticker, location)]


def _assign_roles(
    names: Sequence[Any], indices: dict[str, int], options: LoadOptions
) -> dict[str, int]:
    """Return the column index of each role: from `options.columns`, or else by its aliases."""
    explicit: dict[str, int] = {}
    for role, name in options.columns.items():
        if name is not None:
            if (label := normalize_name(name)) not in indices:
                raise build_columns_error(f"there is no column '{name}' for the {role}", names)
            explicit[role] = indices[label]
    roles: dict[str, int] = {}
    for role, aliases in ALIASES.items():
        candidates = [indices[alias] for alias in aliases if alias in indices]
        if role == "time":  # a column named Time may hold the dates
            candidates = [x for x in candidates if x != (roles | explicit).get("date")]
        if candidates:
            roles[role] = candidates[0]
    if "close" in explicit:
        # Opens found by their alias belong to the raw close, and may not match another close.
        adjusted_index = roles.pop("adjclose", None)
        if explicit["close"] == adjusted_index or roles.get("close") not in (
            None,
            explicit["close"],
        ):
            roles.pop("open", None)
    return {role: index for role, index in roles.items() if role not in options.columns} | explicit


def _select_ticker(tickers: Iterable[Any], requested: str | int | None, location: str) -> Any:
    """Return the only one of `tickers`, or the case-insensitive match for `requested`."""
    available = {str(ticker).upper(): ticker for ticker in tickers}
    if requested is None and len(available) == 1:
        return next(iter(available.values()))
    if (key := str(requested).upper()) in available:
        return available[key]
    problem = f"{location} shows several tickers" if requested is None else f"{key} is not found"
    choices = ", ".join(name[:40] for name in list(available)[:10])
    raise InputError(f"{problem}. Set env.kwargs.ticker to one of: {choices}.")
