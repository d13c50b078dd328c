"""Tracing enforces the runtime contract on every device, and has no side effects on tensors."""

import pytest
import torch

from rlzoo import RunError
from rlzoo.runtime.trace import record_call


class ContractViolations:
    def __init__(self):
        self.num_calls, self.total, self.matrix = 0, torch.zeros(3), torch.zeros(2, 3)
        self.row = self.matrix[0]

    def call_item(self, x):
        return x * x.sum().item()

    def branch_on_value(self, x):
        return x if x.sum() > 0 else -x

    def call_tolist(self, x):
        return x * x.tolist()[0]

    def sample_noise(self, x):
        return x + torch.randn(3)

    def index_with_mask(self, x):
        return x[x > 0]

    def create_literal(self, x):
        return x + torch.tensor([1.0, 2.0, 3.0])

    def count_calls(self, x):
        self.num_calls += 1
        return x * self.num_calls

    def rebind_attribute(self, x):
        self.total = self.total + x

    def write_argument(self, x):
        return x.add_(1)

    def write_aliased_state(self, x):
        self.matrix.add_(x)
        return self.row * 2


@pytest.mark.parametrize("name", [name for name in vars(ContractViolations) if name[0] != "_"])
def test_contract_violation_is_rejected_on_cpu(call_compiled, name):
    with pytest.raises(RunError, match=f"ContractViolations.{name}: (it|a shape) .*compile=false"):
        call_compiled(getattr(ContractViolations(), name), torch.ones(3))


def test_recording_leaves_batch_norm_statistics_unchanged():
    layer = torch.nn.BatchNorm1d(3)
    trace = record_call(layer, [torch.randn(8, 3)], {})
    assert len(trace.mutated_state) == 3
    assert layer.running_mean.tolist() == [0, 0, 0]
