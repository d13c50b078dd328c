"""One array of an observation, and the checks that make reading it lossless."""

import math
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

IntegerRanges = tuple[tuple[int, int], ...]  # (start, count) for each element of an array


class ObsPart(Struct, frozen=True):
    """One array of an observation, located by the keys `path` in nested Dicts and Tuples."""

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    categories: IntegerRanges = ()  # for a Discrete or MultiDiscrete, which networks one-hot encode
    image: bool = False
    dtype: Literal["uint8", "float32"] = "float32"  # when packed
    scale: float = 1.0  # the divisor that normalizes an image
    levels: IntegerRanges = ()  # for any enumerable integer array, which tables index by

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def read_value(self, obs: Any, dtype: str) -> Any:
        """Return this part of `obs` as an array of `dtype`, or as an int if it is a valid one.

        Raise ValueError for a wrong shape, an invalid category, or a pixel that is not a uint8.
        """
        try:
            for key in self.path:
                obs = obs[key]
            if type(obs) is int and self.categories and not self.shape:  # much faster than NumPy
                start, count = self.categories[0]
                if start <= obs < start + count:
                    return obs
            is_integer = self.categories or self.dtype == "uint8"
            array = np.asarray(obs, None if is_integer else dtype)
        except (LookupError, TypeError) as error:
            raise ValueError(f"the observation does not match its space: {error!r}") from error
        if array.shape != self.shape and (array.size or self.size):
            raise ValueError(f"{self._name} has shape {array.shape}, not {self.shape}")
        if is_integer and array.dtype != self.dtype == "uint8":
            self._check_pixels(array)
        for index, (start, count) in enumerate(self.categories):
            if not start <= (value := float(array.item(index))) < start + count or value % 1:
                raise build_range_error(value, start, count)
        return array.astype(dtype, copy=False) if is_integer else array

    @property
    def _name(self) -> str:
        return "the observation" + "".join(f"[{key!r}]" for key in self.path)

    def _check_pixels(self, array: NDArray[Any]) -> None:
        values = array.astype(np.float64)
        if (is_lossy := values != values.clip(0, 255).round()).any():
            raise ValueError(
                f"{self._name} has dtype {array.dtype} and the value {values[is_lossy][0]:g}, but "
                f"its space is a uint8 Box of shape {self.shape}, which needs integers in 0..255"
            )


def build_range_error(value: float, start: int, count: int) -> ValueError:
    kind = "an integer " if value % 1 else ""
    return ValueError(f"the observation {value:g} is not {kind}in {start}..{start + count - 1}")
