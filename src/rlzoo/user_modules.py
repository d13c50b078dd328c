"""Imports users' modules from the working directory, without putting it on `sys.path`.

Libraries probe for optional packages, as torch does for `dill`. With the working directory on
`sys.path`, a file of that name would run although nobody named it. `UserModuleFinder` finds only
the modules that a config names, and the modules that their code imports.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType
from typing import Any

# Passes `_directories` to child processes, which unpickle the classes of these modules.
ENVIRONMENT_VARIABLE = "RLZOO_USER_MODULES"
ENTRY_POINT_LOADER = "gymnasium.envs.registration"  # imports the entry points that users register

_directories: dict[str, str] = {}  # maps a top-level module name to the directory that holds it


class UserModuleFinder:
    """The last entry of `sys.meta_path`, so that a file such as random.py shadows no library."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None:  # the `__path__` of its package finds a submodule
            return None
        if name in _directories:
            return PathFinder.find_spec(name, [_directories[name]])
        for directory in _find_importer_directories(sys._getframe(1)):
            if spec := PathFinder.find_spec(name, [directory]):
                _register_module(name, directory)
                return spec
        return None


def allow_import(name: str) -> None:
    """Let the top-level module `name` be imported from the working directory, if it is there."""
    directory = str(Path.cwd())
    is_installed = name in sys.modules or PathFinder.find_spec(name)
    if name and not is_installed and PathFinder.find_spec(name, [directory]):
        _register_module(name, directory)


def remove_from_sys_path(directory: Path) -> None:
    """Hide `directory` from libraries. The main script can still import from it."""
    if (path := os.path.realpath(directory)) in map(os.path.realpath, sys.path):
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != path]
        _register_module("__main__", path)


def inherit_user_modules() -> None:
    """Make the user modules of the parent process importable in this one."""
    for name, directory in json.loads(os.environ.get(ENVIRONMENT_VARIABLE, "{}")).items():
        _register_module(name, directory)


@contextmanager
def set_safe_path(value: str) -> Iterator[None]:
    """Set PYTHONSAFEPATH. Unless it is empty, `python -m` omits the working directory."""
    previous = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = value
    try:
        yield
    finally:
        if previous is None:
            os.environ.pop("PYTHONSAFEPATH", None)
        else:
            os.environ["PYTHONSAFEPATH"] = previous


def _register_module(name: str, directory: str) -> None:
    _directories[name] = directory
    inherited = {key: value for key, value in _directories.items() if key != "__main__"}
    os.environ[ENVIRONMENT_VARIABLE] = json.dumps(inherited)
    if UserModuleFinder not in sys.meta_path:
        sys.meta_path.append(UserModuleFinder)


def _find_importer_directories(frame: FrameType | None) -> list[str]:
    """Return the directory of the user module on whose behalf `frame` imports, if there is one.

    A library function that a user module calls, such as `torch.load`, imports on its behalf. rlzoo
    does not, nor does a library that is being imported itself.
    """
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if (package := module.partition(".")[0]) in _directories:
            return [_directories[package]]
        if module == ENTRY_POINT_LOADER and frame.f_code.co_name == "load_env_creator":
            return list(dict.fromkeys(reversed(_directories.values())))
        if package == "rlzoo" or frame.f_code.co_name == "<module>":
            break
        frame = frame.f_back
    return []
