"""When the trainer logs, evaluates and saves checkpoints."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SAVE_INTERVAL_RATIO = 40  # the minimum time between throttled saves, over the duration of one
INITIAL_SAVE_SECONDS = 0.025  # assumed until a save has been timed


@dataclass(frozen=True)
class TrainerConfig:
    """Intervals are in env steps, and 0 means only at the end."""

    log_every: int = 0
    eval_every: int = 0
    eval_episodes: int = 10
    eval_max_steps: int = 10_000
    checkpoint_every: int = 0
    throttle_checkpoints: bool = True  # whether slow saves stretch `checkpoint_every`
    checkpoint_seconds: float = 60.0
    log_histograms: bool = False
    log_video: bool = False


def is_interval_reached(every: int, previous_step: int, step: int) -> bool:
    """Return whether a multiple of `every` lies in (previous_step, step]."""
    return every > 0 and step // every > previous_step // every


class CheckpointTimer:
    """Decides when to save, and adds up the time spent saving in `total_seconds`."""

    def __init__(self, config: TrainerConfig, step: int) -> None:
        self._config, self._last_step, self._last_time = config, step, time.perf_counter()
        self._last_duration, self.total_seconds = INITIAL_SAVE_SECONDS, 0.0

    def should_save(self, step: int) -> bool:
        config, elapsed = self._config, time.perf_counter() - self._last_time
        by_steps = is_interval_reached(config.checkpoint_every, self._last_step, step)
        by_time = config.checkpoint_every > 0 and elapsed >= config.checkpoint_seconds
        if elapsed < SAVE_INTERVAL_RATIO * self._last_duration:
            return by_steps and not config.throttle_checkpoints
        return by_steps or by_time

    @contextmanager
    def time_save(self, step: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._last_step, self._last_time = step, time.perf_counter()
        self._last_duration = self._last_time - started
        self.total_seconds += self._last_duration
