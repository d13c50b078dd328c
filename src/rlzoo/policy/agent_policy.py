"""The `Policy` of a deep agent: raw observations in, actions for `env.step` out."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlzoo.core import Array, PolicySpec
from rlzoo.errors import InputError, RunError
from rlzoo.networks.agent import Agent
from rlzoo.policy import module_attributes
from rlzoo.process_lock import PROCESS_LOCK
from rlzoo.runtime import CompiledFunction, Runtime
from rlzoo.runtime.torch_defaults import use_torch_defaults
from rlzoo.spaces import DiscreteActions, MixedActions
from rlzoo.spaces.observations import flatten_action_mask


class AgentPolicy:
    """Implements `Policy`. With `deterministic=False` it samples as in training, using `rng`."""

    def __init__(self, agent: Agent, seed: int | None = None) -> None:
        self.agent, self.spec, self.spaces = agent, agent.spec, agent.spec.spaces
        self.rng = np.random.default_rng(seed)
        self._device = next(agent.parameters()).device
        # Compiling perturbs the parameters, and a call with masks changes the encoder.
        self._lock = threading.RLock()
        self._attribute_signatures = module_attributes.compute_signatures(agent)
        self._is_compile_pending = True
        self._compiled_act: CompiledFunction[tuple[Tensor]] | None = None

    @classmethod
    @use_torch_defaults()
    def from_state_dict(cls, spec: PolicySpec, state: Mapping[str, Any]) -> "AgentPolicy":
        """Build an agent, and load what `state_dict` and `serialize_attributes` returned."""
        with torch.random.fork_rng(devices=[]):  # loading must not advance the caller's generator
            agent = spec.cls(spec.spaces, spec.torso, **spec.options)
        attributes = {k: x for k, x in state.items() if module_attributes.is_attribute_key(k)}
        agent.load_state_dict({k: torch.tensor(x) for k, x in state.items() if k not in attributes})
        module_attributes.load_changes(agent, attributes)
        return cls(agent.eval())

    def act(self, obs: Any, deterministic: bool = True, *, mask: Any = None) -> Any:
        """Return the action for one observation. The first deterministic call compiles a graph."""
        space = self.spaces.observations
        if deterministic and self._is_compile_pending:
            with PROCESS_LOCK.borrow(), self._lock:  # in the order in which a run's env takes them
                self._compiled_act = self._compiled_act or self._compile_act()
                self._is_compile_pending = False
        if deterministic and (mask is None or space.mask_size) and self._compiled_act is not None:
            with contextlib.suppress(ValueError), self._lock:  # `act_batch` reports invalid input
                (actions,) = self._compiled_act.call_on_host(space.pack(obs, mask)[None])
                return self.spaces.actions.unpack(actions)[0]
        action = self.act_batch([obs], deterministic, masks=None if mask is None else [mask])[0]
        return int(action) if isinstance(self.spaces.actions, DiscreteActions) else action

    def act_batch(
        self, observations: Iterable[Any], deterministic: bool = True, *, masks: Any = None
    ) -> Any:
        """Return an array of actions, or a list if they are Dicts or Tuples."""
        with torch.no_grad(), self._pack_inputs(observations, masks) as obs:
            if deterministic:
                actions = self.agent.get_deterministic_action(obs)
            else:
                noise = torch.as_tensor(self.agent.sample_noise(self.rng, (len(obs),)))
                actions = self.agent.sample_action(obs, noise.to(self._device))
            packed = self.agent.decoder(actions).cpu().numpy()
        space = self.spaces.actions
        is_nested = isinstance(space, MixedActions) and space.layout.children
        return space.unpack(packed) if is_nested else np.asarray(space.unpack(packed))

    @use_torch_defaults()
    def act_packed(self, obs: Array) -> Array:
        """Return the deterministic actions for `BatchEnv.step`, given `BatchEnv.observe()`."""
        batch = torch.from_numpy(obs.astype(self.spaces.observations.dtype)).to(self._device)
        with self._lock, torch.no_grad():
            return self.agent.decoder(self.agent.get_deterministic_action(batch)).cpu().numpy()

    def value(self, obs: Any, *, mask: Any = None) -> float:
        """Return the learned V(obs), or Q of the chosen action, in the env's reward units."""
        with torch.no_grad(), self._pack_inputs([obs], None if mask is None else [mask]) as batch:
            return float(self.agent.value(batch))

    def state_dict(self) -> dict[str, Array]:
        """Return copies of the agent's parameters and buffers."""
        with self._lock:
            return {name: x.cpu().numpy().copy() for name, x in self.agent.state_dict().items()}

    def serialize_attributes(self) -> dict[str, Any]:
        """Return the other attributes of the agent's modules that changed since construction."""
        with self._lock:
            return module_attributes.serialize_changes(self.agent, self._attribute_signatures)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.agent,), {"rng": self.rng}  # the compiled graph is not picklable

    def _compile_act(self) -> CompiledFunction[tuple[Tensor]] | None:
        """Return the deterministic policy for a batch of one, or None if it cannot be compiled."""

        @torch.no_grad()
        def select_action(obs: Tensor) -> tuple[Tensor]:
            return (self.agent.decoder(self.agent.get_deterministic_action(obs)),)

        space = self.spaces.observations
        compiled = Runtime(self._device, "compiled", strict=True).compile(select_action)
        with contextlib.suppress(RunError):
            compiled.call_on_host(np.zeros((1, *space.shape), space.dtype))
            return compiled
        return None

    @contextlib.contextmanager
    def _pack_inputs(self, observations: Iterable[Any], masks: Any) -> Iterator[Tensor]:
        """Yield the packed batch. If the agent trained without masks, its encoder holds `masks`."""
        space, mask_tensor = self.spaces.observations, None
        try:
            batch = space.pack_batch(observations, masks)
            if masks is not None and not space.mask_size:
                flags = [
                    flatten_action_mask(mask, self.spaces.actions.num_choices) for mask in masks
                ]
                mask_tensor = torch.from_numpy(np.array(flags)).to(self._device)
        except ValueError as error:
            hint = "`act` and `value` take one observation, `act_batch` a sequence of them."
            raise InputError(f"Cannot act: {error}. {hint}") from error
        with self._lock, use_torch_defaults():
            self.agent.encoder.default_mask = mask_tensor
            try:
                yield torch.from_numpy(batch).to(self._device)
            finally:
                self.agent.encoder.default_mask = None
