"""Finds the preset that a family of envs shares, for the defaults list in config.yaml."""

import contextlib

from rlzoo.errors import InputError

# Maps a prefix of the entry point that Gymnasium has registered to the name of the family.
ENV_FAMILIES = {"gymnasium.envs.mujoco.": "mujoco", "ale_py.": "atari"}


def get_family_preset(preset: str) -> str:
    """Return the preset that `preset` extends, such as `ppo/mujoco` for `ppo/Ant-v5`, or `none`.

    `preset` need not have a file of its own.
    """
    from rlzoo.envs.lookup import find_env

    algo_name, _, env_name = str(preset).partition("/")
    module, _, env_id = env_name.rpartition(":")
    if env_id and module in ("", "ale_py"):  # composing a config must not import user code
        with contextlib.suppress(InputError):  # `build_job` reports an unknown env
            entry_point = str(getattr(find_env(env_name), "entry_point", ""))
            for prefix, family in ENV_FAMILIES.items():
                if entry_point.startswith(prefix):
                    return f"{algo_name}/{family}"
    return "none"
