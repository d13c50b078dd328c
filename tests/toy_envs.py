"""Small envs with known value functions, and envs with known defects."""

import copy
import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def make_obs(value):
    """Return a one-element observation."""
    return np.array([value], np.float32)


class ProbeEnv(gym.Env):
    """Base class of envs with a scalar observation. `sign` is -1 or 1, drawn per episode."""

    observation_space = spaces.Box(-10, 10, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, continuous=False):
        if continuous:
            self.action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.sign = float(self.np_random.choice([-1, 1]))
        return make_obs(self.get_initial_obs()), {}

    def get_initial_obs(self):
        return 0

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        obs, reward, terminated = self.get_transition(action)
        return make_obs(obs), reward, terminated, False, {}


class OneReward(ProbeEnv):
    """V = 3."""

    def get_transition(self, action):
        return 0, 3.0, True


class SignedReward(ProbeEnv):
    """V(s) = s."""

    def get_initial_obs(self):
        return self.sign

    def get_transition(self, action):
        return 0, self.sign, True


class DelayedReward(ProbeEnv):
    """V(0) = gamma and V(1) = 1."""

    def get_transition(self, action):
        return 1, float(self.t == 2), self.t == 2


class NonTerminating(ProbeEnv):
    """V = 1 / (1 - gamma), for any time limit."""

    def get_transition(self, action):
        return 0, 1.0, False


class NonTerminatingAfterCost(ProbeEnv):
    """The first step costs 5, so bootstrapping from the reset observation gives a wrong V(1)."""

    def get_transition(self, action):
        return 1, -5.0 if self.t == 1 else 1.0, False


class DiscreteBandit(SignedReward):
    """Reward 1 for action 7 on a positive observation, and for action 5 on a negative one."""

    action_space = spaces.Discrete(3, start=5)

    def get_transition(self, action):
        return 0, float(action == 6 + self.sign), True


class ContinuousBandit(SignedReward):
    """The optimal action is 15 + 2 * obs, within bounds that exclude zero."""

    action_space = spaces.Box(10, 20, (1,))

    def get_transition(self, action):
        return 0, -abs(float(action[0]) - 15 - 2 * self.sign), True


class StepCounter(ProbeEnv):
    """Observes its step count in a reused array, and prints. Episodes have 2 or 4 steps."""

    def reset(self, *, seed=None, options=None):
        self.obs = super().reset(seed=seed)[0]
        return self.obs, {}

    def step(self, action):
        self.t += 1
        self.obs[0] = self.t
        print("an env may print")
        return self.obs, 1.0, self.t == 3 + self.sign, False, {}


class UsesGlobalRandom(ProbeEnv):
    """Draws observations and rewards from `np.random`."""

    def get_transition(self, action):
        return np.random.rand(), np.random.rand() * action, self.t == 5


class Faulty(ProbeEnv):
    """From the third step on, has the defect `fault` and returns `terminates` as terminated."""

    def __init__(self, fault, terminates=True):
        self.fault, self.terminates = fault, terminates

    def step(self, action):
        self.t += 1
        if self.t < 3:
            return make_obs(0), 0.0, False, False, {}
        if self.fault == "hang":
            Path("hanging").touch()
            time.sleep(600)
        if self.fault == "fork_and_exit" and not os.fork():
            time.sleep(600)
        if self.fault.endswith("exit"):
            os._exit(7)
        if self.fault == "quit":
            raise SystemExit(3)
        if self.fault == "raise":
            raise ZeroDivisionError("in the env")
        obs = {"nan_obs": make_obs(np.nan), "shape": np.zeros(2)}.get(self.fault, make_obs(0))
        reward = {"inf_reward": np.inf, "reward_shape": np.zeros(2)}.get(self.fault, 0.0)
        return obs, reward, self.terminates, False, {}


class AnySpaces(gym.Env):
    """Five steps of random observations from the given spaces, with reward 1."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = copy.deepcopy((observation_space, action_space))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), 1.0, self.t == 5, False, {}


class Masked(SignedReward):
    """Two steps. Actions 1, 2, 3 have rewards 0, 1, 5, and action 3 is masked in the second step.

    With `method`, the mask comes from `action_masks()` instead of `info`.
    """

    action_space = spaces.Discrete(3, start=1)

    def __init__(self, method=False):
        if method:
            self.action_masks = self.get_mask

    def get_mask(self):
        return np.array([True, True, self.obs < 0])

    def get_info(self):
        info = {"action_mask": self.get_mask().astype(np.int8)}
        return {} if hasattr(self, "action_masks") else info

    def reset(self, **options):
        super().reset(**options)
        self.obs = -1.0
        return make_obs(self.obs), self.get_info()

    def step(self, action):
        assert self.get_mask()[action - 1], "a masked action was taken"
        self.t += 1
        self.obs = 1.0
        return make_obs(self.obs), [0.0, 1.0, 5.0][action - 1], self.t == 2, False, self.get_info()


class ImageBandit(gym.Env):
    """One step. Reward 1 for the index of the white half of the image, XOR `flip`."""

    image_space = spaces.Box(0, 255, (6, 6, 1), np.uint8)
    observation_space = spaces.Dict(flip=spaces.Discrete(2), image=image_space)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, flip = self.np_random.integers(2, size=2)
        self.correct_action, image = side ^ flip, np.zeros((6, 6, 1), np.uint8)
        image[:, 3 * side : 3 * side + 3] = 255
        self.obs = {"flip": flip, "image": image}
        return self.obs, {}

    def step(self, action):
        return self.obs, float(action == self.correct_action), True, False, {}


class NestedActionBandit(SignedReward):
    """Each part of a nested action has a different optimum for each observation."""

    action_space = spaces.Dict(
        aim=spaces.Box(0, 4, (1,)),
        rest=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[0, 5]), spaces.MultiBinary(1)]),
    )

    def get_transition(self, action):
        (discrete, binary), positive = action["rest"], self.sign > 0
        correct = [discrete[0] == positive, discrete[1] == 6 + self.sign, binary[0] != positive]
        return 0, sum(correct) - abs(float(action["aim"][0]) - 2 - self.sign), True


class SmallMDP(gym.Env):
    """Random dynamics over 4 states and 2 actions. The last next state is terminal."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)
    moves = np.random.default_rng(0).dirichlet(np.ones(5), (4, 2))
    rewards = np.random.default_rng(1).uniform(0, 0.5, (4, 2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(4))
        return self.state, {}

    def step(self, action):
        reward, probs = self.rewards[self.state, action], self.moves[self.state, action]
        self.state = int(probs.cumsum().searchsorted(self.np_random.random()))
        return self.state, reward, self.state == 4, False, {}


gym.register("ToyCounter-v0", StepCounter)


class TransitionTableEnv(gym.Env):
    """Takes the first transition in `P`, and has no `initial_state_distrib`."""

    def __init__(self, table, states=2, first=0):
        self.P, self.initial_state = table, first
        self.observation_space = spaces.Discrete(states, start=first)
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = self.initial_state
        return self.state, {}

    def step(self, action):
        _, self.state, reward, terminated = self.P[self.state][action][0]
        return self.state, reward, terminated, False, {}


class CrashingRenderer(OneReward):
    """Its renderer exits the process with the status of SIGABRT."""

    metadata = {"render_modes": ["rgb_array"]}

    def render(self):
        os._exit(134)
