"""Steps instances of a Gymnasium env in worker processes, each of which owns one shard."""

import contextlib
import dataclasses
import pickle
import traceback
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from rlzoo.core import Array, Batch, EnvFactory
from rlzoo.envs.action_log import ActionLog
from rlzoo.envs.class_patches import set_class_attributes
from rlzoo.envs.global_rng import fork_global_rng
from rlzoo.envs.instances import IndexedInstances
from rlzoo.envs.state.batch import RestorableEnv
from rlzoo.envs.state.instances import Snapshot
from rlzoo.envs.sync import HostBatchEnv
from rlzoo.envs.training_batch import SyncBatchEnv
from rlzoo.envs.worker_process import WorkerProcess, connect_to_parent, write_message
from rlzoo.errors import EnvOutputError, RunError


class WorkerError(RunError):
    """A worker process raised an exception or died."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason  # the message of the worker's exception; None if the process died


class SubprocBatchEnv(HostBatchEnv, RestorableEnv):
    """A `BatchEnv` that splits `seeds` among `factory.workers` processes.

    Args:
        cls: the `BatchEnv` that each worker builds, as `cls(factory, its_seeds)`.
        timeout: the initial value of the attribute, the seconds within which a worker must reply.
        options: passed to `subprocess.Popen`.
    """

    def __init__(
        self,
        factory: EnvFactory,
        seeds: Sequence[int],
        cls: type = SyncBatchEnv,
        timeout: float | None = None,
        **options: Any,
    ) -> None:
        self.factory, self.timeout, self._index_reservations = (
            factory,
            timeout,
            contextlib.ExitStack(),
        )
        shards = np.array_split(np.arange(len(seeds)), min(factory.workers, len(seeds)))
        self._shards = [slice(indices[0], indices[-1] + 1) for indices in shards]
        self._workers = [WorkerProcess(__name__, **options) for _ in shards]
        try:
            self._send_requests([self._serialize_shard(cls, seeds[x]) for x in self._shards])
        except BaseException:
            self.close()
            raise

    def step(self, actions: Array) -> Batch[Array]:
        batches = self._send_requests([("step", actions[shard]) for shard in self._shards])
        return Batch({name: np.concatenate([x[name] for x in batches]) for name in batches[0]})

    def call_shards(self, method: str, *args: Any) -> Sequence[Any]:
        """Call `method(*args)` on each worker's `BatchEnv`. Return one result per worker."""
        return self._send_requests([(method, *args)] * len(self._workers))

    def restart(self) -> None:
        self.call_shards("restart")

    def get_action_logs(self) -> list[ActionLog]:
        return [log for logs in self.call_shards("get_action_logs") for log in logs]

    def take_snapshots(self) -> list[Snapshot | None]:
        return [x for snapshots in self.call_shards("take_snapshots") for x in snapshots]

    def restore_instances(self, logs: list[ActionLog], snapshots: list[Snapshot | None]) -> str:
        shards = zip(self._shards, snapshots, strict=False)
        return max(self._send_requests([("restore_instances", logs[x], [y]) for x, y in shards]))

    def close(self) -> None:
        while self._workers:
            self._workers.pop(0).close(timeout=5)
        self._index_reservations.close()

    def _serialize_shard(self, cls: type, seeds: Sequence[int]) -> bytes:
        if isinstance(make := self.factory.make, IndexedInstances):
            make = self._index_reservations.enter_context(make.reserve_indices(len(seeds)))
        return cloudpickle.dumps((cls, dataclasses.replace(self.factory, make=make), seeds))

    def _send_requests(self, requests: Sequence[Any]) -> Sequence[Any]:
        """Send one request to each worker, update the observations, and return the results."""
        for worker, request in zip(self._workers, requests, strict=True):
            worker.send_message(request)
        obs, results = zip(*map(self._receive_reply, self._workers), strict=True)
        self._obs = np.concatenate(obs)
        return results

    def _receive_reply(self, worker: WorkerProcess) -> tuple[Array, Any]:
        if (reply := worker.receive_message(self.timeout)) is None:
            raise WorkerError(
                f"A worker process of {self.factory.name} died with exit status "
                f"{worker.process.wait()}. Set env.workers=1 to see the failure in this process."
            )
        if isinstance(reply, EnvOutputError):
            raise reply
        if isinstance(reply, WorkerError):  # the worker may have failed before it knew the name
            raise WorkerError(f"{self.factory.name} {reply}", reply.reason)
        return reply


def serve_requests() -> None:
    """Build one shard, then answer each (method, *args) with (observations, result)."""
    requests, replies = connect_to_parent()
    try:
        cls, factory, seeds = pickle.loads(pickle.load(requests))
        set_class_attributes(factory.class_attributes)
        with fork_global_rng(seeds[0]), contextlib.closing(cls(factory, seeds)) as envs:
            write_message(replies, (envs.observe(), None))
            while requests.peek(1):
                method, *args = pickle.load(requests)
                result = getattr(envs, method)(*args)
                write_message(replies, (envs.observe(), result))
    except Exception as error:  # it may not be picklable, so only its text is sent
        message = f"failed in a worker process:\n{traceback.format_exc().rstrip()}"
        reply = error if isinstance(error, EnvOutputError) else WorkerError(message, str(error))
        with contextlib.suppress(BrokenPipeError):
            write_message(replies, reply)
