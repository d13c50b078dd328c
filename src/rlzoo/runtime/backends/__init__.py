"""The backends of each mode. A function uses the first one that supports its trace."""

from rlzoo.core import Mode
from rlzoo.runtime.backends import base, cuda_graph, eager, onnx_runtime, torch_replay

# The last backend of a mode must support every trace.
BACKENDS: dict[Mode, list[base.Backend]] = {
    "eager": [eager.EagerBackend()],
    "compiled": [torch_replay.TorchReplayBackend(), onnx_runtime.OnnxBackend()],
    "cuda_graph": [cuda_graph.CudaGraphBackend()],
}
