"""The rules of layer-wise relevance propagation (Bach et al., 2015)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from xai_utils.methods.propagation.operations import Call
from xai_utils.methods.propagation.tracer import Propagation, Unary, ratio, rerouted


class LRP(Propagation):
    """Slopes under which value × gradient is the relevance, at every tensor.

    Convolutions take the z⁺ rule, with a batch norm that follows folded in (or ε, if `zplus` is
    off). Dense layers take ε. Sums and averages split by signed contribution, a maximum gives all
    to the winner, and activations pass relevance through. In a product the signal takes all and a
    sigmoid gate none; two signals take half each.
    """

    def __init__(self, zplus: bool, epsilon: float) -> None:
        super().__init__()
        if not epsilon >= 0:
            raise ValueError(f"epsilon must be 0 or more, not {epsilon!r}.")
        self.zplus = zplus
        self.epsilon = epsilon
        self.convolved = WeakIdKeyDictionary()  # the convolution behind each output

    def activation(self, f: Unary, x: Tensor) -> Tensor:
        y = f(x.detach())
        return rerouted(y, x * ratio(y, x))

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        if self.is_gate.get(a) == self.is_gate.get(b):
            share_of_a = 0.5
        elif self.is_gate.get(a):
            share_of_a = 0.0
        else:
            share_of_a = 1.0
        through_a = a * (share_of_a * b.detach())
        through_b = b * ((1 - share_of_a) * a.detach())
        return rerouted(a.detach() * b.detach(), through_a + through_b)

    def dense(self, call: Call) -> Tensor:
        """The ε rule: Rᵢ = Σⱼ xᵢwᵢⱼ / (zⱼ + ε sign zⱼ) · Rⱼ."""
        z = call.run()
        return rerouted(z, z * ratio(z.abs(), z.abs() + self.epsilon))

    def convolution(self, call: Call) -> Tensor:
        if not self.zplus:
            return self.dense(call)
        convolution = _Convolution.of(call.function, *call.args, **call.kwargs)
        z = convolution.zplus_rule(call.run())
        self.convolved[z] = convolution
        return z

    def batch_norm(self, call: Call) -> Tensor:
        z = call.run()
        changed_in_place = call.x._version > 0
        if call.x not in self.convolved or changed_in_place:
            return z
        gain, shift = _gain_and_shift(*call.args[1:], **call.kwargs)
        return self.convolved[call.x].followed_by(gain, shift).zplus_rule(z)


def _gain_and_shift(
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    **unused: object,
) -> tuple[Tensor, Tensor]:
    """In evaluation mode, batch norm is gain · x + shift in each channel."""
    gain = torch.rsqrt(variance + eps)
    if weight is not None:
        gain = gain * weight
    shift = -gain * mean
    if bias is not None:
        shift = shift + bias
    return gain, shift


@dataclass(frozen=True)
class _Convolution:
    layer: Callable[[Tensor, Tensor, Tensor | None], Tensor]  # of x, weight and bias
    x: Tensor
    weight: Tensor
    bias: Tensor | None
    transposed: bool

    @classmethod
    def of(
        cls,
        function: Callable[..., Tensor],
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *settings: object,
        **named_settings: object,
    ) -> Self:
        def layer(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
            return function(x, weight, bias, *settings, **named_settings)

        return cls(layer, x, weight, bias, transposed="transpose" in function.__name__)

    def followed_by(self, gain: Tensor, shift: Tensor) -> Self:
        """One convolution that also multiplies each output channel by a gain, and shifts it."""
        if self.transposed:  # its weights are (inputs, outputs of one group, *kernel)
            inputs, outputs_a_group = self.weight.shape[:2]
            by_group = gain.view(-1, outputs_a_group)
            gains = by_group.repeat_interleave(inputs // len(by_group), 0)
        else:  # (outputs, inputs of one group, *kernel)
            gains = gain[:, None]
        weight = (self.weight.flatten(2) * gains[:, :, None]).reshape(self.weight.shape)
        bias = shift if self.bias is None else gain * self.bias + shift
        return replace(self, weight=weight, bias=bias)

    def zplus_rule(self, z: Tensor) -> Tensor:
        """Rᵢ = Σⱼ (xᵢwᵢⱼ)⁺ / (bⱼ⁺ + Σₖ (xₖwₖⱼ)⁺) · Rⱼ.

        The bias keeps its share: else a faint input would get all of an output that the bias made.
        """
        bias = None if self.bias is None else self.bias.relu()
        positive = self.layer(self.x.relu(), self.weight.relu(), bias)
        if (self.x < 0).any():
            positive = positive + self.layer((-self.x).relu(), (-self.weight).relu(), None)
        return rerouted(z, positive * ratio(z, positive))
