"""Selects and applies the method that restores the Gymnasium instances of one process."""

import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlzoo.core import EnvFactory
from rlzoo.envs.instances import IndexedInstances, SingleInstance
from rlzoo.envs.state.code_scan import CodeScan
from rlzoo.envs.state.loader import SnapshotLoader
from rlzoo.envs.state.objects import get_kind
from rlzoo.envs.state.recorder import SimulatorRecorder
from rlzoo.envs.state.snapshot import Node, Origins, encode_objects
from rlzoo.envs.stock import is_builtin, is_stock_simulator
from rlzoo.envs.wrappers import Env, get_wrapper_stack
from rlzoo.errors import EnvRestoreError

Snapshot = dict[str, Any]  # JSON data
# The built-in simulators whose state is in compiled code.
COMPILED_MODULES = (
    "gymnasium.envs.mujoco.",
    "gymnasium.envs.box2d.",
    "ale_py.",
    "rlzoo.envs.atari",
)
REPLAY_HINT = "env.resume=replay sends its actions again, if they have no side effects"


class InstanceState:
    """Saves and restores `envs`. Construct it before their first reset.

    A stock simulator needs no snapshot, because its action log restores it.
    """

    def __init__(self, factory: EnvFactory, envs: Sequence[Env]) -> None:
        self._factory, self._envs = factory, envs
        self._origins: Origins | None = None
        if all(map(is_stock_simulator, envs)):
            return
        self._recorders = [x for x in map(_insert_recorder, envs) if x is not None]
        # Simulators come first, so that their opaque objects get paths that start with theirs.
        self._layers = {f"simulator{i}": x.unwrapped for i, x in enumerate(self._recorders)}
        for index, env in enumerate(envs):
            for depth, layer in enumerate(reversed(get_wrapper_stack(env))):
                self._layers[f"{type(layer).__name__}[{index},{depth}]"] = layer
        scan = CodeScan(self._layers)
        self._origins = Origins(self._get_roots(scan))
        self._initial_checksums = scan.compute_checksums()

    def take_snapshot(self, batch_state: Any) -> Snapshot | None:
        """Return the state of the instances, with `batch_state`, the plain data of their owner."""
        if self._origins is None:
            return None
        scan = CodeScan(self._layers)
        checksums, initial = scan.compute_checksums(), self._initial_checksums
        changed = [k for k, x in checksums.items() if x is None or x != initial.get(k, x)]
        make, has_state_methods = self._factory.make, get_kind(self._envs[0].unwrapped) == "custom"
        if isinstance(make, SingleInstance) and make.conflict.shares_state:
            changed += [] if has_state_methods else ["its shared simulator"]
        return {
            "nodes": encode_objects(self._get_roots(scan) | {"batch": batch_state}, self._origins),
            "variables": {k: x for k, x in checksums.items() if type(scan.variables[k]) is not str},
            "unsaved": sorted(changed + scan.external),
            "simulators": [recorder.compute_checksum() for recorder in self._recorders],
        }

    def restore_instances(self, snapshot: Snapshot | None, replay_logs: Callable[[], None]) -> Any:
        """Return the `batch_state` of `snapshot`, or None if `replay_logs` restored everything.

        Raise EnvRestoreError if the instances need a reset. They then keep what was restored.
        """
        method = "reset" if self._factory.nondeterministic else self._factory.resume
        if snapshot is None or self._origins is None:  # a stock simulator, or format 1
            is_safe = all(is_builtin(x) for env in self._envs for x in get_wrapper_stack(env))
            check_resume_method(self._factory)
            if not (is_safe or method == "replay"):
                raise EnvRestoreError(f"was saved only as an action log ({REPLAY_HINT})")
            return replay_logs()
        try:
            if method == "replay":
                replay_logs()
        finally:  # the counters are kept even if the replay fails
            scan = CodeScan(self._layers)
            roots, failures = self._load_nodes(snapshot["nodes"], scan)
        check_resume_method(self._factory)
        checksums = scan.compute_checksums()
        unsaved = [k for k, x in snapshot["variables"].items() if checksums.get(k, x) != x]
        if method == "auto":
            unsaved = snapshot["unsaved"] + unsaved
            unsaved += [_describe_node(x) for x in failures if not _is_replayable(x)]
        if unsaved or "batch" not in roots:
            remedy = "define save_state and load_state" + f", or {REPLAY_HINT}" * (method == "auto")
            name = (unsaved or ["its observation"])[0]
            raise EnvRestoreError(f"has state in {name} that a checkpoint cannot hold ({remedy})")
        if method == "auto" and self._recorders:
            for recorder, checksum in zip(self._recorders, snapshot["simulators"], strict=True):
                recorder.replay_calls()
                if recorder.compute_checksum() != checksum:
                    raise EnvRestoreError("did not repeat itself given the same seed and actions")
            self._load_nodes(snapshot["nodes"], scan)  # a wrapper may have set their attributes
        return roots["batch"]

    def _get_roots(self, scan: CodeScan) -> dict[str, Any]:
        roots = self._layers | dict(sorted(scan.get_user_classes().items()))
        if self._factory.workers > 1:  # `RunState` saves only those of the main process
            roots |= {"random": random.random.__self__, "np.random": np.random.random.__self__}  # type: ignore[attr-defined]
            if torch := sys.modules.get("torch"):
                roots["torch"] = torch.default_generator
        return roots

    def _load_nodes(self, nodes: list[Node], scan: CodeScan) -> tuple[dict[str, Any], list[Node]]:
        assert self._origins is not None
        has_handles = bool(scan.external) or isinstance(self._factory.make, IndexedInstances)
        loader = SnapshotLoader(nodes, self._origins, scan.code.values(), has_handles)
        return loader.load_roots(), loader.failures


def check_resume_method(factory: EnvFactory) -> None:
    """Raise EnvRestoreError if the env's settings rule out continuing its episodes."""
    if factory.resume == "reset":
        raise EnvRestoreError("has env.resume=reset")
    if factory.nondeterministic:
        raise EnvRestoreError("is registered as nondeterministic")


def _insert_recorder(env: Env) -> SimulatorRecorder | None:
    """Insert a recorder between a compiled simulator and its innermost wrapper, if it has both."""
    is_compiled = type(env.unwrapped).__module__.startswith(COMPILED_MODULES)
    if not (is_compiled and isinstance(env, gym.Wrapper)):
        return None
    wrapper: Any = get_wrapper_stack(env)[-2]
    wrapper.env = SimulatorRecorder(wrapper.env)
    return wrapper.env


def _is_replayable(node: Node) -> bool:
    """A replay rebuilds a simulator's objects, but not a wrapper's changes to a MuJoCo model."""
    return node["path"].startswith("simulator") and not node["class"].endswith(":MjModel")


def _describe_node(node: Node) -> str:
    owner, _, path = node["path"].partition("]")
    return f"{owner.partition('[')[0]}{path} ({node['class'].partition(':')[2]})"
