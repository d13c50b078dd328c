"""Converts pandas objects to and from arrays, without importing pandas for an env that has none."""

import sys
from typing import Any

import numpy as np


def is_pandas_data(value: Any) -> bool:
    """Return whether `value` is a DataFrame, a Series, an Index or a Timestamp."""
    pd = sys.modules.get("pandas")
    return pd is not None and (
        type(value) in (pd.DataFrame, pd.Series) or isinstance(value, pd.Index | pd.Timestamp)
    )


def split_pandas_data(value: Any) -> dict[str, Any]:
    """Return the parts of `value`, as plain data and smaller pandas objects.

    Raise TypeError if they would not determine it.
    """
    pd = sys.modules["pandas"]
    if isinstance(value, pd.Timestamp):
        return {"times": pd.DatetimeIndex([value])}
    if isinstance(value, pd.DataFrame):
        columns = [_split_array(column) for _, column in value.items()]
        return {"columns": columns, "names": value.columns, "index": value.index}
    if isinstance(value, pd.MultiIndex):
        return {"levels": [value.get_level_values(level) for level in range(value.nlevels)]}
    index = {"index": value.index} if isinstance(value, pd.Series) else {}
    frequency = {"freq": value.freqstr} if getattr(value, "freq", None) is not None else {}
    return {"array": _split_array(value), "name": value.name, **index, **frequency}


def join_pandas_data(parts: dict[str, Any]) -> Any:
    """Invert `split_pandas_data`."""
    import pandas as pd

    if "times" in parts:
        return parts["times"][0]
    if "columns" in parts:
        columns = dict(enumerate(map(_join_array, parts["columns"])))
        frame = pd.DataFrame(columns, index=range(len(parts["index"])))
        return frame.set_axis(parts["names"], axis=1).set_axis(parts["index"])
    if "levels" in parts:
        return pd.MultiIndex.from_arrays(parts["levels"])
    series = _join_array(parts["array"]).rename(parts["name"])
    if "index" in parts:
        return series.set_axis(parts["index"])
    index = pd.Index(series, dtype=series.dtype)
    return type(index)(index, freq=parts["freq"]) if "freq" in parts else index


def _split_array(array: Any) -> tuple[Any, str]:
    if array.dtype.name == "category":
        raise TypeError("the name of a categorical dtype omits its categories")
    # A time zone is in the name of the dtype, so its values are stored in UTC.
    dtype = array.dtype.base if getattr(array.dtype, "tz", None) else array.dtype
    return array.to_numpy(dtype if isinstance(dtype, np.dtype) else object).copy(), str(array.dtype)


def _join_array(parts: tuple[Any, str]) -> Any:
    values, dtype = parts
    series = sys.modules["pandas"].Series(values, dtype=values.dtype)
    is_utc = values.dtype.kind == "M" and "," in dtype
    return (series.dt.tz_localize("UTC") if is_utc else series).astype(dtype)
