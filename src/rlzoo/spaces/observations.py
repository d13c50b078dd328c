"""Packs an observation into the single array that buffers and networks use."""

import contextlib
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rlzoo.spaces.obs_part import IntegerRanges, ObsPart, build_range_error

MAX_RAW_MAGNITUDE = 100.0  # of a feature that a network can learn from without standardization
MASK_KEY = "action_mask"  # in `info`, or in a Dict observation


class ObsScaling(Struct, frozen=True):
    """Packing maps each non-image element x to (x - offset) * scale, in float64.

    Both tuples are empty if that changes nothing.
    """

    offsets: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()
    float64_parts: tuple[int, ...] = ()  # the indices of the parts that float32 would round


class Observations(Struct, frozen=True, dict=True):
    """An observation space, and its packed layout.

    A single array keeps its shape, as float32 unless it is a uint8 image. Anything else is
    concatenated into one row: the non-image parts and the action mask as float32, then the images.
    A row with images is stored as bytes, so that pixels stay uint8. Because the mask is part of the
    observation, buffers need no code for it.
    """

    parts: tuple[ObsPart, ...]
    mask_size: int = 0
    scaling: ObsScaling | None = None  # if set, agents also standardize the features that are large

    def __str__(self) -> str:
        if self.image_parts:
            return "image"
        if self.num_states is not None:
            return "discrete"
        return "partly discrete" if any(part.categories for part in self.parts) else "continuous"

    @functools.cached_property
    def image_parts(self) -> list[ObsPart]:
        return [part for part in self.parts if part.image]

    @functools.cached_property
    def vector_parts(self) -> list[ObsPart]:
        """The parts that are not images and have elements."""
        return [part for part in self.parts if part.size and not part.image]

    @functools.cached_property
    def offsets_and_scales(self) -> NDArray[np.float64] | None:
        """The content of `scaling`, shape [2, num_floats - mask_size], or None if it is empty."""
        scaling = self.scaling
        return np.array([scaling.offsets, scaling.scales]) if scaling and scaling.offsets else None

    @functools.cached_property
    def mask_parts(self) -> list[ObsPart]:
        """The parts under the key MASK_KEY, if masks apply and these have one flag per choice."""
        parts = [part for part in self.parts if MASK_KEY in part.path]
        return parts if 0 < self.mask_size == sum(part.size for part in parts) else []

    def merge_masks(self, obs: Any, mask: Any) -> Any:
        """Return a mask of the actions that both `obs` and `mask` allow. None allows all."""
        if not self.mask_parts:
            return mask
        values = [part.read_value(obs, "float64") for part in self.mask_parts]
        flags = np.concatenate(values, axis=None) != 0
        return flags if mask is None else flags & flatten_action_mask(mask, self.mask_size)

    @functools.cached_property
    def is_concatenated(self) -> bool:
        """Whether a packed observation is a concatenated row."""
        return bool(self.parts[0].path or self.mask_size)

    @functools.cached_property
    def is_plain_array(self) -> bool:
        """Whether an array of the right shape needs no packing and no further validation."""
        is_shifted = self.offsets_and_scales is not None
        return not (self.is_concatenated or self.parts[0].categories or is_shifted)

    @functools.cached_property
    def plain_range(self) -> range:
        """The Python ints that are observations which need no packing."""
        if self.shape or self.is_plain_array or self.offsets_and_scales is not None:
            return range(0)
        start, count = self.parts[0].categories[0]
        return range(start, start + count)

    @functools.cached_property
    def num_floats(self) -> int:
        """The number of elements in the non-image parts and the action mask."""
        return sum(part.size for part in self.vector_parts) + self.mask_size

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one packed observation."""
        if not self.is_concatenated:
            return self.parts[0].shape
        image_bytes = sum(part.nbytes for part in self.image_parts)
        return (4 * self.num_floats + image_bytes if image_bytes else self.num_floats,)

    @functools.cached_property
    def dtype(self) -> str:
        """The dtype of a packed observation."""
        return "uint8" if self.image_parts and self.is_concatenated else self.parts[0].dtype

    @functools.cached_property
    def num_states(self) -> int | None:
        """The number of distinct observations, or None if they are not enumerable."""
        is_enumerable = all(part.levels or not part.size for part in self.parts)
        return math.prod(count for _, count in self.levels) if is_enumerable else None

    @functools.cached_property
    def levels(self) -> IntegerRanges:
        """The `levels` of all parts, concatenated."""
        return tuple(level for part in self.parts for level in part.levels)

    def get_state_index(self, obs: Any) -> int:
        """Return the state index of an enumerable observation."""
        values: list[float] = []
        for part in self.parts:
            value = part.read_value(obs, "float64")
            values += [value] if type(value) is int else value.ravel().tolist()
        return compute_state_index(self.levels, *values)

    def get_obs_at(self, state: int) -> Any:
        """Return the observation with index `state`. A Tuple is a dict with integer keys."""
        root: dict[Any, Any] = {}
        for part in reversed(self.parts):
            values = []
            for start, count in reversed(part.levels):
                state, offset = divmod(state, count)
                values.append(start + offset)
            *parent_keys, leaf_key = (None, *part.path)
            parent = functools.reduce(lambda node, key: node.setdefault(key, {}), parent_keys, root)
            parent[leaf_key] = np.reshape(values[::-1], part.shape)
        return root[None]

    def flatten_obs(self, obs: Any) -> NDArray[Any]:
        """Flatten a continuous `obs` to a new float64 array. Raise ValueError if not finite."""
        arrays = [part.read_value(obs, "float64") for part in self.parts]
        row = arrays[0].flatten() if len(arrays) == 1 else np.concatenate(arrays, axis=None)
        if not math.isfinite(row @ row):
            raise ValueError("the observation is NaN or infinite")
        return row

    def pack(self, obs: Any, mask: Any = None, dtype: str | None = None) -> NDArray[Any]:
        """Return an array of shape `self.shape`. Raise ValueError if `obs` or `mask` is invalid.

        Args:
            mask: the action mask. None allows all actions.
            dtype: `self.dtype` by default. It can be "float64" if the space has no images.
        """
        dtype, scaling = dtype or self.dtype, self.offsets_and_scales
        if not self.is_concatenated and scaling is None:
            return np.asarray(self.parts[0].read_value(obs, dtype), dtype)
        packed_dtype = "float32" if self.image_parts else dtype
        float_dtype = packed_dtype if scaling is None else "float64"
        row, end = np.empty(self.num_floats, float_dtype), 0
        for part in self.vector_parts:
            if type(value := part.read_value(obs, float_dtype)) is int:
                row[end], end = value, end + 1
            else:
                row[end : (end := end + value.size)] = value.ravel()
        if self.mask_size:
            mask = self.merge_masks(obs, mask)
            row[end:] = 1 if mask is None else flatten_action_mask(mask, self.mask_size)
        if scaling is not None:
            row[:end] = (row[:end] - scaling[0]) * scaling[1]
            row = row.astype(packed_dtype)
        if not self.image_parts:
            return row if self.is_concatenated else row.reshape(self.shape)
        arrays = [row, *(part.read_value(obs, part.dtype).ravel() for part in self.image_parts)]
        return np.concatenate([array.view(np.uint8) for array in arrays])

    def pack_batch(self, observations: Iterable[Any], masks: Any = None) -> NDArray[Any]:
        """Pack B observations and their masks into a new array of shape [B, *self.shape]."""
        if self.is_plain_array:
            with contextlib.suppress(ValueError, TypeError):  # `pack` gives a better message
                dtype = None if self.dtype == "uint8" else self.dtype  # `pack` checks other pixels
                batch = np.array(observations, dtype, order="C")
                if batch.ndim and batch.shape[1:] == self.shape and batch.dtype == self.dtype:
                    return batch
        if masks is None:
            rows = [self.pack(obs) for obs in observations]
        else:
            rows = [self.pack(obs, mask) for obs, mask in zip(observations, masks, strict=True)]
        return np.array(rows, self.dtype).reshape(len(rows), *self.shape)

    def is_finite(self, packed: NDArray[Any]) -> bool:
        """Return whether packed observations, with any leading axes, are finite in float32."""
        if self.dtype == "float32":
            return bool(np.isfinite(packed.astype(np.float32, copy=False)).all())
        spans, end = (
            [slice(0, 4 * self.num_floats)],
            4 * self.num_floats,
        )  # the bytes that hold floats
        for part in self.image_parts:
            span = slice(end, end := end + part.nbytes)
            spans += [span] if part.dtype == "float32" else []
        return all(np.isfinite(packed[..., span].copy().view(np.float32)).all() for span in spans)


@functools.lru_cache(maxsize=2**14)
def compute_state_index(levels: IntegerRanges, *values: float) -> int:
    """Return the row-major index of the flattened observation `values`, given their ranges."""
    state = 0
    for value, (start, count) in zip(values, levels, strict=False):
        if not start <= value < start + count or value % 1:
            raise build_range_error(value, start, count)
        state = state * count + int(value) - start
    return state


def flatten_action_mask(mask: Any, size: int) -> NDArray[np.bool_]:
    """Return `size` flags, from one array or from a sequence with one array per action part.

    A mask that allows no action, as at the end of a game, is treated as allowing all of them.
    """
    if type(mask) is not np.ndarray:
        if isinstance(mask, Mapping):
            raise ValueError("the action mask is a dict, not one array in the action space's order")
        mask = np.concatenate(mask, axis=None) if isinstance(mask, list | tuple) else mask
    flags = np.asarray(mask, bool).flatten()
    if len(flags) != size:
        raise ValueError(f"the action mask has {len(flags)} entries, not {size}")
    return flags if any(flags.tobytes()) else ~flags  # faster than NumPy's `any`
