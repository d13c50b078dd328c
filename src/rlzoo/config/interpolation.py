"""Resolves a config's interpolations, except the references that `secrets.py` describes."""

import os
import re
from typing import Any

import gymnasium as gym
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlzoo.config.secrets import iterate_user_arguments, resolve_references
from rlzoo.errors import InputError

ENV_INTERPOLATION = re.compile(r"(?<!\\)\$\{\s*oc\.env\s*:")
RESOLVER_NAME = "rlzoo.env_reference"


def resolve_interpolations(config: DictConfig) -> dict[str, Any]:
    """Return `config` as plain data, with `${oc.env:NAME}` kept in the arguments of user code."""
    values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    unresolved = OmegaConf.to_container(config)
    if "oc.env" not in str(unresolved):
        return values
    # A second resolution finds indirect uses too, such as `${env.kwargs.token}` in another key.
    OmegaConf.register_new_resolver(RESOLVER_NAME, _format_reference, replace=True)
    with_references = OmegaConf.create(_replace_resolver(unresolved))
    sections = list(iterate_user_arguments(values))
    if _is_builtin_env(values["env"].get("id")):
        sections = [x for x in sections if x is not values["env"].get("kwargs")]

    def keep_references(value: Any, path: tuple[Any, ...], is_argument: bool) -> Any:
        is_argument |= any(value is section for section in sections)
        if isinstance(value, dict | list):
            for key in list(value) if isinstance(value, dict) else range(len(value)):
                if key != "_target_":
                    value[key] = keep_references(value[key], (*path, key), is_argument)
        elif is_argument and isinstance(value, str):
            return _select_template(with_references, path, value)
        return value

    return keep_references(values, (), False)


def _select_template(config: Any, path: tuple[Any, ...], expected: str) -> str:
    """Return the string at `path`. Raise InputError unless its references resolve to `expected`."""
    try:
        for key in path:
            config = config[key]
    except (OmegaConfBaseException, TypeError, LookupError):
        config = None
    if config != expected and resolve_references(config) != expected:
        raise InputError(
            f"{'.'.join(map(str, path))} is computed from an environment variable, so it cannot be "
            "stored without that value. Pass ${oc.env:NAME} itself, and parse it in your code."
        )
    return config


def _format_reference(name: str, *default: Any) -> str | None:
    if name in os.environ or not default:
        return f"${{oc.env:{name}}}"
    return None if default[0] is None else str(default[0])


def _replace_resolver(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_resolver(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_replace_resolver, value))
    return ENV_INTERPOLATION.sub(f"${{{RESOLVER_NAME}:", value) if isinstance(value, str) else value


def _is_builtin_env(env_id: Any) -> bool:
    entry_point = getattr(gym.registry.get(str(env_id)), "entry_point", None)
    return str(entry_point).startswith(("gymnasium.", "rlzoo."))
