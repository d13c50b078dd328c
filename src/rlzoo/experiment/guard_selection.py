"""Turns the guards on Python values off in a run where no user's code can change one."""

import inspect
import sys
from collections.abc import Iterable
from typing import Any

from rlzoo.guards.read_log import is_library_module
from rlzoo.training.callbacks import Callback

TRACED_PACKAGES = ("algorithms", "buffers", "envs.tensor", "functional", "networks", "training")


class GuardSelector(Callback):
    """A guard costs microseconds on each call, and recording it lengthens the start of a run.

    A Gymnasium env or a logger needs none, because it has no reference to the algorithm.
    """

    def on_train_start(self, trainer: Any) -> None:
        algorithm = trainer.algorithm
        if algorithm.uses_network and is_library_module(type(algorithm).__module__):
            components = algorithm, *algorithm.agent.modules(), *trainer.callbacks
            definitions = [*map(type, components), trainer.task.torso.build]
            algorithm.runtime.uses_guards = _has_user_code(definitions) or _is_rlzoo_patched()


def _is_rlzoo_patched() -> bool:
    prefixes = tuple(f"rlzoo.{name}." for name in TRACED_PACKAGES)
    modules = [x for name, x in sys.modules.copy().items() if name.startswith(prefixes)]
    values = [x for module in modules for x in vars(module).values()]
    values += [x for cls in values if inspect.isclass(cls) for x in vars(cls).values()]
    return any(
        inspect.isfunction(x) and not is_library_module(x.__globals__.get("__name__"))
        for x in values
    )


def _has_user_code(definitions: Iterable[Any]) -> bool:
    return not all(is_library_module(getattr(x, "__module__", None)) for x in definitions)
