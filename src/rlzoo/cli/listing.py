"""`rlzoo list`: the algorithms, the spaces that each supports, and the presets."""

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary
from rich.console import Console
from rich.table import Table

from rlzoo.config.compose import CONFIG_DIR
from rlzoo.config.option_files import list_presets
from rlzoo.envs.gym_spaces import describe_actions, describe_observations
from rlzoo.experiment.job import get_builtin_algorithms
from rlzoo.spaces import Spaces

# One example of each kind of space.
IMAGE_SPACE = Box(0, 255, (8, 8, 3), np.uint8)
OBSERVATION_SPACES = {"finite": Discrete(2), "vector": Box(0, 1, (2,)), "image": IMAGE_SPACE}
ACTION_SPACES = {"discrete": Discrete(2), "continuous": Box(0, 1), "multi-part": MultiBinary(2)}


def print_algorithms() -> None:
    examples = {
        (obs_kind, action_kind): Spaces(describe_observations(obs), describe_actions(actions))
        for obs_kind, obs in OBSERVATION_SPACES.items()
        for action_kind, actions in ACTION_SPACES.items()
    }
    space_table = Table("algo", "observations", "actions", box=None, pad_edge=False)
    preset_table = Table("algo", "presets", box=None, pad_edge=False)
    for name, algorithm in get_builtin_algorithms().items():
        supported_pairs = [kinds for kinds, spaces in examples.items() if algorithm.accepts(spaces)]
        columns = zip(*supported_pairs, strict=True)
        space_table.add_row(name, *(", ".join(dict.fromkeys(kinds)) for kinds in columns))
        if presets := list_presets(CONFIG_DIR, name):
            preset_table.add_row(name, ", ".join(presets))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(space_table, "", preset_table)
