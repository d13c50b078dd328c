"""A hyperparameter search with Optuna, whose best trial is confirmed on fresh seeds."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import yaml

from rlzoo.checkpoint.migrations import migrate_flat_config
from rlzoo.config.compose import CONFIG_DIR, ComposedConfig, compose_from_arguments
from rlzoo.config.identity import get_identity
from rlzoo.config.input_files import INPUT_HASHES_KEY
from rlzoo.config.overrides import get_override_key
from rlzoo.config.search_space import list_boundary_overrides, load_search_space, suggest_overrides
from rlzoo.config.secrets import resolve_references
from rlzoo.core import flatten_config
from rlzoo.errors import InputError, RunError, log
from rlzoo.experiment.job import build_job
from rlzoo.experiment.job_process import close_job_process
from rlzoo.experiment.sweep import Overrides, Sweep, count_parallel_jobs, run_jobs
from rlzoo.files import check_no_symlinks
from rlzoo.imports import require_extra
from rlzoo.training.run_directory import lock_directory, sanitize_directory_name

# The seed ranges are disjoint from each other and from the small seeds that users choose.
FIRST_SEARCH_SEED, FIRST_CONFIRMATION_SEED = 1000, 2000
TRIAL_DEFAULTS = {"eval.every": 0, "log.video": False}  # unless the user overrides them


class TuningResult(NamedTuple):
    """The best trial of a search. Each score is the final return, averaged over seeds.

    `search_score` is the maximum of many noisy scores, and so biased upward. `tuned_score` and
    `untuned_score` are measured on the confirmation seeds.
    """

    directory: Path
    best_overrides: Overrides
    search_score: float
    tuned_score: float
    untuned_score: float


def tune_hyperparameters(
    arguments: list[str],
    on_trial_end: Callable[[int, float, Overrides], None],
    trial_count: int,
    seed_count: int,
    confirmation_seed_count: int,
    worker_count: int | None = None,
    space_path: Path | None = None,
    directory: Path | None = None,
) -> TuningResult:
    """Start or resume a search, and write its best config to `experiment/tuned.yaml`.

    Args:
        arguments: `key=value` overrides for every trial. These keys are not searched.
        on_trial_end: called with the number of completed trials, and the trial's score and
            overrides. The score is -inf if the trial diverged, and NaN if its process crashed.
        trial_count: the total number of trials, including those already in `directory`.
        seed_count: the number of runs in each trial.
        confirmation_seed_count: the number of runs of the best config, and of the untuned one.
        worker_count: the number of concurrent runs; by default as many as fit this host.
        space_path: the search space file; by default the built-in search.yaml.
        directory: holds the study and its runs; by default `runs/tune_<algo>_<env>`.
    """
    optuna = require_extra("optuna", "rlzoo tune", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    base = compose_from_arguments(arguments, {})
    if "seed" in base.explicit_keys:
        raise InputError("rlzoo tune sets the seeds itself. Remove seed=, and use --seeds.")
    space = load_search_space(
        space_path or CONFIG_DIR / "search.yaml", base.algo_name, base.explicit_keys
    )
    for point in list_boundary_overrides(space):  # validate before creating any directory
        config = build_job(base.apply_overrides(point)).config
    default_name = sanitize_directory_name(f"tune_{base.algo_name}_{base.values['env']['id']}")
    directory = directory or Path("runs", default_name)
    worker_count = worker_count or count_parallel_jobs(base.values)
    score_candidates = partial(_score_candidates, base, worker_count)
    defaults = dict(flatten_config(base.values))
    definition = {"settings": migrate_flat_config(defaults), "space": space, "seeds": seed_count}
    searched_keys = tuple(space)
    hashes = config.get(INPUT_HASHES_KEY, {})
    definition[INPUT_HASHES_KEY] = {
        k: x for k, x in hashes.items() if not k.startswith(searched_keys)
    }
    definition |= {"data_hash": config["data_hash"]} if "data_hash" in config else {}

    _check_study_directory(directory)
    with lock_directory(directory), contextlib.ExitStack() as stack:
        stack.callback(close_job_process)
        study = _open_study(optuna, directory, definition)
        seeds = range(FIRST_SEARCH_SEED, FIRST_SEARCH_SEED + seed_count)
        while (completed_count := _count_completed_trials(study)) < trial_count:
            # With a constant seed, a resumed search would sample its first points again.
            study.sampler = optuna.samplers.TPESampler(seed=completed_count)
            batch_size = min(math.ceil(worker_count / seed_count), trial_count - completed_count)
            trials = [study.ask() for _ in range(batch_size)]
            candidates: list[Overrides] = [suggest_overrides(x, space, defaults) for x in trials]
            scores = score_candidates(directory / "trials", candidates, seeds)
            for trial, overrides, score in zip(trials, candidates, scores, strict=True):
                trial.set_user_attr("settings", overrides)
                study.tell(trial, -math.inf if math.isnan(score) else score)
                on_trial_end(_count_completed_trials(study), score, overrides)
        if study.best_value == -math.inf:
            raise RunError(
                "Every trial diverged or crashed. Lower the learning rates in the search space, "
                "or fix the crash and choose another --out."
            )

        best_overrides = study.best_trial.user_attrs["settings"]
        seeds = range(FIRST_CONFIRMATION_SEED, FIRST_CONFIRMATION_SEED + confirmation_seed_count)
        scores = score_candidates(directory / "confirmation", [best_overrides, {}], seeds)
        _write_experiment_config(directory, base.apply_overrides(best_overrides), arguments)
        return TuningResult(directory, best_overrides, study.best_value, *scores)


def format_overrides(overrides: Overrides) -> str:
    """Return `overrides` as command-line arguments."""
    return " ".join(f"{key}={value}".replace(" ", "") for key, value in overrides.items())


def _score_candidates(
    base: ComposedConfig, worker_count: int, path: Path, candidates: list[Overrides], seeds: range
) -> list[float]:
    """Return each candidate's mean score over `seeds`: -inf if one diverges, NaN if one crashes."""
    base = base.apply_overrides(
        {k: x for k, x in TRIAL_DEFAULTS.items() if k not in base.explicit_keys}
    )
    jobs = [{**candidate, "seed": seed} for candidate in candidates for seed in seeds]

    def launch_jobs(sweep: Sweep) -> None:
        run_job = joblib.delayed(sweep.run_job)
        joblib.Parallel(worker_count, batch_size=1)(
            run_job(index, format_overrides(swept), swept, partial(base.apply_overrides, swept))
            for index, swept in enumerate(jobs)
        )

    scores = []
    for outcome in run_jobs(path, launch_jobs, keep_process=True):
        if outcome.has_crashed:
            log.warning("%s failed: %s", outcome.label, outcome.error)
            scores.append(math.nan)
            continue
        if outcome.status in ("rejected", "failed"):
            raise (InputError if outcome.status == "rejected" else RunError)(outcome.error)
        scores.append(-math.inf if outcome.score is None else outcome.score)
    starts = range(0, len(scores), len(seeds))
    return [statistics.fmean(scores[start : start + len(seeds)]) for start in starts]


