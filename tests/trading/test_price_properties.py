"""Random price files give exactly their bars or an InputError, never a crash or other bars.

Set RLZOO_PRICE_EXAMPLES to run more examples.
"""

import csv
import io
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import event, given, settings
from hypothesis import strategies as st

import rlzoo
from rlzoo.trading import loading
from rlzoo.trading.options import LoadOptions

ROW_COUNT = 40
MAX_EXAMPLES = int(os.environ.get("RLZOO_PRICE_EXAMPLES", 40))
# A strptime format -> whether it may be rejected as ambiguous.
DATE_FORMATS = dict.fromkeys(["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%b %d, %Y"], False)
DATE_FORMATS |= dict.fromkeys(["%d %B %Y", "%a %d-%b-%Y", "unix", "unix_ms"], False)
DATE_FORMATS |= dict.fromkeys(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y"], True)
DATE_FORMATS |= dict.fromkeys(["%y-%m-%d", "%y%m%d", "%d%m%Y", "%b-%d", "excel"], True)
TIME_FORMATS = [" %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S+00:00", " %H:%M UTC", "column"]
COLUMN_NAMES = [
    {"date": "Date", "time": "Time", "open": "Open", "close": "Close", "volume": "Volume"},
    {"date": "<DATE>", "time": "<TIME>", "open": "<OPEN>", "close": "<CLOSE>", "volume": "<VOL>"},
    {"date": "trade_date", "time": "time", "open": "open", "close": "close", "volume": "vol"},
    {"date": "日期", "time": "时间", "open": "开盘", "close": "收盘", "volume": "成交量"},
]
NOTES = ["", "ok", "split, 2 for 1", 'a 5" gap', "two\nlines", "für; €"]
TEXT_CORRUPTIONS = ["quotes", "extra_cell", "missing_cell", "other_delimiter", "joined_lines"]
CELL_CORRUPTIONS = ["year", "scale", "missing_close", "text", "partial_date", "duplicate"]


@dataclass
class PriceFile:
    rows: list[dict[str, str]]  # the header, and then the bars
    expected: pd.DataFrame  # indexed like `rows`
    delimiter: str
    is_ambiguous: bool


def format_date(date, date_format):
    if date_format.startswith("unix"):
        return str(int(date.timestamp()) * (1000 if date_format == "unix_ms" else 1))
    return (
        str(date.timestamp() / 86400 + 25569) if date_format == "excel" else f"{date:{date_format}}"
    )


@st.composite
def generate_price_file(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    start = pd.Timestamp("1985-01-01") + pd.Timedelta(days=int(rng.integers(13_000)))
    frequency = draw(st.sampled_from(["B", "D", "W", "MS", "5h"]))
    dates = pd.date_range(start, periods=ROW_COUNT, freq=frequency, unit="us")
    scale = draw(st.sampled_from([2, 100, 1000, 50_000]))
    prices = (scale * np.exp(rng.normal(0, 0.01, 2 * ROW_COUNT).cumsum())).round(2).reshape(-1, 2)
    expected = pd.DataFrame(prices, columns=["open", "close"])
    expected = expected.assign(date=dates, volume=rng.integers(1, 10**6, ROW_COUNT))
    order = draw(st.sampled_from(["ascending", "descending", "shuffled"]))
    expected = expected.sample(frac=1, random_state=rng) if order == "shuffled" else expected
    expected = expected[:: -1 if order == "descending" else 1].set_axis(range(1, ROW_COUNT + 1))

    date_format = draw(st.sampled_from(list(DATE_FORMATS)))
    has_time = frequency == "5h" and "%" in date_format
    time_format = draw(st.sampled_from(TIME_FORMATS)) if has_time else ""
    grouping, decimal = draw(
        st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")])
    )
    separators = str.maketrans({",": grouping, ".": decimal})
    roles = ["date", "open", "close", "volume", "note", *["time"] * (time_format == "column")]
    roles, names = draw(st.permutations(roles)), draw(st.sampled_from(COLUMN_NAMES))
    rows = [{role: names.get(role, "Note") for role in roles}]
    for bar in expected.itertuples():
        numbers = {
            "open": f"{bar.open:,.2f}",
            "close": f"{bar.close:,.2f}",
            "volume": f"{bar.volume:,}",
        }
        cells = {role: text.translate(separators) for role, text in numbers.items()}
        cells["date"] = format_date(bar.date, date_format + time_format.replace("column", ""))
        cells |= {"time": f"{bar.date:%H:%M}", "note": NOTES[rng.integers(len(NOTES))]}
        rows.append({role: cells[role] for role in roles})
    return PriceFile(rows, expected, draw(st.sampled_from(",;\t|")), DATE_FORMATS[date_format])


def corrupt_cells(draw, file, corruption, index):
    """Apply `corruption` to row `index`, and update the bars that may be read despite it."""
    row, year = file.rows[index], str(file.expected["date"][index].year)
    if corruption == "year":  # beyond the range of the other dates
        offset = draw(st.sampled_from([-100, -11, 11, 900]))
        row["date"] = row["date"].replace(year, str(int(year) + offset), "-" in row["date"])
    elif corruption == "scale":
        row["close"] = draw(st.sampled_from(["0,01", "0.01", "1e9", "-5", "0"]))
    elif corruption == "missing_close":
        row["close"] = draw(st.sampled_from(["", ".", "#N/A", "null"]))
        file.expected = file.expected.drop(index)
    elif corruption == "text":
        role = draw(st.sampled_from(["date", "open", "close", "volume"]))
        row[role] = draw(st.sampled_from(["#REF!", "E5", "May", "Total", "1.2.3,4,5", "today"]))
    elif corruption == "partial_date":
        row["date"] = draw(st.sampled_from(["", "09:30", "12", "Mar 3"]))
    elif corruption == "duplicate":
        file.rows.insert(index, dict(row))


def format_line(row, delimiter):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerow(
        row.values()
    )
    return buffer.getvalue()


def corrupt_lines(draw, file, corruption, index):
    """Return the lines of `file`, with `corruption` applied to row `index`."""
    row, delimiter = file.rows[index], file.delimiter
    if corruption == "quotes":
        row["note"] = file.rows[draw(st.integers(index, ROW_COUNT))]["note"] = "?"
    elif corruption == "missing_cell":
        del row[draw(st.sampled_from(list(row)))]
    lines = [format_line(x, delimiter).replace("?", '"') for x in file.rows]
    if corruption == "extra_cell":
        lines[index] = f"7{delimiter}{lines[index]}"
    elif corruption == "other_delimiter":
        lines[index] = format_line(row, ";" if delimiter == "," else ",")
    elif corruption == "joined_lines":
        lines[index] = lines[index].rstrip("\n")
    return lines


def load_file(content):
    (path := Path("prices.csv")).write_bytes(content)
    loading._load_cached.cache_clear()  # two examples may have the same size and modification time
    return loading.load_bars(path, LoadOptions(features=("volume",)))


@settings(max_examples=MAX_EXAMPLES)
@given(generate_price_file(), st.data())
def test_file_gives_expected_bars_or_input_error(file, data):
    corruption = data.draw(st.none() | st.sampled_from(CELL_CORRUPTIONS + TEXT_CORRUPTIONS))
    index = data.draw(st.integers(1, ROW_COUNT))
    corrupt_cells(data.draw, file, corruption, index)
    lines = corrupt_lines(data.draw, file, corruption, index)
    title, footer = data.draw(
        st.sampled_from([("", ""), ("\ufeff", "\n"), ("Prices 2024\n\n", "End")])
    )
    text = "".join([title, *lines, "\n", footer])
    try:
        bars = load_file(
            text.replace("\n", data.draw(st.sampled_from(["\n", "\r\n", "\r"]))).encode()
        )
    except rlzoo.InputError as error:
        event("rejected")
        assert file.is_ambiguous or corruption not in (None, "missing_close", "duplicate"), error
        assert "line" in str(error)
        return
    actual = bars.fill_prices, bars.closes, bars.dates, bars.extra_columns[:, 0]
    for values, (name, expected) in zip(
        actual, file.expected.sort_values("date").items(), strict=True
    ):
        np.testing.assert_array_equal(values, expected, name)


@settings(max_examples=MAX_EXAMPLES)
@given(generate_price_file(), st.data())
def test_random_byte_edits_never_crash(file, data):
    content = "".join(format_line(row, file.delimiter) for row in file.rows).encode()
    characters = st.text('0123456789.,;:/-+eE "\n\t\0TZ²٣', max_size=12).map(str.encode)
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, 120) | st.integers(0, len(content)))
        end = start + data.draw(st.sampled_from([0, 1, 3, 10, 10**6]))
        content = content[:start] + data.draw(characters | st.binary(max_size=4)) + content[end:]
    try:
        bars = load_file(content)
    except rlzoo.InputError as error:
        assert len(str(error)) < 700
    else:
        assert (np.diff(bars.dates).astype(int) > 0).all()
        assert np.isfinite(bars.features).all()
