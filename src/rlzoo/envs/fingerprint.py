"""Identifies envs that were built from Python objects, which a config cannot describe."""

import hashlib
import inspect
import logging
import os
import random
import re
import site
import sys
import sysconfig
import types
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.envs.shared_counters import find_shared_counters
from rlzoo.envs.state.objects import compute_checksum
from rlzoo.envs.wrappers import Env

LIBRARY_DIRECTORIES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]) + os.sep,
)
MAX_TRAVERSED_ITEMS = 5000  # a larger container is hashed as a pickle, which is much faster
LAZY_NAME = re.compile("_np_random|_repr")  # attributes that a space sets on first use
# A run seeds an env's generators, and a logger does not affect it.
IGNORED_TYPES = (np.random.Generator, np.random.RandomState, random.Random, logging.Logger)


def compute_env_fingerprint(
    env: Env, recipe: Any = None, output_files: Collection[str] = ()
) -> str:
    """Return `NAME#DIGEST` for a newly created `env`. Equal digests imply equal envs.

    The digest covers everything that `env` and its wrappers refer to, including the user's classes
    and the globals that their code reads. If that includes an object with hidden state, such as a
    socket, it also covers `recipe`: the factory and its arguments. If that has one too, the digest
    is random. A path counts by the content of its file, unless that is among `output_files`.
    """
    hasher = ObjectHasher(output_files)
    hasher.counter_names = {name for _, name in find_shared_counters(env, in_constructor=True)}
    digest = hasher.hash_object(env)
    if not hasher.is_complete:
        hasher = ObjectHasher(output_files)
        digest += hasher.hash_object(recipe) + ("" if hasher.is_complete else uuid.uuid4().hex)
    name = env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__
    return f"{name}#{_hash_bytes(digest.encode())[:8]}"


class ObjectHasher:
    """Hashes object graphs by value. Unlike a pickle, the result is the same in every process."""

    hashes_files = True  # whether the path of a file counts by the file's content
    counter_names: Collection[str] = ()  # of the variables that differ between two instances

    def __init__(self, output_files: Collection[str] = ()) -> None:
        self._output_files = output_files
        self.is_complete = True  # whether the state of every object could be read
        self._digests: dict[int, tuple[Any, str]] = {}  # holds each object, so its id is not reused

    def hash_object(self, value: Any) -> str:
        is_file = isinstance(value, str | os.PathLike) and os.path.isfile(value)  # noqa: PTH113
        is_input = is_file and os.path.realpath(value) not in self._output_files
        if self.hashes_files and is_input and os.access(value, os.R_OK):
            with Path(value).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) not in self._digests:
            self._digests[id(value)] = value, "cycle"
            try:
                parts = [type(value).__name__, *map(self.hash_object, self._list_parts(value))]
            except Exception:  # `__reduce_ex__` may raise anything
                parts, self.is_complete = [type(value).__name__], False
            self._digests[id(value)] = value, _hash_bytes(repr(parts).encode())
        return self._digests[id(value)][1]

    def select_variables(self, module_name: str, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Return what to hash for the globals or class attributes that a user's code uses."""
        return {name: x for name, x in variables.items() if name not in self.counter_names}

    def _list_parts(self, value: Any) -> list[Any]:
        """Return the objects that determine `value`."""
        if isinstance(value, IGNORED_TYPES):
            return []
        is_large = type(value) in (list, tuple, dict) and len(value) > MAX_TRAVERSED_ITEMS
        if is_large and (checksum := compute_checksum(value)) is not None:
            # The first item stands for the code of the others' classes.
            return [checksum, next(iter(value.values() if type(value) is dict else value))]
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset):  # their order differs between processes
            return sorted(map(self.hash_object, value))
        if type(value) in (dict, types.MappingProxyType):
            return list(value.items())
        if type(value).__module__.startswith("torch") and hasattr(value, "numpy"):
            value = value.numpy(force=True)
        if type(value).__module__.startswith("pandas") and hasattr(value, "axes"):
            from pandas.util import hash_pandas_object  # a pickle depends on the memory layout

            return [hash_pandas_object(value).to_numpy(), list(getattr(value, "columns", ()))]
        if isinstance(value, np.ndarray | np.generic):
            content = value.tolist() if value.dtype.hasobject else _hash_bytes(value.tobytes())
            return [str(value.dtype), value.shape, content]
        if isinstance(value, type | types.ModuleType | types.FunctionType | types.CodeType):
            return self._list_definition_parts(value)
        if isinstance(value, staticmethod | classmethod | property):
            return [value.fget if isinstance(value, property) else value.__func__]
        if isinstance(value, gym.Space):
            return [type(value), {k: x for k, x in vars(value).items() if not LAZY_NAME.search(k)}]
        if isinstance(value, gym.Env):
            return [type(value), vars(value)]  # an env may pickle only its arguments
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):  # the name of a global
            return [reduced, getattr(value, "__wrapped__", None)]
        return [type(value), *reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _list_definition_parts(self, value: Any) -> list[Any]:
        """Return the name of a library's definition, or the code and data of a user's."""
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        parts, is_library = [value.__qualname__], is_library_module(value.__module__)
        if isinstance(value, types.FunctionType):
            parts += [value.__defaults__, value.__kwdefaults__]
            parts += [cell.cell_contents for cell in value.__closure__ or ()]
            if is_library:
                return parts
            variables = self.select_variables(value.__module__, _get_used_globals(value))
            return [*parts, value.__code__, variables]
        if is_library:
            return [*parts, value.__module__]
        attributes = {
            name: item
            for name, item in vars(value).items()
            if (inspect.isfunction(item) or not name.startswith(("__", "_abc_")))
            and not inspect.ismemberdescriptor(item)
        }
        return [*parts, value.__bases__, self.select_variables(value.__module__, attributes)]


def _get_used_globals(function: types.FunctionType) -> Mapping[str, Any]:
    """Return the globals that `function` names, and the attributes of users' modules among them."""
    names: set[str] = set()
    codes = [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += filter(inspect.iscode, code.co_consts)
    used = {
        name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())
    }
    for module in list(used.values()):
        if inspect.ismodule(module) and not is_library_module(module.__name__):
            attributes = sorted(names & vars(module).keys())
            used |= {f"{module.__name__}.{name}": vars(module)[name] for name in attributes}
    return used


def is_library_module(name: str) -> bool:
    if name == "__main__" or (module := sys.modules.get(name)) is None:
        return False
    path = getattr(module, "__file__", None)
    return path is None or path.startswith(LIBRARY_DIRECTORIES)


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
