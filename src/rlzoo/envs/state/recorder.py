"""Replays a compiled simulator below its wrappers, which therefore see no action twice."""

import copy
import math
import zlib
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.envs import action_log
from rlzoo.envs.wrappers import Env, ResetResult


class SimulatorRecorder(gym.Wrapper[Any, Any, Any, Any]):
    """Logs the calls that reach the simulator `env`, from its last seeded reset on."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.calls: list[Any] = []  # the arguments of each reset as a dict, and each action
        self.reward_sum = 0.0
        self.last_obs: Any = None

    def reset(self, **arguments: Any) -> ResetResult:
        if arguments.get("seed") is not None:
            self.calls, self.reward_sum = [], 0.0
        self.calls.append(copy.deepcopy(arguments))
        self.last_obs, info = self.env.reset(**arguments)
        return self.last_obs, info

    def step(self, action: Any) -> Any:
        if len(self.calls) <= action_log.MAX_LOGGED_STEPS:
            self.calls.append(action.copy() if isinstance(action, np.ndarray | list) else action)
        result = self.env.step(action)
        self.last_obs, self.reward_sum = result[0], self.reward_sum + float(result[1])
        return result

    def compute_checksum(self) -> int:
        return zlib.crc32(np.append(self.last_obs, self.reward_sum).tobytes())

    def replay_calls(self) -> None:
        calls, self.calls = self.calls, []
        try:
            for call in calls:
                self.reset(**call) if isinstance(call, dict) else self.step(call)
        except Exception:  # a simulator that has diverged from the log may reject an action
            self.reward_sum = math.nan
