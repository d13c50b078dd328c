"""Detects the delimiter and the column names of a price file from its first lines."""

import contextlib
import csv
import itertools
import re
from typing import Any, NamedTuple

from rlzoo.errors import InputError
from rlzoo.trading.columns import ALIASES, build_columns_error, has_column, normalize_name
from rlzoo.trading.options import LoadOptions

MAX_HEADER_LINES = 50
MAX_HEADER_CHARACTERS = 2 * 10**6
MAX_COLUMNS = 50_000
DELIMITERS = "\t;,|"
NUMERIC_CELL = re.compile(r"[\d.,/-]+")
OHLCV = ["open", "high", "low", "close", "volume"]
# Formats without a header: a pattern for the first two cells, joined by a space -> column names.
HEADERLESS_FORMATS = {
    r"(\d{13}|\d{16}) .*": ["date", *OHLCV],  # Binance klines
    r"\d+[-./]\d+[-./]\d+ \d+:\d\d(:\d\d)?": ["date", "time", *OHLCV],  # MetaTrader 4
}
NOT_TEXT = "it is not UTF-8 text. Extract it if it is an archive, or export it as CSV UTF-8."


class Header(NamedTuple):
    names: list[Any]
    tickers: list[Any] | None = None  # of each column, in a two-level header
    delimiter: str = ","
    line_count: int = 0  # before the first data row


def detect_header(lines: list[str], options: LoadOptions) -> Header:
    """Return the first header in `lines`, which may start with a title."""
    if "\0" in "".join(lines[:1]):
        raise InputError(NOT_TEXT)
    ends = itertools.accumulate(map(len, lines))
    lines = [line for line, end in zip(lines, ends, strict=True) if end <= MAX_HEADER_CHARACTERS]
    if any(line.count(x) >= MAX_COLUMNS for line in lines for x in DELIMITERS):
        raise InputError(f"it has over {MAX_COLUMNS:,} columns. Remove those that are not used.")
    if not "".join(lines).strip():
        raise InputError("it is empty. Check env.kwargs.data.")
    splits = [[_split_record(lines, n, x) for n in range(len(lines))] for x in DELIMITERS]
    for index, rows in itertools.product(range(len(lines)), splits):
        if header := _match_names(rows, index, options) or _match_data(rows, index, options):
            return header
    widest_split = max(splits, key=lambda rows: sum(len(row.names) for row in rows))
    raise _build_header_error(widest_split, options)


def has_enclosed_row(cells: list[str], delimiter: str, column_count: int) -> bool:
    """Return whether one of `cells` holds a data row, as it does after an unmatched quote."""
    pieces = [re.split(f"[\n{delimiter}]", cell) for cell in cells if "\n" in cell.rstrip("\n")]
    return any(
        len(parts) > column_count and any(NUMERIC_CELL.fullmatch(x.strip(' "$')) for x in parts)
        for parts in pieces
    )


def _split_record(lines: list[str], index: int, delimiter: str) -> Header:
    """Return the cells of the record that starts at `lines[index]`. A cell may span lines."""
    with contextlib.suppress(csv.Error):
        reader = csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True)
        if (cells := next(reader)) and not has_enclosed_row(cells, delimiter, len(cells)):
            return Header(cells, None, delimiter, index + reader.line_num)
    return Header([""], None, delimiter, index + 1)


def _match_names(rows: list[Header], index: int, options: LoadOptions) -> Header | None:
    """Return the header if `rows[index]` names a date and a close column."""
    cells = rows[index].names
    explicit = {role: normalize_name(x) for role, x in options.columns.items() if x is not None}
    labels = list(map(normalize_name, cells))

    def has_role(*roles: str) -> bool:
        return has_column(cells, *roles) or any(explicit.get(role) in labels for role in roles)

    unnamed = [x for x, label in zip(cells, labels, strict=True) if label not in explicit.values()]
    is_data_row = any(map(NUMERIC_CELL.fullmatch, unnamed or cells))
    if (is_data_row and not isinstance(options.columns.get("close"), str)) or not has_role(
        "close", "adjclose"
    ):
        return None
    # yfinance writes three header rows, which start with Price, Ticker and Date.
    nearby = {normalize_name(x.names[0]): n for n, x in enumerate(rows) if abs(n - index) < 5}
    if labels[0] == "price" and "ticker" in nearby and has_column(cells[1:], "close", "adjclose"):
        last = max(nearby.get(label, 0) for label in ("price", "ticker", *ALIASES["date"]))
        tickers = ["", *rows[nearby["ticker"]].names[1:]]
        return Header(["date", *cells[1:]], tickers, rows[index].delimiter, last + 1)
    if not labels[0] and not has_role("date"):  # an unnamed index, as `DataFrame.to_csv` writes it
        return rows[index]._replace(names=["timestamp", *cells[1:]])
    return rows[index] if has_role("date") or options.columns.get("date", "") is None else None


def _match_data(rows: list[Header], index: int, options: LoadOptions) -> Header | None:
    """Return a header if `rows[index]` is the first data row of a file that has none."""
    row = rows[index]._replace(line_count=index)
    cells, close = row.names, options.columns.get("close")
    if (
        isinstance(close, int)
        and 0 <= close < len(cells) > 1
        and NUMERIC_CELL.fullmatch(cells[close].strip())
    ):
        return row._replace(names=list(map(str, range(len(cells)))))
    if re.fullmatch(r"\d[.,]\d+E\+1[25]", cells[0], re.IGNORECASE):
        problem = f"a spreadsheet has rounded the timestamp on line {index + 1}"
        raise InputError(f"{problem}. Use the original file.")
    for pattern, names in HEADERLESS_FORMATS.items():
        if len(cells) >= len(names) and re.fullmatch(pattern, " ".join(map(str.strip, cells[:2]))):
            # A header with unknown names may order the prices differently.
            earlier = [x.names for x in rows[:index] if sum(map(bool, x.names)) >= len(OHLCV)]
            prices = slice(names.index("open"), names.index("close") + 1)
            if all(
                [normalize_name(x)[:1] for x in other[prices]] == list("ohlc") for other in earlier
            ):
                other_names = [f"column{n}" for n in range(len(cells) - len(names))]
                return row._replace(names=names + other_names)
    return None


def _build_header_error(rows: list[Header], options: LoadOptions) -> InputError:
    """Return an error that lists the cells of the first row that is too wide to be a title."""
    cell_counts = [sum(map(bool, row.names)) for row in rows]
    min_count = min(max(cell_counts), max(2, max(cell_counts) - 1))
    names = next(x.names for x, count in zip(rows, cell_counts, strict=True) if count >= min_count)
    if re.search("[\0\ufffd]", "".join(names)):
        return InputError(NOT_TEXT)
    problem = f"none of its first {MAX_HEADER_LINES} lines names a Date and a Close column"
    if any(map(NUMERIC_CELL.fullmatch, names)):
        remedy = 'Add a header, or give the column indices: "env.kwargs.columns={date:0,close:4}"'
        return InputError(f"{problem}. {remedy}.")
    for role, name in options.columns.items():
        if name is not None and normalize_name(name) not in map(normalize_name, names):
            problem = f"there is no column '{name}' for the {role}"
    return build_columns_error(problem, names)
