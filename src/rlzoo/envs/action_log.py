"""Restores envs by replaying their actions from a seeded reset.

Pickling is no alternative: it loses the state of MuJoCo and Atari envs, and loading runs code.
"""

import math
import zlib
from dataclasses import dataclass, field

import numpy as np

from rlzoo.core import Array
from rlzoo.envs.global_rng import seed_global_rng
from rlzoo.envs.wrappers import Env, ResetResult, reset_with_seed
from rlzoo.spaces import Actions

MAX_LOGGED_STEPS = 100_000  # the maximum number of actions in a log


@dataclass
class ActionLog:
    """The actions of one env instance since it was last seeded."""

    root_seed: int
    seed_index: int = 0
    num_steps: int = 0
    actions: bytearray = field(default_factory=bytearray)
    reward_hash: float = 0.0  # depends on every reward, and on the step of every episode end
    checksum: int = 0  # of `reward_hash` and the latest observation

    @property
    def seed(self) -> int:
        return np.random.SeedSequence([self.root_seed, self.seed_index]).generate_state(1).item()

    def append_action(self, action: bytes, reward: float, done: bool) -> None:
        """Append one step. `action` has the action space's `packed_dtype`."""
        self.num_steps += 1
        self.reward_hash += self.num_steps * (reward + math.e if done else reward)
        if self.num_steps <= MAX_LOGGED_STEPS:
            self.actions += action

    def advance_seed(self) -> None:
        """Clear the log and select the next seed."""
        self.seed_index += 1
        self._clear_steps()

    def update_checksum(self, packed_obs: Array) -> "ActionLog":
        """Update `checksum` with the instance's current observation, and return the log."""
        self.checksum = zlib.crc32(packed_obs.tobytes() + np.float64(self.reward_hash).tobytes())
        return self

    def reset_env(self, env: Env, reseed_after: int) -> ResetResult:
        """Reset `env`, with a new seed if `num_steps >= reseed_after`.

        Seeding is slower than a short episode, so one log can span several episodes.
        """
        if self.num_steps < reseed_after:
            return env.reset()
        self.advance_seed()
        return self._seed_env(env)

    def pop_actions(self, space: Actions) -> Array:
        """Clear the log and return its actions, shape [num_steps, ...]."""
        actions = np.frombuffer(bytes(self.actions), space.packed_dtype)
        self._clear_steps()
        return actions.reshape(-1, *space.shape)

    def replay_actions(self, env: Env, space: Actions) -> ResetResult:
        """Seed `env` and repeat the logged actions. Return its last observation and info."""
        actions, (obs, info) = self.pop_actions(space), self._seed_env(env)
        try:
            for packed_action, action in zip(actions, space.unpack(actions), strict=True):
                obs, reward, terminated, truncated, info = env.step(action)
                self.append_action(packed_action.tobytes(), float(reward), terminated or truncated)
                if terminated or truncated:
                    obs, info = env.reset()
        except Exception:  # an env that has diverged from the log may reject an action
            self.reward_hash = math.nan  # causes a checksum mismatch
            return self._seed_env(env)
        return obs, info

    def _seed_env(self, env: Env) -> ResetResult:
        # A single instance that draws from the global generators is then reproducible too.
        seed_global_rng(seed := self.seed)
        return reset_with_seed(env, seed)

    def _clear_steps(self) -> None:
        self.num_steps, self.reward_hash = 0, 0.0
        self.actions.clear()
