"""Validates config values against the type annotations of the class that receives them."""

import inspect
import math
import os
import typing
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np

from rlzoo.config import schema
from rlzoo.config.registry import import_class
from rlzoo.config.stored import to_stored_value
from rlzoo.errors import InputError, build_unknown_name_error

# Larger values would take too long or too much memory for any job, and are probably typing errors.
MAX_VALUES = {
    "threads": 1024,
    "env.workers": 1024,
    "env.num_envs": 10**7,
    "eval.episodes": 10**6,
    "algo.batch_size": 10**9,
    "algo.rollout_steps": 10**7,
    "algo.critics": 1000,
    "algo.gradient_steps": 10**6,
    **{f"algo.{name}": 10**5 for name in ("epochs", "iterations", "cg_steps", "max_backtracks")},
}


def check_limit(key: str, value: Any) -> None:
    """Raise InputError if `value` exceeds the limit for the config `key`."""
    if isinstance(value, int) and value > MAX_VALUES.get(key, value):
        raise InputError(f"{key} is {value:,}, but the limit is {MAX_VALUES[key]:,}. Lower it.")


def validate_config(values: Mapping[str, Any]) -> schema.Config:
    return schema.Config(**validate_arguments(schema.Config, values))


def validate_target(
    group: str, section: Mapping[str, Any], num_positional: int = 0
) -> tuple[Any, dict[str, Any]]:
    """Return the class that `section["_target_"]` names, and the other keys as its arguments."""
    options = dict(section)
    cls = import_class(group, options.pop("_target_", None))
    return cls, validate_arguments(cls, options, f"{group}.", num_positional)


def validate_arguments(
    receiver: Callable[..., Any],
    values: Mapping[str, Any],
    prefix: str = "",
    num_positional: int = 0,
) -> dict[str, Any]:
    """Return `values` converted to the parameter types of `receiver`.

    Args:
        prefix: The config path of `values`, for error messages.
        num_positional: The number of leading parameters that do not come from the config.
    """
    parameters = list(inspect.signature(receiver).parameters.values())[num_positional:]
    named = {x.name: x for x in parameters if x.kind not in (x.VAR_KEYWORD, x.VAR_POSITIONAL)}
    if not any(x.kind is x.VAR_KEYWORD for x in parameters):
        for key in (key for key in values if key not in named):
            raise build_unknown_name_error("key", f"{prefix}{key}", [prefix + x for x in named])
    for key, parameter in named.items():
        if key not in values and parameter.default is parameter.empty:
            raise InputError(f"{prefix}{key} has no value. Set it.")
    hints = _get_type_hints(receiver)
    return {k: _convert_value(prefix + k, x, hints.get(k, Any)) for k, x in values.items()}


def _get_type_hints(receiver: Callable[..., Any]) -> dict[str, Any]:
    if inspect.isclass(receiver) and not hasattr(receiver, "__dataclass_fields__"):
        receiver = receiver.__init__
    try:
        return typing.get_type_hints(receiver, include_extras=True)
    except NameError:  # a user's annotations may name types imported only for a type checker
        return {}


def _convert_value(key: str, value: Any, hint: Any) -> Any:
    if getattr(hint, "__module__", None) == schema.__name__:
        return hint(**validate_arguments(hint, _convert_value(key, value, dict), f"{key}."))
    if hint == schema.EnvId:
        return value if callable(value) else _convert_value(key, value, str)
    if isinstance(value, np.generic | os.PathLike | tuple):
        value = to_stored_value(value)
    if hint in (str, str | None) and type(value) is int:  # a directory may be named 7
        value = str(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{key} is {value}, but must be a finite number.")
    try:
        converted = msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError:
        expected = _describe_type(msgspec.inspect.type_info(hint))
        raise InputError(f"{key} is {value!r}, but must be {expected}.") from None
    except TypeError:  # an annotation that msgspec cannot check
        return value
    check_limit(key, converted)
    return converted


def _describe_type(info: Any) -> str:
    types = msgspec.inspect
    match info:
        case types.UnionType():
            return " or ".join(map(_describe_type, info.types))
        case types.LiteralType():
            return " or ".join(map(str, info.values))
        case types.IntType() | types.FloatType():
            limits = {"above": info.gt, "at least": info.ge, "below": info.lt, "at most": info.le}
            bounds = " and ".join(f"{word} {x}" for word, x in limits.items() if x is not None)
            noun = "an integer" if isinstance(info, types.IntType) else "a number"
            return f"{noun} that is {bounds}" if bounds else noun
        case types.ListType(item_type=item) if not isinstance(item, types.AnyType):
            return f"a list like [a,b], each {_describe_type(item)}"
        case types.StrType(pattern=str()):
            return "auto, cpu, cuda, cuda:N or mps"
    nouns = {"Bool": "true or false", "None": "null", "Str": "a string", "Dict": "a mapping"}
    name = type(info).__name__.removesuffix("Type")
    return nouns.get(name, f"a {name.lower()}")
