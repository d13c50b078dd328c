"""Loads the policy of a stored run, and builds the env that its config describes."""

from pathlib import Path
from typing import Any

from rlzoo.checkpoint.file import CheckpointSection
from rlzoo.config.import_allowlist import check_imports_allowed, find_env_imports
from rlzoo.config.input_files import ENV_SECTIONS, check_input_files
from rlzoo.config.schema import EnvId
from rlzoo.config.secrets import find_references, resolve_references
from rlzoo.config.stored import find_object_keys
from rlzoo.core import EnvFactory, Policy
from rlzoo.envs.factory import build_env_factory
from rlzoo.envs.masks import match_policy_masks
from rlzoo.envs.obs_scaling import match_policy_scaling
from rlzoo.envs.stored_kwargs import drop_bound_arguments
from rlzoo.errors import InputError, log
from rlzoo.training.policy_checkpoint import deserialize_policy
from rlzoo.training.run_directory import Run, open_run


def load_policy(path: Path, best: bool = False, allow_code: bool = False) -> Policy:
    """Load from a run directory or from one checkpoint file."""
    if not path.is_file():
        run = open_run(path)
        if not best and (section := run.read_latest_section("policy")):
            with section:
                _warn_of_unfinished_extension(run, section.steps)
                return deserialize_policy(section, allow_code)
        if not (path := run.get_checkpoint_path("best" if best else "latest")).exists():
            raise InputError(f"There is no checkpoint at {path}: the run has not saved one.")
    with CheckpointSection(path, "policy") as section:
        return deserialize_policy(section, allow_code)


def _warn_of_unfinished_extension(run: Run, steps: int) -> None:
    if (lengths := run.list_finished_lengths()) and run.finished_steps is None:
        message = "Using step %s of an unfinished extension. The last finished policy is in %s."
        log.warning(message, f"{steps:,}", lengths[-1].dir)


def check_data_unchanged(run: Run, env: EnvFactory) -> None:
    """Reject a changed dataset, whose evaluation split could hold rows that were trained on."""
    if env.data and env.data.hash != run.config.get("data_hash", env.data.hash):
        raise InputError(
            f"The contents of {env.data.name} have changed since this run started. "
            "Restore them, or start a new run."
        )


def load_policy_and_env(
    run: Run, best: bool, env: EnvId | None, allow_code: bool, data: Any = None
) -> tuple[Policy, EnvFactory]:
    """Return the policy of `run` and its env. `env` replaces `env.id`, `data` `env.kwargs.data`."""
    run.check_config_complete()
    stored = run.config["env"]
    data_kwargs = {} if data is None else {"data": data}
    object_keys = set(find_object_keys(run.config)) - {f"env.kwargs.{x}" for x in data_kwargs}
    if object_keys - {"env.id"} and callable(env):  # then `env` builds all of the env
        stored |= {"kwargs": {}, "wrappers": []}
    elif object_keys - ({"env.id"} if env else set()):
        raise InputError(
            "This run's env was built from Python objects, which its directory cannot store. "
            "Pass a function that builds all of it: rlzoo.evaluate(run, env=make_env)."
        )
    imports = find_env_imports("" if env else stored["id"], stored["wrappers"])
    check_imports_allowed(imports + find_references(stored), allow_code)
    stored = drop_bound_arguments(env, stored)
    check_input_files(run.config, {"env": stored}, ENV_SECTIONS)
    stored |= {key: resolve_references(stored[key]) for key in ("kwargs", "wrappers")}
    policy = load_policy(run.dir, best, allow_code)
    factory = build_env_factory(
        env if isinstance(env, str) else stored["id"],
        env if callable(env) else None,
        kwargs=stored["kwargs"] | data_kwargs,
        **{
            key: stored[key]
            for key in ("wrappers", "max_episode_steps", "masks", "index_kwarg", "episodic_life")
        },
    )
    factory = match_policy_masks(factory, policy.spaces.observations.mask_size)
    factory = match_policy_scaling(factory, policy.spaces.observations.scaling)
    if factory.spaces != policy.spaces:
        raise InputError(
            f"The spaces of {factory.name}, with the run's env.kwargs and env.wrappers applied, "
            "differ from those that the policy was trained on."
        )
    check_data_unchanged(run, factory)
    return policy, factory
