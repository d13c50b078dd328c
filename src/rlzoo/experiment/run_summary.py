"""The last lines that a run prints: its outcome, and the commands to run next."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

from rlzoo.config.import_allowlist import find_training_imports
from rlzoo.config.stored import find_object_keys
from rlzoo.core import EnvFactory
from rlzoo.loggers.console import Console
from rlzoo.training.callbacks import Callback
from rlzoo.training.run_directory import Run
from rlzoo.training.trainer import Trainer


class SummaryPrinter(Callback):
    """Prints the score of a finished run, before slower callbacks such as the video."""

    def on_train_end(self, trainer: Trainer) -> None:
        trainer.console.close()  # ends the progress bar
        duration = (
            f"{trainer.algorithm.steps:,} steps in {trainer.run.result['wall_seconds']:.1f} s"
        )
        outcome = f"Score: {trainer.evaluation}, after {duration}"
        print_run_summary(trainer.console, outcome, trainer.run, trainer.task.env)


def print_run_summary(console: Console, outcome: str, run: Run, env: EnvFactory) -> None:
    directory, config = _shorten_path(run.dir), run.config
    lines = [("Run", directory), *(("Image", _shorten_path(x)) for x in run.dir.glob("*.png"))]
    if "tensorboard" in config["logger"]:
        lines.append(("Curves", format_command("tensorboard", "--logdir", run.dir)))
    if run.finished_steps is not None:
        for command in (*(env.data.commands if env.data else ()), "evaluate"):
            lines.append((command.capitalize(), _format_run_command(command, run)))
    elif find_object_keys(config):
        lines.append(("Resume", format_resume_call(directory, config)))
    else:
        command = f"{format_command('rlzoo', 'train')} {format_path_override('resume', run.dir)}"
        lines.append(("Resume", command + " allow_code=true" * bool(find_training_imports(config))))
    console.print_line(outcome)
    for label, text in lines:
        console.print_line(f"{label + ':':<9} {text}")


def format_resume_call(directory: str, config: dict[str, Any]) -> str:
    """Return the Python call that resumes a run whose env was built from Python objects."""
    keys = find_object_keys(config)
    overrides = ", ".join(f"{key!r}: ..." for key in keys if key != "env.id")
    arguments = [overrides and f"{{{overrides}}}", "env=make_env" * ("env.id" in keys)]
    return f"rlzoo.resume({', '.join([repr(directory), *filter(None, arguments)])})"


def format_command(program: str, *arguments: str | Path) -> str:
    """Return a shell command that works whether or not this Python's environment is active."""
    scripts = Path(sys.executable).parent
    is_on_path = str(scripts) in os.environ.get("PATH", "").split(os.pathsep)
    executable = program if is_on_path or not (scripts / program).exists() else scripts / program
    return shlex.join(
        _shorten_path(x) if isinstance(x, Path) else x for x in (executable, *arguments)
    )


def format_path_override(key: str, path: Path) -> str:
    return f"{key}={shlex.quote(_shorten_path(path))}"


def _format_run_command(command: str, run: Run) -> str:
    if keys := find_object_keys(config := run.config):
        takes_data = command != "evaluate" and keys == ["env.kwargs.data"]
        argument = "data=data" if takes_data else "env=make_env"
        return f"rlzoo.{command}({_shorten_path(run.dir)!r}, {argument})"
    needs_code = bool(find_training_imports(config | {"logger": {}}))
    return format_command("rlzoo", command, run.dir) + " --allow-code" * needs_code


def _shorten_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
