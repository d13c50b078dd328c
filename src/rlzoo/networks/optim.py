"""Parameter updates that can be compiled: Adam and Polyak averaging."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from rlzoo.checkpoint.stateful import Stateful

BETA1, BETA2 = 0.9, 0.999


class Adam(Stateful):
    """Adam (Kingma and Ba, 2015), after clipping the gradient's norm to `max_grad_norm`.

    It treats all gradients as one flat vector, so its number of operations does not grow with the
    number of layers. `lr` and the step count are tensors, so compiled functions see them change.
    """

    state_keys = {
        "lr": "lr",
        "step": "_step",
        "gradient_sum": "_gradient_sum",
        "squared_gradient_sum": "_squared_gradient_sum",
    }
    transient = ("_max_norm", "_betas", "_weight_sum_limits")

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        max_grad_norm: float | None,
        eps: float = 1e-8,
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        like, size = self.parameters[0].detach(), sum(x.numel() for x in self.parameters)
        self.lr, self._step, self._eps = like.new_tensor(lr), like.new_zeros(()), eps
        self._max_norm = None if max_grad_norm is None else like.new_tensor(max_grad_norm)
        self._betas = like.new_tensor([BETA1, BETA2])
        self._weight_sum_limits = 1 / (1 - self._betas)
        self._gradient_sum, self._squared_gradient_sum = like.new_zeros(size), like.new_zeros(size)

    def set_max_grad_norm(self, max_grad_norm: float | None) -> None:
        if max_grad_norm is None:
            self._max_norm = None
        elif self._max_norm is None:
            self._max_norm = self.lr.new_tensor(max_grad_norm)
        else:
            self._max_norm.fill_(max_grad_norm)

    def minimize(self, loss: Tensor) -> Tensor:
        """Take one step on the scalar `loss`. Return the gradient's norm before clipping."""
        return self.apply_gradients(compute_flat_gradient(loss, self.parameters))

    @torch.no_grad()
    def apply_gradients(self, gradient: Tensor) -> Tensor:
        """Take one step on a flat `gradient`, [num_parameters]. Return its norm before clipping."""
        norm = gradient.dot(gradient).sqrt()
        if self._max_norm is not None:
            gradient = gradient * (self._max_norm / (norm + 1e-6)).clamp(max=1)

        self._step.add_(1)
        self._gradient_sum.mul_(BETA1).add_(gradient)
        self._squared_gradient_sum.mul_(BETA2).addcmul_(gradient, gradient)
        # Each decayed sum, divided by the sum of its weights, is a bias-corrected moment. Folding
        # those divisions into scalars saves four passes over the vector.
        weight_sums = ((1 - self._betas**self._step) * self._weight_sum_limits).split(1)
        correction = weight_sums[1].sqrt()
        denominator = self._squared_gradient_sum.sqrt().add_(self._eps * correction)
        update = torch.div(self._gradient_sum, denominator, out=denominator)
        updates = unflatten_like(
            update.mul_(self.lr * correction / weight_sums[0]), self.parameters
        )
        for parameter, parameter_update in zip(self.parameters, updates, strict=True):
            parameter.sub_(parameter_update)
        return norm


def compute_flat_gradient(
    loss: Tensor, parameters: Sequence[Tensor], create_graph: bool = False
) -> Tensor:
    """Return the gradient of the scalar `loss`, concatenated to shape [num_parameters]."""
    parts = torch.autograd.grad(loss, parameters, create_graph=create_graph, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def unflatten_like(vector: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Split `vector`, [num_parameters], into views with the shapes of `parameters`."""
    parts = vector.split([parameter.numel() for parameter in parameters])
    return [part.view_as(parameter) for part, parameter in zip(parts, parameters, strict=True)]


@torch.no_grad()
def blend(target: nn.Module, source: nn.Module, tau: Tensor) -> None:
    """Polyak averaging: target <- (1 - tau) target + tau source. Buffers are copied."""
    decay = 1 - tau
    for old, new in zip(target.parameters(), source.parameters(), strict=True):
        old.mul_(decay).add_(tau * new)
    for old_buffer, new_buffer in zip(target.buffers(), source.buffers(), strict=True):
        old_buffer.copy_(new_buffer)
