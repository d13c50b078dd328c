"""Search spaces in YAML. A list is a set of choices, and `{low, high, log}` is a range."""

import json
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rlzoo.config.yaml_files import read_yaml_file
from rlzoo.errors import InputError

SearchSpace = dict[str, Any]  # maps a dotted config key to its choices or its range


def load_search_space(path: Path, algo_name: str, fixed_keys: Collection[str]) -> SearchSpace:
    """Read and validate a search space, and omit `fixed_keys` from it.

    The file at `path` holds either one space, or a mapping from algorithm names to spaces.
    """
    space: Any = OmegaConf.to_container(read_yaml_file(path)[0])
    if all(
        isinstance(value, dict) and not {"low", "high"} & value.keys() for value in space.values()
    ):
        space = space.get(algo_name)
    if not isinstance(space, dict) or not space.keys() - set(fixed_keys):
        raise InputError(f"{path} has no keys to search for algo={algo_name}. Pass --space FILE.")
    if "seed" in space:
        raise InputError(f"rlzoo tune sets the seeds itself. Remove seed from {path}.")
    for key, domain in space.items():
        if not ((isinstance(domain, list) and domain) or _is_range(domain)):
            example = "{low: 1e-4, high: 1e-2, log: true}"
            raise InputError(f"{key} in {path} must be a list of choices, or a range: {example}.")
    return {key: domain for key, domain in space.items() if key not in fixed_keys}


def suggest_overrides(trial: Any, space: SearchSpace, defaults: dict[str, Any]) -> dict[str, Any]:
    """Sample a value for each key of `space` from an Optuna `trial`.

    A range yields integers if its bounds and the key's value in `defaults` are all integers.
    """
    overrides = {}
    for key, domain in space.items():
        if isinstance(domain, list):  # as JSON, because Optuna cannot store a list of layer sizes
            choice = trial.suggest_categorical(key, list(map(json.dumps, domain)))
            overrides[key] = json.loads(choice)
        elif all(isinstance(x, int) for x in (domain["low"], domain["high"], defaults.get(key, 0))):
            overrides[key] = trial.suggest_int(key, **domain)
        else:
            low, high, sample = domain["low"], domain["high"], trial.suggest_float(key, **domain)
            scale = min(sample, high - low) if domain.get("log") else high - low
            decimals = 2 - math.floor(math.log10(scale or 1))  # three significant digits of `scale`
            overrides[key] = min(max(round(sample, decimals), low), high)
    return overrides


def list_boundary_overrides(space: SearchSpace) -> list[dict[str, Any]]:
    """Return a few points that together cover every choice and both bounds of every range."""
    values = {key: x if isinstance(x, list) else [x["low"], x["high"]] for key, x in space.items()}
    count = max(map(len, values.values()))
    return [{key: x[index % len(x)] for key, x in values.items()} for index in range(count)]


def _is_range(domain: Any) -> bool:
    if not isinstance(domain, dict) or domain.keys() - {"log"} != {"low", "high"}:
        return False
    low, high = domain["low"], domain["high"]
    is_numeric = isinstance(low, int | float) and isinstance(high, int | float)
    return is_numeric and low <= high and (low > 0 or not domain.get("log"))
