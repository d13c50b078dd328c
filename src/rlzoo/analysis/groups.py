"""Groups the runs whose identities differ only in the seed, and labels the groups."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rlzoo.analysis.runs import ExcludedRun, FinishedRun, iterate_runs
from rlzoo.config.identity import get_identity
from rlzoo.config.stored import get_display_name
from rlzoo.core import Array
from rlzoo.training.run_directory import compute_config_hash

ItemT = TypeVar("ItemT")
# Prefixes of the config keys that define an env. Scores are comparable only if these are equal.
# `env.built` is the env_fingerprint of a run.
ENV_KEYS = "env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.built", "data_hash"


@dataclass
class Group:
    """The runs of one config, sorted by seed."""

    config: dict[str, Any]  # the identity of the runs, without the seed
    runs: list[FinishedRun]
    env: str = ""  # the env id, and the keys that distinguish it from other envs with that id
    label: str = ""  # the algorithm, and the keys that distinguish it from other groups on `env`

    @property
    def scores(self) -> Array:
        return np.array([run.score for run in self.runs])


def find_groups(roots: Iterable[Path]) -> tuple[list[Group], list[ExcludedRun]]:
    """Return the groups under `roots`, by env and descending mean score, and the excluded runs."""
    runs_by_hash: dict[str, dict[int, FinishedRun]] = defaultdict(dict)
    excluded_runs = []
    for run in iterate_runs(roots):
        if isinstance(run, ExcludedRun):
            excluded_runs.append(run)
            continue
        runs_by_seed = runs_by_hash[compute_config_hash(get_identity(run.config) | {"seed": None})]
        if (first_run := runs_by_seed.setdefault(run.seed, run)) is not run:
            reason = f"repeats seed {run.seed} of {first_run.directory.name}"
            excluded_runs.append(ExcludedRun(run.directory, reason))
    file_names: dict[str, str] = {}
    groups = [_create_group(list(runs.values()), file_names) for runs in runs_by_hash.values()]
    _assign_labels(groups)
    return sorted(groups, key=lambda x: (x.env, -x.scores.mean(), x.label)), excluded_runs


def group_by(items: Iterable[ItemT], get_key: Callable[[ItemT], str]) -> dict[str, list[ItemT]]:
    """Return `items` partitioned by `get_key(item)`, in their original order."""
    partitions = defaultdict(list)
    for item in items:
        partitions[get_key(item)].append(item)
    return dict(partitions)


def tabulate_settings(groups: list[Group]) -> list[list[str]]:
    """Return a header, and a row for each setting that differs between `groups`, if any does."""
    rows = [
        [key, *(_format_value(group.config.get(key, "")) for group in groups)]
        for key in sorted(_find_differing_keys(groups))
        if key != "algo_name"
    ]
    return [["setting", *(group.label for group in groups)], *rows] if rows else []


def _create_group(runs: list[FinishedRun], file_names: dict[str, str]) -> Group:
    """`file_names` maps content hashes to labels, so that a file has one label in all groups."""

    def name_file(path: str, digest: str) -> str:
        return file_names.setdefault(digest, f"{Path(get_display_name(path)).name}#{digest[:8]}")

    config = get_identity(runs[0].config, name_file)
    del config["seed"]
    return Group(config, sorted(runs, key=lambda run: run.seed))


def _assign_labels(groups: list[Group]) -> None:
    for env_id, members in group_by(groups, lambda x: str(x.config.get("env.id"))).items():
        keys = [key for key in _find_differing_keys(members) if key.startswith(ENV_KEYS)]
        for group in members:
            group.env = _format_label(get_display_name(env_id), keys, group.config)
    for members in group_by(groups, lambda x: str((x.env, x.config.get("algo_name")))).values():
        keys = _find_differing_keys(members)
        for group in members:
            group.label = _format_label(str(group.config.get("algo_name")), keys, group.config)


def _find_differing_keys(groups: list[Group]) -> list[str]:
    keys = dict.fromkeys(key for group in groups for key in group.config)
    return [key for key in keys if len({repr(group.config.get(key, ...)) for group in groups}) > 1]


def _format_label(label: str, keys: list[str], config: dict[str, Any]) -> str:
    """Return `label` followed by `key=value` for each of `keys` that `config` contains."""
    for key in (key for key in keys if key in config):
        label += f" {key.removeprefix('algo.')}={_format_value(config[key])}"
    return _format_value(label)


def _format_value(value: Any) -> str:
    if not isinstance(value, str):
        return json.dumps(value, default=str, separators=(",", ":"), skipkeys=True)
    return value.encode(errors="backslashreplace").decode()  # a path may not be UTF-8
