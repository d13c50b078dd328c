import pytest
import torch

from rlzoo.runtime import Runtime


@pytest.fixture
def runtime(compiled):
    torch.manual_seed(0)
    return Runtime(torch.device("cpu"), "compiled" if compiled else "eager", strict=True)
