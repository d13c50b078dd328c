"""Price data that could be misread gives the expected bars, or an error with its line."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlzoo
from rlzoo.trading import csv_file
from rlzoo.trading.env import TradingEnv

DATES = pd.bdate_range("2021-03-01", periods=60, unit="us")
CLOSES = (100 + 5 * np.sin(np.arange(60))).round(2)
FRAME = pd.DataFrame({"Date": DATES.strftime("%F"), "Open": CLOSES - 0.5, "Close": CLOSES})
PRICES = FRAME[["Open", "Close"]]
COMPACT_DATES = DATES.strftime("%Y%m%d").astype(int)
UNIX_TIMES = DATES.as_unit("s").astype(int)


def load_bars(data, **kwargs):
    return TradingEnv(data, window=1, **kwargs).bars


def write_file(frame, **options):
    frame.to_csv("prices.csv", index=False, **options)
    return "prices.csv"


def write_text(text):
    Path("prices.csv").write_text(text)
    return "prices.csv"


def replace_cells(column, rows, value, frame=FRAME):
    frame = frame.astype(object)
    frame.loc[rows, column] = value
    return frame


def assert_expected_bars(bars, dates=DATES, rows=slice(None)):
    np.testing.assert_array_equal(bars.dates, dates[rows])
    np.testing.assert_array_equal(bars.closes, CLOSES[rows])
    np.testing.assert_allclose(bars.fill_prices, CLOSES[rows] - 0.5)


def test_data_hash_equals_that_of_format_1():
    assert load_bars(write_file(FRAME)).content_hash == "250cc8cb537bd980"
    assert load_bars(PRICES).content_hash == "183dcd883889a76e"


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("trade_date", COMPACT_DATES),
        ("datadate", COMPACT_DATES.astype(float)),
        ("Datum", DATES.strftime("%d.%m.%Y")),
        ("session", DATES.date),
        ("period", DATES.to_period("D")),
        ("t", UNIX_TIMES * 1000),
        (0, DATES.strftime("%b %d, %Y")),
    ],
)
def test_dataframe_is_sorted_by_any_date_like_column_or_index(name, values):
    frame = pd.concat([PRICES.assign(listed="1999-01-04"), pd.Series(values, name=name)], axis=1)
    for data in frame[::-1].reset_index(drop=True), frame.set_index(name)[::-1]:
        assert_expected_bars(load_bars(data))


def test_dataframe_is_undated_only_without_dates_or_on_request():
    undated_hash = load_bars(
        PRICES.assign(shares=np.resize([2e7, 16e8], 60), tags=[[]] * 60)
    ).content_hash
    assert load_bars(FRAME, columns={"date": None}).content_hash == undated_hash
    with pytest.raises(rlzoo.InputError, match="date_format to excel"):
        load_bars(PRICES.assign(Datum=np.arange(44_000, 44_060)))
    with pytest.raises(rlzoo.InputError, match="start or end could be its dates"):
        load_bars(PRICES.assign(start=COMPACT_DATES, end=COMPACT_DATES))


def test_unknown_column_names_are_listed_and_resolved_by_columns():
    frame = pd.DataFrame({"datadate": COMPACT_DATES, "tic": "ABC", "prccd": CLOSES})
    path = write_file(frame.assign(ajexdi=1.0, prcod=CLOSES - 0.5))
    listed = r"columns are: datadate, tic, prccd, ajexdi, prcod\. .*env.kwargs.columns=\{date:"
    with pytest.raises(rlzoo.InputError, match=listed):
        load_bars(path)
    columns = {"date": "datadate", "close": "prccd", "open": "prcod"}
    assert_expected_bars(load_bars(path, columns=columns))
    assert_expected_bars(load_bars(pd.read_csv(path), columns=columns))
    for role in "open", "close":
        with pytest.raises(rlzoo.InputError, match=f"no column 'prcd' for the {role}"):
            load_bars(path, columns=columns | {role: "prcd"})
    with pytest.raises(rlzoo.InputError, match="with the quotes"):
        load_bars(path, columns="open:prcod")


def test_file_without_header_is_read_by_column_index():
    with pytest.raises(rlzoo.InputError, match="column indices"):
        load_bars(path := write_file(FRAME, header=False))
    assert_expected_bars(load_bars(path, columns={"date": 0, "open": 1, "close": 2}))


def test_named_close_is_not_mixed_with_other_price_columns():
    frame = FRAME.assign(adjusted=CLOSES * 0.9, total_return=CLOSES * 1.1)
    assert_expected_bars(load_bars(frame, columns={"close": "Close"}))
    for name in "adjusted", "total_return":
        bars = load_bars(frame, columns={"close": name})
        assert bars.closes.tolist() == bars.fill_prices.tolist() == frame[name].tolist()


def test_unknown_header_with_another_price_order_is_not_read_as_binance():
    frame = pd.DataFrame({"t": UNIX_TIMES * 1000, "o": CLOSES - 0.5, "h": 110, "l": 90})
    frame = frame.assign(c=CLOSES, v=1)
    assert_expected_bars(load_bars(write_file(frame)))
    with pytest.raises(rlzoo.InputError, match="columns are: t, o, c, h, l, v"):
        load_bars(write_file(frame[list("tochlv")]))


@pytest.mark.parametrize("ratio", [7, 2, 0.1])
def test_unadjusted_split_is_rejected_unless_jumps_is_keep(ratio):
    frame = FRAME.copy()
    frame.loc[:49, ["Open", "Close"]] *= ratio
    with pytest.raises(rlzoo.InputError, match=r"on line 12 to .* on line 11\..*jumps=keep"):
        load_bars(path := write_file(frame[::-1]))
    np.testing.assert_allclose(load_bars(path, jumps="keep").closes, frame["Close"])


def test_crash_and_volatile_prices_are_not_jumps():
    load_bars(pd.Series(CLOSES * np.where(np.arange(60) < 30, 1, 0.62)))
    load_bars(pd.Series(np.exp(np.random.default_rng(0).normal(0, 0.4, 60).cumsum())))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (replace_cells("Close", 59, 1), "to 1 on line 61"),
        (replace_cells("Open", 20, 10475), "to 10475 on line 22"),
        (replace_cells("Close", slice(1, None, 2), "#N/A"), "line 3 has no close, like 30 of"),
        (replace_cells("Close", slice(30, None), "#N/A"), "line 32 has no close.*bad_prices"),
        (replace_cells("Date", 20, "2032-03-29"), "line 22 has the date 2032-03-29, far"),
        (replace_cells("Date", 0, "2032-03-01"), "line 2 has the date 2032-03-01, far"),
        (replace_cells("Date", 59, "2022-05-21"), "line 61 has the date 2022-05-21, far"),
        (replace_cells("Date", 59, "2012-05-21")[::-1], "line 2 has the date 2012-05-21, far"),
        (replace_cells("Date", 20, "2021-05-29"), "line 22 has the date 2021-05-29, far"),
        (replace_cells("Date", 20, "2021-03"), "line 22 has the date 2021-03,"),
        (replace_cells("Date", 20, "03/04/2021"), "line 22 .* could be day- or month-first"),
        (replace_cells("Date", 20, ""), "line 22 has no date"),
        (PRICES.assign(Time=[f"09:{n:02}" for n in range(60)]), "line 2 .* Add a Date column"),
        (PRICES.assign(Day=range(1000, 1060)), "line 2 has the date 1000, .*columns.date=null"),
        (PRICES.assign(Day=range(1950, 2010)), "line 2 has the date 1950, .*columns.date=null"),
        (PRICES.assign(Date=[f"21-03-{1 + n // 6:02} 1{n % 6}:00" for n in range(60)]), "line 2"),
    ],
)
def test_implausible_file_is_rejected_with_its_line(frame, message):
    with pytest.raises(rlzoo.InputError, match=message):
        load_bars(write_file(frame))


def test_reordered_rows_and_long_gaps_are_not_typos():
    blocks = [*range(40, 60), *range(20), *range(20, 40)]
    for order in blocks, np.random.default_rng(0).permutation(60), [*range(30), *range(31, 60), 30]:
        assert_expected_bars(load_bars(write_file(FRAME.iloc[order])))
    dates = DATES[:30].append(DATES[30:] + pd.Timedelta(days=700))
    assert_expected_bars(load_bars(FRAME.assign(Date=dates)), dates)


@pytest.mark.parametrize("marker", [".", "#N/A", "null", "", "-"])
def test_holidays_without_close_are_skipped(marker):
    bars = load_bars(write_file(replace_cells("Close", [3, 20, 21], marker)))
    assert_expected_bars(bars, rows=np.delete(np.arange(60), [3, 20, 21]))


def test_rows_before_listing_are_skipped():
    bars = load_bars(replace_cells(["Open", "Close"], slice(0, 29), np.nan))
    assert_expected_bars(bars, rows=slice(30, None))


@pytest.mark.parametrize("quote_rows", [[10, 30], [10, 11], [10]])
@pytest.mark.parametrize("note_index", [1, 3])
def test_unmatched_quote_is_rejected_with_its_line(quote_rows, note_index):
    frame = FRAME.copy()
    frame.insert(note_index, "Note", ["?" if row in quote_rows else "" for row in range(60)])
    with pytest.raises(rlzoo.InputError, match="line 12 has an unmatched quote"):
        load_bars(write_text(frame.to_csv(index=False).replace("?", '"')))


def test_quoted_line_breaks_are_read_and_counted():
    frame = FRAME.assign(**{"Trader\nnote": 'a 5" gap,\nclosed'})
    assert_expected_bars(load_bars(write_file(frame)))
    with pytest.raises(rlzoo.InputError, match="line 13 has 'x'"):
        load_bars(write_file(replace_cells("Close", 5, "x", frame)))


@pytest.mark.parametrize(
    ("line", "message"),
    [("2021-05-24;99;99;", "fewer cells"), ("2021-05-24,99,99,25,", "more cells")],
)
def test_row_with_other_delimiters_is_rejected(line, message):
    with pytest.raises(rlzoo.InputError, match=f"line 62 has {message}"):
        load_bars(write_text(FRAME.assign(Note="").to_csv(index=False) + line))


MONTHS = pd.date_range("2005", periods=60, freq="MS", unit="us")
NEW_YORK_CLOSES = (DATES + pd.Timedelta(hours=16)).tz_localize("America/New_York")


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        (MONTHS.strftime("%b-%y"), "%b-%y", MONTHS),
        (MONTHS.strftime("%Y%m"), "%Y%m", MONTHS),
        (DATES.strftime("%d%m%Y"), "%d%m%Y", DATES),
        (UNIX_TIMES / 86400 + 25569.25, "excel", DATES + pd.Timedelta(hours=6)),
        (DATES.strftime("%d%m%Y").astype(int), "%d%m%Y", DATES),
        (DATES.strftime("00:00 %d/%m/%Y"), None, DATES),
        (MONTHS.strftime("%Y.%m"), None, MONTHS),
        (MONTHS.strftime("%b %Y"), None, MONTHS),
        (UNIX_TIMES + 0.25, None, DATES + pd.Timedelta(seconds=0.25)),
        (DATES.strftime("%Y%m%d09"), None, DATES + pd.Timedelta(hours=9)),
        (NEW_YORK_CLOSES.strftime("%F %H:%M %Z"), None, NEW_YORK_CLOSES.tz_convert(None)),
        (DATES.strftime("%F 15:00 CST"), None, DATES + pd.Timedelta(hours=15)),
        (DATES.strftime("%d.%m.%Y 01:00:00.000 GMT+0100"), None, DATES),
    ],
)
def test_dates_are_read_or_resolved_by_date_format(cells, date_format, expected):
    path = write_file(FRAME.assign(Date=cells))
    if date_format:
        with pytest.raises(rlzoo.InputError, match=r"line 2 .*env.kwargs.date_format"):
            load_bars(path)
    assert_expected_bars(load_bars(path, date_format=date_format), expected)


@pytest.mark.parametrize("time_format", ["%H", "%H%M", "%I:%M %p", "%F %T", "1899-12-30 %T"])
def test_time_column_is_added_to_dates(time_format):
    dates = pd.date_range("2021-03-10 09:00", periods=60, freq="5h", unit="us")
    frame = FRAME.assign(Date=dates.strftime("%Y%m%d"), Time=dates.strftime(time_format))
    assert_expected_bars(load_bars(write_file(frame)), dates)


@pytest.mark.parametrize("date_format", ["%d %m %y", "%d %m %y %H:%M"])
def test_date_format_is_combined_with_time_column(date_format):
    path = write_file(FRAME.assign(Date=DATES.strftime("%d %m %y"), Time="09:30"))
    assert_expected_bars(load_bars(path, date_format=date_format), DATES + pd.Timedelta("9.5h"))


@pytest.mark.parametrize(
    ("date_format", "message"),
    [("%d/%m/%Y", "line 1 .* does not match"), ("YYYY-MM-DD", "no year"), ("%Y%Q", "not a valid")],
)
def test_invalid_date_format_is_rejected(date_format, message):
    with pytest.raises(rlzoo.InputError, match=message):
        load_bars(FRAME, date_format=date_format)


def test_feature_has_decimal_separator_of_prices():
    path = write_file(FRAME.assign(Volume="756.423"), sep=";", decimal=",")
    assert set(load_bars(path, features=["Volume"]).extra_columns.flat) == {756_423}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"0" * 999 + b"\n", "over the limit of 0.005 GB"),
        (b"0" * 1000, "line 1 is over the limit of 1,000,000 bytes"),
        (b"\r" * 1000, "over 5,000,000 rows"),
    ],
)
def test_gzip_is_rejected_at_a_limit_before_its_end(line, message, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_FILE_BYTES", 5 * 10**6 if b"0" in line else 10**9)
    Path("prices.gz").write_bytes(gzip.compress(line * 1000) * 10 + b"never read")
    with pytest.raises(rlzoo.InputError, match=message):
        load_bars("prices.gz")


def test_column_count_is_limited():
    with pytest.raises(rlzoo.InputError, match="over 50,000 columns"):
        load_bars(write_text("," * 60_000))


def test_corrupt_or_unsupported_archive_is_rejected():
    content = gzip.compress(FRAME.to_csv().encode())
    Path("valid.CSV.GZ").write_bytes(content)
    assert_expected_bars(load_bars("valid.CSV.GZ"))
    for index, corrupt in enumerate([content[:99], content[:20] + b"\xff" * 99, content[1:]]):
        Path(f"{index}.gz").write_bytes(corrupt)
        with pytest.raises(rlzoo.InputError, match="not a valid gzip file"):
            load_bars(f"{index}.gz")
    with zipfile.ZipFile("prices.zip", "w") as archive:
        archive.write(write_file(FRAME))
    for path in "prices.zip", write_file(FRAME, encoding="utf-16"):
        with pytest.raises(rlzoo.InputError, match=r"not UTF-8 text\. Extract it"):
            load_bars(path)
