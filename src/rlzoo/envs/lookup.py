"""Resolves the env and wrapper names of a config."""

import difflib
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from rlzoo.envs.wrappers import Env
from rlzoo.errors import InputError, build_unknown_name_error
from rlzoo.imports import build_missing_extra_error, import_object, require_extra

EnvCreator = EnvSpec | Callable[..., Env]
Wrapper = Callable[[Env], Env]
WrapperConfig = str | Mapping[str, Any] | Wrapper
REGISTER_NAMES = ("register_envs", "register_environments")


def find_env(name: str) -> EnvCreator:
    """Resolve a registered id, `module:Id-v0` (the module registers the id), or `module:Class`."""
    module_name, _, env_id = name.rpartition(":")
    module = import_object("env module", module_name) if module_name else None
    if module and env_id not in gym.registry:
        if hasattr(module, env_id):
            return getattr(module, env_id)
        _register_package_envs(module)
    if env_id not in gym.registry and re.search("^ale/|noframeskip-v", env_id.lower()):
        require_extra("ale_py", name, "atari")  # importing it registers the games
    could_be_atari = not module and re.fullmatch(r"[A-Z][\w-]*-v[04]", env_id)  # such as Pong-v4
    if env_id not in gym.registry and could_be_atari and importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")
    if env_id in gym.registry:
        return gym.registry[env_id]
    raise _build_unknown_env_error(env_id, module, bool(could_be_atari))


def _register_package_envs(module: Any) -> None:
    """Call the function with which a package registers its ids, if importing it does not."""
    has_submodule = hasattr(module, "__path__") and importlib.util.find_spec(
        f"{module.__name__}.gym"
    )
    submodules = [import_object("env module", f"{module.__name__}.gym")] if has_submodule else []
    functions = (getattr(x, name, None) for x in (module, *submodules) for name in REGISTER_NAMES)
    for function in dict.fromkeys(filter(callable, functions)):
        parameters = inspect.signature(function).parameters.values()
        if all(x.default is not x.empty for x in parameters):  # unlike Gymnasium's `register_envs`
            function()


def _build_unknown_env_error(env_id: str, module: Any, could_be_atari: bool) -> InputError:
    # For an outdated or missing version, suggest the newest one, which is registered last.
    versions = [known for known in gym.registry if known.split("-v")[0] == env_id.split("-v")[0]]
    if module and not versions:
        names = [k for k, x in vars(module).items() if _is_env_class(x) and x is not gym.Env]
        package = module.__name__.partition(".")[0]
        names += [k for k, x in gym.registry.items() if _get_package(x.entry_point) == package]
        closest = difflib.get_close_matches(env_id, names, n=10, cutoff=0)
        remedy = f"It has: {', '.join(closest)}." if names else "It has no env class or env id."
        return InputError(
            f"The module {module.__name__} neither defines nor registers '{env_id}'. {remedy}"
        )
    error = build_unknown_name_error("env", env_id, versions[-1:] or gym.registry)
    message = str(error)
    if not (versions or "Did you mean" in message):
        message = (
            f"Unknown env '{env_id}'. If a module registers or defines it, include the module "
            f"name: env=my_module:{env_id}."
        )
    if could_be_atari and not versions and "ale_py" not in sys.modules:
        message += f" {build_missing_extra_error('An Atari game', 'atari')}"
    return InputError(message)


def _is_env_class(value: Any) -> bool:
    return (
        isinstance(value, type)
        and issubclass(value, gym.Env)
        and not issubclass(value, gym.Wrapper)
    )


def _get_package(entry_point: Any) -> str:
    path = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return re.split(r"[.:]", path)[0]


def resolve_wrapper(config: WrapperConfig) -> Wrapper:
    """Return the function that applies one entry of `env.wrappers`."""
    if isinstance(config, str):
        return import_object("wrapper", config)
    if callable(config):
        return config
    if not isinstance(config, Mapping) or "_target_" not in config:
        raise InputError(
            f"env.wrappers contains {config!r}. Expected the import path of a class, "
            "or a mapping with that path under _target_."
        )
    options = dict(config)
    return functools.partial(import_object("wrapper", options.pop("_target_")), **options)
