import pytest
import torch

from rlzoo.runtime import Runtime


@pytest.fixture
def call_function(compiled):
    """Return a function that calls `function`, eager or compiled, on `args` as tensors."""
    runtime = Runtime(torch.device("cpu"), "compiled" if compiled else "eager", strict=True)
    return lambda function, *args: runtime.compile(function)(*map(torch.tensor, args))
