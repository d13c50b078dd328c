"""Gives an `algo` option the presets of the option that it extends, and lists applied presets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from omegaconf import DictConfig

from rlzoo.config.family_presets import get_family_preset
from rlzoo.config.option_files import YAML_SUFFIX, find_files

# These have preset files of their own, which name what they inherit.
BUILTIN_VARIANTS = frozenset(
    {"double_dqn", "dueling_dqn", "per_dqn", "td3", "double_q_learning", "expected_sarsa", "sarsa"}
)
RESOLVER_NAME = "rlzoo.inherited_preset"


def insert_inherited_presets(algo_name: str, config: DictConfig) -> None:
    """Follow each parent in the defaults list of `config` with its family preset and env preset.

    The file's own values, which come after them, therefore take precedence.
    """
    if algo_name in BUILTIN_VARIANTS or not config.get("defaults"):
        return
    defaults = []
    for entry in config.defaults:
        defaults.append(entry)
        if isinstance(entry, str) and entry != "_self_":
            parent = YAML_SUFFIX.sub("", entry.partition("@")[0].removeprefix("/algo/"))
            arguments = "${algo},${env},${oc.select:preset,null}"
            # Hydra selects one option for each pair of a group and a package.
            for package, is_family in ("@_global_", True), ("", False):
                option = f"${{{RESOLVER_NAME}:{arguments},{is_family}}}"
                defaults.append({f"optional /preset/{parent}{package}": option})
    config.defaults = defaults


def get_inherited_preset(algo_name: str, env: str, preset: str | None, is_family: bool) -> str:
    """Return the env or family whose preset is inherited, or `none` if `preset` replaces it."""
    preset = str(preset or f"{algo_name}/{env}")
    if not preset.startswith(f"{algo_name}/"):
        return "none"
    return (get_family_preset(preset) if is_family else preset).split("/", 1)[-1]


def list_applied_presets(directories: Sequence[Path], choices: Mapping[str, object]) -> list[str]:
    """Return the presets among Hydra's `choices` that have a file, inherited ones first."""
    keys = [key for key in choices if key.startswith("preset") and choices[key] != "none"]
    keys.sort(key=lambda key: ("/" not in key, "@" not in key))
    paths = [f"{key.partition('@')[0]}/{choices[key]}".removeprefix("preset/") for key in keys]
    return [path for path in dict.fromkeys(paths) if find_files(directories, "preset", path)]
