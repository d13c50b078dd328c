"""Builds the env of a job, and adapts the job's config to what the env allows."""

import dataclasses
from typing import Any

from rlzoo.config.schema import Config, resolve_auto
from rlzoo.config.secrets import resolve_references
from rlzoo.config.stored import get_display_name, to_stored_env_id
from rlzoo.core import EnvFactory, SeedStream, derive_seeds
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.instances import SingleInstance
from rlzoo.errors import InputError, log

INDICES_PER_JOB = 100  # the spacing of `env.index_kwarg` between the concurrent jobs of a sweep


def build_job_env(
    config: Config, is_num_envs_explicit: bool, local_rank: int | None
) -> tuple[Config, EnvFactory]:
    """Return the config to train with, and its env. Raise InputError if they conflict."""
    options: dict[str, Any] = vars(config.env) | {"workers": max(1, config.env.workers)}
    options |= {key: resolve_references(options[key]) for key in ("kwargs", "wrappers")}
    options["clip_reward"] = resolve_auto(config.env.clip_reward)
    options["first_index"] = (local_rank or 0) * INDICES_PER_JOB
    name = get_display_name(to_stored_env_id(env_id := options.pop("id")))
    with fork_global_rng(derive_seeds(config.seed, SeedStream.GLOBAL)[0]):
        env = build_env_factory(name, env_id if callable(env_id) else None, **options)
    if not isinstance(env.make, SingleInstance):
        return config, env

    conflict = env.make.conflict
    cause = f"{name} allows one instance at a time, because {conflict.reason}."
    alternative = "or give each instance its own simulator, for example with env.index_kwarg."
    if env.num_envs > 1 and is_num_envs_explicit:
        raise InputError(f"{cause} Set env.num_envs=1, {alternative}")
    if env.workers > 1:
        raise InputError(f"{cause} Set env.workers=1, {alternative}")
    if local_rank and conflict.shares_state:
        raise InputError(f"{cause} Run one job of the sweep at a time, {alternative}")
    algo, settings = config.algo, "env.num_envs=1"
    if env.num_envs > 1 and isinstance(algo.get("rollout_steps"), int | float):
        algo = algo | {"rollout_steps": algo["rollout_steps"] * env.num_envs}
        settings += f" and algo.rollout_steps={algo['rollout_steps']:.0f}"
    log.warning("%s Training with %s, and evaluating between episodes.", cause, settings)
    config = dataclasses.replace(config, algo=algo, env=dataclasses.replace(config.env, num_envs=1))
    return config, dataclasses.replace(env, num_envs=1)


def verify_tensor_env(env: EnvFactory) -> EnvFactory:
    """Return `env`, without its tensor env if that differs from it. This imports torch."""
    if env.tensor_env is None:
        return env
    from rlzoo.envs.tensor.matching import matches_tensor_env

    with fork_global_rng(0):
        return env if matches_tensor_env(env) else dataclasses.replace(env, tensor_env=None)
