"""Units: the columns, windows or patches that are kept or removed together, as one integer map."""

import math

import numpy as np

from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.types import Channels, Units

MANY_CHANNELS = 5  # from here on, a square case is more likely a grey image than a series


def unit_map(
    shape: tuple[int, ...], units: Units = None, channels: Channels | None = None
) -> np.ndarray:
    """The unit, 0..d-1, of each value in a case of this shape.

    None makes each value a unit. A size cuts windows or square patches across all channels (or
    runs of a table's columns), the last ones smaller if it does not divide. An integer array is
    broadcast to the shape, and its labels are numbered in ascending order.
    """
    if units is None:
        return np.arange(math.prod(shape)).reshape(shape)
    if np.ndim(units) == 0:
        return _tiles(shape, check_integer("units", units), channels)
    labels = np.asarray(units)
    if labels.dtype.kind not in "iu":
        raise ValueError(f"A map of units must hold integers, not {labels.dtype}.")
    numbered = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)
    return to_case("units", numbered, shape).copy()


def _tiles(shape: tuple[int, ...], size: int, channels: Channels | None) -> np.ndarray:
    axes = spatial_axes(shape, channels)
    positions = np.indices(shape, sparse=True)
    tile_along = tuple(positions[axis] // size for axis in axes)
    tiles_along = [math.ceil(shape[axis] / size) for axis in axes]
    return np.broadcast_to(np.ravel_multi_index(tile_along, tiles_along), shape).copy()


def spatial_axes(shape: tuple[int, ...], channels: Channels | None) -> list[int]:
    """The axes of a case along which values are neighbours: all but that of the channels."""
    axes = list(range(len(shape)))
    if len(shape) == 1:
        return axes
    if channels is None:
        check_channels_first(shape)
        return axes[1:]
    is_last = check_choice("place of the channels", channels, ("first", "last")) == "last"
    return axes[:-1] if is_last else axes[1:]


def check_channels_first(shape: tuple[int, ...]) -> None:
    """Refuse a series or image that does not look as if its channels came first."""
    is_square_series = len(shape) == 2 and shape[0] == shape[1] >= MANY_CHANNELS
    if shape[0] > shape[-1] or is_square_series:
        raise ValueError(
            f"Cases of shape {shape} would be read as {shape[0]} channels of size {shape[1:]}. "
            "Pass channels='last' if their channels come last, or channels='first' if that is "
            "right. Grey images need an axis for their one channel: x[:, None]."
        )


def to_case(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`values` broadcast to one case."""
    try:
        return np.broadcast_to(values, (1, *shape))[0]
    except ValueError:
        message = f"{name} of shape {values.shape} does not broadcast to one case, {shape}."
        raise ValueError(message) from None


def sum_by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """(cases, *shape) to (cases, units)."""
    unit_of_value = units.ravel()
    if unit_of_value.max() + 1 == units.size:  # each value is a unit of its own
        by_unit = np.take(values.reshape(len(values), -1), np.argsort(unit_of_value), axis=1)
        return by_unit.astype(np.float64, copy=False)
    return np.stack([np.bincount(unit_of_value, case.ravel()) for case in values])
