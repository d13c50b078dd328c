"""Lowers a trace to an ONNX model with torch's exporters. Imported only on a cache miss.

The model's inputs are the trace's arguments, then its state. The model's outputs are the new
values of the mutated state, then the trace's outputs.
"""

import io
import logging
import warnings
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, fx

from rlzoo.runtime.backends.onnx_lowering.rewrites import DECOMPOSITIONS, rewrite_for_export
from rlzoo.runtime.backends.onnx_lowering.scan import wrap_in_scan
from rlzoo.runtime.torch_internals import suppress_exporter_log
from rlzoo.runtime.trace import Trace, record_call

OPSET = 18
# A longer vector gets a dynamic axis: shape inference allocates memory for each static element.
MAX_STATIC_SIZE = 500_000


def lower_trace(trace: Trace, use_scan: bool) -> bytes:
    """Return a serialized model of `trace`; with `use_scan`, of a loop over its arguments' rows."""
    args = {f"arg{index}": x for index, x in enumerate(trace.args)}
    inputs = args | {f"state{index}": x.detach() for index, x in enumerate(trace.state)}
    carried_names = [f"state{index}" for index in trace.mutated_state]
    outputs = {f"new_{name}": inputs[name] for name in carried_names}
    outputs |= {f"output{index}": x for index, x in enumerate(trace.outputs)}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        model = _export_module(_functionalize_trace(trace), inputs, list(outputs))
    # The exporter drops unused inputs, and leaves some shapes unknown.
    _replace_value_infos(model.graph.input, inputs)
    _replace_value_infos(model.graph.output, outputs)
    if use_scan:
        model.graph.CopyFrom(wrap_in_scan(model.graph, carried_names, list(args)))
    return model.SerializeToString()


def _functionalize_trace(trace: Trace) -> fx.GraphModule:
    """ONNX has no in-place operators, so the mutated state becomes additional outputs."""
    module = fx.GraphModule(torch.nn.Module(), trace.graph)
    mutated = [len(trace.args) + index for index in trace.mutated_state]

    def run_on_copies(*inputs: Tensor) -> tuple[Tensor, ...]:
        copies = [x.clone() if index in mutated else x for index, x in enumerate(inputs)]
        outputs = module.forward(*copies)
        return tuple(x.clone() for x in (*(copies[index] for index in mutated), *outputs))

    function = torch.func.functionalize(run_on_copies)
    graph = record_call(function, trace.args + trace.state, DECOMPOSITIONS).graph
    graph.eliminate_dead_code(lambda node: node.op != "call_function")
    rewrite_for_export(graph)
    return fx.GraphModule(torch.nn.Module(), graph)


def _export_module(module: Any, inputs: dict[str, Tensor], output_names: list[str]) -> Any:
    export: Any = partial(torch.onnx.export, module, tuple(inputs.values()), opset_version=OPSET)
    names = {"input_names": list(inputs), "output_names": output_names}
    axes = {key: {0: key} for key, x in inputs.items() if x.dim() == 1 and len(x) > MAX_STATIC_SIZE}
    try:
        # The TorchScript exporter is many times faster, and emits fewer nodes.
        with suppress_exporter_log(), io.BytesIO() as file:
            export(file, dynamo=False, dynamic_axes=axes, **names)
            return onnx.load_from_string(file.getvalue())
    except Exception:
        # The Dynamo exporter has more operators. Its optimizer drops small constants (Adam's eps).
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        return export(dynamo=True, optimize=False, verbose=False, **names).model_proto


def _replace_value_infos(value_infos: Any, tensors: dict[str, Tensor]) -> None:
    del value_infos[:]
    for name, tensor in tensors.items():
        dtype = helper.np_dtype_to_tensor_dtype(tensor.numpy().dtype)
        value_infos.append(helper.make_tensor_value_info(name, dtype, tensor.shape))
