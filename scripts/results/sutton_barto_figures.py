"""Reproduces three results of Sutton and Barto (2018) as figures in docs/figures.

    python -m scripts.results.sutton_barto_figures

It takes a few minutes. It steps the algorithms directly, to avoid thousands of run directories.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from rlzoo.classical.base import ClassicalAlgorithm
from rlzoo.classical.monte_carlo import OffPolicyMonteCarlo
from rlzoo.classical.n_step import NStepTD
from rlzoo.classical.td import OneStepControl
from rlzoo.classical.td_lambda import TDLambda
from rlzoo.core import EnvFactory, Task
from rlzoo.envs.factory import build_env_factory
from rlzoo.experiment.job import NO_TORSO
from rlzoo.experiment.process_settings import set_up_algorithm
from scripts.processes import REPOSITORY_ROOT

FIGURES_DIRECTORY = REPOSITORY_ROOT / "docs" / "figures"
NUM_RUNS = 100
UNDISCOUNTED = {"gamma": 1.0, "initial_value": 0.0}
BLUE, ORANGE = "#2166ac", "#d9730d"
CLIFF_SHAPE, CLIFF_STATES, CLIFF_GOAL = (4, 12), range(37, 47), 47
BLACKJACK_START = 13, 2, 1  # the player's sum, the dealer's card, and a usable ace
BLACKJACK_START_VALUE = -0.27726

AlgorithmFactory = Callable[[], ClassicalAlgorithm]


def iterate_episodes(
    build_algorithm: AlgorithmFactory, env: EnvFactory, seed: int, num_episodes: int
) -> Iterator[tuple[ClassicalAlgorithm, float]]:
    """Train for `num_episodes`, and yield the algorithm and the return after each."""
    task = Task(env, NO_TORSO, total_steps=2**62, seed=seed)
    with set_up_algorithm(build_algorithm, task) as algorithm:
        algorithm.iteration_steps = 1  # so that an iteration ends exactly with an episode
        for _ in range(num_episodes):
            while not len(episodes := algorithm.run_iteration(0.0)):
                pass
            yield algorithm, episodes[0, 0]


def find_greedy_path(env: EnvFactory, q: np.ndarray) -> list[int]:
    """Return the states that the greedy policy of `q`, shape [states, actions], visits."""
    with closing(env.make()) as instance:
        path = [instance.reset()[0]]
        while path[-1] != CLIFF_GOAL and len(path) < len(q):
            path.append(instance.step(int(q[path[-1]].argmax()))[0])
    return path


def plot_cliff_walking() -> Figure:
    """Example 6.6: Q-learning finds the shortest path, and SARSA has the higher online return."""
    env = build_env_factory("CliffWalking-v1")
    options = {"epsilon_start": 0.1, "epsilon_end": 0.1, "epsilon_fraction": 0, **UNDISCOUNTED}
    figure, (path_ax, curve_ax) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
    for rule, name, color in ("sarsa", "SARSA", BLUE), ("q_learning", "Q-learning", ORANGE):
        build = partial(OneStepControl, rule=rule, lr=0.5, lr_schedule="constant", **options)
        returns, q_tables = np.zeros((NUM_RUNS, 500)), []
        for seed in range(NUM_RUNS):
            algorithms, returns[seed] = zip(*iterate_episodes(build, env, seed, 500), strict=True)
            q_tables.append(algorithms[-1].learner.values)
        path = find_greedy_path(env, np.mean(q_tables, 0))
        rows, columns = np.unravel_index(path, CLIFF_SHAPE)
        path_ax.plot(columns + (0.08 if rule == "sarsa" else -0.08), rows, color=color, lw=2.5)
        curve_ax.plot(returns.reshape(NUM_RUNS, -1, 10).mean((0, 2)), color=color, label=name)
        print(f"{name}: {len(path) - 1} steps, online return {returns[:, 100:].mean():.1f}")
    is_cliff = np.isin(np.arange(CLIFF_GOAL + 1), CLIFF_STATES).reshape(CLIFF_SHAPE)
    path_ax.imshow(is_cliff, cmap="Greys", vmax=4)
    for column, text in (0, "S"), (5.5, "the cliff"), (11, "G"):
        path_ax.text(column, 3.25, text, ha="center", va="center")
    path_ax.set(xticks=[], yticks=[], title="Greedy path of the mean table")
    path_ax.spines[:].set_visible(True)
    curve_ax.set(ylim=(-100, 0), xlabel="episode", ylabel="return", title="While exploring")
    curve_ax.set_xticks(range(0, 51, 10), range(0, 501, 100))
    curve_ax.legend()
    return figure


def compute_random_walk_error(build_algorithm: AlgorithmFactory, env: EnvFactory) -> float:
    """Return the RMS error of V, averaged over the first 10 episodes and over the runs."""
    true_values = np.linspace(-1, 1, 21)[1:-1]
    errors = [
        np.sqrt(np.mean((algorithm.learner.values[1:-1, 0] - true_values) ** 2))
        for seed in range(NUM_RUNS)
        for algorithm, _ in iterate_episodes(build_algorithm, env, seed, 10)
    ]
    return np.mean(errors)


def plot_random_walk() -> Figure:
    """Figures 7.2 and 12.3: intermediate values of n and of lambda give the lowest error."""
    env = build_env_factory("rlzoo/RandomWalk-v0")
    options = {"lr_schedule": "constant", "target": "uniform", **UNDISCOUNTED}
    td_lambda = partial(TDLambda, view="forward", traces="accumulating", offline=False, **options)
    factories_by_panel = [
        {f"n = {n}": partial(NStepTD, n_step=n, **options) for n in (1, 2, 4, 8, 16, 64)},
        {f"λ = {x}": partial(td_lambda, trace_decay=x) for x in (0, 0.4, 0.8, 0.9, 0.975, 1)},
    ]
    step_sizes = [0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0]
    colors = plt.cm.viridis(np.linspace(0, 0.9, 6))
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)
    for ax, factories in zip(axes, factories_by_panel, strict=True):
        for (label, build), color in zip(factories.items(), colors, strict=True):
            errors = [compute_random_walk_error(partial(build, lr=lr), env) for lr in step_sizes]
            ax.plot(step_sizes, errors, color=color, label=label)
            print(f"{label}: minimum error {min(errors):.3f}")
        ax.set(ylim=(0.24, 0.56), xlabel="step size")
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    axes[0].set(title="n-step TD", ylabel="RMS error over the first 10 episodes")
    axes[1].set(title="λ-return")
    return figure


class FixedBlackjackStart(gym.Wrapper):
    """Starts every episode with an ace and a 2, against a dealer who shows a 2."""

    def reset(self, **options):
        self.env.reset(**options)
        self.unwrapped.player, self.unwrapped.dealer[0] = [1, 2], 2
        return BLACKJACK_START, {}


def plot_importance_sampling() -> Figure:
    """Example 5.4: the value of sticking only on 20 or 21, estimated from a uniform policy."""
    env, num_episodes = build_env_factory("Blackjack-v1", wrappers=[FixedBlackjackStart]), 1000
    figure, ax = plt.subplots(figsize=(5.5, 3.4), layout="constrained")
    with tempfile.TemporaryDirectory() as directory:
        should_hit = np.indices((32, 11, 2))[0] < 20
        np.save(target_path := f"{directory}/target.npy", should_hit.ravel())
        options = {"epsilon": 1.0, "target": target_path, **UNDISCOUNTED}
        for sampling, color in ("ordinary", ORANGE), ("weighted", BLUE):
            build = partial(OffPolicyMonteCarlo, sampling=sampling, **options)
            estimates = np.zeros((NUM_RUNS, num_episodes))
            for seed in range(NUM_RUNS):
                episodes = iterate_episodes(build, env, seed, num_episodes)
                estimates[seed] = [x.policy.value(BLACKJACK_START) for x, _ in episodes]
            mse = ((estimates - BLACKJACK_START_VALUE) ** 2).mean(0)
            ax.loglog(np.arange(1, num_episodes + 1), mse, color=color, label=sampling)
            print(f"{sampling}: MSE {mse[9]:.3f} at 10 episodes, {mse[-1]:.4f} at {num_episodes}")
    ax.set(xlabel="episodes", ylabel="mean squared error", title="Importance sampling")
    ax.legend()
    return figure


def main() -> None:
    plt.switch_backend("agg")
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("legend", frameon=False)
    plot_cliff_walking().savefig(FIGURES_DIRECTORY / "cliff.png", dpi=100)
    plot_random_walk().savefig(FIGURES_DIRECTORY / "random_walk.png", dpi=100)
    plot_importance_sampling().savefig(FIGURES_DIRECTORY / "importance_sampling.png", dpi=100)


if __name__ == "__main__":
    main()
