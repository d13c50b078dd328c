"""Identifies the files that a config names by their contents, which a run stores as hashes."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlzoo.config.secrets import find_references, is_credential, resolve_references
from rlzoo.errors import InputError
from rlzoo.file_access import FileAccessRecorder

INPUT_HASHES_KEY = "input_hashes"
ENV_SECTIONS = ("env.kwargs", "env.wrappers")
TRAINING_SECTIONS = (*ENV_SECTIONS, "algo", "network")  # read again by a resumed run
POLICY_KEYS = ("init_from", "algo.target")  # these may name a run directory
# Marks the hash of a value from an environment variable. It may be a secret, so the hash is too
# short to confirm a guess.
VARIABLE_PREFIX, VARIABLE_HASH_LENGTH = "env:", 4

_recorders: list[FileAccessRecorder] = []  # one since `hash_input_files`, if it found a file


def hash_input_files(config: Mapping[str, Any]) -> dict[str, str]:
    """Return a hash for each value of `config` that names a file or reads an environment variable.

    The result has dotted keys. Start recording the files that this process opens.
    """
    hashes = {}
    for key, value in _find_strings(config, (*TRAINING_SECTIONS, "init_from")).items():
        if is_credential(key, value):  # it does not affect the result
            continue
        if digest := _hash_file(_resolve_path(key, value)):
            hashes[key] = digest
        elif find_references(value):
            hashes[key] = _hash_variable(_resolve_path(key, value))
    _recorders[:] = [FileAccessRecorder()] if hashes else []
    return hashes


def check_input_files(
    stored_config: Mapping[str, Any], config: Mapping[str, Any], sections: tuple[str, ...]
) -> None:
    """Raise InputError if a file or a variable in the `sections` of `config` has changed."""
    hashes = stored_config.get(INPUT_HASHES_KEY, {})
    for key, value in _find_strings(config, sections).items():
        if hashes.get(key, "").startswith(VARIABLE_PREFIX) and find_references(value):
            resolved = _resolve_path(key, value)
            # A scheduler gives a requeued job other directories.
            if hashes[key] != _hash_variable(resolved) and not Path(resolved).is_absolute():
                raise InputError(
                    f"The value of {value} ({key}) has changed since this run started. Set it as "
                    f"before, or delete {key} under {INPUT_HASHES_KEY} in the run's config.yaml."
                )
    for key, value, digest in _find_changed_files(stored_config, config, sections):
        if digest is None:
            raise InputError(
                f"Cannot read {value} ({key}). Restore it, or use the working directory in which "
                "the run started."
            )
        raise InputError(
            f"The contents of {value} ({key}) have changed since this run started. Restore them, "
            f"or start a new run. To accept the change, delete {key} under {INPUT_HASHES_KEY} in "
            "the run's config.yaml."
        )


def remove_output_hashes(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored `config` without the hashes of files that the run wrote, such as a log."""
    hashes = dict(config[INPUT_HASHES_KEY])
    read_paths = {path for x in _recorders for path in x.get_read_paths()}
    written_paths = {path for x in _recorders for path in x.get_written_paths()}
    for key, value, _ in _find_changed_files(config, config, TRAINING_SECTIONS):
        # The writes of a worker process or of compiled code are not recorded.
        path = os.path.realpath(_resolve_path(key, value))
        if path in written_paths or path not in read_paths:
            del hashes[key]
    return {**config, INPUT_HASHES_KEY: hashes}


def _find_changed_files(
    stored_config: Mapping[str, Any], config: Mapping[str, Any], sections: tuple[str, ...]
) -> Iterator[tuple[str, str, str | None]]:
    """Yield the key, the value and the new hash of each file that lacks its stored hash."""
    hashes = stored_config.get(INPUT_HASHES_KEY, {})
    for key, value in _find_strings(config, sections).items():
        is_file = key in hashes and not hashes[key].startswith(VARIABLE_PREFIX)
        if is_file and (digest := _hash_file(_resolve_path(key, value))) != hashes[key]:
            yield key, value, digest


def _find_strings(config: Mapping[str, Any], sections: tuple[str, ...]) -> dict[str, str]:
    """Return the strings and paths under `sections`, any of which may name a file."""
    return {
        key: os.fspath(value)
        for key, value in _iterate_leaves(config)
        if key.startswith(sections) and isinstance(value, str | os.PathLike)
    }


def _iterate_leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the values in nested mappings and lists, with dotted keys such as `a.files.0`."""
    if isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _iterate_leaves(item, f"{key}.{name}" if key else str(name))
    elif not key.endswith("._target_"):
        yield key, value


def _resolve_path(key: str, value: str) -> str:
    # `value` may be no valid path, for which pathlib raises.
    path = os.path.expanduser(str(resolve_references(value)))  # noqa: PTH111
    is_run = key in POLICY_KEYS and os.path.isdir(path)  # noqa: PTH112
    return str(Path(path, "checkpoints", "latest.safetensors")) if is_run else path


def _hash_variable(value: str) -> str:
    return VARIABLE_PREFIX + hashlib.sha256(os.fsencode(value)).hexdigest()[:VARIABLE_HASH_LENGTH]


def _hash_file(path: str) -> str | None:
    """Return None if `path` is not a readable regular file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
