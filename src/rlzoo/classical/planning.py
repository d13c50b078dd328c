"""Value iteration and policy iteration, which plan on the env's model."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlzoo import core
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.classical.base import BASE_STATE_KEYS, create_components, has_finite_spaces
from rlzoo.classical.bellman import Bellman, run_sweep
from rlzoo.classical.exact_evaluation import ExactEvaluator
from rlzoo.classical.policies.table import QTable
from rlzoo.core import NO_EPISODES, Count, Episodes, Fraction, Positive, Task
from rlzoo.envs.finite.inspection import find_unmodeled_option, find_wrapper_effect, read_model
from rlzoo.errors import InputError, RunError, log
from rlzoo.hyperparameters import HyperparameterOwner

UNMODELED_REMEDY = "Remove it, or use a model-free method, such as algo=q_learning."


@dataclass
class Planner(Stateful, HyperparameterOwner):
    """The base class of the planners. `steps` counts greedy sweeps over all states."""

    gamma: Fraction
    tolerance: Positive
    in_place: bool

    state_keys = dict(BASE_STATE_KEYS, values="values", residual="residual", actions="actions")
    transient = ("runtime", "bellman", "evaluator")
    accepts = staticmethod(has_finite_spaces)

    uses_network = native = finished = False
    steps = updates = 0
    residual = 0.0

    def setup(self, task: Task) -> None:
        self.env, self.runtime, self.rng = create_components(task)
        if task.env.clip_reward:
            raise InputError("A planner uses the rewards of the model. Remove env.clip_reward.")
        start_time = time.perf_counter()
        self.bellman = bellman = Bellman(read_model(self.env, task.env), self.gamma)
        self.fix_hyperparameters("gamma")
        self._task, self._model_seconds = task, time.perf_counter() - start_time
        if option := find_unmodeled_option(self.env):
            raise InputError(f"The model of {task.env.name} omits {option}. {UNMODELED_REMEDY}")
        self.values, self.actions = np.zeros(len(bellman.reward)), bellman.action_mask.argmax(1)
        if initial_arrays := core.get_initial_parameters(task, {"q": bellman.reward}):
            q = np.where(bellman.action_mask, initial_arrays["q"], -np.inf)
            self.values, self.actions = q.max(1), q.argmax(1)
        example_args = bellman.backups, self.values, self.values, self.actions, False
        self._sweep = self.runtime.compile(run_sweep, *example_args)
        self.evaluator = ExactEvaluator(self.env, bellman)

    def improve_policy(self) -> None:
        """Back up every state once. The order alternates, to propagate values both ways."""
        old_values = self.values if self.in_place else self.values.copy()
        backups, reverse = self.bellman.backups, self.steps % 2 == 0
        self.residual = self._sweep(backups, old_values, self.values, self.actions, reverse)
        self.steps += 1
        self.updates += len(self.values)
        # The residual cannot fall below the rounding error of large values.
        rounding_error = 1e-14 * abs(self.values).max() if self.residual < 1e-3 else 0
        self.finished = bool(self.residual <= max(self.tolerance, rounding_error))

    def finish_iteration(self) -> None:
        """Finalize and verify a converged policy, or warn if the last step has not converged."""
        if self.finished:
            self.actions[:] = self.bellman.break_cycles(self.values, self.actions)
            if self.tolerance < 1e-6 and not self.bellman.matches_policy_values(
                self.values, self.actions
            ):
                reason = "At gamma 1, zero-reward cycles have led to values that no policy attains"
                remedy = "Set algo.gamma below 1, or use policy_iteration with exact evaluation."
                raise RunError(f"{reason}. {remedy}")
            if part := find_wrapper_effect(self.env, self.actions, self.bellman.action_mask):
                raise RunError(
                    f"A wrapper changes {part}, but the model does not. {UNMODELED_REMEDY}"
                )
        elif self.steps == self._task.total_steps:
            remedy = "Raise total_steps, or lower algo.gamma if rewards can continue forever."
            log.warning("Planning has not converged (residual %.3g). %s", self.residual, remedy)

    @property
    def policy(self) -> QTable:
        q, mask = self.bellman.compute_q(self.values), self.bellman.action_mask
        return QTable(self._task.env.spaces, {"q": q, "allowed": mask, "plan": self.actions})

    def restart_episodes(self) -> None:
        """Do nothing, as a planner has no episodes."""

    def get_metrics(self) -> dict[str, float]:
        metrics = {"plan/residual": self.residual, "time/model_seconds": self._model_seconds}
        return metrics | self.evaluator.get_metrics(self.policy)

    def get_eval_artifacts(self) -> dict[str, float | bytes]:
        return self.evaluator.get_eval_artifacts(self.policy)

    def close(self) -> None:
        if hasattr(self, "env"):
            self.env.close()


@dataclass
class ValueIteration(Planner):
    """V(s) <- max over a of r(s, a) + gamma E[V(s')]. A step is one sweep over the states."""

    def run_iteration(self, progress: float) -> Episodes:
        self.improve_policy()
        self.finish_iteration()
        return NO_EPISODES


@dataclass
class PolicyIteration(Planner):
    """A step evaluates the policy and then makes it greedy.

    The first policy is the uniform one, whose episodes terminate if those of any policy do.
    """

    evaluation: Literal["exact", "iterative"]
    evaluation_sweeps: Count

    def run_iteration(self, progress: float) -> Episodes:
        self.evaluate_policy()
        self.improve_policy()
        self.finished &= self.steps > 1  # until then, the values are those of the uniform policy
        if self.finished and self.gamma == 1:
            is_cycle_action = self.bellman.find_zero_reward_cycles(self.values)
            states = is_cycle_action.any(1)
            self.actions[states], self.values[states] = is_cycle_action.argmax(1)[states], 0
            self.finished = not states.any()
        self.finish_iteration()
        return NO_EPISODES

    def evaluate_policy(self) -> None:
        """Set `values` to those of the current policy, by a linear solve or by sweeps."""
        mask = self.bellman.action_mask
        policy = self.actions if self.steps else mask / mask.sum(1, keepdims=True)
        if self.evaluation == "exact":
            self.values[:] = self.bellman.evaluate_policy(policy)
            for state in np.flatnonzero(np.isnan(self.values)):
                reason = f"The rewards from state {state} can continue forever"
                raise RunError(f"{reason}, so it has no finite value. Set algo.gamma below 1.")
            return
        transitions, reward = self.bellman.build_markov_chain(policy)
        for _ in range(self.evaluation_sweeps):
            change = reward + self.gamma * (transitions @ self.values) - self.values
            self.values += change
            if abs(change).max() <= self.tolerance:
                break
