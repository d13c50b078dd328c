"""Reads the cells of a CSV price file, which may be gzipped, as text."""

import csv
import gzip
import itertools
import operator
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlzoo.errors import InputError
from rlzoo.trading.columns import find_columns
from rlzoo.trading.header import MAX_HEADER_LINES, Header, detect_header, has_enclosed_row
from rlzoo.trading.options import LoadOptions

MAX_ROWS = 5_000_000
MAX_FILE_BYTES = 10**9  # after decompression
MAX_LINE_BYTES = 10**6
# A number, or numbers with a delimiter that is not the header's.
DATA_PATTERN = re.compile(r"^[-$€£¥ ]*\d[-\d., ]*$|\d[;\t|,]\d")


def read_csv_file(path: Path, options: LoadOptions) -> tuple[pd.DataFrame, Header, dict[str, int]]:
    """Return the cells indexed by line number, the header, and the result of `find_columns`.

    The table has one column per key of `find_columns`. An empty cell is NaN.
    """
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if path.stat() and not path.is_file():
            raise InputError("it is not a regular file. Set env.kwargs.data to a CSV file.")
        with open_file(path, "rb") as file:
            _check_size(file)
        with open_file(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            lines = list(itertools.islice(file, MAX_HEADER_LINES))
            header = detect_header(lines, options)
            indices = find_columns(header.names, header.tickers, options)
            data_lines = itertools.chain(lines[header.line_count :], file)
            return _read_rows(data_lines, header, indices), header, indices
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"it is not a valid gzip file ({error}). Copy it again.") from error
    except OSError as error:
        reason = error.strerror or str(error)
        raise InputError(f"{reason}. Check env.kwargs.data, or a backtest's --data.") from error


def check_row_count(row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise InputError(f"it has over {MAX_ROWS:,} rows. Use fewer or longer bars.")


def _check_size(file: Any) -> None:
    """Reject a binary `file` as soon as it exceeds a limit, without holding it in memory."""
    byte_count = line_count = 0
    while chunk := file.read(MAX_LINE_BYTES):
        byte_count += len(chunk)
        if byte_count > MAX_FILE_BYTES:
            limit = f"{MAX_FILE_BYTES / 10**9:g} GB"
            raise InputError(f"its text is over the limit of {limit}. Use fewer or longer bars.")
        line_count += (chunk_lines := chunk.count(b"\n") or chunk.count(b"\r"))
        if not chunk_lines and len(chunk) == MAX_LINE_BYTES:
            problem = f"line {line_count + 1} is over the limit of {MAX_LINE_BYTES:,} bytes"
            raise InputError(f"{problem}. Export the prices as CSV, with one bar per line.")
        check_row_count(line_count - 1)


def _read_rows(lines: Iterable[str], header: Header, indices: dict[str, int]) -> pd.DataFrame:
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True)
    # With the extra index, `itemgetter` returns a tuple even for a single column.
    select_cells, width = operator.itemgetter(*indices.values(), 0), len(header.names)
    cells: list[str] = []
    previous_row: list[str] = []
    line_numbers, end_line = [], header.line_count
    try:
        for row in reader:
            line, end_line = end_line + 1, header.line_count + reader.line_num
            if end_line > line and has_enclosed_row(row, header.delimiter, width):
                raise _build_quote_error(line)
            if len(row) == width:
                cells += select_cells(row)
            elif _check_ragged_row(row, previous_row, header, line):
                cells += select_cells(row + [""] * width)
            else:
                continue
            line_numbers.append(line)
            previous_row = row
    except csv.Error:  # a quoted cell exceeds `csv.field_size_limit()`
        raise _build_quote_error(end_line + 1) from None
    values = np.array(cells, object).reshape(-1, len(indices) + 1)[:, :-1]
    values[~values.astype(bool)] = np.nan
    return pd.DataFrame(values, np.array(line_numbers, int), list(indices), object)


def _check_ragged_row(row: list[str], previous_row: list[str], header: Header, line: int) -> bool:
    """Reject `row` if its cells may be in the wrong columns. Return False for a note or a blank."""
    if len(row) > len(header.names):
        # An extra delimiter inside a row moves its last value, but a trailing one does not.
        is_longer = 0 < len(previous_row) < len(row)
        limit = _count_used_cells(previous_row) if is_longer else len(header.names)
        if _count_used_cells(row) > limit:
            raise InputError(f"line {line} has more cells than the header. Fix that line.")
    elif len(row) < _count_used_cells(header.names):
        if any(map(DATA_PATTERN.search, row[1:])) or re.search(r"\d[;\t|,]\d", "".join(row[:1])):
            raise InputError(f"line {line} has fewer cells than the header. Fix that line.")
        return "".join(row)[:1].isdigit()
    return True


def _count_used_cells(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty cells."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


def _build_quote_error(line: int) -> InputError:
    problem = f'line {line} has an unmatched quote ("), which encloses the rows after it'
    return InputError(f"{problem}. Remove that quote.")
