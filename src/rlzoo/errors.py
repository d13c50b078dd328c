"""Errors with self-contained messages, which the command line prints without a traceback."""

import difflib
import logging
from collections.abc import Iterable

log = logging.getLogger("rlzoo")  # for one-line warnings


class InputError(ValueError):
    """The user's input was rejected before training. Exit status 2."""


class RunError(RuntimeError):
    """A run failed for a known cause. Exit status 1."""


class DivergenceError(RunError):
    """A parameter or a loss is no longer finite."""


class EnvOutputError(RunError):
    """An env returned an invalid observation, reward or flag."""

    def __init__(self, env_name: str, problem: str, step: int | None = None) -> None:
        super().__init__(env_name, problem, step)

    def __str__(self) -> str:
        env_name, problem, step = self.args
        location = "" if step is None else f" at step {step:,}"
        return f"{env_name}{location}: {problem}. Fix the env or its space."

    def with_step(self, step: int) -> "EnvOutputError":
        return EnvOutputError(self.args[0], self.args[1], step)


class EnvRestoreError(Exception):
    """The envs of a resumed run cannot be restored to their saved state. The message says why."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it saved a checkpoint. Exit status 128 + `signal_number`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def build_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return an error that suggests the valid name closest to `name`, or lists all of them."""
    choices = {choice.lower(): choice for choice in sorted(valid_names)}
    closest = [choice for choice in choices if choice.endswith(f".{name.lower()}")]
    closest += difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.7)
    if closest:
        return InputError(f"Unknown {kind} '{name}'. Did you mean '{choices[closest[0]]}'?")
    return InputError(f"Unknown {kind} '{name}'. Choose from: {', '.join(choices.values())}.")
