"""Recognizes the simulators whose behavior is known: they have no side effects, and a seed and
the actions since determine their state."""

from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rlzoo.envs.wrappers import Env, get_wrapper_stack

BUILTIN_PACKAGES = ("gymnasium", "ale_py", "rlzoo")
STOCK_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)  # `gymnasium.make` adds them


def is_builtin(layer: Env) -> bool:
    """Return whether the class of one env or wrapper belongs to BUILTIN_PACKAGES."""
    return type(layer).__module__.partition(".")[0] in BUILTIN_PACKAGES


def is_stock_simulator(env: Env) -> bool:
    """Return whether `env` is a built-in env as `gymnasium.make` returns it."""
    *wrappers, simulator = get_wrapper_stack(env)
    return is_builtin(simulator) and all(type(x) in STOCK_WRAPPERS for x in wrappers)
