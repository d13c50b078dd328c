"""Registers the built-in envs with Gymnasium."""

import gymnasium as gym

FINITE = "rlzoo.envs.finite"
# Sutton and Barto (2018), example 6.5.
WINDY_LAYOUT = ["." * 10] * 3 + ["S......G.."] + ["." * 10] * 3
WINDY_KWARGS = {"layout": WINDY_LAYOUT, "wind": [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]}


def register_envs() -> None:
    """Make the `rlzoo/` ids available to `gymnasium.make`. Importing rlzoo calls this."""
    gym.register("rlzoo/FiniteMDP-v0", f"{FINITE}.mdp:FiniteMDP", max_episode_steps=1000)
    gym.register("rlzoo/RandomWalk-v0", f"{FINITE}.random_walk:RandomWalk")
    gym.register("rlzoo/GridWorld-v0", f"{FINITE}.gridworld:GridWorld")
    gym.register("rlzoo/WindyGridWorld-v0", f"{FINITE}.gridworld:GridWorld", kwargs=WINDY_KWARGS)
    gym.register("rlzoo/Trading-v0", "rlzoo.trading.env:TradingEnv")
