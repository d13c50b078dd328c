"""Resumes a run from its directory."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rlzoo.config.compose import (
    ComposedConfig,
    compose_config,
    iterate_dotted_keys,
    set_config_value,
)
from rlzoo.config.import_allowlist import check_imports_allowed, find_training_imports
from rlzoo.config.input_files import INPUT_HASHES_KEY, TRAINING_SECTIONS, check_input_files
from rlzoo.config.registry import get_stored_name
from rlzoo.config.stored import find_object_keys, to_stored_value
from rlzoo.config.validation import validate_config
from rlzoo.errors import InputError, build_unknown_name_error
from rlzoo.experiment.job import build_job
from rlzoo.experiment.launch import ResumedRun, read_resume_state, run_job
from rlzoo.experiment.run_summary import format_resume_call
from rlzoo.experiment.saved_runs import check_data_unchanged
from rlzoo.loggers.console import create_console
from rlzoo.training.run_directory import Run, lock_run_directory, open_run
from rlzoo.training.run_state import MUTABLE_KEYS

MISSING = object()


def resume_run(
    directory: Path,
    overrides: Mapping[str, Any],
    make_env: Callable[..., Any] | None = None,
    quiet: bool = False,
    start_time: float | None = None,
) -> Run:
    """Continue the run in `directory`. `make_env` replaces its `env.id`."""
    run = open_run(directory.expanduser())
    run.check_config_complete()
    # Only the caller can set `allow_code`, never the run directory.
    values: dict[str, Any] = {"network": {}, **run.config, "allow_code": False, "resume": None}
    algo_name = str(values.pop("algo_name", ""))
    for key in "data_hash", INPUT_HASHES_KEY:
        values.pop(key, None)
    stored_steps = validate_config(values).total_steps
    for key, value in overrides.items():
        _apply_override(values, key, value, algo_name)
    values["env"]["id"] = make_env or values["env"]["id"]
    config, finished_steps = validate_config(values), run.finished_steps
    total_steps = config.total_steps
    is_done = finished_steps and stored_steps <= total_steps <= max(finished_steps, stored_steps)
    if is_done and _has_final_policy(run):
        create_console(total_steps, quiet).print_line(
            f"{directory} has finished its {finished_steps:,} steps, and is unchanged. Set a "
            "higher total_steps to extend it, or use rlzoo evaluate to score it again."
        )
        return run

    if run in (extended_run := Run(run.dir.parent.parent)).list_finished_lengths():
        raise InputError(
            f"{directory} holds no training state. Resume {extended_run.dir}, "
            f"or start a new run with init_from={directory}."
        )
    if total_steps != stored_steps and (run.dir / "result.json").exists():
        _ = run.result  # if it is corrupt, a finished length would not be kept
    if find_object_keys(values):
        raise InputError(
            "This run's env was built from Python objects, which its directory cannot store. "
            f"Pass them again: {format_resume_call(str(directory), run.config)}."
        )
    # A name that the caller passed as an override needs no `allow_code`.
    passed = [x for v in overrides.values() for x in (v if isinstance(v, list) else [v])]
    passed = [x for x in passed if isinstance(x, str)]
    imports = [name for name in find_training_imports(values) if name not in passed]
    check_imports_allowed(imports, config.allow_code)
    with lock_run_directory(run.dir):
        state = read_resume_state(run)
        if state is not None and stored_steps != total_steps <= state.steps:
            message = f"{directory} has done {state.steps:,} steps. Set total_steps higher."
            hints = [f" Its last finished length is {x.dir}." for x in run.list_finished_lengths()]
            raise InputError(message + "".join(hints[-1:]))
        sections = TRAINING_SECTIONS if state else (*TRAINING_SECTIONS, "init_from")
        check_input_files(run.config, values, sections)
        job = build_job(ComposedConfig(values, algo_name, frozenset()), is_resumed=bool(state))
        check_data_unchanged(run, job.task.env)
        stored = run.config | {key: job.config[key] for key in MUTABLE_KEYS if "." not in key}
        return run_job(
            job, resumed=ResumedRun(run, stored, state), quiet=quiet, start_time=start_time
        )


def _has_final_policy(run: Run) -> bool:
    """Return False if `latest` is corrupt, so that training can be repeated from `previous`."""
    section = run.read_latest_section("policy")
    return section is None or section.path == run.get_checkpoint_path("latest")


def _apply_override(values: dict[str, Any], key: str, value: Any, algo_name: str) -> None:
    """Set a mutable key. Any other key must repeat the stored value."""
    if key == "logger" and not isinstance(value, Mapping):
        values[key] = compose_config({key: value or "none"}, {}).values.get(key, {})
    elif isinstance(value, Mapping) and value:
        for name, item in value.items():
            _apply_override(values, f"{key}.{name}", item, algo_name)
    elif key in MUTABLE_KEYS or key.partition(".")[0] in (*MUTABLE_KEYS, "allow_code"):
        set_config_value(values, key, value)
    else:
        key = "env.id" if key == "env" else key
        current = algo_name if key == "algo" else _get_config_value(values, key)
        to_stored = get_stored_name if key.endswith("_target_") else to_stored_value
        if to_stored(value) != current:
            previous = "" if current is MISSING or isinstance(current, dict) else f" from {current}"
            raise InputError(
                f"{key} cannot change{previous} in a resumed run; only these can: "
                f"{', '.join(MUTABLE_KEYS)}. For a new run from its weights, use init_from=RUN."
            )
        if key != "algo":
            set_config_value(values, key, value)  # it may be an object, stored as a placeholder


def _get_config_value(values: Any, key: str) -> Any:
    """Return the value of a dotted key, or MISSING for a valid key that this run does not have."""
    value = values
    for name in key.split("."):
        if not isinstance(value, dict) or name not in value:
            if key.startswith(("env.kwargs.", "preset", "experiment", "network")):
                return MISSING
            raise build_unknown_name_error("key", key, iterate_dotted_keys(values))
        value = value[name]
    return value
