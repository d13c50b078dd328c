"""The checkpoint entries of a batch of Gymnasium or Atari instances."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlzoo.core import EnvFactory
from rlzoo.envs import action_log
from rlzoo.envs.action_log import ActionLog
from rlzoo.envs.state.instances import InstanceState, Snapshot
from rlzoo.errors import EnvRestoreError


class RestorableEnv:
    """Implements `save_state` and `load_state`: one action log per instance, and one snapshot per
    process."""

    factory: EnvFactory

    def get_action_logs(self) -> list[ActionLog]:
        """Return the log of each instance, with its checksum up to date."""
        raise NotImplementedError

    def take_snapshots(self) -> list[Snapshot | None]:
        """Return the snapshot of each process, or None for one that needs only its logs."""
        return [None]

    def restore_instances(self, logs: list[ActionLog], snapshots: list[Snapshot | None]) -> str:
        """Adopt `logs` and restore the instances. Return why they need a `restart`, or ""."""
        raise NotImplementedError

    def save_state(self) -> dict[str, Any]:
        logs = self.get_action_logs()
        state = {
            "seed_indices": np.array([log.seed_index for log in logs]),
            "steps": np.array([log.num_steps for log in logs]),
            "checksums": np.array([log.checksum for log in logs]),
            "sizes": np.array([len(log.actions) for log in logs]),
            "actions": np.frombuffer(b"".join(log.actions for log in logs), np.uint8),
        }
        if any(snapshots := self.take_snapshots()):
            data = zlib.compress(json.dumps(snapshots).encode(), 1)
            state["snapshots"] = np.frombuffer(data, np.uint8)
        return state

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Raise EnvRestoreError if the episodes cannot continue, and need a `restart`."""
        actions = map(bytearray, np.split(state["actions"], state["sizes"].cumsum()[:-1]))
        columns = (state[key].tolist() for key in ("seed_indices", "steps", "checksums"))
        logs = [
            ActionLog(current.root_seed, seed_index, num_steps, data, checksum=checksum)
            for current, data, seed_index, num_steps, checksum in zip(
                self.get_action_logs(), actions, *columns, strict=True
            )
        ]
        data = state.get("snapshots")
        snapshots = [None] * len(logs) if data is None else json.loads(zlib.decompress(data))
        if reason := self.restore_instances(logs, snapshots):
            raise EnvRestoreError(f"{self.factory.name} {reason}")


class LocalRestorableEnv(RestorableEnv):
    """A `RestorableEnv` whose instances are in this process."""

    transient = ("_instance_state",)
    _instance_state: InstanceState
    _logs: list[ActionLog]

    def get_observations(self) -> Any:
        """Return the current observations, as plain data."""
        raise NotImplementedError

    def set_observations(self, observations: Any) -> None:
        raise NotImplementedError

    def replay_logs(self) -> None:
        """Seed each instance, and repeat the actions of its log."""
        raise NotImplementedError

    def take_snapshots(self) -> list[Snapshot | None]:
        reward_hashes = [log.reward_hash for log in self._logs]
        return [self._instance_state.take_snapshot([self.get_observations(), reward_hashes])]

    def restore_instances(self, logs: list[ActionLog], snapshots: list[Snapshot | None]) -> str:
        self._logs = logs
        try:
            batch_state = self._instance_state.restore_instances(
                snapshots[0], self._replay_and_verify
            )
        except EnvRestoreError as reason:
            return str(reason)
        if batch_state is not None:
            self.set_observations(batch_state[0])
            for log, reward_hash in zip(logs, batch_state[1], strict=True):
                log.reward_hash = reward_hash
        return ""

    def _replay_and_verify(self) -> None:
        """Call `replay_logs`. Raise EnvRestoreError if that does not restore the episodes."""
        if max(log.num_steps for log in self._logs) > (limit := action_log.MAX_LOGGED_STEPS):
            raise EnvRestoreError(f"was over {limit:,} steps into an episode")
        checksums = [log.checksum for log in self._logs]
        self.replay_logs()
        if [log.checksum for log in self.get_action_logs()] != checksums:
            raise EnvRestoreError("did not repeat itself given the same seed and actions")
