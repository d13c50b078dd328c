"""Parses the dates of a price table. Each Series is indexed by line number."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rlzoo.errors import InputError
from rlzoo.trading.columns import UNDATED_SETTING, normalize_name
from rlzoo.trading.options import LoadOptions

MIN_YEAR, MAX_YEAR = 1200, 2999
EXCEL_UNIX_EPOCH = 25569  # the serial number of 1970-01-01
# Captures the day and the month, in either order, after an optional weekday.
DAY_MONTH_PATTERN = r"^[^\W\d]*\W*(\d{1,2})[-./ ] ?(\d{1,2})[-./ ] ?\d{2,4}(?![\d:])"
TIME_PATTERN = r"T?\d+:\d.*?(?= \d{4}$|$)"
MONTH_PATTERN = r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A pattern for a date that is only digits -> its format.
NUMERIC_FORMATS = {
    r"(1[89]|20)\d\d[01]\d[0-3]\d": "%Y%m%d",
    r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d": "%Y%m%d%H",
    r"(19|20)\d{10}": "%Y%m%d%H%M",
    r"(19|20)\d{12}": "%Y%m%d%H%M%S",
    r"(1[89]|20)\d\d\.(0[1-9]|1[0-2])": "%Y.%m",
}
UNIX_TIME_PATTERN = r"\d{9,}([.,]\d+)?|\d\.\d{8,}e\+\d+"
MAX_TIME_OF_DAY = 240_000_000  # as HHMMSSmmm, which would be a Unix time before 1978
ZONE_PATTERN = r" \(?(?!OCT|SEPT|SAT)([A-Z]{1,4}T|UTC|MSK|%Z)\)?(?= |$)"
# In hours. Abbreviations with several meanings, such as CST and IST, are omitted.
ZONE_OFFSETS = {"UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8}
ZONE_OFFSETS |= {"PDT": -7, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "JST": 9}
NO_OFFSET = pd.Timedelta(0).as_unit("s")  # in nanoseconds, it would limit the range of dates
FORMAT_REMEDY = "Write YYYY-MM-DD, or set env.kwargs.date_format to a strptime format"


def parse_dates(
    cells: pd.Series, times: pd.Series | None, column_name: str, options: LoadOptions
) -> pd.Series:
    """Return `cells` plus the times of day `times` as naive datetimes, in UTC if zoned."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if (is_empty := cells.isna()).any():
        raise InputError(f"line {is_empty.idxmax()} has no date. Add it, or remove that line.")
    if times is not None and times.notna().any() and cells.duplicated().any():
        _reject_first(times.isna(), cells, "but no time. Add the time")
    if cells.dtype.kind == "M":
        dates = pd.to_datetime(cells, utc=True)
        if times is not None and dates.duplicated().any():
            dates += _parse_times(times)
    else:
        with warnings.catch_warnings(action="ignore"):
            dates = _parse_cells(cells, times, column_name, options)
    if dates.isna().any():
        cells = cells if times is None else _to_text(cells) + " " + _to_text(times).fillna("")
        mismatch = f"which does not match env.kwargs.date_format={options.date_format}"
        problem = mismatch if options.date_format else f"which is invalid. {FORMAT_REMEDY}"
        _reject_first(dates.isna(), cells, problem)
    dates = dates.dt.tz_localize(None).dt.as_unit("us")
    is_out_of_range = ~dates.between(np.datetime64(str(MIN_YEAR)), np.datetime64(str(MAX_YEAR)))
    _reject_first(is_out_of_range, cells, f"which is not in the years {MIN_YEAR} to {MAX_YEAR}")
    return dates


def _reject_first(is_invalid: pd.Series, cells: pd.Series, problem: str) -> None:
    if is_invalid.any():
        line = is_invalid.idxmax()
        raise InputError(f"line {line} has the date {str(cells[line])[:60]}, {problem}.")


