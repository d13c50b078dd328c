"""The state of users' algorithms, in the current format and in format 1."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from support import load_parameters

import rlzoo
from rlzoo.algorithms.dqn import DQN
from rlzoo.checkpoint import file
from rlzoo.checkpoint.migrations import migrate_state


@dataclass
class ExtendedDQN(DQN):
    """Extends `save_state`, and also has an attribute that only the capture saves."""

    def setup(self, task):
        super().setup(task)
        self.call_count, self.offset, self.scalars = 0, torch.zeros(()), ["not hyperparameters"]
        self.slow_optimizer = self.add_optimizer([torch.zeros(1, requires_grad=True)], lr=1e-6)

    def train(self, step, progress):
        self.call_count += 1
        self.offset.add_(1e-5 * self.call_count)
        self.agent.head.bias.detach().add_(self.offset)
        super().train(step, progress)
        self.record_metrics({"slow_lr": self.slow_optimizer.lr / self.optimizer.lr * self.lr})

    def save_state(self):
        return super().save_state() | {"calls": self.call_count}

    def load_state(self, state):
        super().load_state(state)
        self.call_count = state["calls"]


def test_algorithm_that_extends_save_state_keeps_its_other_attributes(train):
    job = {"algo___target_": f"{__name__}.ExtendedDQN", "algo__lr_schedule": "constant"}
    job["algo__epsilon_fraction"] = 0
    first_half = train("dqn", **job, total_steps=256)
    resumed = rlzoo.resume(first_half, total_steps=512, allow_code=True, quiet=True)
    np.testing.assert_array_equal(load_parameters(resumed), load_parameters(train("dqn", **job)))


def test_schedule_scales_each_optimizer_from_its_own_learning_rate(train):
    run = train("dqn", algo___target_=f"{__name__}.ExtendedDQN", algo__lr_schedule="linear")
    state = file.CheckpointSection(run.get_checkpoint_path("latest"), "state")
    assert state["algorithm/metrics/slow_lr"] == pytest.approx(1e-6, rel=1e-4)


def migrate_format_1_state(monkeypatch, stored, initial_state):
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT_VERSION", 1)
        file.write_checkpoint(Path("old"), 0, {"state": stored | {"#settings": {}}})
    return migrate_state(file.CheckpointSection(Path("old"), "state"), initial_state, None)


@pytest.mark.parametrize("path", ["gradient", "old.x", "search.n", "model.real"])
def test_migration_keeps_user_attributes_named_like_built_in_scratch(monkeypatch, path):
    state = migrate_format_1_state(monkeypatch, {f"algorithm.{path}": 2.5}, {})
    assert state[f"attributes/{path}"] == [2.5]


def test_migration_of_an_algorithm_with_its_own_save_state(monkeypatch):
    initial_state = {"algorithm/calls": 0, "attributes/table": np.ones(2)}
    state = migrate_format_1_state(monkeypatch, {"algorithm/calls": 7}, initial_state)
    assert (state["algorithm/calls"], state["attributes/table"].tolist()) == (7, [1, 1])


class RenamedMethodAgent(rlzoo.algorithms.dqn.QNetwork):
    def explore(self, obs, noise):
        raise AssertionError("never called")


def test_agent_that_overrides_a_renamed_method_is_rejected(train, monkeypatch):
    monkeypatch.setattr("rlzoo.algorithms.dqn.QNetwork", RenamedMethodAgent)
    with pytest.raises(rlzoo.InputError, match=r"defines `explore`.*CHANGELOG"):
        train("dqn")
