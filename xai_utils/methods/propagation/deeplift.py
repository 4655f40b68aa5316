"""The rules of DeepLIFT (Shrikumar et al., 2017)."""

from collections import deque

import torch
from torch import Tensor

from xai_utils.methods.propagation.tracer import Propagation, Unary, ratio, rerouted

CLOSE = 1e-4  # if Δx is a smaller share of x, the gradient is more precise than Δy/Δx
TIE_BREAK = 1e-10  # the weight of x's own values in choosing a maximum's winner
# The sum may miss by this much, plus this share of the values' total size.
ABSOLUTE_ERROR = 1e-3
RELATIVE_ERROR = 1e-4
# Operations without a gradient that only check or shape a tensor.
HARMLESS = {"isnan", "isposinf", "isfinite", "zeros_like"}


class DeepLIFT(Propagation):
    """Slopes Δy/Δx between the input and a reference, whose pass is recorded first."""

    def __init__(self) -> None:
        super().__init__()
        self.recording = False
        self.references: deque[Tensor] = deque()

    def record(self, forward: Unary, x0: Tensor) -> Tensor:
        """`forward(x0)`. The next `run` is measured from it."""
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
        """The rescale rule."""
        x0 = self._reference(x)
        y = f(x)
        if self.recording:
            return y
        change = x.detach() - x0
        apart = change.abs() > CLOSE * (x.detach().abs() + x0.abs())
        slope = ratio(y - f(x0), change)
        return rerouted(y, torch.where(apart, x * slope, y))

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """Δ(ab) = Δa·(b + b₀)/2 + Δb·(a + a₀)/2."""
        middle_a = (a.detach() + self._reference(a)) / 2
        middle_b = (b.detach() + self._reference(b)) / 2
        return rerouted(a.detach() * b.detach(), a * middle_b + b * middle_a)

    def maximum(self, f: Unary, x: Tensor) -> Tensor:
        """Δy goes to the position with the largest value of either pass; ties to x's winner."""
        x0 = self._reference(x)
        y = f(x)
        if self.recording:
            return y
        largest = torch.maximum(x, x0).double() + TIE_BREAK * x.double()
        changes_by_one = x * ratio(torch.ones_like(x), x - x0)
        winner = f(rerouted(largest, changes_by_one)).to(y)
        return rerouted(y, (y.detach() - f(x0)) * winner)

    def check_sum(self, values: Tensor, change: Tensor) -> None:
        """Values, (cases, inputs), that miss the change in output are wrong: say why."""
        error = (values.sum(1) - change).detach().abs()
        if (error > ABSOLUTE_ERROR + RELATIVE_ERROR * values.abs().sum(1)).any():
            causes = ", ".join(sorted(self.constants - HARMLESS))
            raise NotImplementedError(
                f"DeepLIFT's values miss the change in output by {error.max():.3g}: it has no rule "
                f"for a step that depends on the input without a gradient ({causes or 'a branch'})."
            )
