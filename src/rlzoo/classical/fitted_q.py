"""Fitted Q iteration (Ernst et al., 2005) with a kernel regressor from scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from rlzoo.classical.action_selection import sample_epsilon_greedy
from rlzoo.classical.base import ClassicalAlgorithm, create_components, has_vector_states
from rlzoo.classical.jit import Jit
from rlzoo.classical.loops import EnvLoop, Step
from rlzoo.classical.policies.kernel import KernelQ, compute_gaussian_kernel
from rlzoo.core import Array, Batch, Count, Episodes, Fraction, Positive, Task
from rlzoo.imports import require_extra
from rlzoo.spaces.observations import flatten_action_mask

Regressor = Callable[[Array], tuple[Array, float]]  # targets -> dual coefficients, intercept
SAMPLE_FIELDS = ("obs", "action", "reward", "next_obs", "discount", "next_action_mask")


@dataclass
class FittedQ(ClassicalAlgorithm):
    """Each iteration collects a rollout, then repeatedly regresses Q on r + gamma max Q(s', .)."""

    regressor: Literal["kernel_ridge", "svm"]
    gamma: Annotated[float, Meta(ge=0, lt=1)]
    rollout_steps: Count
    samples: Annotated[int, Meta(ge=2, le=10_000)]
    iterations: Count
    width: Positive
    ridge: Positive
    epsilon_start: Fraction
    epsilon_end: Fraction
    epsilon_fraction: Fraction

    state_keys = {"samples": "buffer", "num_samples": "num_samples"}
    state_keys |= {"epsilon": "epsilon", "target_change": "target_change"}
    accepts = staticmethod(has_vector_states)

    def setup(self, task: Task) -> None:
        require_extra("sklearn", "fitted_q", "kernel")
        self.env, _, self.rng = create_components(task)
        self.runtime = Jit("eager", threads=task.threads or 1)
        observations = task.env.spaces.observations
        num_actions = task.env.spaces.actions.num_choices
        num_inputs, size = observations.num_floats - observations.mask_size, self.samples
        obs, q = np.zeros((size, num_inputs)), np.zeros((size, num_actions))
        scalars, offsets, widths = np.zeros(size), np.zeros(num_actions), np.ones(num_inputs)
        arrays = {"centres": obs, "weights": q, "offsets": offsets, "widths": widths}
        self.policy = KernelQ(task.env.spaces, arrays)
        self.policy.load_initial_arrays(task, *arrays)
        fields = obs, scalars.astype(int), scalars, obs, scalars, q.astype(bool)
        self.buffer = dict(zip(SAMPLE_FIELDS, map(np.zeros_like, fields), strict=True))
        self.fix_hyperparameters("samples")
        self.num_samples, self.epsilon, self.target_change = 0, 0.0, 0.0

        def encode_observation(obs: Any, mask: Any) -> tuple[Array, Array]:
            mask = np.ones(num_actions, bool) if mask is None else mask
            return observations.flatten_obs(obs), flatten_action_mask(mask, num_actions)

        self.loop = EnvLoop(self.env, task, encode_observation, FittedQ.sample_action)
        self.loop.compile_rule(self.runtime, FittedQ.append_step, self, [])

    def sample_action(self, state: tuple[Array, Array], uniform: float) -> int:
        """Return an epsilon-greedy action for `state = (obs, action_mask)`."""
        q = self.policy.predict_values(state[0][None])[0]
        return sample_epsilon_greedy(q, state[1], self.epsilon, uniform)

    def append_step(self, rollout: list[Any], step: Step) -> None:
        """Append the SAMPLE_FIELDS of `step` to `rollout`."""
        next_obs, mask = step.next_state
        rollout.append((step.state[0], step.action, step.reward, next_obs, step.discount, mask))

    def run_iteration(self, progress: float) -> Episodes:
        from threadpoolctl import threadpool_limits

        self.epsilon = self.compute_schedules(progress)["epsilon"]
        self.policy.arrays["epsilon"].fill(self.epsilon)
        rollout: list[Any] = []
        with threadpool_limits(self.runtime.threads):
            episodes = self.loop.run_steps(self, rollout, self.rng, self.rollout_steps)
            self.fit_q(self.add_samples(rollout))
        self.steps += self.rollout_steps
        return episodes

    def add_samples(self, rollout: list[Any]) -> Batch[Array]:
        """Merge `rollout` into the buffer, and return the at most `samples` transitions kept.

        The buffer is thinned where it is dense. If the oldest samples were dropped instead, a good
        policy would evict the failures that it learned from.
        """
        merged: Batch[Array] = Batch()
        for name, values in zip(SAMPLE_FIELDS, zip(*rollout, strict=True), strict=True):
            merged[name] = np.concatenate([self.buffer[name][: self.num_samples], values])
        scaled_obs = merged.obs / _compute_std(merged.obs)
        rows = select_farthest_points(scaled_obs, merged.action, self.samples)
        self.num_samples, batch = len(rows), merged.map(lambda field: field[rows])
        for name, field in batch.items():
            self.buffer[name][: self.num_samples] = field
        return batch

    def fit_q(self, batch: Batch[Array]) -> None:
        """Run `iterations` Bellman backups on `batch`, with one regressor for each action."""
        next_q, arrays = self.policy.predict_values(batch.next_obs), self.policy.arrays
        arrays["centres"][: self.num_samples] = batch.obs
        arrays["widths"][:] = widths = self.width * _compute_std(batch.obs)
        arrays["weights"].fill(0)
        # Every true value lies within these bounds, and a regressor that leaves them can diverge.
        min_reward, max_reward = min(batch.reward.min(), 0), max(batch.reward.max(), 0)
        bounds = min_reward / (1 - self.gamma), max_reward / (1 - self.gamma)
        build_regressor = build_svr if self.regressor == "svm" else build_kernel_ridge
        regressions = []
        for action in np.unique(batch.action):
            rows = np.flatnonzero(batch.action == action)
            gram = compute_gaussian_kernel(batch.obs[rows], batch.obs[rows], widths)
            next_kernel = compute_gaussian_kernel(batch.next_obs, batch.obs[rows], widths)
            regressions.append((action, rows, build_regressor(gram, self.ridge), next_kernel))
        targets = np.zeros(self.num_samples)
        for _ in range(self.iterations):
            next_values = np.where(batch.next_action_mask, next_q, -np.inf).max(1).clip(*bounds)
            previous_targets, targets = targets, batch.reward + batch.discount * next_values
            for action, rows, regressor, next_kernel in regressions:
                weights, offset = regressor(targets[rows])
                arrays["weights"][rows, action], arrays["offsets"][action] = weights, offset
                next_q[:, action] = next_kernel @ weights + offset
        self.target_change = float(abs(targets - previous_targets).max())
        self.updates += self.iterations

    def get_metrics(self) -> dict[str, float]:
        return {"schedule/epsilon": self.epsilon, "fit/target_change": self.target_change}


def build_kernel_ridge(gram: Array, ridge: float) -> Regressor:
    """Return kernel ridge regression with the penalty `ridge`, for the Gram matrix [n, n]."""
    from sklearn.kernel_ridge import KernelRidge

    # The weights are linear in the targets, so one fit to the identity serves every iteration.
    solver = KernelRidge(alpha=ridge, kernel="precomputed").fit(gram, np.eye(len(gram))).dual_coef_
    return lambda targets: (solver @ targets, 0.0)


def build_svr(gram: Array, ridge: float) -> Regressor:
    """Return support vector regression with C = 0.1 / `ridge`, for the Gram matrix [n, n]."""
    from sklearn.svm import SVR

    def fit_targets(targets: Array) -> tuple[Array, float]:
        scale = targets.std() + 1e-12
        svr = SVR(kernel="precomputed", C=0.1 / ridge, epsilon=0.01).fit(gram, targets / scale)
        weights = np.zeros(len(targets))
        weights[svr.support_] = svr.dual_coef_[0]
        return weights * scale, svr.intercept_[0] * scale

    return fit_targets


def select_farthest_points(points: Array, groups: Array, count: int) -> Array:
    """Return up to `count` row indices of `points` [n, d], by farthest point sampling.

    Distances are measured only between rows with the same value in `groups` [n].
    """
    if len(points) <= count:
        return np.arange(len(points))
    rows, min_distances, columns = [], np.full(len(points), np.inf), points.T.copy()
    for _ in range(count):
        rows.append(row := min_distances.argmax())
        distances = ((columns - points[row, :, None]) ** 2).sum(0)
        np.minimum(min_distances, distances, out=min_distances, where=groups == groups[row])
        min_distances[row] = -1
    return np.array(rows)


def _compute_std(points: Array) -> Array:
    """Return the standard deviation of each column, or 1 for a constant column."""
    std = points.std(0)
    return np.where(std > 1e-9, std, 1.0)
