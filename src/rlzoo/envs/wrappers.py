"""Helpers for a single Gymnasium env and its wrapper stack."""

from typing import Any, SupportsFloat

import gymnasium as gym

Env = gym.Env[Any, Any]
ResetResult = tuple[Any, dict[str, Any]]  # (obs, info)
RENDER_MODE = "rgb_array"


class RawReturn(gym.Wrapper[Any, Any, Any, Any]):
    """Sums the rewards below the user's wrappers, so that scores exclude their reward shaping.

    It forwards public attributes, because the wrapper above it expects `self.env` to be the env.
    `raw_return` is None if the rewards are not single numbers until a wrapper converts them.
    The class name and instance attribute names are inputs of `compute_env_fingerprint`.
    """

    raw_return: float | None = 0.0

    def reset(self, *args: Any, **options: Any) -> ResetResult:
        vars(self)["raw_return"] = 0.0
        return self.env.reset(*args, **options)

    def step(self, *args: Any, **options: Any) -> tuple[Any, SupportsFloat, bool, bool, Any]:
        result = self.env.step(*args, **options)
        try:
            reward: Any = result[1]
            total = self.raw_return + float(reward.item() if hasattr(reward, "item") else reward)  # type: ignore[operator]
        except (TypeError, ValueError, RuntimeError):
            total = None
        vars(self)["raw_return"] = total
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name == "env" or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self.env, name, value)


def get_wrapper_stack(env: Env) -> list[Env]:
    """Return the layers of `env`, from the outermost wrapper to the unwrapped env."""
    return [env, *get_wrapper_stack(env.env)] if isinstance(env, gym.Wrapper) else [env]


def find_wrappers(env: Env, wrapper_class: type) -> list[Any]:
    """Return the layers of `env` that are instances of `wrapper_class`, outermost first."""
    return [layer for layer in get_wrapper_stack(env) if isinstance(layer, wrapper_class)]


def extend_time_limits(env: Env, min_steps: int) -> None:
    """Raise the limit of each TimeLimit wrapper of `env` to at least `min_steps`."""
    for wrapper in find_wrappers(env, gym.wrappers.TimeLimit):
        wrapper._max_episode_steps = max(wrapper._max_episode_steps, min_steps)


def find_renderer(env: Env) -> Env | None:
    """Return the innermost layer of `env` that declares RENDER_MODE."""
    layers = reversed(get_wrapper_stack(env))
    return next((x for x in layers if RENDER_MODE in x.metadata.get("render_modes", ())), None)


def reset_with_seed(env: Env, seed: int) -> ResetResult:
    """Seed `env` and its spaces, and reset it."""
    env.action_space.seed(seed)  # `reset` does not seed it, and some wrappers sample from it
    if not type(base_env := env.unwrapped).__module__.startswith(("gymnasium.", "rlzoo.")):
        getattr(base_env, "observation_space", env.observation_space).seed(seed + 1)
    return env.reset(seed=seed)
