"""Attribute capture, which saves the state of users' algorithms."""

import collections
import random
from pathlib import Path

import numpy as np
import torch

import rlzoo
from rlzoo.algorithms.ppo import PPO
from rlzoo.checkpoint.attributes import AttributeCapture
from rlzoo.checkpoint.file import CheckpointSection, write_checkpoint
from rlzoo.checkpoint.serialization import StateReader, serialize_state


class MutableState:
    """Holds each supported type of attribute, and mutates, resizes or rebinds it in `step`."""

    def __init__(self):
        self.counter, self.recent_values = collections.Counter(), collections.deque(maxlen=2)
        self.history, self.text, self.optional, self.unique_values = [np.zeros(1)], "", None, set()
        self.growing_array, self.mapping = np.zeros(0), {0.5: np.zeros(1), "a/b": 0}
        self.generators = (
            np.random.RandomState(0),
            random.Random(0),
            torch.Generator().manual_seed(0),
        )
        self.parameter = torch.ones(2, requires_grad=True)
        self.optimizer = torch.optim.Adam([self.parameter])

    def step(self):
        numpy_rng, python_rng, torch_rng = self.generators
        value = numpy_rng.rand() + python_rng.random() + torch.rand(1, generator=torch_rng).item()
        self.counter[int(value), "a"] += 1
        self.recent_values.append((np.array([value]), torch.tensor(value)))
        self.history.append(np.array([value]))
        self.unique_values.add(value)
        self.text += "x"
        self.optional = torch.tensor(value)
        self.growing_array = np.append(self.growing_array, value)
        self.mapping[0.5] += value
        self.mapping["a/b"] += 1
        self.parameter.grad = torch.full((2,), value)
        self.optimizer.step()

    def __repr__(self):
        excluded = "generators", "optimizer", "unique_values"
        attributes = {name: value for name, value in vars(self).items() if name not in excluded}
        return repr((attributes, self.parameter.tolist(), sorted(self.unique_values)))


def test_all_supported_attribute_types_round_trip(caplog):
    original, restored, path = MutableState(), MutableState(), Path("checkpoint")
    capture = AttributeCapture(original)
    for _ in range(3):
        original.step()
    write_checkpoint(path, 0, {"state": serialize_state(capture.save_state())})
    AttributeCapture(restored).load_state(StateReader(CheckpointSection(path, "state"), "cpu"))
    original.step()
    restored.step()
    assert repr(restored) == repr(original)
    assert not caplog.messages


def test_module_created_after_setup_warns_once(caplog):
    state = MutableState()
    capture = AttributeCapture(state)
    state.optional = torch.nn.Linear(1, 1)
    capture.save_state()
    capture.save_state()
    (message,) = caplog.messages
    assert "optional will not be restored" in message


class LazyModulePPO(PPO):
    def train(self, rollout, progress):
        self.extra_head = torch.nn.Linear(1, 1)
        super().train(rollout, progress)


def test_resume_without_a_module_created_after_setup_is_not_exact(train):
    run = train(algo___target_=f"{__name__}.LazyModulePPO", total_steps=128, compile=False)
    run = rlzoo.resume(run, total_steps=256, allow_code=True, quiet=True)
    assert run.result["exact_resume"] is False
