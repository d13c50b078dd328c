"""The update rules, against reference implementations and against each other."""

import itertools

import numpy as np
import pytest
from classical_support import CONSTANT_SETTINGS, GAMMA, LR, RANDOM_WALK
from hypothesis import given
from hypothesis import strategies as st
from support import get_applicable_overrides

import rlzoo
from rlzoo.classical import loops
from rlzoo.classical.action_selection import sample_epsilon_greedy, sample_epsilon_soft
from rlzoo.envs.finite.mdp import FiniteMDP


@pytest.fixture
def train_arrays(train):
    """Train on the random walk and return the policy's arrays. `algo.` keys need no prefix."""

    def train_and_load(algo, **settings):
        algo_overrides = get_applicable_overrides(algo, CONSTANT_SETTINGS | settings)
        overrides = {key: x for key, x in settings.items() if f"algo.{key}" not in algo_overrides}
        run = train(algo, **RANDOM_WALK | {"total_steps": 1000} | overrides, **algo_overrides)
        return rlzoo.load(run).state_dict()

    return train_and_load


@pytest.fixture
def episodes(monkeypatch):
    """The steps of each episode of an eager run. The last episode is incomplete."""
    recorded, step_class = [[]], loops.Step

    def record_step(*fields):
        recorded[-1].append(step := step_class(*fields))
        if step.done:
            recorded.append([])
        return step

    monkeypatch.setattr(loops, "Step", record_step)
    return recorded


def compute_return(steps):
    return sum(GAMMA**k * step.reward for k, step in enumerate(steps))


@pytest.mark.parametrize(
    ("algo", "compute_next_value"),
    [
        ("sarsa", lambda q, action: q[action]),
        ("q_learning", lambda q, action: q.max()),
        ("expected_sarsa", lambda q, action: 0.7 * q.max() + 0.3 * q.mean()),
    ],
)
def test_one_step_rule_matches_reference(train_arrays, episodes, algo, compute_next_value):
    actual, q = train_arrays(algo, env__max_episode_steps=6)["q"], np.zeros((7, 2))
    for state, action, reward, next_state, next_action, *_ in itertools.chain(*episodes):
        next_value = (0 < next_state < 6) * compute_next_value(q[next_state], next_action)
        q[state, action] += LR * (reward + GAMMA * next_value - q[state, action])
    np.testing.assert_allclose(actual, q, atol=1e-12)


def test_double_q_learning_does_not_overestimate(train):
    """Example 6.7: action 0 leads to a state whose actions have noisy rewards of mean -0.1."""
    transitions, rewards = np.zeros((2, 4, 10, 4))
    transitions[0, 0, 1] = transitions[0, 1:, 2] = 1
    transitions[1, :, 2:], rewards[1, :, 2:] = 0.5, [0.9, -1.1]
    job = {"env": lambda: FiniteMDP(transitions, rewards, [2, 3]), "total_steps": 20_000}
    settings = CONSTANT_SETTINGS | {"epsilon_start": 1, "epsilon_end": 1}
    job |= get_applicable_overrides("q_learning", settings)
    single_q, double_q = (
        rlzoo.load(train(algo, **job)).state_dict()["q"][0, 0]
        for algo in ("q_learning", "double_q_learning")
    )
    assert double_q < 0.05 < 0.1 < single_q


@pytest.mark.parametrize("n", [1, 3, 50])
def test_n_step_td_matches_reference(train_arrays, episodes, n):
    actual, v = train_arrays("n_step_td", n_step=n, env__max_episode_steps=8)["v"], np.zeros(7)
    for episode in episodes:
        for t in range(len(episode) - n + 1 if episode is episodes[-1] else len(episode)):
            window = episode[t : t + n]
            bootstrap = GAMMA ** len(window) * v[window[-1].next_state]
            v[window[0].state] += LR * (compute_return(window) + bootstrap - v[window[0].state])
    np.testing.assert_allclose(actual, v, atol=1e-12)


@pytest.mark.parametrize("traces", ["accumulating", "replacing"])
def test_sarsa_lambda_matches_reference(train_arrays, episodes, traces):
    arrays = train_arrays("sarsa_lambda", traces=traces, trace_decay=0.8, env__max_episode_steps=8)
    q = np.zeros((7, 2))
    for episode in episodes:
        trace = np.zeros_like(q)
        for state, action, reward, next_state, next_action, *_ in episode:
            trace[state, action] = 1 + trace[state, action] * (traces == "accumulating")
            q += LR * (reward + GAMMA * q[next_state, next_action] - q[state, action]) * trace
            trace *= GAMMA * 0.8
    np.testing.assert_allclose(arrays["q"], q, atol=1e-12)