def _check_study_directory(directory: Path) -> None:
    """Raise InputError if the search would write through a symlink, or to another database."""
    check_no_symlinks(directory, "study.db*", "experiment", "experiment/tuned*.yaml")
    path = directory / "study.db"
    if path.exists() and not (path.is_file() and b"rlzoo" in path.read_bytes()):  # the study name
        raise InputError(f"rlzoo tune did not write {path}. Delete it, or choose another --out.")


def _open_study(optuna: Any, directory: Path, definition: dict[str, Any]) -> Any:
    """Load or create the study. One with another `definition` is replaced only if it is empty."""
    from sqlalchemy import URL

    storage = URL.create("sqlite", database=str(directory / "study.db")).render_as_string()
    location = {"storage": storage, "study_name": "rlzoo"}
    study = optuna.create_study(**location, direction="maximize", load_if_exists=True)
    stored = study.user_attrs.get("terms", definition)
    is_changed = not _is_same_study(stored, definition)
    if is_changed and _count_completed_trials(study):
        raise InputError(
            f"--out {directory} holds a study with other settings, input files, seeds or space."
        )
    if is_changed:
        optuna.delete_study(**location)
        study = optuna.create_study(**location, direction="maximize")
    study.set_user_attr("terms", definition if is_changed else stored)
    for trial in study.get_trials(states=[optuna.trial.TrialState.RUNNING]):  # were interrupted
        study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
        study.enqueue_trial(trial.params)
    return study


def _is_same_study(stored: dict[str, Any], definition: dict[str, Any]) -> bool:
    """A file for which `stored` has no hash is compared by its path."""
    keys = stored.get(INPUT_HASHES_KEY, {})

    def get_terms(terms: dict[str, Any]) -> tuple[Any, ...]:
        config = migrate_flat_config(terms["settings"])
        config[INPUT_HASHES_KEY] = {k: terms[INPUT_HASHES_KEY].get(k) for k in keys}
        config |= {"data_hash": terms.get("data_hash")} if "data_hash" in stored else {}
        return get_identity(config), terms["space"], terms["seeds"]

    forms = definition, resolve_references(definition)  # format 1 stored resolved values
    return get_terms(stored) in map(get_terms, forms)


def _count_completed_trials(study: Any) -> int:
    return sum(trial.value is not None for trial in study.get_trials(deepcopy=False))


def _write_experiment_config(directory: Path, tuned: ComposedConfig, arguments: list[str]) -> None:
    """Write the file that reproduces `tuned` with `--config-dir DIRECTORY experiment=tuned`."""
    groups = {"algo": tuned.algo_name, "env": tuned.env_name, "preset": "none"}
    defaults_list = [{f"override /{group}": option} for group, option in groups.items()]
    selections = [x for x in arguments if get_override_key(x) == "hydra.searchpath"]
    selections += [f"{group}={option!r}" for group, option in groups.items()]
    changes = _diff_configs(tuned.values, compose_from_arguments(selections, {}).values)
    body = yaml.safe_dump({"defaults": defaults_list, **changes}, sort_keys=False)
    content = f"# @package _global_\n{body}".encode()
    (path := directory / "experiment" / "tuned.yaml").parent.mkdir(exist_ok=True)
    if path.exists() and path.read_bytes() != content:  # the user may have edited it
        path.rename(path.with_name(f"tuned_{time.strftime('%Y%m%d-%H%M%S')}.yaml"))
    path.write_bytes(content)


def _diff_configs(config: Mapping[str, Any], reference: Mapping[str, Any]) -> dict[str, Any]:
    """Return the nested entries of `config` that `reference` lacks or sets to another value."""
    changes = {}
    for key, value in config.items():
        if key not in reference or value != reference[key]:
            is_section = isinstance(value, dict) and isinstance(reference.get(key), dict)
            changes[key] = _diff_configs(value, reference[key]) if is_section else value
    return changes
