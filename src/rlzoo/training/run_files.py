"""Reads and validates config.yaml and result.json, which may be corrupt or edited by hand."""

import dataclasses
import json
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import yaml

from rlzoo.checkpoint.file import check_format_version
from rlzoo.checkpoint.migrations import migrate_config
from rlzoo.config import schema
from rlzoo.config.input_files import INPUT_HASHES_KEY
from rlzoo.config.yaml_limits import check_yaml_limits
from rlzoo.core import NonNegativeInt
from rlzoo.errors import InputError

MAX_FILE_BYTES = 2**26
# A report needs only these keys. Building the env or the job needs all but the optional ones.
REQUIRED_KEYS = ("algo_name", "algo", "env", "env.id", "logger", "seed")
OPTIONAL_KEYS = ("resume", "allow_code", "network")
STORED_TYPES = {
    "algo_name": str,
    "extended_from": list[NonNegativeInt],
    "env.id": str,
    "env.wrappers": list[str | dict[str, Any]],
}


class ResultSchema(msgspec.Struct):
    """The entries of result.json that rlzoo reads."""

    status: Literal["running", "finished", "interrupted", "failed"]
    steps: NonNegativeInt
    eval_return_mean: float | None = None
    train_seconds: float = 0.0
    checkpoint_seconds: float = 0.0
    has_checkpoint: bool = False
    extended_from: list[NonNegativeInt] = []
    env_fingerprint: str = ""


def read_config(path: Path, require_all_keys: bool = False) -> dict[str, Any]:
    """Return config.yaml in the current format, with its `extended_from`. Unknown keys are kept."""
    with _translate_read_errors(path):
        content = _read_file(path)
        # libyaml is ten times faster, but rejects the escapes in a path that is not UTF-8.
        use_libyaml = yaml.__with_libyaml__ and b"\\uDC" not in content
        loader = yaml.CSafeLoader if use_libyaml else yaml.SafeLoader
        check_yaml_limits(content, loader)
        config = _convert_value("the content", yaml.load(content, loader), dict[str, Any])
        check_format_version(path, version := config.pop("format", 1))
        config.setdefault("extended_from", [])
        hints = typing.get_type_hints(schema.Config, include_extras=True)
        # The migration reads these sections.
        section_hints = {key: hints[key] for key in ("algo", "logger", "network")} | {"env": dict}
        _convert_section(config, section_hints, require_all_keys)
        hints |= dict.fromkeys(["algo_name", "extended_from"])
        _convert_section(config := migrate_config(config, version), hints, require_all_keys)
        _convert_value(INPUT_HASHES_KEY, config.get(INPUT_HASHES_KEY, {}), dict[str, str])
        wrappers = [x for x in config["env"].get("wrappers", []) if isinstance(x, dict)]
        sections = config["algo"], config.get("network", {}), *config["logger"].values(), *wrappers
        for section in sections:
            _convert_value("_target_", section.get("_target_", ""), str)
        return config


def read_result(path: Path) -> dict[str, Any]:
    with _translate_read_errors(path):
        result = json.loads(_read_file(path))
        msgspec.convert(result, ResultSchema)
        return result


def _read_file(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it has over {MAX_FILE_BYTES:,} bytes")
    return path.read_bytes()


def _convert_section(
    section: dict[str, Any], hints: dict[str, Any], require_all_keys: bool, prefix: str = ""
) -> None:
    """Convert the keys of `hints` in place. YAML reads a number such as `1e6` as a string."""
    for name, hint in hints.items():
        key = prefix + name
        if name not in section:
            if key in REQUIRED_KEYS or (require_all_keys and key not in OPTIONAL_KEYS):
                raise ValueError(f"it has no {key}")
        elif dataclasses.is_dataclass(hint):
            section[name] = _convert_value(name, section[name], dict[str, Any])
            child_hints = typing.get_type_hints(hint, include_extras=True)
            _convert_section(section[name], child_hints, require_all_keys, f"{name}.")
        else:
            section[name] = _convert_value(key, section[name], STORED_TYPES.get(key, hint))


def _convert_value(key: str, value: Any, hint: Any) -> Any:
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"{key} is {value!r:.60}: {error}") from None


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path} is missing or corrupt ({cause}). "
            "Fix the file, or copy the complete run directory."
        ) from error
