"""Proportional prioritized replay (Schaul et al., 2016)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from rlzoo.buffers import sum_tree
from rlzoo.buffers.replay import ReplayBuffer
from rlzoo.core import Array, Batch
from rlzoo.errors import DivergenceError

PRIORITY_EPSILON = 1e-6  # keeps every sampling probability above zero


class PrioritizedReplayBuffer(ReplayBuffer):
    """Samples in proportion to |TD error| ** alpha.

    The importance weights correct that bias to the power beta, which rises to 1 over the run.
    `arguments` are those of ReplayBuffer.
    """

    state_keys = {"max_priority": "_max_priority"}

    def __init__(self, *arguments: Any, alpha: float, beta: float) -> None:
        super().__init__(*arguments)
        self._alpha, self._beta, self._max_priority = alpha, beta, 1.0
        self._tree = sum_tree.create_tree(self.capacity)
        # Numba compiles on first use, which should not count as training time.
        self._fill_priorities(0, 0, 0.0)
        sum_tree.find_leaves(self._tree, np.zeros(1))

    def add_rollout(self, rollout: Batch[Tensor]) -> None:
        count = min(rollout["reward"].numel(), self.capacity)
        max_size = min(self.size + count, self.capacity)
        super().add_rollout(rollout)
        self._fill_priorities(self.cursor, count, self._max_priority)  # so each is sampled soon
        if self.size < max_size:  # the oldest transitions have lost their frames
            self._fill_priorities(self.cursor - self.size, max_size - self.size, 0.0)

    def sample_indices(
        self, rng: np.random.Generator, shape: tuple[int, ...], progress: float
    ) -> tuple[Array, Array]:
        indices, priorities = sum_tree.find_leaves(self._tree, rng.random(shape).ravel())
        priorities = priorities.reshape(shape)
        beta = self._beta + (1 - self._beta) * progress
        # (size * probability) ** -beta, divided by the maximum of each minibatch.
        weights = (priorities.min(-1, keepdims=True) / priorities) ** beta
        return indices.reshape(shape), weights.astype(np.float32)

    def update_priorities(self, indices: Array, td_errors: Tensor) -> None:
        errors = td_errors.cpu().numpy().ravel().astype(np.float64)
        priorities = (np.abs(errors) + PRIORITY_EPSILON) ** self._alpha
        if not (max_priority := priorities.max()) < np.inf:
            raise DivergenceError("Training diverged: a TD error is not finite. Lower algo.lr.")
        self._max_priority = max(self._max_priority, max_priority)
        sum_tree.set_leaves(self._tree, indices.ravel(), priorities)

    def save_state(self) -> dict[str, Any]:
        priorities = self._tree[len(self._tree) // 2 :][: self.num_written]
        return super().save_state() | {"priorities": priorities}

    def load_state(self, state: Mapping[str, Any]) -> None:
        super().load_state(state)
        sum_tree.set_leaves(self._tree, np.arange(self.num_written), state["priorities"])

    def _fill_priorities(self, end: int, count: int, priority: float) -> None:
        """Set the `count` priorities before index `end`."""
        indices = np.arange(end - count, end) % self.capacity
        sum_tree.set_leaves(self._tree, indices, np.full(count, priority))
