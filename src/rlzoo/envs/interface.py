"""Describes what lies between an env and its policy, for whoever deploys that policy."""

from typing import Any

import numpy as np

from rlzoo.envs.atari import AtariGame
from rlzoo.envs.instances import ManagedInstance
from rlzoo.envs.stock import STOCK_WRAPPERS
from rlzoo.envs.wrappers import Env, RawReturn, get_wrapper_stack


def describe_interface(env: Env) -> dict[str, Any]:
    """Return the wrappers of `env`, innermost first, and the spaces above and below them."""
    *wrappers, simulator = get_wrapper_stack(env)
    omitted = (*STOCK_WRAPPERS, ManagedInstance, RawReturn)
    layers = [x for x in (simulator, *reversed(wrappers)) if type(x) not in omitted]
    interface: dict[str, Any] = {"wrappers": list(map(_describe_wrapper, layers[1:]))}
    if isinstance(simulator, AtariGame):
        interface["wrappers"].insert(0, simulator.describe_preprocessing())
    for name in ("observation_space", "action_space"):
        interface[name] = " ".join(str(getattr(env, name)).split())
        interface[f"unwrapped_{name}"] = " ".join(str(getattr(simulator, name, None)).split())
    return interface


def _describe_wrapper(wrapper: Env) -> str:
    """Gymnasium's wrappers record their arguments. Only numbers are shown, never a secret."""
    arguments = [
        f"{name}={np.asarray(value).tolist() if _is_numeric(value) else '...'}"
        for name, value in vars(wrapper).get("_saved_kwargs", {}).items()
    ]
    name = f"{type(wrapper).__module__}.{type(wrapper).__qualname__}"
    return f"{name}({', '.join(arguments)})" if arguments else name


def _is_numeric(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(isinstance(x, int | float) for x in value)
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size <= 100
    return is_array or isinstance(value, int | float | np.number | None)
