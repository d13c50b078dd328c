"""Finds the option files of config groups, and checks for those that Hydra would ignore."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rlzoo.errors import InputError, build_unknown_name_error

# A wheel has the configs inside the package; a checkout has them at its root.
CONFIG_DIR = Path(__file__).parents[1] / "configs"
if not CONFIG_DIR.is_dir():
    CONFIG_DIR = Path(__file__).parents[3] / "configs"

YAML_SUFFIX = re.compile(r"\.ya?ml(\.txt)?$", re.IGNORECASE)  # Notepad appends .txt


def find_paths(directory: Path, config_path: str, is_group: bool = False) -> list[Path]:
    """Return the YAML files for `config_path`, such as `algo/ppo`, or a group's directories.

    Letter case is ignored on every platform, except in the names of built-in options other than
    presets, for which the error suggests the right name.
    """
    is_exact = directory == CONFIG_DIR and not config_path.startswith("preset/")
    normalize = str if is_exact else str.casefold
    parts, paths = Path(YAML_SUFFIX.sub("", config_path)).parts, [directory]
    for index, part in enumerate(parts, 1):
        is_directory = is_group or index < len(parts)
        paths = [
            path / entry.name
            for path in paths
            for entry in _list_entries(path, is_directory)
            if normalize(YAML_SUFFIX.sub("", entry.name)) == normalize(part)
        ]
    return paths if is_group or parts else []


def find_files(directories: Sequence[Path], group: str, option: object) -> list[Path]:
    """Return the files for `group=option`, in search order. `option` may be no valid file name."""
    return [path for x in directories for path in find_paths(x, f"{group}/{option}")]


def list_options(directories: Sequence[Path], group: str, are_groups: bool = False) -> list[str]:
    """Return the names of the files, or subgroups, directly inside `group` in `directories`."""
    paths = [path for x in directories for path in find_paths(x, group, is_group=True)]
    entries = [entry for path in paths for entry in _list_entries(path, are_groups)]
    return sorted({YAML_SUFFIX.sub("", entry.name) for entry in entries})


def list_presets(directory: Path, algo_name: str) -> list[str]:
    """Return the envs and env families for which the config `directory` has a preset."""
    root = directory / "preset" / algo_name
    names = (path.relative_to(root).as_posix() for path in root.rglob("*"))
    return sorted(YAML_SUFFIX.sub("", name) for name in names if YAML_SUFFIX.search(name))


def check_no_shadowed_files(directories: Sequence[Path], choices: Mapping[str, object]) -> None:
    """Raise InputError if an option in `choices` has several files with different contents."""
    for key, option in choices.items():
        group = key.partition("@")[0]
        paths = find_files(directories, group, option)
        if shadowed := [path for path in paths[1:] if path.read_bytes() != paths[0].read_bytes()]:
            raise InputError(
                f"{shadowed[0]} would be ignored, because {paths[0]} has the same option name. "
                f"Rename it, and select it with {group.partition('/')[0]}=NAME."
            )


def check_preset_exists(directories: Sequence[Path], preset: str | None, algo_name: str) -> None:
    """Raise InputError for an unknown `preset`. Hydra accepts any name for an optional group."""
    if preset is not None and not find_files(directories, "preset", preset):
        names = list_options(directories, "preset")
        names += [f"{algo_name}/{name}" for x in directories for name in list_presets(x, algo_name)]
        raise build_unknown_name_error("preset", preset, names)


def _list_entries(path: Path, are_directories: bool) -> list[os.DirEntry[str]]:
    """Return the subdirectories of `path`, or else its YAML files, sorted by name."""
    entries = sorted(os.scandir(path), key=lambda entry: entry.name) if path.is_dir() else []
    if are_directories:
        return [entry for entry in entries if entry.is_dir()]
    return [entry for entry in entries if YAML_SUFFIX.search(entry.name) and entry.is_file()]
