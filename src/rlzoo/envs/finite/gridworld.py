"""A gridworld defined by a text layout."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlzoo.core import Array
from rlzoo.envs.finite.grid_text import parse_layout, read_layout
from rlzoo.envs.finite.mdp import ModelEnv
from rlzoo.envs.finite.model import build_model, require_finite_numbers
from rlzoo.errors import InputError

ACTION_OFFSETS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left
DEFAULT_LAYOUT = "S..#...../.#.#.###./.#...#.../.#####.##/....H...G"


class GridWorld(ModelEnv):
    """A grid with four actions. The state is `row * num_columns + column`.

    Args:
        layout: A list of rows, or a string with a newline or `/` between the rows.
        path: A text file to read the layout from instead.
        wind: For each column, the number of cells by which a move from it is shifted up.
        slip: The probability that a move goes to one of the two sides instead.
        step_reward: For each move that does not end on a goal, a hole or a cliff.
        goal_reward: For reaching a goal, which terminates the episode.
        hole_reward: For reaching a hole, which terminates the episode.
        cliff_reward: For reaching a cliff, which moves the agent to the first start cell.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}

    def __init__(
        self,
        layout: str | Sequence[str] = DEFAULT_LAYOUT,
        path: str | os.PathLike[str] | None = None,
        wind: Sequence[int] | None = None,
        slip: float = 0.0,
        step_reward: float = -1.0,
        goal_reward: float = -1.0,
        hole_reward: float = -100.0,
        cliff_reward: float = -100.0,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        self.cells = grid = parse_layout(layout if path is None else read_layout(Path(path)))
        wind_speeds = np.zeros(grid.shape[1], int) if wind is None else np.asarray(wind)
        if wind_speeds.shape != grid.shape[1:] or wind_speeds.dtype.kind != "i":
            raise InputError(f"wind must list an integer for each of {grid.shape[1]} columns.")
        require_finite_numbers(slip=slip, step_reward=step_reward, goal_reward=goal_reward)
        require_finite_numbers(hole_reward=hole_reward, cliff_reward=cliff_reward)
        if not 0 <= slip <= 1:
            raise InputError(f"slip is {slip}, but must be from 0 to 1.")

        cells, rotations = grid.ravel(), np.array([0, -1, 1] if slip else [0])
        is_start, is_floor = cells == "S", np.isin(cells, [".", "S"])[:, None, None]
        # The following arrays have the shape [num_states, 4, len(rotations)].
        reached = _compute_moves(grid, wind_speeds)[:, (np.arange(4)[:, None] + rotations) % 4]
        reached = np.where(is_floor, reached, np.arange(cells.size)[:, None, None])
        is_goal, is_hole, is_cliff = conditions = [(cells == kind)[reached] for kind in "GHC"]
        reward = np.select(conditions, [goal_reward, hole_reward, cliff_reward], step_reward)
        next_state = np.where(is_cliff, is_start.argmax(), reached)
        probs = np.broadcast_to([1 - slip, slip / 2, slip / 2][: len(rotations)], reached.shape)
        outcomes = probs, next_state, np.where(is_floor, reward, 0.0), is_goal | is_hole | ~is_floor
        counts = np.full((cells.size, 4), len(rotations))
        super().__init__(build_model(counts, outcomes, is_start / is_start.sum()))

    def render(self) -> str:
        cells = self.cells.copy()
        cells.flat[self.state] = "@"
        return "\n".join(map("".join, cells))


def _compute_moves(grid: Array, wind_speeds: Array) -> Array:
    """Return the cell that each action leads to, shape [num_states, 4].

    The agent moves by one cell, and is then shifted by the wind of the column that it started in.
    """
    is_blocked = np.pad(grid == "#", 1, constant_values=True)
    rows, columns = (np.repeat(x.reshape(-1, 1), 4, axis=1) for x in np.indices(grid.shape))
    speeds, max_shift = wind_speeds[columns], min(abs(wind_speeds).max(), len(grid))
    wind_offsets = [(-np.sign(speeds) * (abs(speeds) > n), 0) for n in range(max_shift)]
    for row_offset, column_offset in (tuple(ACTION_OFFSETS.T), *wind_offsets):
        is_free = ~is_blocked[rows + row_offset + 1, columns + column_offset + 1]
        rows, columns = rows + row_offset * is_free, columns + column_offset * is_free
    return rows * grid.shape[1] + columns
