"""The only module that imports or accesses torch's private APIs. Review it on a torch upgrade."""

from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from rlzoo.core import Batch

__all__ = ["pytree"]

TO_COPY = torch.ops.aten._to_copy.default
UNSAFE_VIEW = torch.ops.aten._unsafe_view.default

_HOOK_NAMES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_MODULE_REGISTRIES = {
    torch.nn.Module._call_impl.__code__: (*_HOOK_NAMES, *(f"_global{x}" for x in _HOOK_NAMES)),
    torch.nn.Module.named_modules.__code__: ("_modules", "_parameters", "_buffers"),
    torch.nn.Module.named_children.__code__: ("_modules",),
}

pytree.register_pytree_node(
    Batch, lambda x: (list(x.values()), list(x)), lambda x, keys: Batch(zip(keys, x, strict=True))
)


class DispatchMode(TorchDispatchMode):
    """A context in which `__torch_dispatch__` intercepts every ATen operator."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import torch's compiler stack


def get_mutated_tensors(op: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """Return the tensors that `op(*args, **kwargs)` writes in place."""
    parameters = op._schema.arguments
    values = {x.name: arg for x, arg in zip(parameters, args, strict=False)} | kwargs
    names = [x.name for x in parameters if x.alias_info is not None and x.alias_info.is_write]
    if values.get("training"):  # batch normalization's schema does not declare these writes
        names += ["running_mean", "running_var"]
    return [x for name in names for x in pytree.tree_leaves(values.get(name)) if torch.is_tensor(x)]


def get_storage_id(tensor: torch.Tensor) -> int:
    """Return an identifier that is equal for all views of one storage."""
    return tensor.untyped_storage()._cdata


def summarize_module_frame(frame: FrameType) -> list[tuple[str, Any]]:
    """If `frame` runs a method of `nn.Module` itself, return the registries that it reads."""
    if (names := _MODULE_REGISTRIES.get(frame.f_code)) is None:
        return []
    module = frame.f_locals["self"]
    attributes = vars(module) | vars(torch.nn.modules.module)
    return [(f"{type(module).__name__}.{name}", attributes[name]) for name in names]


def get_backward_decompositions() -> dict[Any, Any]:
    """Return torch's definitions of the backward operators in terms of simpler operators."""
    from torch._decomp import decomposition_table

    return {op: rule for op, rule in decomposition_table.items() if "backward" in str(op)}


def compute_onednn_linear(inputs: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """Return `inputs @ weight.T`, computed by oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")


def suppress_exporter_log() -> Any:
    """Return a context in which a failed TorchScript ONNX export does not print its graph."""
    return mock.patch("torch._C._jit_onnx_log")
