"""Finds what a program has changed in the class of an env, after it was imported."""

import sys
import types
from collections.abc import Collection
from typing import Any

from rlzoo.envs.wrappers import Env

ClassAttributes = tuple[tuple[Any, dict[str, Any]], ...]  # each class or module, with its values


def find_patched_function(env: Env, ignored: Collection[str] = ()) -> str | None:
    """Return the name of a method of the unwrapped `env`, or of a function in its module, that
    has been replaced by code from outside the package of its class."""
    cls = type(env.unwrapped)
    package = cls.__module__.partition(".")[0]
    namespaces = [vars(x) for x in cls.__mro__ if x.__module__.partition(".")[0] == package]
    for namespace in (vars(env.unwrapped), *namespaces):
        for name, value in namespace.items():
            if name not in ignored and hasattr(cls, name) and _is_foreign_function(value, package):
                return name
    module = vars(sys.modules[cls.__module__])
    codes = [x.__code__ for space in namespaces for x in space.values() if hasattr(x, "__code__")]
    names = (name for code in codes if code.co_name not in ignored for name in code.co_names)
    return next((name for name in names if _is_foreign_function(module.get(name), package)), None)


def get_class_attributes(env: Env) -> ClassAttributes:
    """Return the constants of the classes of `env` and of their modules, and the patched methods
    of Gymnasium's. A worker process imports these anew, and sets the result for the same physics.
    """
    attributes: list[tuple[Any, dict[str, Any]]] = []
    for cls in type(env.unwrapped).__mro__:
        module = sys.modules.get(cls.__module__)
        if cls.__module__.startswith("gymnasium.envs."):
            attributes += [(cls, _get_settable_attributes(cls)), (module, _get_constants(module))]
        elif getattr(module, cls.__name__, None) is cls and cls.__module__ != "__main__":
            attributes += [(owner, _get_constants(owner)) for owner in (cls, module)]
    return tuple((owner, values) for owner, values in attributes if values)


def set_class_attributes(attributes: ClassAttributes) -> None:
    for owner, values in attributes:
        for name, value in values.items():
            setattr(owner, name, value)


def _get_constants(owner: Any) -> dict[str, Any]:
    """A lowercase flag or counter may belong to one process, so only floats are included then."""
    return {
        name: value
        for name, value in vars(owner).items()
        if type(value) is float or (name.isupper() and type(value) is int)
    }


def _get_settable_attributes(cls: type) -> dict[str, Any]:
    return {
        name: _copy_function(value) if isinstance(value, types.FunctionType) else value
        for name, value in vars(cls).items()
        if _is_foreign_function(value, "gymnasium")
        or not (name.startswith("_") or hasattr(value, "__get__"))
    }


def _copy_function(function: Any) -> Any:
    """Return a copy that is pickled by value. By name, a worker would find the original method."""
    parts = function.__code__, function.__globals__, None, function.__defaults__
    copy = types.FunctionType(*parts, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_foreign_function(value: Any, package: str) -> bool:
    """`functools.wraps` copies `__module__`, so a function is identified by its globals."""
    if not callable(value) or isinstance(value, type):
        return False
    function = getattr(value, "__func__", value)
    is_python = isinstance(function, types.FunctionType)
    module_name = function.__globals__.get("__name__") if is_python else type(function).__module__
    return str(module_name).partition(".")[0] not in (package, "gymnasium", "numpy", "builtins")
