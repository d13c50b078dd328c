"""Writes metrics.csv: one row per logged step and one column per metric."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from rlzoo.errors import InputError
from rlzoo.files import write_bytes_atomically
from rlzoo.loggers.base import Logger


class CsvLogger(Logger):
    """Flushes each row immediately. A metric that is missing at a step has an empty cell."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / "metrics.csv"
        self._columns = ["step"]

    def start(self, step: int) -> None:
        self._rewrite_file(*self.read_rows_before(step))

    def read_rows_before(self, step: int) -> tuple[list[str], list[dict[str, str]]]:
        """Return the columns, and the rows before `step`. Raise InputError if they are corrupt."""
        if not step or not self._path.exists():
            return ["step"], []
        try:
            text = self._path.read_text(encoding="utf-8-sig")
            reader = csv.DictReader(io.StringIO(text), strict=True)
            rows = list(reader)
            if rows and not text.endswith("\n") and None in rows[-1].values():
                rows.pop()  # a killed process left a partial line
            columns = list(reader.fieldnames or ["step"])
            if "step" not in columns:
                raise ValueError("it has no valid step column")
            if any(None in row or None in row.values() for row in rows):
                raise ValueError(f"a row does not have {len(columns)} cells")
            rows = [row for row in rows if int(row["step"]) < step]
            return ["step", *(name for name in columns if name != "step")], rows
        except (OSError, ValueError, csv.Error) as error:
            message = f"{self._path} is corrupt ({error!s:.100}). Restore the file, or delete it."
            raise InputError(message) from error

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if not metrics.keys() <= set(self._columns):
            with self._path.open(newline="", encoding="utf-8") as file:
                rows = list(csv.DictReader(file))
            self._rewrite_file(["step", *sorted({*self._columns[1:], *metrics})], rows)
        with self._path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow({"step": step, **metrics})

    def _rewrite_file(self, columns: list[str], rows: list[dict[str, str]]) -> None:
        buffer = io.StringIO()
        writer = csv.DictWriter(buffer, columns)
        writer.writeheader()
        writer.writerows(rows)
        write_bytes_atomically(self._path, buffer.getvalue().encode())
        self._columns = columns
