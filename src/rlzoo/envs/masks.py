"""Reads an env's action mask, from `info`, an `action_masks()` method or the observation."""

import dataclasses
from typing import Any

import msgspec
import numpy as np

from rlzoo.core import EnvFactory
from rlzoo.envs.references import find_env_references
from rlzoo.envs.wrappers import Env
from rlzoo.errors import log
from rlzoo.spaces import Observations, Spaces
from rlzoo.spaces.observations import MASK_KEY

UNEXPECTED_MASK = (
    f"info has its first {MASK_KEY}, which the policy was not built for. Return one from reset "
    "too, all true if need be, or set env.masks=false"
)


def get_action_mask(env: Env, info: dict[str, Any]) -> Any:
    """Return the mask that came with `info` or that `action_masks()` returns, or else None."""
    if (mask := info.get(MASK_KEY)) is not None:
        return mask
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


def read_action_mask(
    env: Env, factory: EnvFactory, obs: Any, info: dict[str, Any], done: bool = False
) -> Any:
    """Return the mask to pack with `obs`, or None if the observations of `factory` have none.

    Raise ValueError if the next action might be invalid.
    """
    space = factory.spaces.observations
    if space.mask_size:
        return get_valid_actions(env, space, obs, info, done)
    if info and factory.masks and info.get(MASK_KEY) is not None and not done:
        raise ValueError(UNEXPECTED_MASK)
    return None


def get_valid_actions(
    env: Env, space: Observations, obs: Any, info: dict[str, Any], done: bool = False
) -> Any:
    """Return the mask for `obs`, which is all true if the env provides none at this step.

    Raise ValueError if the mask allows no action, unless the episode is `done`.
    """
    mask = space.merge_masks(obs, get_action_mask(env, info))
    if mask is None:
        return np.ones(space.mask_size, bool)
    flags = np.concatenate(mask, axis=None) if isinstance(mask, list | tuple) else mask
    if not (done or np.count_nonzero(flags)):
        raise ValueError("the action mask allows no action, but the episode has not ended")
    return flags


def names_mask(env: Env) -> bool:
    """Return whether the code of `env` names a mask, which it may first return much later."""
    if env.has_wrapper_attr("action_masks"):
        return True
    return any(type(value) is str and value == MASK_KEY for value in find_env_references(env))


def replace_mask_size(spaces: Spaces, mask_size: int) -> Spaces:
    observations = msgspec.structs.replace(spaces.observations, mask_size=mask_size)
    return msgspec.structs.replace(spaces, observations=observations)


def match_policy_masks(factory: EnvFactory, mask_size: int) -> EnvFactory:
    """Return `factory` with the `mask_size` of a stored policy, which cannot change."""
    if factory.spaces.observations.mask_size == mask_size:
        return factory
    if not mask_size:
        log.warning("The policy was trained without action masks, so they are ignored.")
    spaces = replace_mask_size(factory.spaces, mask_size)
    return dataclasses.replace(factory, spaces=spaces, masks=factory.masks and mask_size > 0)
