"""Compares a value table with the exact values of the env's model, and draws it as a heat map."""

import functools
from typing import Any

import numpy as np

from rlzoo.classical.bellman import Bellman, run_sweep
from rlzoo.classical.heat_map import draw_heat_map
from rlzoo.classical.jit import Jit
from rlzoo.classical.policies.table import PredictionTable, QTable, normalize_probabilities
from rlzoo.core import Array
from rlzoo.envs.finite.grid_layout import get_grid_layout

MAX_REGRET_STATES = 2000  # with more states, the regret is computed only at an evaluation
MAX_BACKUPS = 2e10  # limits the search for the optimal values, which may not exist at gamma 1
MAX_SWEEPS = 200_000
TablePolicy = QTable | PredictionTable


class ExactEvaluator:
    """Computes metrics if there is a model (`bellman`), and a heat map if `env` is a grid."""

    def __init__(self, env: Any, bellman: Bellman | None) -> None:
        self._bellman, self._layout = bellman, get_grid_layout(env)
        self._cached_actions = self._cached_values = np.zeros(0)  # of the last policy evaluated

    @np.errstate(all="ignore")  # the trainer reports a table that has diverged
    def get_metrics(self, policy: TablePolicy, force_regret: bool = False) -> dict[str, float]:
        """Return those of value/start, exact/value_error and exact/regret that are finite.

        The error is relative to V* for a QTable, and to V of the target policy otherwise.
        """
        if (bellman := self._bellman) is None:
            return {}
        (values, actions), start_probs = _get_values_and_actions(policy), bellman.model.start_probs
        is_control = isinstance(policy, QTable)
        exact_values = self._optimal_values if is_control else self._evaluate_policy(actions)
        rms_error = np.sqrt(np.mean((values - exact_values)[bellman.is_reachable] ** 2))
        metrics = {"value/start": start_probs @ values, "exact/value_error": rms_error}
        if is_control and (force_regret or len(values) <= MAX_REGRET_STATES):
            regret, is_start = exact_values - self._evaluate_policy(actions), start_probs > 0
            metrics["exact/regret"] = np.maximum(start_probs[is_start] @ regret[is_start], 0)
        return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}

    def get_eval_artifacts(self, policy: TablePolicy) -> dict[str, float | bytes]:
        """Return all metrics, and the heat map as a PNG under the name "values"."""
        artifacts: dict[str, float | bytes] = {**self.get_metrics(policy, force_regret=True)}
        if self._layout is not None:
            values, actions = _get_values_and_actions(policy)
            if actions.ndim == 2:  # draw an action only where it is the single most probable one
                is_unique = (actions == actions.max(1, keepdims=True)).sum(1) == 1
                actions = np.where(is_unique, actions.argmax(1), -1)
            artifacts["values"] = draw_heat_map(self._layout, values, actions)
        return artifacts

    def _evaluate_policy(self, actions: Array) -> Array:
        assert self._bellman is not None
        if not np.array_equal(actions, self._cached_actions):
            self._cached_values = self._bellman.evaluate_policy(actions)
            self._cached_actions = actions.copy()
        return self._cached_values

    @functools.cached_property
    def _optimal_values(self) -> Array:
        """V* by value iteration, or NaNs if that does not converge or no policy attains it."""
        assert self._bellman is not None
        bellman, backups = self._bellman, self._bellman.backups
        values, actions = np.zeros(len(backups.reward)), np.zeros(len(backups.reward), np.int64)
        sweep = Jit("compiled").compile(run_sweep, backups, values, values, actions, False)
        for count in range(min(MAX_SWEEPS, int(MAX_BACKUPS / (len(backups.data) + 1)))):
            reverse = count % 2 == 0
            if sweep(backups, values, values, actions, reverse) <= 1e-13 * abs(values).max():
                if bellman.matches_policy_values(values, bellman.break_cycles(values, actions)):
                    return values
                break
        return np.full_like(values, np.nan)


def _get_values_and_actions(policy: TablePolicy) -> tuple[Array, Array]:
    """Return V, and the greedy actions of a QTable or else the action probabilities."""
    arrays = policy.arrays
    if isinstance(policy, QTable):
        q = np.where(arrays["allowed"], arrays["q"], -np.inf)
        actions = arrays["plan"] if "plan" in arrays else q.argmax(1)
        return q[np.arange(len(q)), actions], actions
    probs = normalize_probabilities(arrays["target"], arrays["allowed"])
    return arrays["v"] if "v" in arrays else (probs * arrays["q"]).sum(1), probs
