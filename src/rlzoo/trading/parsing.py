"""Parses the numbers of a price table. Each Series is indexed by line number."""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd

from rlzoo.errors import InputError

STRIP_SYMBOLS = str.maketrans("", "", " \t$€£¥%'\u00a0\u202f")
SUFFIX_MULTIPLIERS = {"": 1.0, "K": 1e3, "M": 1e6, "B": 1e9}
MAX_SAMPLED_ROWS = 5000
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal separator
# An unsigned number with optional Western or Indian digit grouping, by decimal separator.
NUMBER_PATTERNS = {
    decimal: rf"(?:[1-9]\d{{0,2}}(?:[{sep}]\d{{2}})*(?:[{sep}]\d{{3}})+|\d*)(?:[{decimal}]\d*)?"
    for decimal, sep in THOUSANDS_SEPARATORS.items()
}
MISSING_VALUES = ["", ".", "-", "--", "#N/A", "#N/A N/A", "#NA", "<NA>", "N/A", "n/a", "NaN", "nan"]
MISSING_VALUES += ["-NaN", "None", "NULL", "null", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"]


def mask_missing_values(cells: pd.Series) -> pd.Series:
    """Return `cells` with NaN for each of MISSING_VALUES. NA is kept, because it is a ticker."""
    return cells.mask(cells.isin(MISSING_VALUES)) if cells.dtype.kind == "O" else cells


def infer_decimal_separator(
    cells: pd.DataFrame, default: str, known: str | None = None
) -> str | None:
    """Return "." or ",", whichever parses more of `cells`, or None if they have neither.

    If both parse all of them, as with 1,234, the result is `known`, the separator of the prices, or
    else `default`, the one that the delimiter suggests.
    """
    sample = cells.iloc[:: len(cells) // MAX_SAMPLED_ROWS + 1].to_numpy().ravel()
    sample = [cell for cell in sample if isinstance(cell, str) and cell not in MISSING_VALUES]
    texts = [re.sub(r"[^\d.,]", "", cell) for cell in sample]
    dot_count = sum(bool(re.fullmatch(NUMBER_PATTERNS["."], text)) for text in texts)
    comma_count = sum(bool(re.fullmatch(NUMBER_PATTERNS[","], text)) for text in texts)
    if dot_count != comma_count:
        return "." if dot_count > comma_count else ","
    if known is not None:
        return known
    separators = {".", ","} & set("".join(texts))
    if len(separators) == 1 and any(map(str.isdigit, texts)):  # 998 and 1,001: digit grouping
        return "." if "," in separators else ","
    return "." if "." in separators else default if separators else None


def parse_numbers(cells: pd.Series, decimal: str) -> pd.Series:
    """Return `cells` as floats, given the separator `decimal`. A missing value is NaN."""
    if cells.dtype.kind in "biuf" or (decimal == "." and cells.dtype.kind == "O"):
        with contextlib.suppress(ValueError, TypeError):
            return cells.astype(float)
        with contextlib.suppress(ValueError, TypeError):
            return mask_missing_values(cells).astype(float)
    pattern = re.compile(rf"([-+]?(?=[.,]?\d){NUMBER_PATTERNS[decimal]}(?:E[-+]?\d+)?)([KMB]?)")
    to_float_syntax = str.maketrans(decimal, ".", THOUSANDS_SEPARATORS[decimal])
    missing_values = {"NA", *(x.translate(STRIP_SYMBOLS).upper() for x in MISSING_VALUES)}

    def parse_cell(line: Any, cell: Any) -> float:
        if not isinstance(cell, str):
            with contextlib.suppress(ValueError, TypeError):
                return np.nan if pd.isna(cell) else float(cell)
        elif (text := cell.translate(STRIP_SYMBOLS).upper()) in missing_values:
            return np.nan
        elif match := pattern.fullmatch(text):
            return float(match[1].translate(to_float_syntax)) * SUFFIX_MULTIPLIERS[match[2]]
        remedy = f"Write a number with the decimal separator '{decimal}'"
        if "\ufffd" in str(cell):
            remedy = "Export the file as CSV UTF-8"
        raise InputError(f"line {line} has {str(cell)[:60]!r} for its {cells.name}. {remedy}.")

    return pd.Series(list(map(parse_cell, cells.index, cells.tolist())), cells.index, float)
