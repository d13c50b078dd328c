"""Maps the states of a grid env to the cells of a heat map."""

from typing import Any, NamedTuple

import numpy as np

from rlzoo.core import Array
from rlzoo.envs.finite.gridworld import GridWorld
from rlzoo.envs.finite.inspection import find_unmodeled_dynamics
from rlzoo.envs.finite.random_walk import RandomWalk
from rlzoo.envs.wrappers import Env


class GridLayout(NamedTuple):
    states: Array  # [num_rows, num_columns]
    cells: Array  # of the same shape: GridWorld's layout characters, or a space for padding
    action_symbols: str  # for each action, one of ^>v< or a letter
    caption: str = ""


def get_grid_layout(env: Env) -> GridLayout | None:
    """Return the layout of `env`, or None unless it is a known grid env with its own states."""
    base_env: Any = env.unwrapped
    class_names = {cls.__name__ for cls in type(base_env).__mro__}
    if env.observation_space != base_env.observation_space and find_unmodeled_dynamics(env):
        return None
    if isinstance(base_env, GridWorld):
        cells, action_symbols = base_env.cells, "^>v<"
    elif isinstance(base_env, RandomWalk):
        cells, action_symbols = np.where(base_env.model.start_probs, "S", ".")[None], "<>"
        cells[0, [0, -1]] = "H", "G"
    elif "FrozenLakeEnv" in class_names:
        cells, action_symbols = np.char.replace(base_env.desc.astype(str), "F", "."), "<v>^"
    elif "CliffWalkingEnv" in class_names:
        cells, action_symbols = np.full(base_env.shape, "."), "^>v<"
        cells[-1] = list("S" + "C" * (base_env.shape[1] - 2) + "G")
    else:
        return _build_taxi_layout(base_env) if "TaxiEnv" in class_names else None
    return GridLayout(np.arange(cells.size).reshape(cells.shape), cells, action_symbols)


def _build_taxi_layout(taxi: Any) -> GridLayout:
    """Return a 5x5 map for each destination and passenger location, with padding between them."""
    destination, row, passenger, column = np.indices((4, 6, 5, 6)).reshape(4, 24, 30)[:, :-1, :-1]
    is_padding = (row == 5) | (column == 5) | (passenger == destination)
    states = np.vectorize(taxi.encode)(row % 5, column % 5, passenger, destination)
    caption = "columns: passenger at R, G, Y, B, in taxi; rows: destination R, G, Y, B"
    return GridLayout(states, np.where(is_padding, " ", "."), "v^><PD", caption)
