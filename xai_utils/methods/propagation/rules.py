"""The slopes of LRP and DeepLIFT."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from xai_utils.methods.propagation.tracer import CONVOLUTIONS, Propagation, Unary, rerouted


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """top / bottom as a constant, and 0 where there is nothing to divide by."""
    top, bottom = top.detach(), bottom.detach()
    return torch.where(bottom.abs() > torch.finfo(bottom.dtype).tiny ** 0.5, top / bottom, 0)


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
        self.zplus, self.epsilon = zplus, epsilon
        self.convolved = WeakIdKeyDictionary()  # the convolution behind each output

    def activation(self, f: Unary, x: Tensor) -> Tensor:
        y = f(x.detach())
        return rerouted(y, x * _ratio(y, x))

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        y = a.detach() * b.detach()
        gate_a, gate_b = self.is_gate.get(a), self.is_gate.get(b)
        share = 0.5 if gate_a == gate_b else float(not gate_a)
        return rerouted(y, a * (share * b.detach()) + b * ((1 - share) * a.detach()))

    def weighted(self, name: str, func: Callable, args: tuple, kwargs: dict) -> Tensor:
        z = func(*args, **kwargs)
        if name in CONVOLUTIONS and self.zplus:
            convolution = _Convolution.of(func, *args, **kwargs)
            z = convolution.zplus_rule(z)
            if "transpose" not in name:  # whose weights hold the output channels on another axis
                self.convolved[z] = convolution
            return z
        if name != "batch_norm":  # the ε rule: Rᵢ = Σⱼ xᵢwᵢⱼ / (zⱼ + ε sign zⱼ) · Rⱼ
            return rerouted(z, z * _ratio(z.abs(), z.abs() + self.epsilon))
        if args[0] not in self.convolved or args[0]._version:  # changed in place since
            return z
        return self.convolved[args[0]].folded(*args[1:], **kwargs).zplus_rule(z)


@dataclass(frozen=True)
class _Convolution:
    layer: Callable[[Tensor, Tensor, Tensor | None], Tensor]
    x: Tensor
    weight: Tensor
    bias: Tensor | None

    @classmethod
    def of(
        cls, func: Callable, x: Tensor, weight: Tensor, bias: Any = None, *rest: Any, **named: Any
    ) -> Self:
        return cls(lambda *tensors: func(*tensors, *rest, **named), x, weight, bias)

    def folded(
        self, mean: Tensor, variance: Tensor, weight: Any, bias: Any, eps: float, **_: Any
    ) -> Self:
        """One convolution that does the work of this one and of a batch norm after it."""
        gain = torch.rsqrt(variance + eps) * (1 if weight is None else weight)
        shift = gain * ((0 if self.bias is None else self.bias) - mean)
        scaled = self.weight * gain.view(-1, *[1] * (self.weight.ndim - 1))
        return replace(self, weight=scaled, bias=shift + (0 if bias is None else bias))

    def zplus_rule(self, z: Tensor) -> Tensor:
        """Rᵢ = Σⱼ (xᵢwᵢⱼ)⁺ / (bⱼ⁺ + Σₖ (xₖwₖⱼ)⁺) · Rⱼ.

        The bias keeps its share: else a faint input would get all of an output that the bias made.
        """
        bias = None if self.bias is None else self.bias.relu()
        positive = self.layer(self.x.relu(), self.weight.relu(), bias)
        if (self.x < 0).any():
            positive = positive + self.layer((-self.x).relu(), (-self.weight).relu(), None)
        return rerouted(z, positive * _ratio(z, positive))


class DeepLIFT(Propagation):
    """Slopes Δy/Δx between the input and a reference, whose pass is recorded first."""

    def __init__(self) -> None:
        super().__init__()
        self.recording = False
        self.references: deque[Tensor] = deque()

    def record(self, forward: Unary, x0: Tensor) -> Tensor:
        self.recording = True
        before = self.run(forward, x0).detach()
        self.recording = False
        return before

    def _reference(self, x: Tensor) -> Tensor:
        """What stood in the place of `x` in the reference's pass."""
        if self.recording:
            self.references.append(x.detach().clone())
            return self.references[-1]
        if not self.references or self.references[0].shape != x.shape:
            raise ValueError("DeepLIFT needs the same operations on a case and on its baseline.")
        return self.references.popleft()

    def activation(self, f: Unary, x: Tensor) -> Tensor:
        x0, y = self._reference(x), f(x)
        if self.recording:
            return y
        delta = x.detach() - x0
        apart = delta.abs() > 1e-4 * (x.detach().abs() + x0.abs())  # else the gradient is better
        return rerouted(y, torch.where(apart, x * _ratio(y - f(x0), delta), y))

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """Δ(ab) = Δa·(b + b₀)/2 + Δb·(a + a₀)/2."""
        middle_a, middle_b = ((t.detach() + self._reference(t)) / 2 for t in (a, b))
        return rerouted(a.detach() * b.detach(), a * middle_b + b * middle_a)

    def maximum(self, f: Unary, x: Tensor) -> Tensor:
        """Δy goes to the position with the largest value of either pass; ties to x's winner."""
        x0, y = self._reference(x), f(x)
        if self.recording:
            return y
        largest = torch.maximum(x, x0).double() + 1e-10 * x.double()
        unit_change = x * _ratio(torch.ones_like(x), x - x0)
        return rerouted(y, (y.detach() - f(x0)) * f(rerouted(largest, unit_change)).to(y))

    def check_sum(self, values: Tensor, change: Tensor) -> None:
        """Values, (cases, inputs), that miss the change in output are wrong: say why."""
        error = (values.sum(1) - change).detach().abs()
        if (error > 1e-3 + 1e-4 * values.abs().sum(1)).any():
            causes = ", ".join(sorted(self.constants - {"isnan", "isposinf", "zeros_like"}))
            raise NotImplementedError(
                f"DeepLIFT's values miss the change in output by {error.max():.3g}: it has no rule "
                f"for a step that depends on the input without a gradient ({causes or 'a branch'})."
            )
