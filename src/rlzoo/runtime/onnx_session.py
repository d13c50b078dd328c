"""Creates ONNX Runtime sessions, for training and for export. The only importer of the library."""

import os

# The official builds send telemetry unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from rlzoo.core import Array


def create_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    """Return a CPU session for the serialized ONNX `model`, with `threads` intra-op threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised as exceptions
    # Each session has its own thread pool, which must not spin while another session runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_model(model: bytes, inputs: dict[str, Array]) -> list[Array]:
    """Run the serialized ONNX `model` once on the named `inputs`, and return all its outputs."""
    return create_session(model, 1).run(None, inputs)
