"""Converts Gymnasium spaces to the serializable descriptions in `rlzoo.spaces`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from rlzoo.core import Array
from rlzoo.errors import InputError
from rlzoo.spaces.actions import ActionPart, Actions, BoxActions, DiscreteActions, MixedActions
from rlzoo.spaces.obs_part import ObsPart
from rlzoo.spaces.observations import Observations

MAX_FINITE_BOUND = 1e15  # some envs use the largest float to mean "unbounded"
MIN_IMAGE_SIZE = 5  # the height and width from which an array with 3 or 4 axes is an image
MAX_ENUMERABLE_SIZE = 64  # an integer array with more elements is not a tabular state
KeyPath = tuple[str | int, ...]  # locates a leaf in nested Dict and Tuple spaces


def describe_observations(space: Space[Any], mask_size: int = 0) -> Observations:
    """Describe an observation space, packed with an action mask of `mask_size` flags."""
    parts = tuple(_describe_obs_part(*item) for item in _iterate_leaves(space, "observation"))
    if not any(part.size for part in parts):
        raise InputError(f"The observation space {space} has no elements. Use Discrete(1).")
    return Observations(parts, mask_size)


def _describe_obs_part(path: KeyPath, leaf: Any) -> ObsPart:
    if isinstance(leaf, Discrete | MultiDiscrete):
        categories = tuple((entry.start, entry.count) for entry in _describe_discrete(leaf))
        return ObsPart(path, leaf.shape or (), categories, levels=categories)
    if isinstance(leaf, Box) and len(leaf.shape) in (2, 3, 4) and leaf.low.size:
        max_abs = float(np.abs([leaf.low, leaf.high], dtype=np.float64).max())
        is_uint8 = leaf.dtype == np.uint8
        has_image_shape = len(leaf.shape) > 2 and sorted(leaf.shape[-3:])[1] >= MIN_IMAGE_SIZE
        if has_image_shape or (is_uint8 and max_abs == 255):
            scale = max_abs if 0 < max_abs < MAX_FINITE_BOUND else 1.0
            dtype: Any = "uint8" if is_uint8 else "float32"
            return ObsPart(path, leaf.shape, image=True, dtype=dtype, scale=scale)
    return ObsPart(path, leaf.shape, levels=_get_integer_ranges(leaf))


def _get_integer_ranges(leaf: Any) -> tuple[tuple[int, int], ...]:
    """Return (start, count) for each element of a small, bounded integer array, or else ()."""
    size = int(np.prod(leaf.shape))
    if size > MAX_ENUMERABLE_SIZE or leaf.dtype.kind == "f":
        return ()
    if isinstance(leaf, MultiBinary):
        return ((0, 2),) * size
    bounds = zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True)
    return tuple((int(low), high - low + 1) for low, high in bounds) if leaf.is_bounded() else ()


def describe_actions(space: Space[Any]) -> Actions:
    """Describe an action space. Anything but a Discrete or a float Box becomes `MixedActions`."""
    if isinstance(space, Discrete):
        return _describe_discrete(space)[0]
    if _is_continuous(space):
        return _describe_boxes([space], space.shape or (), str(space.dtype))

    leaves = dict(_iterate_leaves(space, "action"))
    boxes = {path: leaf for path, leaf in leaves.items() if _is_continuous(leaf)}
    discrete_leaves = {path: leaf for path, leaf in leaves.items() if path not in boxes}
    columns, width = {}, 0
    for path, leaf in (discrete_leaves | boxes).items():
        columns[path] = width, (width := width + int(np.prod(leaf.shape)))

    def build_layout(node: Any, path: KeyPath) -> ActionPart:
        if path in columns:
            kind: Any = "int" if isinstance(node, Discrete) else "array"
            return ActionPart(kind, (), columns[path], node.shape, str(node.dtype))
        children = tuple((key, build_layout(x, (*path, key))) for key, x in _get_children(node))
        return ActionPart("dict" if isinstance(node, Dict) else "tuple", children)

    discrete = tuple(x for leaf in discrete_leaves.values() for x in _describe_discrete(leaf))
    continuous = _describe_boxes(list(boxes.values()), (width - len(discrete),), "float32")
    return MixedActions(discrete, continuous, build_layout(space, ()))


def _get_children(space: Any) -> list[tuple[str | int, Space[Any]]]:
    return list(space.items() if isinstance(space, Dict) else enumerate(space))


def _iterate_leaves(space: Any, kind: str, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(space, Dict | Tuple):
        for key, child in _get_children(space):
            yield from _iterate_leaves(child, kind, (*path, key))
    elif isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
        yield path, space
    else:
        raise InputError(
            f"An {kind} space of type {type(space).__name__} is not supported. Add a wrapper that "
            "uses Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )


def _is_continuous(space: Space[Any]) -> bool:
    return isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)


def _describe_discrete(leaf: Any) -> list[DiscreteActions]:
    """Return the range of each element of a Discrete, MultiDiscrete or MultiBinary space."""
    if isinstance(leaf, MultiBinary):
        return [DiscreteActions(2)] * int(np.prod(leaf.shape))
    if isinstance(leaf, Box):
        raise InputError(f"The action space {leaf} has an integer dtype. Use a MultiDiscrete.")
    counts = leaf.n if isinstance(leaf, Discrete) else leaf.nvec
    return list(map(DiscreteActions, np.ravel(counts).tolist(), np.ravel(leaf.start).tolist()))


def _describe_boxes(boxes: list[Any], shape: tuple[int, ...], dtype: str) -> BoxActions:
    low = tuple(bound for box in boxes for bound in _round_bounds(box.low, direction=1))
    high = tuple(bound for box in boxes for bound in _round_bounds(box.high, direction=-1))
    return BoxActions(shape, dtype, low, high)


def _round_bounds(bounds: Array, direction: int) -> list[float | None]:
    """Round up (1) or down (-1) to float32, so that a clipped action is always in the space."""
    exact = bounds.ravel().astype(np.float64).clip(-2 * MAX_FINITE_BOUND, 2 * MAX_FINITE_BOUND)
    rounded = exact.astype(np.float32)
    outside = direction * (rounded - exact) < 0
    rounded[outside] = np.nextafter(rounded[outside], np.float32(direction * np.inf))
    return [bound if abs(bound) < MAX_FINITE_BOUND else None for bound in rounded.tolist()]
