"""What the caller of an exported model must know: its spaces, and the wrappers to apply."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import onnx

from rlzoo.spaces import Spaces

# The entries that `rlzoo export` prints, with their labels.
LABELS = {
    "observation_space": "Observation space of the model",
    "action_space": "Action space of the model",
    "unwrapped_observation_space": "Observation space below the wrappers",
    "unwrapped_action_space": "Action space below the wrappers",
    "wrappers": "Wrappers that the caller must apply, innermost first",
    "env_wrappers": "Of these, env.wrappers configured",
    "note": "Note",
}
UNKNOWN_WRAPPERS = (
    "This run did not record the wrappers that its env id or function applies, or ALE's "
    "preprocessing. The caller must apply those too."
)


def build_metadata(
    spaces: Spaces, interface: Mapping[str, Any] | None, configured_wrappers: Sequence[Any]
) -> dict[str, str]:
    """Return the entries of the model's `metadata_props`.

    Args:
        interface: the `env_interface` of result.json, if the run has one.
        configured_wrappers: the stored value of `env.wrappers`.
    """
    if interface is None:
        shapes = [part.shape for part in spaces.observations.parts]
        return {
            "observation_space": f"{spaces.observations}, with shapes {shapes}",
            "action_space": msgspec.json.encode(spaces.actions).decode(),
            "wrappers": json.dumps(configured_wrappers),
            "note": UNKNOWN_WRAPPERS,
        }
    metadata = {**interface, "wrappers": json.dumps(interface["wrappers"])}
    for name in ("observation_space", "action_space"):
        if interface[f"unwrapped_{name}"] == interface[name]:
            del metadata[f"unwrapped_{name}"]
    # A user's wrapper does not record its arguments, but the config may hold them.
    if any(isinstance(wrapper, Mapping) for wrapper in configured_wrappers):
        metadata["env_wrappers"] = json.dumps(configured_wrappers)
    return metadata


def describe_model(path: Path) -> str:
    """Return the metadata and the inputs of the ONNX file `path`, one entry per line."""
    model = onnx.load(path)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    dtypes = {
        x.name: onnx.helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type)
        for x in model.graph.input
    }
    lines = [f"Inputs: {', '.join(f'{name} ({dtype})' for name, dtype in dtypes.items())}"]
    return "\n".join(
        lines + [f"{x}: {metadata[key]}" for key, x in LABELS.items() if key in metadata]
    )
