"""Loads the same random bars in the format of each data vendor and spreadsheet."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import rlzoo
from rlzoo.trading import csv_file
from rlzoo.trading.env import TradingEnv


class Bar(NamedTuple):
    date: pd.Timestamp
    open: float
    close: float
    volume: int


RNG = np.random.default_rng(0)
DATES = pd.bdate_range("2024-01-02", periods=40)
OPENS, CLOSES = (1000 * np.exp(RNG.normal(0, 0.02, (2, 40)))).round(2)
VOLUMES = RNG.integers(100, 9000, 40) * 10_000
BARS = list(map(Bar, DATES, OPENS.tolist(), CLOSES.tolist(), VOLUMES.tolist()))
FRAME = pd.DataFrame({"Open": OPENS, "Close": CLOSES, "Volume": VOLUMES}, DATES)
MONTH_STARTS = pd.date_range("2020", periods=40, freq="MS")
MONTHLY_BARS = [bar._replace(date=date) for bar, date in zip(BARS, MONTH_STARTS, strict=True)]


def format_binance_row(bar, ticks_per_second):
    timestamp = int(bar.date.timestamp()) * ticks_per_second
    return [timestamp, bar.open, 9, 1, bar.close, bar.volume, *[0] * 6]


def format_investing_row(bar):
    prices = f"{bar.close:,.2f}", f"{bar.open:,.2f}", 9, 1
    return [f"{bar.date:%m/%d/%Y}", *prices, f"{bar.volume / 1e6:.2f}M", "-0.5%"]


def create_generic_format(date_format):
    return ["date,open,close,volume"], lambda bar: [bar.date.strftime(date_format), *bar[1:]]


DATE_FORMATS = "%d.%m.%Y", "%d/%m/%y", "%b %d, %Y", "%d-%b-%y", "%Y-%m-%d %H:%M:%S+00:00"
# Name -> (header lines, function from a Bar to its cells).
FILE_FORMATS = {
    "yahoo": (
        ["Date,Open,High,Low,Close,Adj Close,Volume", "2024-01-01,null,null,null,null,null,null"],
        lambda bar: [f"{bar.date:%Y-%m-%d}", bar.open, 9, 1, bar.close, bar.close, bar.volume],
    ),
    "yfinance": (
        ["Price,Close,High,Low,Open,Volume", "Ticker,SPY,SPY,SPY,SPY,SPY", "Date,,,,,"],
        lambda bar: [f"{bar.date:%Y-%m-%d}", bar.close, 9, 1, bar.open, bar.volume],
    ),
    "investing": (["Date,Price,Open,High,Low,Vol.,Change %"], format_investing_row),
    "nasdaq": (
        ["Date,Close/Last,Volume,Open,High,Low"],
        lambda x: [f"{x.date:%m/%d/%Y}", f"${x.close}", x.volume, f"${x.open}", "$9", "$1"],
    ),
    "metatrader": (
        ["<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<TICKVOL>,<VOL>,<SPREAD>"],
        lambda x: [f"{x.date:%Y.%m.%d}", "00:00:00", x.open, 9, 1, x.close, x.volume, 0, 2],
    ),
    "stooq": (
        ["<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>"],
        lambda x: ["SPY.US", "D", f"{x.date:%Y%m%d}", "000000", x.open, 9, 1, x.close, x.volume, 0],
    ),
    "metatrader4": (
        [],
        lambda x: [f"{x.date:%Y.%m.%d}", "00:00", x.open, 9, 1, x.close, x.volume],
    ),
    "tushare": (
        ["ts_code,trade_date,open,high,low,close,pre_close,change,pct_chg,vol,amount"],
        lambda x: ["123456.SZ", f"{x.date:%Y%m%d}", x.open, 9, 1, x.close, 5, 0, 0, x.volume, 7],
    ),
    "akshare": (
        ["日期,开盘,收盘,最高,最低,成交量"],
        lambda x: [f"{x.date:%Y-%m-%d}", x.open, x.close, 9, 1, x.volume],
    ),
    "binance": ([], lambda bar: format_binance_row(bar, 1000)),
    "binance_mixed_units": ([], lambda bar: format_binance_row(bar, 1000**bar.date.month)),
    **{date_format: create_generic_format(date_format) for date_format in DATE_FORMATS},
}


def write_price_file(file_format, bars=BARS, delimiter=",", reverse=False, spreadsheet=False):
    """`spreadsheet` adds decimal commas, a BOM, a title, empty rows, upper case and CRLF."""
    header, format_row = FILE_FORMATS[file_format]
    rows = [list(map(str, format_row(bar))) for bar in (bars[::-1] if reverse else bars)]
    if spreadsheet:
        swap_separators = str.maketrans(".,", ",.")
        rows = [[row[0], *(cell.translate(swap_separators) for cell in row[1:])] for row in rows]
    lines = [line.replace(",", delimiter) for line in header]
    for row in rows:
        lines.append(delimiter.join(f'"{cell}"' if delimiter in cell else cell for cell in row))
    if spreadsheet:
        title = "\ufeffClosing prices, für 2024;;"
        lines = [title, "", *map(str.upper, lines[:9]), ";;;", *lines[9:], ""]
    Path("prices.csv").write_bytes(("\r\n" if spreadsheet else "\n").join(lines).encode())
    return "prices.csv"


def replace_bar(index, **fields):
    return [*BARS[:index], BARS[index]._replace(**fields), *BARS[index + 1 :]]


def run_episode(data, **kwargs):
    """Return all observations and rewards of an episode with fixed actions, as one array."""
    env = TradingEnv(data, split="all", window=4, features=["Volume"], **kwargs)
    rows, truncated = [env.reset()[0].tolist()], False
    while not truncated:
        obs, reward, _, truncated, _ = env.step(len(rows) % 3)
        rows.append([*obs, reward])
    return np.concatenate(rows)


def load_closes(lines, header="Date,Open,Close"):
    Path("custom.csv").write_text("\n".join([header, *lines]))
    return TradingEnv("custom.csv", window=1, jumps="keep").bars.closes.tolist()


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": "\t", "reverse": True}, {"delimiter": ";", "spreadsheet": True}]
)
@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_every_file_format_produces_same_episode(file_format, options):
    path = write_price_file(file_format, **options)
    np.testing.assert_allclose(run_episode(path), run_episode(FRAME), atol=1e-9)


def test_every_dataframe_layout_produces_same_episode():
    wide = pd.concat({"A": FRAME, "B": 2 * FRAME**2}, axis=1).swaplevel(axis=1)
    long = pd.concat([(FRAME**2).assign(symbol="B"), FRAME.assign(symbol="A")])
    FRAME.to_csv("index.csv")
    wide.rename_axis(columns=["Price", "Ticker"]).to_csv("wide.csv")
    for data in FRAME.reset_index(names="Date"), FRAME.tz_localize("UTC")[::-1], "index.csv":
        np.testing.assert_array_equal(run_episode(data), run_episode(FRAME))
    for data in wide, long, "wide.csv":
        np.testing.assert_array_equal(run_episode(data, ticker="a"), run_episode(FRAME))
        with pytest.raises(rlzoo.InputError, match=r"several tickers. Set env.kwargs.ticker"):
            TradingEnv(data)


def test_adjusted_close_compensates_for_stock_split():
    factors = np.where(np.arange(40) < 20, 2, 1)
    raw = FRAME.assign(**{"Adj Close": CLOSES, "Open": OPENS * factors, "Close": CLOSES * factors})
    np.testing.assert_allclose(run_episode(raw), run_episode(FRAME), atol=1e-9)


@pytest.mark.parametrize(
    ("bars", "message", "kwargs", "bar_count"),
    [
        (
            MONTHLY_BARS,
            "line 3 has the date 01.02.2020, which could be.*day_first",
            {"day_first": True},
            40,
        ),
        (
            replace_bar(5, date=DATES[2]),
            "lines 4 and 7 differ.*duplicates",
            {"duplicates": "last"},
            39,
        ),
        (replace_bar(5, close=0), "line 7 has the close 0.*bad_prices", {"bad_prices": "drop"}, 39),
        (BARS[:15], "has 15 rows of prices, but needs 26.*window", {"window": 5}, 15),
    ],
)
def test_error_names_line_and_kwarg_that_resolves_it(bars, message, kwargs, bar_count):
    path = write_price_file("%d.%m.%Y", bars)
    with pytest.raises(rlzoo.InputError, match=message):
        TradingEnv(path)
    assert len(TradingEnv(path, **kwargs).bars.closes) == bar_count


def test_invalid_file_or_kwarg_is_rejected(monkeypatch):
    with pytest.raises(rlzoo.InputError, match="line 9 has 'text' for its close"):
        TradingEnv(write_price_file("yahoo", replace_bar(6, close="text")))
    with pytest.raises(rlzoo.InputError, match="cannot be month-first"):
        TradingEnv(write_price_file("%d.%m.%Y"), day_first=False)
    with pytest.raises(rlzoo.InputError, match="Did you mean 'volume'"):
        TradingEnv(write_price_file("nasdaq"), features=["volme"])
    with pytest.raises(rlzoo.InputError, match="No such file"):
        TradingEnv("missing.csv")
    Path("empty.csv").touch()
    with pytest.raises(rlzoo.InputError, match="it is empty"):
        TradingEnv("empty.csv")
    monkeypatch.setattr(csv_file, "MAX_ROWS", 30)
    with pytest.raises(rlzoo.InputError, match="over 30 rows"):
        TradingEnv(write_price_file("stooq"))


def test_instances_share_cached_bars_until_file_changes():
    env = TradingEnv(write_price_file("yahoo", BARS + BARS[:3]))
    assert TradingEnv("prices.csv").bars is env.bars
    assert TradingEnv("prices.csv", fee=0, split="test").bars is env.bars
    data_hash = env.describe_data().hash
    assert TradingEnv(write_price_file("nasdaq")).describe_data().hash == data_hash
    modified_path = write_price_file("nasdaq", replace_bar(0, close=999))
    assert TradingEnv(modified_path).describe_data().hash != data_hash


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ['"1,101"', "998"], [1101, 998]),
        (",", ['"71,092"', '"1,000,000"'], [71092, 10**6]),
        (";", ["1.001", "998"], [1001, 998]),
        (";", ["1,234", "1,235"], [1.234, 1.235]),
        (";", ["99,5", "100"], [99.5, 100]),
        (";", ["1 234,5", "1,5E+3"], [1234.5, 1500]),
    ],
)
def test_decimal_and_thousands_separators_are_inferred(delimiter, cells, expected):
    lines = [f"{date:%F}{delimiter}{cell}" for date, cell in zip(DATES, cells * 20, strict=True)]
    assert load_closes(lines, f"Date{delimiter}Close") == expected * 20


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('2025-01-01,97,"97,25"', "line 42 has '97,25'"),
        ("2025-01-01,97", "line 42 has fewer cells"),
        ("2025-01-01,97,97,25", "line 42 has more cells"),
    ],
)
def test_single_malformed_row_is_rejected(line, message):
    with pytest.raises(rlzoo.InputError, match=message):
        load_closes([*(f"{bar.date:%F},{bar.open},{bar.close}" for bar in BARS), line])


@pytest.mark.parametrize(
    "date_format", ["%m/%d/%y", "%a %d/%m/%Y", "%Y%m%d%H%M", "%y-%m-%d", "%b-%y"]
)
def test_dates_are_sorted_correctly_or_rejected(date_format):
    dates = pd.date_range("1960-01-13", periods=40, freq="400D")
    lines = [f"{date:{date_format}},1,{close}" for close, date in enumerate(dates, 1)]
    if date_format in ("%y-%m-%d", "%b-%y"):
        with pytest.raises(rlzoo.InputError, match="Write"):
            load_closes(lines)
    else:
        assert load_closes(lines[::-1]) == list(range(1, 41))


def test_reversed_dataframe_is_sorted_by_date():
    for data in (
        FRAME.reset_index(names="trade_date"),
        FRAME.set_axis(DATES.strftime("%Y%m%d").astype(int)),
        FRAME.assign(day=1),
        pd.concat({"spy": FRAME[:9], "SPY": FRAME[9:]}, names=["ticker", "date"]),
    ):
        np.testing.assert_array_equal(run_episode(data[::-1]), run_episode(FRAME))


def test_row_with_close_but_no_adjusted_close_is_rejected():
    with pytest.raises(rlzoo.InputError, match="line 1 has only one of the close"):
        TradingEnv(FRAME.assign(adj_close=FRAME["Close"][1:]))
