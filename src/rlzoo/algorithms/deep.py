"""The base class of deep methods, which builds their agent, runtime, collector and optimizers."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlzoo import core
from rlzoo.algorithms import resources
from rlzoo.buffers.rollout import RolloutCollector
from rlzoo.checkpoint.stateful import Stateful
from rlzoo.errors import InputError
from rlzoo.functional.noise import OrnsteinUhlenbeck
from rlzoo.hyperparameters import HyperparameterOwner
from rlzoo.imports import reject_renamed_methods
from rlzoo.networks.agent import Agent
from rlzoo.networks.optim import Adam
from rlzoo.policy.agent_policy import AgentPolicy
from rlzoo.runtime import Workload, choose_runtime
from rlzoo.runtime.torch_defaults import fork_device_rng
from rlzoo.spaces import Spaces

AgentT = TypeVar("AgentT", bound=Agent)
Metrics = dict[str, Tensor]


class LatestMetrics(dict[str, Tensor | float]):
    """The latest value of each metric. Tensors are read and averaged only on request."""

    def save_state(self) -> dict[str, float]:
        return {
            k: float(x.detach().mean() if isinstance(x, Tensor) else x) for k, x in self.items()
        }

    def load_state(self, state: Mapping[str, float]) -> None:
        # Those recorded in setup are live tensors, which their owners restore.
        self.update(dict(state) | self)


class DeepAlgorithm(Stateful, HyperparameterOwner, Generic[AgentT]):
    """A subclass is a dataclass of hyperparameters, among them `lr` and `lr_schedule`. It defines
    `run_iteration`, and a `setup` that calls `assemble`."""

    state_keys = {
        "updates": "updates",
        "rng": "rng",
        "agent": "agent",
        "optimizers": "optimizers",
        "scalars": "_scalars",
        "collector": "collector",
        "metrics": "_metrics",
        "runtime": "runtime",
    }
    transient: ClassVar[tuple[str, ...]] = ("policy", "_lr_progress", "_agent_structure")
    uses_network = True
    finished = False
    updates = 0
    lr: core.Positive
    lr_schedule: core.Schedule
    _lr_progress = 0.0
    _resources: ExitStack | None = None

    @staticmethod
    def accepts(spaces: Spaces) -> bool:
        return True

    def assemble(
        self,
        task: core.Task,
        build_agent: Callable[[], AgentT],
        *,
        rollout_steps: int,
        batch_size: int,
        updates_per_step: float,
        noise: OrnsteinUhlenbeck | None = None,
    ) -> None:
        """Set `agent`, `policy`, `runtime`, `rng` and `collector`.

        Args:
            rollout_steps: The steps per env in each `collector.collect_rollout()`.
            batch_size, updates_per_step: The size of a gradient step, and their number per env
                step. They guide the memory estimate and the `auto` choices.
            noise: A process that correlates the exploration noise over time.
        """
        resources.check_env_memory(task.env)
        with resources.check_parameter_memory(task.torso):
            agent = build_agent().eval()
        reject_renamed_methods(type(agent), "explore", "exploit")
        if initial := core.get_initial_parameters(task, agent.state_dict()):
            agent.load_state_dict({name: torch.tensor(array) for name, array in initial.items()})
        sizes = [parameter.numel() for parameter in agent.parameters()]
        num_updates = updates_per_step * task.total_steps
        workload = Workload(sum(sizes), max(sizes), batch_size, num_updates, agent.is_convolutional)
        self.runtime = runtime = choose_runtime(task, workload)
        num_minibatches = updates_per_step * rollout_steps * task.env.num_envs
        resources.check_update_memory(agent, batch_size, num_minibatches, runtime.device)
        self._resources = ExitStack()
        self._resources.callback(runtime.close)
        self._resources.callback(self.unbind_hyperparameters)
        self._resources.enter_context(fork_device_rng(runtime.device, torch.initial_seed()))

        self.agent = agent.to(runtime.device)
        self._agent_structure = _describe_structure(agent)
        self.policy = AgentPolicy(agent)
        self.rng = np.random.default_rng(core.derive_seeds(task.seed, core.SeedStream.ALGORITHM))
        self.collector = self.build_collector(task, rollout_steps, noise)
        self._resources.callback(self.collector.envs.close)
        self.native = task.env.tensor_env is not None
        self.optimizers: list[Adam] = []
        self._scalars: dict[str, Tensor] = {}
        self.scalars = self._scalars  # a subclass may use this name for something else
        self._lr_ratios: list[float] = []  # of each optimizer, to `lr`
        self._metrics = LatestMetrics()
        self._update_normalizer = runtime.compile(agent.encoder.update_normalizer)
        self.fix_hyperparameters("normalize_obs")
        for name in ("lr", "lr_schedule"):
            self.bind_hyperparameter(name, lambda _: self._fill_learning_rates())
        for name, value in vars(self).copy().items():
            if type(value) is int and name in getattr(self, "__dataclass_fields__", ()):
                self.bind_hyperparameter(name, lambda _: runtime.allow_new_shapes())

    def check_agent_structure(self) -> None:
        """Raise InputError if the agent differs from the one that `rlzoo.load` would construct."""
        if differences := _describe_structure(self.agent) ^ self._agent_structure:
            raise InputError(
                f"{type(self).__name__}.setup changes agent.{min(x for x, _ in differences)}, but "
                "a loaded policy is rebuilt by the agent's constructor. Make the change in a torso "
                "or an agent subclass, or keep the module in another attribute of the algorithm."
            )

    def build_collector(
        self, task: core.Task, rollout_steps: int, noise: OrnsteinUhlenbeck | None
    ) -> RolloutCollector:
        return RolloutCollector(task, self.agent, self.runtime, self.rng, rollout_steps, noise)

    def add_optimizer(self, parameters: Iterable[Tensor], **options: Any) -> Adam:
        """Return an optimizer that follows `lr`, `lr_schedule` and any `max_grad_norm` field.

        `options` override the arguments of Adam.
        """
        follows_max_grad_norm = "max_grad_norm" not in options
        options = {"lr": self.lr, "max_grad_norm": getattr(self, "max_grad_norm", None), **options}
        self.optimizers.append(Adam(parameters, **options))
        self._lr_ratios.append(options["lr"] / self.lr)
        self.record_metrics({"schedule/lr": self.optimizers[0].lr})
        if follows_max_grad_norm:
            self.bind_hyperparameter("max_grad_norm", self.optimizers[-1].set_max_grad_norm)
        return self.optimizers[-1]

    def add_scalars(self, **values: float) -> None:
        """Add hyperparameters to `scalars`, as tensors that compiled functions read on each call.

        They can then change without recompiling, and a sweep over them compiles once. A scalar
        with the name and the value of an attribute follows later assignments to that attribute.
        """
        for name, value in values.items():
            self._scalars[name] = scalar = self.runtime.scalar(value)
            if isinstance(attribute := vars(self).get(name), int | float) and attribute == value:
                self.bind_hyperparameter(name, scalar.fill_)

    @property
    def steps(self) -> int:
        return self.collector.steps

    def update_learning_rate(self, progress: float) -> None:
        self._lr_progress = progress
        if self.lr_schedule != "constant":
            self._fill_learning_rates()

    def update_obs_normalizer(self, obs: Tensor) -> None:
        """Add `obs`, shape [T, N, ...], to the agent's observation statistics, if it has any."""
        if self.agent.encoder.needs_normalizer_update(obs):
            self._update_normalizer(obs)

    def record_metrics(self, metrics: Mapping[str, Tensor | float]) -> None:
        """Set the values that the next log row reports. A tensor is reported as its mean."""
        self._metrics.update(metrics)

    def get_metrics(self) -> dict[str, float]:
        return self._metrics.save_state()

    def get_eval_artifacts(self) -> dict[str, float | bytes]:
        return {}

    def restart_episodes(self) -> None:
        self.collector.restart_episodes()

    def close(self) -> None:
        if self._resources is not None:
            self._resources.close()

    def _fill_learning_rates(self) -> None:
        for optimizer, ratio in zip(self.optimizers, self._lr_ratios, strict=True):
            lr = core.apply_schedule(ratio * self.lr, self.lr_schedule, self._lr_progress)
            optimizer.lr.fill_(lr)


def _describe_structure(agent: Agent) -> set[tuple[str, Any]]:
    """Return the name and type of each module, and the name and shape of each stored tensor."""
    modules = ((name, type(module)) for name, module in agent.named_modules())
    return {*modules, *((name, x.shape) for name, x in agent.state_dict().items())}
