"""When two outputs of a model are the same but for rounding."""

import numpy as np
import torch
from torch import Tensor

TOLERANCE = 1e-3  # relative: batches of other sizes are rounded differently
TOLERANCE_IN_EPSILONS = 16  # the same, for a model of half precision
NOT_REPEATABLE = (
    "The model gave another answer for the same case in a second batch, so it has no one answer "
    "to explain. Either it is random (as with dropout in training mode), it keeps a state, or a "
    "row depends on the rest of its batch (as with batch norm that has no running statistics). "
    "Put it in evaluation mode, and give a functional dropout training=self.training."
)


def nearly_equal(found: Tensor, expected: Tensor, scale: float | None = None) -> bool:
    """Each number is held to its own size or to `scale`, by default that of the largest."""
    if found.shape != expected.shape:
        return False
    if scale is None:
        scale = largest(expected)
    precision = torch.finfo(expected.dtype).eps if expected.is_floating_point() else 0
    tolerance = max(TOLERANCE, TOLERANCE_IN_EPSILONS * precision)
    # In numpy, which is several times quicker on a few numbers. -inf is equal to itself.
    a, b = (output.detach().double().cpu().numpy() for output in (found, expected))
    unequal = a != b
    a, b = a[unequal], b[unequal]
    size = np.minimum(np.abs(a), np.abs(b))
    return bool((np.abs(a - b) <= tolerance * (size + scale)).all())


def largest(output: Tensor) -> float:
    """In size, and leaving out the logarithm of a probability of zero."""
    return float(output.nan_to_num(neginf=0).abs().max())
