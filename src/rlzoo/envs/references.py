"""Finds the constants and objects that an env's own code can reach, without running it."""

import contextlib
import functools
import itertools
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

from rlzoo.envs.state.objects import is_library
from rlzoo.envs.wrappers import Env, get_wrapper_stack

MAX_OBJECTS = 5000
MAX_CONTAINER_ITEMS = 200


def is_library_code(value: Any) -> bool:
    """Return whether a class, function or module belongs to a library that is not searched."""
    name = (
        value.__name__
        if isinstance(value, types.ModuleType)
        else getattr(value, "__module__", "builtins")
    )
    return is_library(str(name))


def has_user_code(env: Env) -> bool:
    """Return whether the class of `env` or of one of its wrappers is not a library's."""
    return not all(is_library_code(type(layer)) for layer in get_wrapper_stack(env))


def find_env_references(env: Env) -> list[Any]:
    """Return what is reachable from the class and the attributes of each layer of `env`."""
    return find_references(
        x for layer in get_wrapper_stack(env) for x in (type(layer), vars(layer))
    )


def find_references(roots: Iterable[Any]) -> list[Any]:
    """Return `roots` and what they refer to, breadth first, up to MAX_OBJECTS objects.

    A function refers to its constants, its closure and the globals that it names.
    """
    references, visited = list(roots), set()
    for value in references:  # grows during the iteration, and keeps every id unique
        if len(references) > MAX_OBJECTS:
            break
        if not isinstance(value, int | float | str) and id(value) not in visited:
            visited.add(id(value))
            references += _get_children(value)
    return references


def _get_children(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return itertools.chain(*itertools.islice(value.items(), MAX_CONTAINER_ITEMS))
    if isinstance(value, list | tuple | set | frozenset | deque):
        return itertools.islice(value, MAX_CONTAINER_ITEMS)
    if isinstance(value, type):
        return [] if is_library_code(value) else [*vars(value).values(), *value.__bases__]
    if isinstance(value, types.FunctionType):
        return [] if is_library_code(value) else _get_function_references(value)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod | types.MethodType):
        return [value.__func__]
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.SimpleNamespace) or not is_library_code(type(value)):
        return type(value), vars(value) if type(value).__dictoffset__ else None
    return []


def _get_function_references(function: types.FunctionType) -> list[Any]:
    codes = [function.__code__]
    for code in codes:  # grows by the code of comprehensions and nested functions
        codes += [x for x in code.co_consts if isinstance(x, types.CodeType)]
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the cell is empty
            values.append(cell.cell_contents)
    modules = [x for x in values if isinstance(x, types.ModuleType) and not is_library_code(x)]
    values += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [*(x for code in codes for x in code.co_consts), *values]
