"""Composes the config with Hydra, and returns it as plain data."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlzoo.config.hydra_context import SCHEME, isolate_hydra_state
from rlzoo.config.inherited_presets import list_applied_presets
from rlzoo.config.interpolation import resolve_interpolations
from rlzoo.config.option_files import CONFIG_DIR as CONFIG_DIR
from rlzoo.config.option_files import check_no_shadowed_files, check_preset_exists, find_files
from rlzoo.config.overrides import GROUPS, get_override_key, normalize_overrides
from rlzoo.errors import InputError, build_unknown_name_error
from rlzoo.imports import build_missing_extra_error

DEFAULT_ENV = "CartPole-v1"


@dataclasses.dataclass(frozen=True)
class ComposedConfig:
    """A resolved config that has not been validated yet.

    Attributes:
        values: the nested config, without its `hydra` section.
        algo_name: the selected option of the `algo` group.
        explicit_keys: the dotted keys that the user overrode explicitly.
        env_name: the selected option of the `env` group, which is the env id unless it is a file.
        presets: the names of the presets that were applied.
    """

    values: dict[str, Any]
    algo_name: str
    explicit_keys: frozenset[str]
    env_name: str = ""
    presets: tuple[str, ...] = ()

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy in which each dotted key of `overrides` is set to its Python value."""
        values = copy.deepcopy(self.values)
        for key, value in overrides.items():
            set_config_value(values, key, value)
        return dataclasses.replace(
            self,
            values=values,
            explicit_keys=self.explicit_keys | set(iterate_dotted_keys(overrides)),
        )


def compose_config(groups: Mapping[str, Any], overrides: Mapping[str, Any]) -> ComposedConfig:
    """Select an option for each of `groups`, then set dotted keys to arbitrary Python objects."""
    selections = (f"{group}={option!r}" for group, option in groups.items())
    return compose_with_hydra(*selections).apply_overrides(overrides)


def compose_from_arguments(argv: Sequence[str], overrides: Mapping[str, Any]) -> ComposedConfig:
    """Like `compose_config`, but start from the `key=value` command-line arguments in `argv`."""
    return compose_with_hydra(*normalize_overrides(argv)).apply_overrides(overrides)


def compose_with_hydra(*arguments: str) -> ComposedConfig:
    """Compose the built-in configs with `arguments`, which are in Hydra's override grammar."""
    with translate_hydra_errors(arguments), isolate_hydra_state():
        hydra.initialize_config_dir(str(CONFIG_DIR), version_base="1.3")
        config = hydra.compose("config", list(arguments), return_hydra_config=True)
        HydraConfig.instance().set_config(config)
        return resolve_config(config)


def resolve_config(config: DictConfig) -> ComposedConfig:
    """Check the group selections of the current Hydra job, and resolve its `config`."""
    hydra_config = HydraConfig.get()
    choices, sources = hydra_config.runtime.choices, hydra_config.runtime.config_sources
    arguments: Any = OmegaConf.to_container(hydra_config.overrides.task)
    directories = [Path(source.path) for source in sources if source.schema in (SCHEME, "file")]
    explicit_keys = frozenset(map(get_override_key, arguments))
    check_no_shadowed_files(directories, choices)
    if "preset" in explicit_keys:
        check_preset_exists(directories, choices["preset"], choices["algo"])
    with translate_hydra_errors(arguments):
        job_config = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        values = resolve_interpolations(job_config)

    # A preset follows the `env` option, so it must not be applied to a different `env.id`.
    env_name, env_id = choices["env"], values["env"]["id"]
    is_explicit_id = "env" in explicit_keys and not find_files(directories, "env", env_name)
    is_env_id = env_name == DEFAULT_ENV or is_explicit_id
    if is_env_id and env_name != env_id and "preset" not in explicit_keys:
        raise InputError(
            f"env.id is {env_id}, but the selected env and preset are those of {env_name}. "
            "Select it with env=ID, or with `override /env: ID` in a file's defaults list."
        )
    presets = tuple(list_applied_presets(directories, choices))
    return ComposedConfig(values, choices["algo"], explicit_keys, env_name, presets)


@contextmanager
def translate_hydra_errors(arguments: Sequence[str]) -> Iterator[None]:
    """Convert Hydra's errors about `arguments` to an InputError that suggests a valid name."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/launcher" and name.startswith(("ray", "submitit")):
            extra = "ray" if "ray" in name else "slurm"
            raise build_missing_extra_error(f"The {name} launcher", extra) from error
        if error.options and name:
            raise build_unknown_name_error(group, name, error.options) from error
        raise InputError(str(error).partition("\n")[0]) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if match := re.match(r"Could not override '([^']+)'\.\nTo append", str(error)):
            raise build_unknown_name_error("key", match[1], _list_valid_keys(arguments)) from error
        lines = [line for line in str(error).splitlines() if line and "https://" not in line]
        raise InputError(
            f"Cannot read the config: {' '.join(map(str.strip, lines[:4]))}\n"
            "Write overrides as key=value, and quote a value that contains special characters; "
            "see `rlzoo train --help`."
        ) from error


def _list_valid_keys(arguments: Sequence[str]) -> list[str]:
    """Return the config keys under the first option that `arguments` select for each group."""
    selections = [x.split(",")[0] for x in arguments if get_override_key(x) in GROUPS]
    try:
        composed = compose_with_hydra(*selections)
    except InputError:  # a selection is invalid too
        composed = compose_with_hydra()
    return [*GROUPS, *iterate_dotted_keys(composed.values)]


def iterate_dotted_keys(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys of the first two levels of `values`, such as `algo` and `algo.lr`."""
    for key, value in values.items():
        yield key
        if isinstance(value, dict):
            yield from (f"{key}.{child_key}" for child_key in value)


def set_config_value(values: dict[str, Any], key: str, value: Any) -> None:
    """Set the dotted `key` in place. A non-empty mapping is merged, as on the command line."""
    is_mergeable = isinstance(value, Mapping) and bool(value)
    if is_mergeable and key in values:
        for child_key, child_value in value.items():
            set_config_value(values, f"{key}.{child_key}", child_value)
        return
    *parent_keys, leaf_key = key.split(".")
    section = values
    for parent_key in parent_keys:
        if not isinstance(section.get(parent_key), dict):
            raise build_unknown_name_error("key", key, iterate_dotted_keys(values))
        section = section[parent_key]
    if is_mergeable and isinstance(section.get(leaf_key), dict):
        value = {**section[leaf_key], **value}
    section[leaf_key] = value