def _to_text(cells: pd.Series) -> pd.Series:
    """Return stripped strings. A column of integers has no `.0`, even if it is stored as floats."""
    texts = cells.astype("string").str.strip()
    if re.fullmatch(r"\d+[.,]0+", str(texts.iloc[0])):
        return texts.str.replace(r"[.,]0+$", "", regex=True)
    return texts


def _parse_cells(
    cells: pd.Series, times: pd.Series | None, column_name: str, options: LoadOptions
) -> pd.Series:
    """Return UTC datetimes, with NaT for each invalid one of `cells`."""
    texts, date_format = _to_text(cells), options.date_format
    is_numeric = re.fullmatch(r"-?\d+([.,]\d+)?([Ee]\+?\d+)?", texts.iloc[0])
    if date_format is None and is_numeric:
        date_format = _infer_numeric_format(texts, column_name)
    if date_format == "unix":
        return _parse_unix_times(texts)
    if options.date_format is None and times is not None and date_format in (None, "%Y%m%d"):
        texts, date_format = texts + " " + _format_times(times), None
    if date_format and re.search(ZONE_PATTERN, texts.iloc[0]):
        date_format = re.sub(ZONE_PATTERN, "", date_format)
    texts, offsets = _split_zones(texts)
    if date_format is None:
        return _parse_inferred(texts, options.day_first) - offsets
    if date_format == "excel":
        days = _to_numbers(texts, 1e6) - EXCEL_UNIX_EPOCH
        dates = pd.to_datetime((days * 86400).round(), unit="s", utc=True)
    else:
        if times is not None and re.search("%[HI]", date_format) and options.date_format:
            texts, times = texts + " " + _to_text(times), None
        dates = _parse_formatted(texts, date_format) - offsets
    has_times = (dates != dates.dt.normalize()).any()
    return dates if times is None or has_times else dates + _parse_times(times)


def _infer_numeric_format(texts: pd.Series, column_name: str) -> str:
    """Return the format of dates that are numbers. Reject numbers that could be a counter."""
    first_text = texts.iloc[0]
    for pattern, date_format in NUMERIC_FORMATS.items():
        if re.fullmatch(pattern, first_text):
            return date_format
    numbers = _to_numbers(texts, np.inf)
    is_years = numbers.between(1800, pd.Timestamp.now().year + 1).all() and first_text.isdigit()
    if is_years and normalize_name(column_name) in ("date", "year"):
        return "%Y"
    if re.fullmatch(UNIX_TIME_PATTERN, first_text) and numbers.max() > MAX_TIME_OF_DAY:
        return "unix"
    setting = "to excel for a spreadsheet's serial dates"
    if not numbers.between(10_000, 80_000).any():
        setting = "to unix or to a strptime format such as %y%m%d"
    problem = f"which is a number. Set env.kwargs.date_format {setting}"
    problem += f"; for a row counter, set {UNDATED_SETTING}"
    if "E" in first_text.upper():
        problem = "which a spreadsheet has rounded. Use the original file"
    raise InputError(f"line {texts.index[0]} has the date {first_text[:60]}, {problem}.")


def _to_numbers(texts: pd.Series, limit: float) -> pd.Series:
    """Return floats, with NaN for each text that is not a number within +/- `limit`."""
    numbers = pd.to_numeric(texts.astype(object), errors="coerce")
    if numbers.isna().any():
        numbers = pd.to_numeric(texts.str.replace(",", ".").astype(object), errors="coerce")
    numbers = numbers.astype(float)
    return numbers.where(numbers.abs() < limit)


def _parse_unix_times(texts: pd.Series) -> pd.Series:
    timestamps = _to_numbers(texts, 1e20)
    # The unit (s, ms, us or ns) is inferred per row, because one file may mix units.
    ticks_per_second = 1000.0 ** np.digitize(timestamps.abs(), [1e11, 1e14, 1e17])
    microseconds = (timestamps * (1e6 / ticks_per_second)).round()
    return pd.to_datetime(microseconds.where(microseconds.abs() < 9e15), unit="us", utc=True)


