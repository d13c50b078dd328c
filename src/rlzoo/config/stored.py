"""The form in which config.yaml stores a config: plain data, with placeholders for objects."""

import dataclasses
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlzoo.core import flatten_config

OBJECT_MARK = "<python object"


def to_stored_value(value: Any) -> Any:
    """Return `value` as plain data, with a placeholder for each object that YAML cannot hold."""
    if dataclasses.is_dataclass(value) and type(value).__module__ == "rlzoo.config.schema":
        value = vars(value)
    if isinstance(value, Mapping):
        return {to_stored_value(key): to_stored_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_stored_value(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    return f"{OBJECT_MARK} {getattr(value, '__name__', type(value).__name__).strip('<>')}>"


def to_stored_env_id(env: str | Callable[..., Any]) -> str:
    """Return `module:name` for a factory that another process can import, else a placeholder."""
    module, name = getattr(env, "__module__", ""), getattr(env, "__name__", "")
    is_importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is env
    return f"{module}:{name}" if is_importable else to_stored_value(env)


def get_display_name(stored_id: str) -> str:
    """Return an env id, or the name of the object that its placeholder stands for."""
    return stored_id.removeprefix(f"{OBJECT_MARK} ").removesuffix(">")


def find_object_keys(config: Mapping[str, Any], group: str = "env") -> list[str]:
    """Return the dotted keys under `group` whose values contain a placeholder."""
    values = flatten_config(config[group], f"{group}.")
    return [key for key, value in values if OBJECT_MARK in str(value)]
