"""Parses the text layout of a gridworld, as typed in an editor or saved by a spreadsheet."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlzoo.core import Array
from rlzoo.errors import InputError

CELL_LEGEND = ". floor, # wall, S start, G goal, H hole, C cliff"
MAX_CELLS = 4_000_000
MAX_CHARACTERS = 8 * MAX_CELLS  # a cell may have quotes, a delimiter and spaces
FLOOR_REMEDY = "Floor is '.', not a space or an empty cell."


def read_layout(path: Path) -> str:
    """Return the text of the layout file `path`."""
    try:
        with path.expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check env.kwargs.path.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has more than {MAX_CHARACTERS:,} characters. Use a smaller grid.")
    return re.sub(r"\Asep=.\n", "", text)  # the line that tells Excel the delimiter


def parse_layout(layout: str | Sequence[str]) -> Array:
    """Return the character of each cell, shape [num_rows, num_columns]."""
    lines = re.split(r"[\r\n]| ?/ ?", layout) if isinstance(layout, str) else list(map(str, layout))
    if len(lines) == 1 and re.search(r'[^\s,;"]{2}[\s,;]+[^\s,;]', lines[0]):
        raise InputError("The rows of the grid must be separated by / or a newline.")
    lines = [line.replace('"', "") for line in lines if re.search(r'[^\s,;"]', line)]
    rows = [re.sub(r"[\s,;]", "", line).upper() for line in lines]
    if sum(map(len, rows)) > MAX_CELLS:
        raise InputError(f"The grid has more than {MAX_CELLS:,} cells. Use a smaller one.")
    for number, row in enumerate(rows, 1):
        if invalid := re.search(r"[^.#SGHC]", row):
            remedy = f"Valid cells: {CELL_LEGEND}. To read a file, set env.kwargs.path."
            raise InputError(f"Row {number} of the grid has {invalid[0]!r}. {remedy}")
        if len(row) != len(rows[0]):
            lengths = f"{len(row)} cells, but row 1 has {len(rows[0])}"
            raise InputError(f"Row {number} of the grid has {lengths}. {FLOOR_REMEDY}")
    if (index := _find_blank_cell(lines)) is not None:
        raise InputError(f"Row {index + 1} of the grid has a blank cell. {FLOOR_REMEDY}")
    if not any("S" in row for row in rows):
        raise InputError("The grid has no start cell. Mark one with S.")
    return np.array([list(row) for row in rows])


def _find_blank_cell(lines: list[str]) -> int | None:
    """Return the index of a line in which whitespace or a delimiter may stand for a cell."""
    text = "\n".join(lines)
    if delimiter := next((x for x in ("[,;]", "\t") if re.search(rf"\S *{x}", text)), None):
        # The margin is the number of empty columns before the grid, which all rows must share.
        margins = []
        for index, line in enumerate(lines):
            pattern = "".join("x" if cell.strip() else " " for cell in re.split(delimiter, line))
            margins.append(pattern.index("x"))
            if " " in pattern.strip() or margins[-1] != margins[0]:
                return index
        return None
    patterns = [re.sub(r"\s", " ", re.sub(r"\S", "x", line)) for line in lines]
    is_rectangle = len(set(map(len, patterns))) == 1
    for index, pattern in enumerate(patterns):
        has_both_spacings = "xx" in pattern and " " in pattern.strip()
        if has_both_spacings or (is_rectangle and pattern != patterns[0]):
            return index
    return None
