"""Resets and steps a user's env once, as it is wrapped, to report common mistakes."""

import contextlib
import copy
import re
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.envs.finite.model import Model
from rlzoo.envs.gym_spaces import describe_actions, describe_observations
from rlzoo.envs.masks import names_mask, replace_mask_size
from rlzoo.envs.obs_scaling import compute_obs_scaling, replace_obs_scaling
from rlzoo.envs.probe import sample_valid_action
from rlzoo.envs.wrappers import Env, find_wrappers, reset_with_seed
from rlzoo.errors import InputError
from rlzoo.spaces import Spaces
from rlzoo.spaces.observations import MASK_KEY

# Python's messages if `reset` lacks a parameter, and if a wrapper unpacks a result of Gym's API.
SIGNATURE_ERROR = re.compile(r"got an unexpected keyword argument '(seed|options)'")
UNPACK_ERRORS = {
    "reset": re.compile(r"values to unpack \(expected 2\b|cannot unpack non-iterable"),
    "step": re.compile(r"\(expected 5, got 4\)"),
}
RESULT_FIELDS = {"reset": "obs, info", "step": "obs, reward, terminated, truncated, info"}


def check_env(name: str, env: Env, use_masks: bool) -> Spaces:
    """Return the spaces of `env`. Raise InputError if it does not follow Gymnasium's API.

    Args:
        use_masks: the value of `env.masks`.
    """
    if find_wrappers(env, gym.wrappers.NormalizeObservation):
        raise InputError(
            "The statistics of the NormalizeObservation wrapper would be missing from evaluation "
            "and checkpoints. Remove it and set algo.normalize_obs=true."
        )
    for attribute in ("observation_space", "action_space"):
        if getattr(env, attribute, None) is None:
            raise InputError(f"{name} has no {attribute}. Set self.{attribute} in its __init__.")
    actions = describe_actions(env.action_space)
    mask_size = actions.num_choices if use_masks else 0
    spaces = Spaces(describe_observations(env.observation_space, mask_size), actions)

    obs, info = _call_env(name, "reset", lambda: reset_with_seed(env, 0))
    _check_observation(name, spaces, obs)
    first_obs = copy.deepcopy(obs)
    is_mask_in_reset = MASK_KEY in info
    try:
        action = sample_valid_action(env, spaces, obs, info, np.random.default_rng(0))
    except ValueError as error:
        hint = "Return one flag per discrete choice, true if it is valid, or set env.masks=false."
        raise InputError(f"{name} at step 0: {error}. {hint}") from error
    obs, reward, _, _, info = _call_env(name, "step", lambda: env.step(action))
    if np.ndim(reward) != 0:
        raise InputError(f"{name}.step returned the reward {reward!r}. Return one float.")
    _check_observation(name, spaces, obs)
    samples = [first_obs, obs]
    spaces = replace_obs_scaling(spaces, compute_obs_scaling(env, spaces.observations, samples))
    is_masked = mask_size and (
        is_mask_in_reset or MASK_KEY in info or spaces.observations.mask_parts or names_mask(env)
    )
    return spaces if is_masked else replace_mask_size(spaces, 0)


def get_transition_model(env: Env) -> Model | dict[Any, Any] | None:
    """Return the attribute `model` of rlzoo's finite envs, or Gymnasium's table `P`."""
    attributes = vars(env.unwrapped)
    if isinstance(attributes.get("model"), Model):
        return attributes["model"]
    return attributes["P"] if isinstance(attributes.get("P"), dict) else None


def are_models_different(first: Any, second: Any) -> bool:
    """Return whether two results of `get_transition_model` differ, as random maps do."""
    if isinstance(first, Model):
        return not all(map(np.array_equal, first, second))
    with contextlib.suppress(ValueError):  # an unrelated attribute `P` may not be comparable
        return first != second
    return False


def _call_env(name: str, method: str, call: Callable[[], Any]) -> Any:
    """Return the result of `call`, which calls `method`, if it follows Gymnasium's API."""
    try:
        result = call()
    except (TypeError, ValueError) as error:
        if method == "reset" and (match := SIGNATURE_ERROR.search(str(error))):
            signature = "reset(self, *, seed=None, options=None)"
            raise InputError(f"{name}.reset takes no {match[1]}. Define {signature}.") from None
        if not UNPACK_ERRORS[method].search(str(error)):
            raise
        result = None
    fields = RESULT_FIELDS[method]
    has_all_fields = isinstance(result, tuple | list) and len(result) == len(fields.split())
    if not has_all_fields or not isinstance(result[-1], dict):
        message = f"must return ({fields}), as in Gymnasium's API, not Gym's"
        raise InputError(f"{name}.{method} {message}.")
    return result


def _check_observation(name: str, spaces: Spaces, obs: Any) -> None:
    try:
        spaces.observations.pack(obs)
    except ValueError as error:
        raise InputError(f"{name}: {error}. Fix the env or its space.") from error
