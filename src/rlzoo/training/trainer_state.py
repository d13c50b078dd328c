"""The counters that the trainer accumulates over a run, across resumes."""

from dataclasses import dataclass

from rlzoo.checkpoint.stateful import Stateful
from rlzoo.core import Episodes


@dataclass
class TrainerState(Stateful):
    train_seconds: float = 0.0
    compile_seconds: float = 0.0  # this and the next two are updated at each checkpoint
    checkpoint_seconds: float = 0.0
    wall_seconds: float = 0.0
    episodes: int = 0
    best_score: float | None = None
    exact_resume: bool = True  # false once a resume has started new episodes
    # The step at which the last iteration began, until its evaluation and logging are done.
    pending_iteration_start: int | None = None
    last_log_step: int = 0
    last_log_seconds: float = 0.0
    # Totals over the episodes that ended since `last_log_step`.
    window_episodes: int = 0
    window_return_sum: float = 0.0
    window_length_sum: float = 0.0

    state_keys = {
        "train_seconds": "train_seconds",
        "compile_seconds": "compile_seconds",
        "checkpoint_seconds": "checkpoint_seconds",
        "wall_seconds": "wall_seconds",
        "episodes": "episodes",
        "best_score": "best_score",
        "exact_resume": "exact_resume",
        "pending_iteration_start": "pending_iteration_start",
        "last_log_step": "last_log_step",
        "last_log_seconds": "last_log_seconds",
        "window_episodes": "window_episodes",
        "window_return_sum": "window_return_sum",
        "window_length_sum": "window_length_sum",
    }

    def record_iteration(self, episodes: Episodes, seconds: float) -> None:
        self.train_seconds += seconds
        if len(episodes):
            return_sum, length_sum = episodes.sum(0).tolist()
            self.episodes += len(episodes)
            self.window_episodes += len(episodes)
            self.window_return_sum += return_sum
            self.window_length_sum += length_sum

    def flush_metrics(self, step: int) -> dict[str, float]:
        """Return the metrics of the window that ends at `step`, and start the next window."""
        seconds = max(self.train_seconds - self.last_log_seconds, 1e-9)
        metrics = {
            "train/episodes": self.episodes,
            "time/steps_per_second": (step - self.last_log_step) / seconds,
            "time/train_seconds": self.train_seconds,
        }
        if self.window_episodes:
            metrics["train/return"] = self.window_return_sum / self.window_episodes
            metrics["train/length"] = self.window_length_sum / self.window_episodes
        self.last_log_step, self.last_log_seconds = step, self.train_seconds
        self.window_episodes, self.window_return_sum, self.window_length_sum = 0, 0.0, 0.0
        return metrics