@pytest.mark.parametrize("visits", ["first", "every"])
def test_monte_carlo_averages_returns(train_arrays, episodes, visits):
    actual = train_arrays("mc_prediction", visits=visits, lr=None)["v"]
    returns = {state: [] for state in range(1, 6)}
    for episode in episodes[:-1]:
        for t, step in enumerate(episode):
            if visits == "every" or step.state not in [earlier.state for earlier in episode[:t]]:
                returns[step.state].append(compute_return(episode[t:]))
    np.testing.assert_allclose(actual[1:6], [np.mean(x) for x in returns.values()])


@pytest.mark.parametrize("sampling", ["ordinary", "weighted"])
def test_importance_sampling_matches_reference(train_arrays, episodes, sampling):
    target = np.array([0.2, 0.8])
    np.save("target.npy", [target] * 7)
    actual = train_arrays("mc_off_policy", sampling=sampling, target="target.npy", epsilon=0.5)["q"]
    ratios, (return_sums, weight_sums) = target / (0.25 + 0.5 * target), np.zeros((2, 7, 2))
    for episode in episodes[:-1]:
        for t, step in enumerate(episode):
            weight = np.prod([ratios[later.action] for later in episode[t + 1 :]])
            return_sums[step.state, step.action] += weight * compute_return(episode[t:])
            weight_sums[step.state, step.action] += weight if sampling == "weighted" else 1
    np.testing.assert_allclose(actual, return_sums / np.maximum(weight_sums, 1e-300), atol=1e-12)


@pytest.mark.parametrize("max_episode_steps", [None, 7])
@pytest.mark.parametrize(
    "jobs",
    [
        (
            {"algo": "td_lambda", "offline": True, "view": "forward", "trace_decay": 0.7},
            {"algo": "td_lambda", "offline": True, "view": "backward", "trace_decay": 0.7},
        ),
        ({"algo": "td_lambda", "trace_decay": 0}, {"algo": "n_step_td", "n_step": 1}),
        *[
            (
                {"algo": "td_lambda", "offline": True, "view": view, "trace_decay": 1},
                {"algo": "mc_prediction", "offline": True, "visits": "every"},
            )
            for view in ("forward", "backward")
        ],
        ({"algo": "sarsa_lambda", "trace_decay": 0}, {"algo": "sarsa"}),
        ({"algo": "n_step_sarsa", "n_step": 1}, {"algo": "sarsa"}),
    ],
)
def test_equivalent_methods_learn_equal_values(train_arrays, jobs, max_episode_steps):
    first, second = (train_arrays(**job, env__max_episode_steps=max_episode_steps) for job in jobs)
    key = "v" if "v" in first else "q"
    assert abs(first[key]).max() > 0.1
    np.testing.assert_allclose(first[key], second[key], atol=1e-8)


def test_true_online_sarsa_matches_reference(train, episodes):
    """The reference uses the notation of Sutton and Barto (2018), section 12.7."""
    settings = CONSTANT_SETTINGS | {"resolution": 2, "tilings": 3, "trace_decay": 0.8}
    run = train("linear_sarsa", **get_applicable_overrides("linear_sarsa", settings))
    actual = rlzoo.load(run).state_dict()["weights"]
    w = np.zeros_like(actual)

    def build_features(state, action):
        x = np.zeros_like(w)
        x[state[0], action] = state[1]
        return x

    for episode in episodes:
        z, old_q = np.zeros_like(w), 0
        for step in episode:
            x = build_features(step.state, step.action)
            q, next_q = np.vdot(w, x), np.vdot(w, build_features(step.next_state, step.next_action))
            z = GAMMA * 0.8 * z + (1 - LR * GAMMA * 0.8 * np.vdot(z, x)) * x
            w += LR * (step.reward + step.discount * next_q - old_q) * z - LR * (q - old_q) * x
            old_q = next_q
    np.testing.assert_allclose(actual, w, atol=1e-6)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=5), st.floats(0, 1)
)
def test_sampled_actions_have_the_expected_frequencies(values_and_mask, epsilon):
    values, mask = map(np.array, zip(*values_and_mask, strict=True))
    mask[0] = True
    is_greedy, masked_values = mask & (values == values[mask].max()), values * mask
    uniforms = (np.arange(400) + 0.5) / 400
    for sample_action, weights in [
        (sample_epsilon_greedy, is_greedy),
        (sample_epsilon_soft, masked_values if masked_values.any() else mask),
    ]:
        actions = [sample_action(values, mask, epsilon, uniform) for uniform in uniforms]
        frequencies = np.bincount(actions, minlength=len(values)) / 400
        expected = epsilon * mask / mask.sum() + (1 - epsilon) * weights / weights.sum()
        np.testing.assert_allclose(frequencies, expected, atol=0.01)
