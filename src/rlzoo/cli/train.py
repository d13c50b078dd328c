"""`rlzoo train`: a single run, a resumed run or a multirun, through Hydra's command line."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from rlzoo.config.compose import CONFIG_DIR, ComposedConfig, resolve_config, translate_hydra_errors
from rlzoo.config.hydra_context import isolate_hydra_state
from rlzoo.config.option_files import list_options
from rlzoo.config.overrides import GROUPS, get_override_key, normalize_overrides
from rlzoo.errors import InputError

# Hydra's flags that take a value. Their values must not be mistaken for overrides.
VALUE_FLAGS = {"--config-dir": "-cd", "--config-path": "-cp", "--config-name": "-cn"}
VALUE_FLAGS |= {"--cfg": "-c", "--package": "-p", "--info": "-i"}


class MultirunRequest(BaseException):
    """Carries a multirun's config out of Hydra, which would only warn about an Exception."""


class MultirunInterceptor(Callback):
    """Exits Hydra with a multirun's config, which only a callback sees before the jobs start.

    config.yaml registers it as `hydra.callbacks.multirun_interceptor`. `run_multirun` prepares the
    sweep from that config, and then calls Hydra again without this callback.
    """

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        raise MultirunRequest(config)


def run_train_command(arguments: list[str], start_time: float) -> None:
    """Train with the command-line `arguments`. `start_time` is from `time.perf_counter`."""
    parser = argparse.ArgumentParser("rlzoo train", add_help=False)
    for names in VALUE_FLAGS.items():
        parser.add_argument(*names, nargs="?")
    options, remainder = parser.parse_known_args(arguments)
    overrides = [argument for argument in remainder if not argument.startswith("-")]
    flags = [argument for argument in arguments if argument not in overrides]
    if {"--help", "-h"} & set(flags):  # Hydra's help spends a second on listing config groups
        _print_help_header(options.config_dir)
        flags = ["--cfg=job", *(x for x in flags if x not in ("--help", "-h", "--multirun", "-m"))]
    elif any(get_override_key(x) == "resume" and x != "resume=null" for x in overrides):
        _resume_run(arguments, start_time)
        return
    results: list[ComposedConfig | InputError] = []

    def run_hydra(task: Callable[[DictConfig], Any], *extra_overrides: str) -> DictConfig | None:
        """Call `hydra.main` with `task`. Return the config of a multirun that was intercepted."""
        os.environ["HYDRA_FULL_ERROR"] = "1"  # raise errors instead of printing them
        try:
            with translate_hydra_errors(overrides):
                # Hydra reads sys.argv, and rejects overrides on both sides of a flag.
                sys.argv[1:] = normalize_overrides([*overrides, *extra_overrides, *flags])
            with translate_hydra_errors(sys.argv[1:]):
                return hydra.main(str(CONFIG_DIR), "config", version_base="1.3")(task)()
        except MultirunRequest as request:
            return request.args[0]

    def store_config(config: DictConfig) -> None:
        try:
            results.append(resolve_config(config))
        except InputError as error:
            results.append(error)

    with isolate_hydra_state(options.config_dir):
        if (multirun_config := run_hydra(store_config)) is not None:
            from rlzoo.cli.multirun import run_multirun

            run_multirun(multirun_config, run_hydra)
    for result in results:  # a single run starts here, where Hydra cannot reword its errors
        if isinstance(result, InputError):
            raise result
        from rlzoo.experiment.job import build_job
        from rlzoo.experiment.launch import run_job

        run_job(build_job(result), start_time=start_time)


def _print_help_header(config_dir: str | None) -> None:
    directories = [CONFIG_DIR, Path(config_dir or CONFIG_DIR)]
    groups = "\n".join(f"{x}: {', '.join(list_options(directories, x))}" for x in sorted(GROUPS))
    print((Path(__file__).parent / "help" / "train.txt").read_text().format(groups=groups))


def _resume_run(arguments: list[str], start_time: float) -> None:
    """The run directory holds the config, so Hydra only parses the overrides."""
    from rlzoo.experiment.resume import resume_run

    if flags := [argument for argument in arguments if argument.startswith(("-", "~"))]:
        raise InputError(f"resume= continues one run with its stored config. Remove {flags[0]}.")
    with translate_hydra_errors(arguments):
        parsed = OverridesParser.create().parse_overrides(normalize_overrides(arguments))
    if swept_keys := [x.key_or_group for x in parsed if x.is_sweep_override()]:
        raise InputError(f"resume= continues one run. Set {swept_keys[0]} to a single value.")
    overrides = {override.key_or_group: override.value() for override in parsed}
    resume_run(Path(str(overrides.pop("resume"))), overrides, start_time=start_time)
