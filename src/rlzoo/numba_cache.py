"""Compiles with numba through an on-disk cache whose corruption or absence only costs time."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.errors import NumbaError

from rlzoo.files import get_cache_directory

_entry_points: dict[Path, Any] = {}  # by cache directory


def compile_with_cache(
    function: Callable[..., Any], signature: Any, key: str, **options: Any
) -> Any:
    """Return the machine code of `function`, which does not check its arguments' types.

    Args:
        signature: The numba types of the arguments.
        key: Identifies the version of `function` and of its callees. Numba's own key misses edits
            to callees, and can confuse two functions that are compiled concurrently.
        options: Passed to `numba.njit`.
    """
    directory = get_cache_directory() / "numba" / key
    for _ in range(2):  # the second attempt rewrites a corrupt entry
        if directory not in _entry_points:
            try:
                dispatcher = _create_cached_dispatcher(function, directory, options)
                _entry_points[directory] = dispatcher.compile(signature)
            except NumbaError:
                raise
            except Exception:  # unpickling a corrupt file can raise any type
                shutil.rmtree(directory, ignore_errors=True)
    if directory not in _entry_points:
        _entry_points[directory] = numba.njit(**options)(function).compile(signature)
    return _entry_points[directory]


def _create_cached_dispatcher(function: Any, directory: Path, options: dict[str, Any]) -> Any:
    """Raise OSError if `directory` is unwritable, where numba would use `__pycache__` instead."""
    directory.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=directory).close()
    config: Any = numba.config
    previous_directory, config.CACHE_DIR = config.CACHE_DIR, str(directory)
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        config.CACHE_DIR = previous_directory
