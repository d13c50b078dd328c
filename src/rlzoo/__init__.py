"""Fast, readable reinforcement learning in PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from rlzoo.envs.registry import register_envs
from rlzoo.errors import InputError, RunError
from rlzoo.user_modules import inherit_user_modules

if TYPE_CHECKING:
    from rlzoo.api import Run, backtest, evaluate, export, load, record, report, resume, train

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Run",
    "RunError",
    "backtest",
    "evaluate",
    "export",
    "load",
    "record",
    "report",
    "resume",
    "train",
]

register_envs()
inherit_user_modules()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that env workers and `--help` start quickly.
    if name in __all__:
        return getattr(importlib.import_module("rlzoo.api"), name)
    raise AttributeError(f"module 'rlzoo' has no attribute {name!r}")