def _format_times(times: pd.Series) -> pd.Series:
    """Remove a date from `times`, and insert colons into Stooq's 093000, 93000, 0930 or 9."""
    texts = _to_text(times).fillna("")
    if re.match(date_prefix := r"^\d+[-./]\d+[-./]\d+([ T]|$)", texts.iloc[0]):
        return texts.str.replace(date_prefix, "", regex=True)
    if not texts.iloc[0].isdigit():
        return texts
    width = next((x for x in (2, 4) if texts.str.len().max() <= x), 6)
    digits = texts.str.zfill(width) + "0" * (6 - width)
    return digits.str.replace(r"(..)(..)(..)", r"\1:\2:\3", regex=True)


def _parse_times(times: pd.Series) -> pd.Series:
    """Return the time since midnight, with NaT for each invalid one of `times`."""
    if times.dtype.kind == "m":
        return times
    codes, distinct = pd.factorize(_format_times(times))
    texts = "1970-01-01 " + pd.Series(distinct)
    dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
    return (
        (dates.dt.as_unit("us") - pd.Timestamp("1970-01-01", tz="UTC"))
        .iloc[codes]
        .set_axis(times.index)
    )


def _split_zones(texts: pd.Series) -> tuple[pd.Series, pd.Series | pd.Timedelta]:
    """Return `texts` without time zone abbreviations, and their offsets from UTC.

    If an abbreviation is not in ZONE_OFFSETS, the offset is zero, so that all times stay local.
    """
    if re.search(prefix := r"(?:GMT|UTC)(?=[-+]\d)", texts.iloc[0]):  # dateutil inverts its sign
        texts = texts.str.replace(prefix, "", regex=True)
    if not re.search(ZONE_PATTERN, texts.iloc[0]):
        return texts, NO_OFFSET
    hours = texts.str.extract(ZONE_PATTERN)[0].map(ZONE_OFFSETS).astype(float)
    offsets = NO_OFFSET if hours.isna().any() else (hours * 3600).astype(int).astype("m8[s]")
    return texts.str.replace(ZONE_PATTERN, "", regex=True), offsets


def _parse_formatted(texts: pd.Series, date_format: str) -> pd.Series:
    setting = f"env.kwargs.date_format={date_format}"
    if not re.search("%[YyG]", date_format):
        raise InputError(f"{setting} has no year. Use %Y or %y, or set it to unix or excel.")
    is_compact = re.fullmatch("(%[YymdHMS])+", date_format)
    width = len(date_format) + 2 * date_format.count("%Y")
    if is_compact and date_format[1] != "Y":  # a spreadsheet removes a leading zero
        texts = texts.mask(texts.str.len() == width - 1, "0" + texts)
    try:
        dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"{setting} is not a valid strptime format: {error}.") from error
    if is_compact:  # strptime also accepts fields with one digit
        dates = dates.where(texts.str.len() == width)
    return _fix_century(dates) if "%y" in date_format else dates


def _fix_century(dates: pd.Series) -> pd.Series:
    """Move dates with a two-digit year from the future to the previous century."""
    is_future = dates.dt.year > pd.Timestamp.now().year + 1
    return dates.mask(is_future, dates[is_future] - pd.DateOffset(years=100))


