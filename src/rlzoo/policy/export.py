"""Exports a trained agent as one ONNX model, from raw observations to the env's actions."""

import io
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from rlzoo.core import Array
from rlzoo.errors import RunError
from rlzoo.networks.agent import Agent, UnpackedObs
from rlzoo.runtime.division import DivisionRewriter
from rlzoo.runtime.onnx_session import run_model
from rlzoo.runtime.torch_defaults import use_torch_defaults
from rlzoo.spaces import ActionPart, BoxActions, MixedActions, Observations, ObsPart

MASK_INPUT_NAME = "action_mask"
OPSET_VERSION = 18
# The batch size and the magnitude of each input with which a model is checked.
CHECKED_INPUTS = ((1, 1.0), (5, 0.1), (5, 1.0), (5, 3.0), (5, 30.0))


class ExportModule(nn.Module):
    """An agent with one input per observation part and one output per action part."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        spaces = agent.spec.spaces
        self.agent, self.obs_space, self.action_space = agent, spaces.observations, spaces.actions
        self.obs_parts = [part for part in spaces.observations.parts if part.size]
        self.part_scalings = _split_scaling(spaces.observations)
        self.action_parts: dict[str, ActionPart] = {}  # by output name
        if isinstance(spaces.actions, MixedActions):
            self.action_parts = dict(_iterate_leaves(spaces.actions.layout, "actions"))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the deterministic actions, each part of shape [B, ...].

        Args:
            inputs: each observation part, [B, ...], then any action mask, [B or 1, mask_size].
        """
        space = self.obs_space
        by_part = dict(zip(self.obs_parts, inputs, strict=False))
        columns = [self._scale_part(part, by_part[part]) for part in space.vector_parts]
        if space.mask_size:
            mask = inputs[-1].float().expand(inputs[0].shape[0], -1)
            if space.mask_parts:
                flags = [by_part[part].reshape(-1, part.size).float() for part in space.mask_parts]
                mask = (mask + (mask.sum(1, keepdim=True) == 0)) * (torch.cat(flags, 1) != 0)
            columns.append(mask + (mask.sum(1, keepdim=True) == 0))  # all zeros allows all actions
        floats = torch.cat(columns, 1) if len(columns) > 1 else next(iter(columns), None)
        obs: Any = UnpackedObs([by_part[part] for part in space.image_parts], floats)
        action = self.agent.decoder(self.agent.get_deterministic_action(obs))
        if isinstance(self.action_space, BoxActions):
            return (action.to(getattr(torch, self.action_space.dtype)),)
        return tuple(
            action[:, slice(*part.columns)].reshape(-1, *part.shape).to(getattr(torch, part.dtype))
            for part in self.action_parts.values()
        ) or (action,)

    def sample_inputs(self, batch_size: int, magnitude: float = 1.0) -> dict[str, Array]:
        """Return random inputs for `forward`, by ONNX input name."""
        rng, space = np.random.default_rng(batch_size), self.obs_space
        names = {part: ".".join(map(str, ["obs", *part.path])) for part in self.obs_parts}
        inputs = {
            name: _sample_part(rng, part, batch_size, magnitude) for part, name in names.items()
        }
        for part, (offsets, scales) in self.part_scalings.items():
            if not part.categories:
                assert space.scaling is not None
                is_float64 = space.vector_parts.index(part) in space.scaling.float64_parts
                values = offsets + inputs[names[part]] / scales
                inputs[names[part]] = values.astype(np.float64 if is_float64 else np.float32)
        if space.mask_size:
            inputs[MASK_INPUT_NAME] = rng.random((batch_size, space.mask_size)) < 0.7
        return inputs

    def _scale_part(self, part: ObsPart, values: Tensor) -> Tensor:
        """Return the input `values` of a non-image `part` as `Observations.pack` stores them."""
        if part in self.part_scalings:
            offsets, scales = (torch.tensor(x) for x in self.part_scalings[part])
            values = (values.double() - offsets) * scales
        values = values.float()
        return values.reshape(-1, part.size) if self.obs_space.is_concatenated else values


@use_torch_defaults()
def export_agent(agent: Agent, metadata: Mapping[str, str] | None = None) -> bytes:
    """Return the serialized ONNX model, after checking it against `agent` on `CHECKED_INPUTS`."""
    module, last_error = ExportModule(agent).eval(), None
    # The TorchScript exporter is much faster. The dynamo exporter supports more operators.
    for dynamo in False, True:
        try:
            model = convert_to_onnx(module, dynamo, metadata or {})
            for inputs in (module.sample_inputs(*x) for x in CHECKED_INPUTS):
                with torch.no_grad():
                    outputs = module(*map(torch.from_numpy, inputs.values()))
                for actual, expected in zip(run_model(model, inputs), outputs, strict=True):
                    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3, strict=True)
            return model
        except Exception as error:  # the exporters have no common exception type
            last_error = error
    reason = str(last_error).strip().partition("\n")[0]
    raise RunError(f"This network cannot be exported to ONNX: {reason}") from last_error


def convert_to_onnx(module: ExportModule, dynamo: bool, metadata: Mapping[str, str]) -> bytes:
    inputs, output_names = module.sample_inputs(3), list(module.action_parts) or ["actions"]
    args = tuple(map(torch.from_numpy, inputs.values()))
    options: Any = {"input_names": list(inputs), "output_names": output_names, "dynamo": dynamo}
    options["opset_version"] = OPSET_VERSION
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            shapes = (tuple({0: "batch"} for _ in args),)
            options |= {"dynamic_shapes": shapes, "optimize": False, "verbose": False}
            model = torch.onnx.export(module, args, **options).model_proto  # type: ignore[union-attr]
        else:
            options["dynamic_axes"] = {name: {0: "batch"} for name in (*inputs, *output_names)}
            with DivisionRewriter():
                torch.onnx.export(module, args, file := io.BytesIO(), **options)  # type: ignore[arg-type]
            model = onnx.load_from_string(file.getvalue())
    if MASK_INPUT_NAME in inputs:  # an initializer makes the input optional
        model.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "masks"
        default_mask = np.ones_like(inputs[MASK_INPUT_NAME][:1])
        model.graph.initializer.append(onnx.numpy_helper.from_array(default_mask, MASK_INPUT_NAME))
    for node in model.graph.node:  # these fields contain file paths of the exporting machine
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    onnx.helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _split_scaling(space: Observations) -> dict[ObsPart, Array]:
    """Return the offsets and scales, shape [2, *part.shape], of each part that they change."""
    if (scaling := space.offsets_and_scales) is None:
        return {}
    sections = np.split(scaling, np.cumsum([part.size for part in space.vector_parts]), axis=1)
    return {
        part: section.reshape(2, *part.shape)
        for part, section in zip(space.vector_parts, sections, strict=False)
        if (section.T != (0, 1)).any()
    }


def _sample_part(
    rng: np.random.Generator, part: ObsPart, batch_size: int, magnitude: float
) -> Array:
    if part.categories:
        starts, counts = np.array(part.categories).T
        values = rng.integers(starts, starts + counts, (batch_size, part.size))
        return values.reshape(batch_size, *part.shape)
    if not part.image and np.dtype(part.dtype).kind in "fi":
        return (magnitude * rng.standard_normal((batch_size, *part.shape))).astype(part.dtype)
    return (rng.random((batch_size, *part.shape)) * part.scale).astype(part.dtype)


def _iterate_leaves(part: ActionPart, name: str) -> Iterator[tuple[str, ActionPart]]:
    if not part.children:
        yield name, part
    for key, child in part.children:
        yield from _iterate_leaves(child, f"{name}.{key}")
