"""Reads a user's YAML file, in any Unicode encoding and with a limit on alias expansion."""

import io
import json
from pathlib import Path

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlzoo.config.yaml_limits import check_yaml_limits
from rlzoo.errors import InputError

# OmegaConf copies each value several times, at about 0.1 ms a copy.
MAX_ALIASED_NODE_COUNT = 10_000
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml_file(path: Path) -> tuple[DictConfig, str]:
    """Return the mapping in the file at `path`, and its text. Raise InputError if it has none."""
    try:
        content = path.read_bytes()
        stream = io.StringIO(content.decode(json.detect_encoding(content)), newline=None)
        check_yaml_limits(text := stream.getvalue(), LOADER, MAX_ALIASED_NODE_COUNT)
        config = OmegaConf.load(stream)
    except UnicodeDecodeError as error:
        line_number = content[: error.start].count(b"\n") + 1
        message = f"{path}, line {line_number}, is not valid {error.encoding}. Save it as UTF-8."
        raise InputError(message) from error
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        line_index = error.problem_mark.line if error.problem_mark else 0
        if "\t" in "".join(text.split("\n")[line_index : line_index + 1]):
            problem += ". YAML does not allow a tab there: replace it with spaces"
        raise InputError(f"{path}, line {line_index + 1}: {problem}.") from error
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path}: {reason}.") from error
    if not isinstance(config, DictConfig):
        raise InputError(f"{path} must contain `key: value` lines, not a list.")
    return config, text
