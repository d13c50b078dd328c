"""Turns a composed config into a job: validated, with its components ready to build."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlzoo.config.compose import CONFIG_DIR, ComposedConfig, compose_config
from rlzoo.config.identity import DATA_KEY
from rlzoo.config.import_allowlist import find_external_classes
from rlzoo.config.input_files import INPUT_HASHES_KEY, hash_input_files
from rlzoo.config.registry import get_stored_name, import_class
from rlzoo.config.schema import Auto, Config, resolve_auto
from rlzoo.config.secrets import build_torso_spec, resolve_section, restore_references
from rlzoo.config.stored import (
    find_object_keys,
    to_stored_env_id,
    to_stored_value,
)
from rlzoo.config.validation import validate_config, validate_target
from rlzoo.core import Algorithm, EnvFactory, Policy, Task, TorsoSpec
from rlzoo.envs.obs_scaling import match_policy_scaling
from rlzoo.errors import InputError
from rlzoo.experiment.env_setup import build_job_env, verify_tensor_env
from rlzoo.experiment.saved_runs import load_policy
from rlzoo.imports import reject_renamed_methods
from rlzoo.loggers.base import Logger
from rlzoo.redaction import clear_secrets
from rlzoo.spaces import DiscreteActions
from rlzoo.training.trainer_config import TrainerConfig

# config.yaml sets these for every network. A torso receives those that it has parameters for.
COMMON_NETWORK_KEYS = ("hidden", "activation", "features", "pad_edges", "layer_norm")
NO_TORSO = TorsoSpec("", None, {})


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # as config.yaml stores it
    task: Task
    trainer_config: TrainerConfig
    build_algorithm: Callable[[], Algorithm]
    logger_factories: dict[str, Callable[..., Logger]]  # each takes (directory, config)
    presets: tuple[str, ...] = ()


def build_job(
    composed: ComposedConfig, local_rank: int | None = None, is_resumed: bool = False
) -> Job:
    """Validate `composed` and its env. Raise InputError if the job cannot run.

    Args:
        local_rank: The index of the job among the concurrent jobs of a sweep on this machine.
        is_resumed: Whether a checkpoint will be loaded, which makes `init_from` unnecessary.
    """
    clear_secrets()
    config = validate_config(composed.values)
    if config.resume is not None:
        raise InputError(
            "resume takes one run. Pass resume=RUN on the command line, not in a file."
        )
    input_hashes = hash_input_files(composed.values)
    is_num_envs_explicit = is_resumed or "env.num_envs" in composed.explicit_keys
    config, env = build_job_env(config, is_num_envs_explicit, local_rank)
    algorithm_class, hyperparameters = validate_target("algo", resolve_section(config.algo))
    _check_algorithm(composed.algo_name, algorithm_class, env)
    env = verify_tensor_env(env) if algorithm_class.uses_network else env
    torso = _build_torso_spec(config, composed, env, algorithm_class.uses_network)

    def load_other_policy(path: str) -> Policy:
        return load_policy(Path(path).expanduser(), allow_code=config.allow_code)

    initial = load_other_policy(config.init_from) if config.init_from and not is_resumed else None
    if initial or not algorithm_class.uses_network:  # a classical method reads float64 values
        env = match_policy_scaling(env, initial.spaces.observations.scaling if initial else None)
    elif not hyperparameters.get("normalize_obs") and _needs_raw_observations(torso, env):
        env = match_policy_scaling(env, None)
    task = Task(
        env,
        torso,
        config.total_steps,
        config.seed,
        **{key: resolve_auto(getattr(config, key)) for key in ("device", "threads", "compile")},
        load_policy=load_other_policy,
        local_rank=local_rank,
        initial_policy=initial,
    )
    loggers = {
        k: validate_target(f"logger.{k}", resolve_section(x), 2) for k, x in config.logger.items()
    }
    stored = {"algo_name": composed.algo_name, **_to_stored_config(config, hyperparameters, task)}
    if env.data:
        input_hashes.pop(DATA_KEY, None)
    return Job(
        stored | ({INPUT_HASHES_KEY: input_hashes} if input_hashes else {}),
        task,
        _build_trainer_config(config),
        functools.partial(algorithm_class, **hyperparameters),
        {name: functools.partial(cls, **options) for name, (cls, options) in loggers.items()},
        composed.presets,
    )


def get_builtin_algorithms() -> dict[str, Any]:
    """Return the class of each shipped `algo` option."""
    names = sorted(path.stem for path in CONFIG_DIR.glob("algo/*.yaml"))
    targets = {x: compose_config({"algo": x}, {}).values["algo"]["_target_"] for x in names}
    return {name: import_class("algo", target) for name, target in targets.items()}


def _check_algorithm(name: str, cls: Any, env: EnvFactory) -> None:
    reject_renamed_methods(cls, "iterate", "track_observations", "blend_target")
    if not cls.accepts(env.spaces):
        alternatives = [k for k, x in get_builtin_algorithms().items() if x.accepts(env.spaces)]
        space = f"{env.spaces.actions} actions"
        if not cls.uses_network and isinstance(env.spaces.actions, DiscreteActions):
            space = f"{env.spaces.observations} observations"
        raise InputError(
            f"{name} cannot take the {space} of {env.name}. These can: {', '.join(alternatives)}."
        )


def _build_torso_spec(
    config: Config, composed: ComposedConfig, env: EnvFactory, uses_network: bool
) -> TorsoSpec:
    overrides = [key for key in composed.explicit_keys if key.partition(".")[0] == "network"]
    if not uses_network:
        if overrides:
            raise InputError(f"{composed.algo_name} has no network. Remove {overrides[0]}.")
        return NO_TORSO
    default = "cnn" if env.spaces.observations.image_parts else "mlp"
    target = resolve_auto(config.network["_target_"], default)
    names = inspect.signature(import_class("network", target)).parameters
    unused = [k for k in COMMON_NETWORK_KEYS if k not in names and f"network.{k}" not in overrides]
    section = {key: value for key, value in config.network.items() if key not in unused}
    build, options = validate_target("network", resolve_section(section | {"_target_": target}), 1)
    options = restore_references(options, section)
    if keys := find_object_keys({"network": to_stored_value(options)}, "network"):
        raise InputError(f"{keys[0]} must be plain data, so that a checkpoint can store it.")
    return build_torso_spec(get_stored_name(target), build, options)


def _needs_raw_observations(torso: TorsoSpec, env: EnvFactory) -> bool:
    if env.spaces.observations.scaling is None or not find_external_classes([torso.name]):
        return False
    from rlzoo.networks.input_usage import needs_raw_input

    return needs_raw_input(torso, env.spaces.observations)


def _build_trainer_config(config: Config) -> TrainerConfig:
    def resolve_interval(every: int | Auto, count: int) -> int:
        return resolve_auto(every, max(1, config.total_steps // count))

    return TrainerConfig(
        log_every=resolve_interval(config.log.every, 200),
        eval_every=resolve_interval(config.eval.every, 5),
        eval_episodes=config.eval.episodes,
        eval_max_steps=config.eval.max_steps,
        checkpoint_every=resolve_interval(config.checkpoint.every, 10),
        throttle_checkpoints=config.checkpoint.every == "auto",
        checkpoint_seconds=config.checkpoint.seconds,
        log_histograms=config.log.histograms,
        log_video=config.log.video,
    )


def _to_stored_config(
    config: Config, hyperparameters: dict[str, Any], task: Task
) -> dict[str, Any]:
    stored = to_stored_value(config)
    stored["env"]["id"] = to_stored_env_id(config.env.id)
    stored["algo"] |= to_stored_value(restore_references(hyperparameters, config.algo))
    stored["network"] = to_stored_value({"_target_": task.torso.name, **task.torso.options})
    for section in (stored["algo"], *stored["logger"].values()):
        section["_target_"] = get_stored_name(section["_target_"])
    stored |= {"data_hash": task.env.data.hash} if task.env.data else {}
    omitted = ("resume", "allow_code", *(["network"] if task.torso is NO_TORSO else []))
    return {key: value for key, value in stored.items() if key not in omitted}
