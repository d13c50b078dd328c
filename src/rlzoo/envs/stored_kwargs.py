"""Combines the arguments that a run stored for its env with an env that replaces it."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.registration import EnvSpec

from rlzoo.envs.lookup import find_env


def drop_bound_arguments(env: Any, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config section `stored` without the arguments that `env` sets itself.

    Args:
        env: the id or the callable that replaces `stored["id"]`, or None.
    """
    if env is None or env == stored["id"]:
        return dict(stored)
    creator, index_kwarg = find_env(env) if isinstance(env, str) else env, stored["index_kwarg"]
    if isinstance(creator, EnvSpec):
        bound_names = set(creator.kwargs)
    elif isinstance(creator, functools.partial):
        positional = inspect.signature(creator.func).bind_partial(*creator.args).arguments
        bound_names = {*positional, *creator.keywords}
    else:  # a function without parameters builds all of the env
        has_parameters = inspect.signature(creator).parameters
        bound_names = set() if has_parameters else {*stored["kwargs"], index_kwarg}
    kwargs = {name: x for name, x in stored["kwargs"].items() if name not in bound_names}
    index_kwarg = None if index_kwarg in bound_names else index_kwarg
    return {**stored, "kwargs": kwargs, "index_kwarg": index_kwarg}
