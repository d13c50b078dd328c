"""Rewrites command-line overrides into the form that Hydra's override grammar requires."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from rlzoo.config.hydra_context import to_source_url

GROUPS = ("algo", "env", "network", "logger", "preset", "experiment")
DIRECTORY_KEYS = ("run_dir", "resume", "init_from", "hydra.sweep.dir")
# These usually hold a path, but may hold a list or be swept.
FILE_KEYS = ("algo.target", "env.kwargs.path", "env.kwargs.data", "env.kwargs.layout")


def get_override_key(argument: str) -> str:
    """Return the key of a `key=value` argument, without a `+` or `++` prefix."""
    return argument.partition("=")[0].lstrip("+")


def split_group_selections(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split `overrides` into group selections and the rest. A mapping is never a selection."""
    groups = [key for key in GROUPS if key in overrides and not isinstance(overrides[key], Mapping)]
    value_overrides = {key: value for key, value in overrides.items() if key not in groups}
    return {group: overrides[group] or "none" for group in groups}, value_overrides


def normalize_overrides(arguments: Sequence[str]) -> list[str]:
    """Add the prefixes and quotes that Hydra requires, and resolve key aliases. Flags are kept."""
    all_keys = set(map(get_override_key, arguments))
    # Hydra composes a multirun as a whole with the default option of each swept group, which may
    # lack a key that the jobs have. Each job's validation rejects a key that is unknown to it.
    pairs = [argument.lstrip("+").partition("=")[::2] for argument in arguments]
    open_groups = {key for key, value in pairs if key in GROUPS and set(value) & set(",(")}
    if "experiment" in open_groups or ("experiment" in all_keys and "algo" not in all_keys):
        open_groups |= {"algo", "network", "logger"}  # an experiment may select or sweep them
    open_groups |= {x for x in ("algo", "network") if f"{x}._target_" in all_keys}
    open_prefixes = ("env.kwargs", *(f"{group}." for group in open_groups))
    return [_normalize_override(argument, all_keys, open_prefixes) for argument in arguments]


def _normalize_override(argument: str, all_keys: set[str], open_prefixes: tuple[str, ...]) -> str:
    """`open_prefixes` start the keys that the YAML files may not declare."""
    prefixed_key, separator, value = argument.partition("=")
    key = get_override_key(argument)
    if not separator or key.startswith("-"):
        return argument
    if key == "env.id" and "env" not in all_keys:  # otherwise the default env's preset applies
        prefixed_key = "env"
    elif key == "hydra.run.dir":  # Hydra would create it before the config is validated
        prefixed_key = key = "run_dir"
    elif key in GROUPS:
        prefixed_key, value = key, "none" if value == "null" else value
    elif key.startswith(open_prefixes):
        prefixed_key = f"++{key}"
    elif key == "hydra.searchpath":
        entries = OverridesParser.create().parse_override(argument).value()
        if isinstance(entries, list):
            value = f"[{','.join(_quote_value(to_source_url(str(x))) for x in entries)}]"

    if key == "run_dir" and {"-m", "--multirun"} & all_keys:
        prefixed_key = key = "hydra.sweep.dir"
    if key == "hydra.sweep.dir" and not value.startswith(("'", '"', "$")):
        value = str(Path(value).expanduser().absolute())  # a job may start in another directory

    # Unquoted, 2027_01_02 is a number, and `=`, `(` and non-ASCII characters are syntax errors.
    is_path = key in DIRECTORY_KEYS or (key in FILE_KEYS and not set(value) & set(",["))
    is_non_ascii_text = not value.isascii() and not set(value) & set(",[]{}")
    is_text = is_path or is_non_ascii_text or value.startswith("%")  # as in `%b %d, %Y`
    if is_text and value != "null" and not value.startswith(("'", '"')):
        value = _quote_value(value)
    elif value.startswith(("{", "[")) and not set(value) & set("'\""):
        value = re.sub(r"[^][{},:]+", lambda match: _quote_non_ascii(match[0]), value)
    return f"{prefixed_key}={value}"


def _quote_non_ascii(value: str) -> str:
    return value if value.isascii() else _quote_value(value.strip())


def _quote_value(value: str) -> str:
    return "'" + value.replace("'", r"\'") + "'"
