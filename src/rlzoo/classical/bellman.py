"""The Bellman equations of a model: sweeps of optimality backups, and exact policy evaluation."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from rlzoo.core import Array
from rlzoo.envs.finite.model import Model

TIE_TOLERANCE = 1e-11  # the relative improvement that is required to replace a state's action


class Backups(NamedTuple):
    """Q = reward + M @ V, with the CSR matrix M of shape [num_states * num_actions, num_states]."""

    reward: Array  # [num_states, num_actions]; -inf for an invalid action
    indptr: Array
    indices: Array
    data: Array  # gamma times the transition probability


def run_sweep(backups: Backups, old: Array, new: Array, policy: Array, reverse: bool) -> float:
    """Set new[s] = max over a of Q(s, a) for each state, and return the largest change.

    A state keeps its action in a tie. The policy therefore never alternates between equal actions,
    nor replaces progress with a cycle that has the same value at gamma 1.

    Args:
        backups: The model.
        old: The values that Q is computed from, [num_states].
        new: Receives the new values. It may be `old` itself.
        policy: The action of each state, updated in place.
        reverse: Whether to visit the states in descending order.
    """
    num_states, num_actions = backups.reward.shape
    residual = 0.0
    for count in range(num_states):
        state = np.uint64(num_states - 1 - count if reverse else count)
        max_q, policy_q, greedy_action = -np.inf, -np.inf, 0
        for action in range(num_actions):
            pair, q = np.uint64(int(state) * num_actions + action), backups.reward[state, action]
            for k in range(backups.indptr[pair], backups.indptr[pair + np.uint64(1)]):
                q += backups.data[k] * old[backups.indices[k]]
            policy_q = q if action == policy[state] else policy_q
            max_q, greedy_action = (q, action) if q > max_q else (max_q, greedy_action)
        if max_q - TIE_TOLERANCE * abs(max_q) > policy_q:
            policy[state], policy_q = greedy_action, max_q
        residual = max(residual, abs(policy_q - old[state]))
        new[state] = policy_q
    return residual


class Bellman:
    """A model with a discount factor.

    A `policy` is the action of each state, [num_states], or where a method says so, the action
    probabilities, [num_states, num_actions]. `values` has the shape [num_states].
    """

    def __init__(self, model: Model, gamma: float) -> None:
        self.model, self.gamma, self.action_mask = model, gamma, model.action_mask
        shape, size = model.action_mask.shape, model.action_mask.size
        pairs = np.repeat(np.arange(size), np.diff(model.offsets))
        self.reward = np.bincount(pairs, model.probability * model.reward, size).reshape(shape)
        # A terminal state need not be absorbing in the model, so terminating outcomes are dropped.
        probs = model.probability * ~model.terminated
        self.transitions = sparse.csr_array((probs, (pairs, model.next_state)), (size, shape[0]))
        self.transitions.eliminate_zeros()
        termination_probs = np.bincount(pairs, model.probability * model.terminated, size)
        self._can_terminate = termination_probs.reshape(shape) > 0
        if gamma == 1:  # an unreachable state that cannot terminate would have no finite value
            is_proper = self._count_steps_to_termination(self.action_mask).min(1) < np.inf
            self.reward *= (self.is_reachable | is_proper)[:, None]
        masked_reward, matrix = np.where(self.action_mask, self.reward, -np.inf), self.transitions
        indptr, indices = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        self.backups = Backups(masked_reward, indptr, indices, gamma * matrix.data)

    @functools.cached_property
    def is_reachable(self) -> Array:
        """Flags the states in which an agent may have to act, shape [num_states]."""
        transitions, _ = self.build_markov_chain(self.action_mask.astype(float))
        return np.isfinite(_compute_distances(transitions, self.model.start_probs > 0))

    def compute_q(self, values: Array) -> Array:
        """Return r + gamma E[V(s')], shape [num_states, num_actions]."""
        return self.reward + self.gamma * (self.transitions @ values).reshape(self.reward.shape)

    def build_markov_chain(self, policy: Array) -> tuple[sparse.csr_array, Array]:
        """Return the transition matrix and the rewards under actions or action probabilities."""
        num_states, num_actions = self.action_mask.shape
        if policy.ndim == 1:
            pairs = np.arange(num_states) * num_actions + policy
            return self.transitions[pairs], self.reward.ravel()[pairs]
        indptr = np.arange(0, policy.size + 1, num_actions)
        weights = sparse.csr_array((policy.ravel(), np.arange(policy.size), indptr), copy=True)
        weights.eliminate_zeros()
        return weights @ self.transitions, weights @ self.reward.ravel()

    def evaluate_policy(self, policy: Array) -> Array:
        """Solve V = r + gamma P V for actions or action probabilities.

        At gamma 1, V is NaN in each state from which nonzero rewards may continue forever.
        """
        transitions, reward = self.build_markov_chain(policy)
        is_undefined = np.zeros(len(reward), bool)
        if self.gamma == 1:  # the system is singular until the recurrent classes are removed
            is_recurrent = _find_recurrent_states(transitions)
            is_undefined = _compute_distances(transitions.T, is_recurrent & (reward != 0)) < np.inf
            transitions = sparse.diags_array(1.0 * ~is_recurrent) @ transitions
        system = sparse.eye_array(len(reward)) - self.gamma * transitions
        return np.where(is_undefined, np.nan, linalg.spsolve(system.tocsr(), reward))

    def break_cycles(self, values: Array, policy: Array) -> Array:
        """Return `policy`, with an equally good terminating action where it would never terminate.

        At gamma 1 a cycle can tie with progress, and far from a goal the gap is lost in rounding.
        """
        q = np.where(self.action_mask, self.compute_q(values), -np.inf)
        is_selected = np.arange(q.shape[1]) == policy[:, None]
        is_cycling = self._count_steps_to_termination(is_selected).min(1, keepdims=True) == np.inf
        tolerance = 1e-10 / (1 - self.gamma or 1) + 10 * TIE_TOLERANCE * abs(values)
        is_greedy = q >= (q.max(1) - tolerance)[:, None]
        steps = self._count_steps_to_termination(np.where(is_cycling, is_greedy, is_selected))
        return np.where(steps.min(1) < np.inf, steps.argmin(1), policy)

    def find_zero_reward_cycles(self, values: Array) -> Array:
        """Flag the actions with which a state of negative value can receive reward 0 forever.

        At gamma 1, no backup finds this improvement. The shape is [num_states, num_actions].
        """
        mask = self.action_mask & (self.reward == 0) & ~self._can_terminate
        mask &= (values < -1e-9)[:, None]
        while (exits := mask & ((self.transitions @ ~mask.any(1)).reshape(mask.shape) > 0)).any():
            mask &= ~exits
        return mask

    def matches_policy_values(self, values: Array, policy: Array) -> bool:
        """Return whether the greedy `policy` has these `values`, which can fail at gamma 1."""
        return self.gamma < 1 or np.allclose(self.evaluate_policy(policy), values, 1e-4, 1e-4)

    def _count_steps_to_termination(self, mask: Array) -> Array:
        """Return the fewest further steps to a termination, for and with the actions in `mask`."""
        matrix, sources = self.transitions, (mask & self._can_terminate).sum(1) > 0
        distances = _compute_distances(self.build_markov_chain(mask.astype(float))[0].T, sources)
        steps, has_successor = np.full(mask.size, np.inf), np.diff(matrix.indptr) > 0
        if has_successor.any():
            row_starts = matrix.indptr[:-1][has_successor]
            steps[has_successor] = 1 + np.minimum.reduceat(distances[matrix.indices], row_starts)
        return np.where(mask, np.where(self._can_terminate, 0, steps.reshape(mask.shape)), np.inf)


def _compute_distances(graph: sparse.csr_array, is_source: Array) -> Array:
    """Return the number of edges from the nearest source to each node, or inf if there is none."""
    if not is_source.any():
        return np.full(len(is_source), np.inf)
    return csgraph.dijkstra(graph, indices=is_source.nonzero()[0], min_only=True, unweighted=True)


def _find_recurrent_states(transitions: sparse.csr_array) -> Array:
    """Flag the states of each class that the chain never leaves, not even by terminating."""
    _, classes = csgraph.connected_components(transitions, connection="strong")
    states, next_states = transitions.nonzero()
    has_exit = transitions.sum(1) < 1 - 1e-12
    has_exit[states[classes[states] != classes[next_states]]] = True
    return ~np.isin(classes, classes[has_exit])
