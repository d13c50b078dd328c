"""The parity check, which compares a compiled executor with eager execution before it is used."""

import numpy as np
import torch
from torch import Tensor

from rlzoo.core import Array
from rlzoo.runtime.backends.base import Executor
from rlzoo.runtime.torch_internals import pytree
from rlzoo.runtime.trace import Trace, TraceError, preserve_values

# Rounding can flip a ReLU or an argmax, which causes a large error in a few elements.
OUTLIER_FRACTION = 0.01
OUTPUT_RTOL = 1e-3  # relative to the RMS of an output
UPDATE_RTOL = 5e-2  # relative to the change in a state tensor: to one Adam step, not to the weight
ROUNDING_TOLERANCE = 1e-5
NUM_PERTURBATIONS = 4
INPUT_MAGNITUDES = (0.1, 1.0, 3.0, 30.0)


@np.errstate(all="ignore")
def check_parity(trace: Trace, eager: Executor, compiled: Executor, args: list[Tensor]) -> None:
    """Raise TraceError unless `eager` and `compiled` agree on outputs and state for `args`.

    All state is left unchanged.
    """
    mutated_state, outputs, states = list(trace.mutated_state.values()), [], []
    for executor in (eager, compiled):
        with preserve_values(mutated_state):
            outputs.append(_copy_to_host(executor(*args)))
            states.append(_copy_to_host(mutated_state))
    for index, (expected, actual) in enumerate(zip(*outputs, strict=True)):
        if not np.array_equal(expected, actual):
            tolerance = OUTPUT_RTOL * _compute_rms(expected) + ROUNDING_TOLERANCE
            _check_close(f"output {index}", expected, actual, tolerance)
    for initial, expected, actual in zip(mutated_state, *states, strict=True):
        if not np.array_equal(expected, actual):
            update = _compute_rms(np.subtract(expected, initial.numpy(force=True), dtype=float))
            tolerance = UPDATE_RTOL * update + ROUNDING_TOLERANCE * (_compute_rms(expected) + 0.1)
            _check_close(f"state of shape {expected.shape}", expected, actual, tolerance)


def check_perturbed(trace: Trace, eager: Executor, compiled: Executor, args: list[Tensor]) -> None:
    """Repeat `check_parity` with He-scaled noise on the parameters, and with smaller scalars.

    A newly initialized agent masks errors: epsilon makes it act at random, and no probability
    ratio is clipped yet. All state is left unchanged.
    """
    parameters = [x.detach() for x in trace.state if isinstance(x, torch.nn.Parameter)]
    read_only = (x for index, x in enumerate(trace.state) if index not in trace.mutated_state)
    scalars = [x.detach() for x in read_only if x.dim() == 0 and x.is_floating_point()]
    rng, errors = np.random.default_rng(0), []
    for _ in range(NUM_PERTURBATIONS):
        with preserve_values(parameters + scalars):
            for parameter in parameters:
                fan_in = parameter[0].numel() if parameter.dim() > 1 else 100
                noise = rng.standard_normal(parameter.shape, np.float32) * (2 / fan_in) ** 0.5
                parameter.add_(torch.as_tensor(noise, device=parameter.device))
            for scalar in scalars:
                scalar.mul_(0.25)
            try:
                check_parity(trace, eager, compiled, args)
            except TraceError as error:
                errors.append(error)
    if len(errors) > 1:  # a single mismatch may be rounding at a threshold
        raise errors[0]


def check_signed_inputs(
    trace: Trace, eager: Executor, compiled: Executor, args: list[Tensor]
) -> None:
    """Repeat `check_parity` with signed float arguments of each of `INPUT_MAGNITUDES`.

    It skips functions that update state, because an optimizer amplifies rounding on such inputs.
    """
    if trace.mutated_state or not any(arg.is_floating_point() for arg in args):
        return
    rng, errors = np.random.default_rng(0), []
    for magnitude in INPUT_MAGNITUDES * 2:
        noise = (torch.as_tensor(magnitude * rng.standard_normal(x.shape)).to(x) for x in args)
        inputs = [x if arg.is_floating_point() else arg for x, arg in zip(noise, args, strict=True)]
        try:
            eager(*inputs)
        except (RuntimeError, IndexError, ValueError):  # such as a float that is used as an index
            continue
        try:
            check_parity(trace, eager, compiled, inputs)
        except TraceError as error:
            errors.append(error)
    if len(errors) > 1:
        raise errors[0]


def _check_close(label: str, expected: Array, actual: Array, tolerance: float) -> None:
    """Require the same finite elements, and an RMS error within `tolerance` without outliers."""
    is_finite = np.isfinite(expected)
    if np.array_equal(is_finite, np.isfinite(actual)):
        errors = np.abs(np.subtract(expected, actual, dtype=float))[is_finite]
        inlier_count = len(errors) - int(OUTLIER_FRACTION * len(errors))
        is_close = _compute_rms(errors) <= tolerance  # usually true, which avoids the sort
        if is_close or _compute_rms(np.sort(errors)[:inlier_count]) <= tolerance:
            return
    raise TraceError(f"its graph disagrees with eager execution on the {label}")


def _copy_to_host(tree: object) -> list[Array]:
    return [x.numpy(force=True).copy() for x in pytree.tree_leaves(tree) if x is not None]


def _compute_rms(values: Array) -> float:
    """Return the root mean square of the finite elements of `values`."""
    finite = values[np.isfinite(values)].astype(float)
    return ((finite * finite).sum() / max(len(finite), 1)) ** 0.5
