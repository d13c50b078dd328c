"""Floor division and remainder in terms of `fmod`, with the results of torch's own kernels.

torch's ONNX exporter truncates `x // y` toward zero, and computes `x % y` from a rounded quotient.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten


def compute_remainder(dividend: Any, divisor: Any) -> Any:
    """Return `dividend % divisor`, with the sign of `divisor`. Integers need no rewrite."""
    if not torch.result_type(dividend, divisor).is_floating_point:
        return NotImplemented
    dividend, divisor = _promote_operands(dividend, divisor)
    modulus = torch.fmod(dividend, divisor)
    return torch.where(_has_opposite_sign(modulus, divisor), modulus + divisor, modulus)


def compute_floor_division(dividend: Any, divisor: Any) -> Tensor:
    """Return `dividend // divisor`, which is rounded toward negative infinity."""
    dividend, divisor = _promote_operands(dividend, divisor)
    modulus = torch.fmod(dividend, divisor)
    quotient = ((dividend - modulus).double() / divisor.double()).round().to(modulus.dtype)
    quotient = torch.where(_has_opposite_sign(modulus, divisor), quotient - 1, quotient)
    if not quotient.is_floating_point():
        return quotient
    return torch.where(divisor == 0, dividend / divisor, quotient)


def _decompose_division(dividend: Any, divisor: Any, rounding_mode: str | None = None) -> Any:
    return compute_floor_division(dividend, divisor) if rounding_mode == "floor" else NotImplemented


def _promote_operands(dividend: Any, divisor: Any) -> tuple[Tensor, Tensor]:
    dtype = torch.result_type(dividend, divisor)
    left, right = (
        x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype)
        for x in (dividend, divisor)
    )
    return left, right


def _has_opposite_sign(modulus: Tensor, divisor: Tensor) -> Tensor:
    return modulus.sign() * divisor.sign() < 0


DIVISION_DECOMPOSITIONS: dict[Any, Any] = {
    aten.floor_divide.default: compute_floor_division,
    aten.floor_divide.Scalar: compute_floor_division,
    aten.div.Tensor_mode: _decompose_division,
    aten.div.Scalar_mode: _decompose_division,
    aten.remainder.Tensor: compute_remainder,
    aten.remainder.Scalar: compute_remainder,
    aten.remainder.Scalar_Tensor: compute_remainder,
}
_RULES_BY_NAME: dict[str, Any] = {
    **dict.fromkeys(("floor_divide", "__floordiv__"), compute_floor_division),
    **dict.fromkeys(("remainder", "__mod__"), compute_remainder),
    **dict.fromkeys(("div", "divide"), _decompose_division),
    "__rfloordiv__": lambda divisor, dividend: compute_floor_division(dividend, divisor),
    "__rmod__": lambda divisor, dividend: compute_remainder(dividend, divisor),
}
_IN_PLACE_NAMES = {
    **{f"{name}_": name for name in ("floor_divide", "remainder", "div", "divide")},
    "__ifloordiv__": "__floordiv__",
    "__imod__": "__mod__",
}


class DivisionRewriter(TorchFunctionMode):
    """A context that applies these definitions to the Python calls that an exporter traces."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        rule = _RULES_BY_NAME.get(_IN_PLACE_NAMES.get(name, name))
        is_supported = rule and len(args) == 2 and kwargs.keys() <= {"rounding_mode"}
        if is_supported and (result := rule(*args, **kwargs)) is not NotImplemented:  # type: ignore[misc]
            return args[0].copy_(result) if name in _IN_PLACE_NAMES else result
        return func(*args, **kwargs)
