"""The env kwargs that determine how `data` is converted to bars."""

from typing import Literal

import msgspec

COLUMN_ROLES = ("date", "time", "open", "high", "low", "close", "adjclose", "volume", "ticker")


class LoadOptions(msgspec.Struct, frozen=True):
    """docs/trading.md describes each field. In `columns`, None means that a role has no column."""

    features: tuple[str, ...] = ()
    ticker: str | int | None = None
    columns: dict[str, str | int | None] = {}
    date_format: str | None = None
    day_first: bool | None = None
    duplicates: Literal["refuse", "first", "last"] = "refuse"
    bad_prices: Literal["refuse", "drop"] = "refuse"
    jumps: Literal["refuse", "keep"] = "refuse"
