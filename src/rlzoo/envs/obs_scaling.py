"""Chooses the shift and scale that keep an env's observations precise in float32."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from gymnasium.spaces import Box

from rlzoo.core import EnvFactory
from rlzoo.envs.stock import is_stock_simulator
from rlzoo.envs.wrappers import Env
from rlzoo.spaces import Observations, ObsPart, ObsScaling, Spaces
from rlzoo.spaces.observations import MAX_RAW_MAGNITUDE

MAX_RELATIVE_SPREAD = 0.01  # a feature that varies more than this has no offset
MAX_NARROW_RANGE = 0.01  # narrower bounds are mapped to [0, 1]
MAX_FLOAT32_OFFSET = 2**14  # float32 still resolves 0.002 there
MAX_EXACT_INTEGER = 2**24  # in float32


def compute_obs_scaling(env: Env, space: Observations, samples: Sequence[Any]) -> ObsScaling | None:
    """Return the scaling for `env`, given its first observations `samples`.

    A stock simulator has none, because its presets were tuned on its raw observations. Nor
    has an env with small bounds, which saves the cost of watching for large features.
    """
    if is_stock_simulator(env) or not space.vector_parts:
        return None
    columns = [_compute_part_scaling(env, part, samples) for part in space.vector_parts]
    offsets, scales = np.concatenate(columns, axis=1)
    if not offsets.any() and (scales == 1).all():
        is_small = all(_is_small(env, part, samples) for part in space.vector_parts)
        return None if is_small else ObsScaling()
    float64_parts = tuple(
        index
        for index, (part, column) in enumerate(zip(space.vector_parts, columns, strict=True))
        if abs(np.prod(column, axis=0)).max() > _get_max_float32_offset(env, part)
    )
    return ObsScaling(tuple(offsets.tolist()), tuple(scales.tolist()), float64_parts)


def replace_obs_scaling(spaces: Spaces, scaling: ObsScaling | None) -> Spaces:
    observations = msgspec.structs.replace(spaces.observations, scaling=scaling)
    return msgspec.structs.replace(spaces, observations=observations)


def match_policy_scaling(factory: EnvFactory, scaling: ObsScaling | None) -> EnvFactory:
    """Return `factory` with the `scaling` of a stored policy, which cannot change."""
    return dataclasses.replace(factory, spaces=replace_obs_scaling(factory.spaces, scaling))


def _get_leaf_space(env: Env, part: ObsPart) -> Any:
    leaf: Any = env.observation_space
    for key in part.path:
        leaf = leaf[key]
    return leaf


def _get_max_float32_offset(env: Env, part: ObsPart) -> int:
    """A part that is declared as float32 may still be returned with more precision."""
    is_float32 = _get_leaf_space(env, part).dtype == np.float32
    return MAX_EXACT_INTEGER if is_float32 else MAX_FLOAT32_OFFSET


def _is_small(env: Env, part: ObsPart, samples: Sequence[Any]) -> bool:
    """Return whether the bounds of `part` and its `samples` rule out a large feature."""
    if not isinstance(leaf := _get_leaf_space(env, part), Box):
        return True
    values = [leaf.low, leaf.high, *(part.read_value(obs, "float64") for obs in samples)]
    return bool(abs(np.array(values, np.float64)).max() <= MAX_RAW_MAGNITUDE)


def _compute_part_scaling(env: Env, part: ObsPart, samples: Sequence[Any]) -> Any:
    """Return the offset and the scale of each element of `part`, shape [2, part.size]."""
    if part.categories:
        starts, counts = np.array(part.categories, np.float64).T
        return np.where(abs(starts) + counts > MAX_EXACT_INTEGER, starts, 0), np.ones(part.size)
    values = np.array([part.read_value(obs, "float64").ravel() for obs in samples])
    values = np.nan_to_num(values, posinf=0, neginf=0)  # training reports these
    is_steady = np.ptp(values, axis=0) < MAX_RELATIVE_SPREAD * abs(values[0])
    offsets = np.where(is_steady & (abs(values[0]) > MAX_RAW_MAGNITUDE), values[0], 0)
    if not isinstance(leaf := _get_leaf_space(env, part), Box):
        return offsets, np.ones(part.size)
    low, high = (bound.ravel().astype(np.float64) for bound in (leaf.low, leaf.high))
    is_narrow = (low < high) & (high < low + MAX_NARROW_RANGE)
    low, high = np.where(is_narrow, low, 0), np.where(is_narrow, high, 1)
    return np.where(is_narrow, low, offsets), 1 / (high - low)
