"""Keeps evaluation from advancing the counters that an env's instances share."""

import dis
import itertools
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlzoo.envs.references import find_env_references, is_library_code
from rlzoo.envs.wrappers import Env

Counters = tuple[tuple[Any, str], ...]  # (class or module, attribute name)


def find_shared_counters(env: Env, in_constructor: bool = False) -> Counters:
    """Return the numeric class attributes and globals that the code of `env` assigns.

    Args:
        in_constructor: whether to include those that only `__init__` assigns.
    """
    references = find_env_references(env)
    classes = [x for x in references if isinstance(x, type) and not is_library_code(x)]
    functions = {x for x in references if type(x) is types.FunctionType and not is_library_code(x)}
    counters = {}
    for function in (x for x in functions if in_constructor or x.__name__ != "__init__"):
        module = sys.modules.get(function.__module__)
        owners: dict[str, list[Any]] = {"STORE_ATTR": classes, "STORE_GLOBAL": [module]}
        for previous, instruction in itertools.pairwise(dis.get_instructions(function)):
            if instruction.opname == "STORE_ATTR" and previous.argval == "self":
                continue
            for owner in filter(None, owners.get(instruction.opname, ())):
                if type(vars(owner).get(instruction.argval)) in (int, float):
                    counters[id(owner), instruction.argval] = owner, instruction.argval
    return tuple(counters.values())


@contextmanager
def preserve_counters(counters: Counters) -> Iterator[None]:
    """Restore the value of each counter on exit."""
    values = [getattr(owner, name) for owner, name in counters]
    try:
        yield
    finally:
        for (owner, name), value in zip(counters, values, strict=True):
            setattr(owner, name, value)
