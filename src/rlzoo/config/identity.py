"""The settings that identify a run, by which reports form groups and sweeps recognize jobs."""

from collections.abc import Callable, Mapping
from typing import Any

from rlzoo.checkpoint.migrations import FORMAT_1_ADDED_KEYS, remove_data_check_keys
from rlzoo.config.input_files import INPUT_HASHES_KEY
from rlzoo.core import flatten_config

# These select what a run writes, and do not affect its result.
OUTPUT_SECTIONS = ("run_dir", "logger", "log", "checkpoint")
DATA_KEY = "env.kwargs.data"  # `data_hash` identifies it, regardless of the file's format


def get_identity(
    config: Mapping[str, Any], name_file: Callable[[str, str], str] = lambda _, digest: digest
) -> dict[str, Any]:
    """Return the settings that determine the result of the stored `config`, by dotted key.

    The path of each input file is replaced with `name_file(path, content_hash)`.
    """
    settings = {key: value for key, value in config.items() if key != INPUT_HASHES_KEY}
    hashes = dict(config.get(INPUT_HASHES_KEY, {}))
    settings = FORMAT_1_ADDED_KEYS | remove_data_check_keys(dict(flatten_config(settings)))
    identity = {k: x for k, x in settings.items() if k.partition(".")[0] not in OUTPUT_SECTIONS}
    if "data_hash" in identity and isinstance(identity.get(DATA_KEY), str):
        hashes[DATA_KEY] = identity.pop("data_hash")

    def replace_paths(key: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: replace_paths(f"{key}.{name}", item) for name, item in value.items()}
        if isinstance(value, list):
            return [replace_paths(f"{key}.{index}", item) for index, item in enumerate(value)]
        return name_file(str(value), str(hashes[key])) if key in hashes else value

    return {key: replace_paths(key, value) for key, value in identity.items()}
