"""Formats Markdown tables and the scores in them."""

import statistics
from collections.abc import Iterable, Sequence


def format_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], num_label_columns: int = 1
) -> str:
    """Return a table whose columns after the first `num_label_columns` are right-aligned."""
    alignment = ["---"] * num_label_columns + ["--:"] * (len(header) - num_label_columns)
    return "\n".join(map(format_row, (header, alignment, *rows)))


def print_header(*names: str) -> None:
    """Start a table, to which `print_row` appends rows as they are measured."""
    print(f"\n{format_table(names, [], len(names))}", flush=True)


def print_row(*cells: object) -> None:
    print(format_row(cells), flush=True)


def choose_decimals(scores: Iterable[float]) -> int:
    """Return the number of decimals that suits the largest magnitude in `scores`."""
    magnitude = max(map(abs, scores))
    return 0 if magnitude >= 1000 else 1 if magnitude >= 2 else 2


def format_mean_and_range(scores: Sequence[float]) -> str:
    """Return "mean (min to max)"."""
    decimals = choose_decimals(scores)
    mean, low, high = (f"{reduce(scores):.{decimals}f}" for reduce in (statistics.mean, min, max))
    return f"{mean} ({low} to {high})"