def _parse_inferred(texts: pd.Series, day_first: bool | None) -> pd.Series:
    """Parse with the format of the first text, and the texts that do not match it one by one."""
    if re.match(time_first := r"^(\d+:[\d:.]+(?: [AP]M)?),? (.*\d.*)", texts.iloc[0]):
        texts = texts.str.replace(time_first, r"\2 \1", regex=True)
    first_text = texts.iloc[0]
    field_count = _count_date_fields(first_text)
    has_full_year = re.search(r"\d{4}", re.sub(TIME_PATTERN, "", first_text))
    if field_count < (2 if has_full_year else 3):
        remedy = f"{FORMAT_REMEDY}, such as %b-%y for Jan-05 as January 2005"
        if not field_count and re.search(TIME_PATTERN, first_text):
            remedy = f"Add a Date column, or set {UNDATED_SETTING}"
        problem = f"which does not state a year, a month and a day. {remedy}"
        raise InputError(f"line {texts.index[0]} has the date {first_text[:60]}, {problem}.")

    is_day_month = bool(re.match(DAY_MONTH_PATTERN, first_text))
    if is_day_month:
        day_first = _infer_day_first(texts, day_first)
    pattern = guess_datetime_format(first_text, is_day_month and bool(day_first)) or "ISO8601"
    pattern = "ISO8601" if re.match("%Y.?%d", pattern) else pattern  # from a month above 12
    dates = pd.to_datetime(texts, format=pattern, errors="coerce", utc=True).dt.as_unit("us")
    if (failed := texts[dates.isna()]).size:
        dates[failed.index] = _parse_individually(failed, field_count, day_first)
    if has_full_year or dates.isna().any():
        return dates
    _check_two_digit_years(texts, dates := _fix_century(dates))
    return dates


def _count_date_fields(text: str) -> int:
    """Return how many of the year, the month and the day `text` states."""
    text = re.sub(TIME_PATTERN, "", text)
    return (
        3 if re.search(r"\d{8}", text) else min(3, len(re.findall(rf"{MONTH_PATTERN}|\d+", text)))
    )


def _parse_individually(texts: pd.Series, field_count: int, day_first: bool | None) -> pd.Series:
    """Parse each text in its own format. One with under `field_count` fields gives NaT."""
    dates = pd.Series(pd.NaT, texts.index, "M8[us, UTC]")
    # dateutil fills in missing fields, and swaps the day and the month if only that is valid.
    shapes = texts.str.replace(r"\d", "0", regex=True)
    texts = texts[shapes.map({x: _count_date_fields(x) >= field_count for x in shapes.unique()})]
    is_day_month = texts.str.match(DAY_MONTH_PATTERN).astype(bool)
    day_first = _infer_day_first(texts[is_day_month], day_first)
    for rows, is_day_first in (texts[is_day_month], day_first), (texts[~is_day_month], False):
        parsed = pd.to_datetime(
            rows, format="mixed", dayfirst=is_day_first, errors="coerce", utc=True
        )
        dates[rows.index] = parsed.dt.as_unit("us")
    return dates


def _infer_day_first(texts: pd.Series, day_first: bool | None) -> bool:
    """Return `day_first`, inferred if it is None. Reject an ambiguous or inconsistent order."""
    days = texts.str[:24].str.replace(r" \d+:.*", "", regex=True).drop_duplicates()
    fields = days.str.extract(DAY_MONTH_PATTERN).dropna().map(int)
    if day_first is None:
        if not (fields > 12).any(axis=None):
            remedy = "Set env.kwargs.day_first to true or false"
            _reject_first(
                fields[0] != fields[1], texts, f"which could be day- or month-first. {remedy}"
            )
        day_first = bool((fields[0] > 12).sum() >= max(1, (fields[1] > 12).sum()))
    order, remedy = (
        "day" if day_first else "month",
        "Use one format, and check env.kwargs.day_first",
    )
    _reject_first(fields[int(day_first)] > 12, texts, f"which cannot be {order}-first. {remedy}")
    return day_first


def _check_two_digit_years(texts: pd.Series, dates: pd.Series) -> None:
    """Reject `dates` if their two-digit year may have been taken for the day."""
    steps = np.sign(dates.diff().dt.total_seconds())
    is_unsorted = steps == (-1 if steps.sum() >= 0 else 1)
    problem = f"which has a two-digit year and is out of order. {FORMAT_REMEDY} such as %y-%m-%d"
    _reject_first(is_unsorted, texts, problem)
    # Intraday bars of one month, written as YY-MM-DD, are sorted if read as DD-MM-YY too.
    days = dates.drop_duplicates().dt.normalize()
    if not days.is_unique and days.dt.day.nunique() < days.dt.year.nunique():
        problem = f"whose year could be its first field. {FORMAT_REMEDY} such as %y-%m-%d"
        _reject_first(dates.notna(), texts, problem)
