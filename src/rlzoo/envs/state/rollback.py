"""Undoes the effect of evaluation episodes on an instance that training also uses."""

import dataclasses

from rlzoo.core import EnvFactory
from rlzoo.envs.state.code_scan import CodeScan
from rlzoo.envs.state.instances import InstanceState
from rlzoo.envs.stock import is_builtin
from rlzoo.envs.wrappers import Env
from rlzoo.errors import EnvRestoreError


class Rollback:
    """Saves the state of `env`, as a checkpoint does.

    An env that drives a simulator outside Python is left alone, because its attributes may have to
    stay consistent with that simulator, as the sequence number of a connection does.
    """

    def __init__(self, factory: EnvFactory, env: Env) -> None:
        self._state: InstanceState | None = None
        if not (is_builtin(env.unwrapped) or CodeScan({"env": env}).external):
            factory = dataclasses.replace(factory, resume="auto", nondeterministic=False)
            self._state = InstanceState(factory, [env])
            self._snapshot = self._state.take_snapshot(batch_state=True)

    def restore_state(self) -> bool:
        """Restore as much as possible. Return whether that includes the episode in progress."""
        try:
            return bool(self._state and self._state.restore_instances(self._snapshot, lambda: None))
        except EnvRestoreError:
            return False
