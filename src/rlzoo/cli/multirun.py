"""`rlzoo train -m`: launches the jobs of a sweep with Hydra's sweeper and launcher plugins."""

import contextlib
import math
from collections.abc import Callable
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig

from rlzoo.cli.sweep_display import SweepDisplay
from rlzoo.config.compose import resolve_config
from rlzoo.errors import InputError, RunError
from rlzoo.experiment.run_summary import format_path_override
from rlzoo.experiment.sweep import Sweep, count_parallel_jobs, run_jobs
from rlzoo.training.signals import StopRequest


def run_multirun(config: DictConfig, run_hydra: Callable[..., object]) -> None:
    """Run and display a multirun.

    Args:
        config: the config that Hydra composed for the multirun as a whole.
        run_hydra: `run_hydra(task, *overrides)` repeats the command line with more overrides.

    Raises:
        InputError: if every job was rejected.
        RunError: if any job has no score, or the launcher failed.
    """
    sweeper, path = config.hydra.sweeper, Path(config.hydra.sweep.dir).absolute()
    arguments = [f"{key}={values}" for key, values in (sweeper.get("params") or {}).items()]
    overrides = OverridesParser.create().parse_overrides([*arguments, *config.hydra.overrides.task])
    last_overrides = {override.get_key_element(): override for override in overrides}
    axes = [override for override in last_overrides.values() if override.is_sweep_override()]
    swept_keys, job_count = {axis.key_or_group for axis in axes}, None
    if "Basic" in sweeper._target_:  # other sweepers do not run a grid
        with contextlib.suppress(HydraException):  # a glob needs the config loader
            job_count = math.prod(len(list(axis.sweep_string_iterator())) for axis in axes)
    hydra_overrides = ["~hydra.callbacks.multirun_interceptor", f"hydra.sweep.dir={path}"]
    if config.hydra.launcher.get("n_jobs") == -1:  # joblib's default
        worker_count = count_parallel_jobs(config, job_count)
        hydra_overrides += [f"hydra.launcher.n_jobs={worker_count}", "hydra.launcher.batch_size=1"]
    display, launcher_errors = SweepDisplay(job_count), []
    hint = f"Run the same command with {format_path_override('hydra.sweep.dir', path)} to resume."

    def launch_jobs(sweep: Sweep) -> None:
        stop = StopRequest()
        try:
            with stop.install_handlers(), stop.allow_interrupts(), display.show_progress(sweep):
                run_hydra(lambda job: _run_hydra_job(sweep, swept_keys, job), *hydra_overrides)
        except KeyboardInterrupt:
            display.console.print(f"Stopped. {hint}")
            raise
        except Exception as error:
            if isinstance(error, InputError) or not sweep.read_outcomes():
                raise
            reason = " ".join(str(error).split("\n\n")[0].split())[:300]
            launcher_errors.append(f"The launcher failed: {reason}\n{hint}")

    outcomes = run_jobs(path, launch_jobs)
    display.print_summary(path, outcomes)
    job_errors = [f"{x.label}: {x.error or 'did not finish'}" for x in outcomes if x.score is None]
    if job_errors or launcher_errors:
        all_rejected = not launcher_errors and all(x.status == "rejected" for x in outcomes)
        raise (InputError if all_rejected else RunError)("\n".join(job_errors + launcher_errors))


def _run_hydra_job(sweep: Sweep, swept_keys: set[str], config: DictConfig) -> float:
    """Run one job in the launcher's process. Return its score, which Hydra's sweepers optimize."""
    hydra_config = HydraConfig.get()
    overrides = dict(x.lstrip("+").partition("=")[::2] for x in hydra_config.overrides.task)
    swept = {key: value for key, value in overrides.items() if key in swept_keys}
    label = " ".join(map("=".join, (swept or overrides).items()))
    with contextlib.chdir(hydra_config.runtime.cwd):
        outcome = sweep.run_job(hydra_config.job.num, label, swept, lambda: resolve_config(config))
    return math.nan if outcome.score is None else outcome.score
