"""Units: the columns, windows or patches that are kept or removed together, as one integer map."""

import math
from typing import Any

import numpy as np

from xai_utils._support.checks import check_integer


def unit_map(shape: tuple[int, ...], units: Any = None) -> np.ndarray:
    """The unit, 0..d-1, of each value in a case of this shape.

    None makes each value a unit. A size cuts windows or square patches across all channels (or
    runs of a table's columns), the last ones smaller if it does not divide. An integer array is
    broadcast to the shape, and its labels are numbered in ascending order.
    """
    if units is None:
        return np.arange(math.prod(shape)).reshape(shape)
    if np.ndim(units) == 0:
        cells = np.indices(shape[1:] or shape) // check_integer("units", units)
        units = np.ravel_multi_index(tuple(cells), [axis.max() + 1 for axis in cells])
    labels = np.asarray(units)
    if labels.dtype.kind not in "iu":
        raise ValueError(f"A map of units must hold integers, not {labels.dtype}.")
    numbered = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    return to_case("units", numbered, shape).copy()


def to_case(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`values` broadcast to one case."""
    try:
        return np.broadcast_to(values, (1, *shape))[0]
    except ValueError:
        message = f"{name} of shape {values.shape} does not broadcast to one case, {shape}."
        raise ValueError(message) from None


def sum_by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(cases, *shape) to (cases, units)."""
    if np.array_equal(units.ravel(), np.arange(units.size)):
        return values.reshape(len(values), -1).astype(np.float64)
    return np.stack([np.bincount(units.ravel(), case.ravel()) for case in values])
