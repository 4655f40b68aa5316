"""φ: what one layer of a network returns, and which part of the input each patch of it sees."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import frozen_array
from xai_utils._support.checks import check_size
from xai_utils._support.types import Cases
from xai_utils.models.calling import TorchCaller
from xai_utils.models.codecs import as_floats

FLOAT_BYTES = 4
PROBES_A_BATCH = 32


def checked_cases(x: Cases) -> np.ndarray:
    """Cases as floats that a network can take."""
    cases = as_floats(x)
    if np.isnan(cases).any():
        raise ValueError(f"x holds NaN, first in case {np.argwhere(np.isnan(cases))[0, 0]}.")
    return np.require(cases, requirements="W")


def as_input(caller: TorchCaller, x: np.ndarray | Tensor) -> Tensor:
    """In the type, and on the device, that the network computes in."""
    return torch.as_tensor(x).to(caller.device, caller.dtype)


def layer_outputs(caller: TorchCaller, layer: str, x: np.ndarray | Tensor) -> Iterator[Tensor]:
    """What the layer returns, batch by batch."""
    module = caller.module.get_submodule(layer)
    seen = []

    def keep(module: nn.Module, inputs: tuple, output: object) -> None:
        # A copy, since the next layer may work in place.
        seen.append(output.clone() if isinstance(output, Tensor) else output)

    batch_size = caller.batch_size(math.prod(x.shape[1:]))
    for batch in torch.as_tensor(x).split(batch_size):
        try:
            with caller.frozen(), module.register_forward_hook(keep):
                caller.module(as_input(caller, batch).clone())
        except RuntimeError as error:
            shape = tuple(batch.shape[1:])
            raise ValueError(f"The model fails on cases of shape {shape}: {error}") from error
        if len(seen) != 1:
            raise ValueError(f"Layer {layer!r} runs {len(seen)} times a pass; it must run once.")
        output = seen.pop()
        if not isinstance(output, Tensor) or not 2 <= output.ndim <= 4 or len(output) != len(batch):
            raise ValueError(
                f"Layer {layer!r} must return one tensor, (cases, channels, *patches)."
            )
        yield output


def layer_features(caller: TorchCaller, layer: str, x: np.ndarray) -> np.ndarray:
    """The layer's output as one vector a patch, (cases, patches, channels). It is read-only."""
    parts = []
    for output in layer_outputs(caller, layer, x):
        size = FLOAT_BYTES * len(x) * output[0].numel()
        check_size(f"The output of {layer!r} for {len(x)} cases", size)
        cases, channels = output.shape[:2]
        patches = output.reshape(cases, channels, -1).mT
        parts.append(patches.float().cpu().numpy())
    return frozen_array(np.concatenate(parts))


def receptive_fields(caller: TorchCaller, layer: str, case: np.ndarray) -> list[tuple[slice, ...]]:
    """For each patch, a slice for each axis of the input after its channels.

    A NaN in one row of the input spoils exactly the patches that can see that row. That holds on
    the CPU; a GPU may convolve by transforms, which spread it further.
    """
    if case.ndim == 2:  # a table has one patch, and no such axis
        return [()]
    by_axis = [_spans(caller, layer, case, axis) for axis in range(2, case.ndim)]
    return list(zip(*by_axis, strict=True))


def _spans(caller: TorchCaller, layer: str, case: np.ndarray, axis: int) -> list[slice]:
    """For each patch, the first to the last row that it sees along one axis."""
    length = case.shape[axis]
    spoiled = []
    for rows in np.array_split(np.arange(length), math.ceil(length / PROBES_A_BATCH)):
        probes = case.repeat(len(rows), 0)
        np.moveaxis(probes, axis, 1)[np.arange(len(rows)), rows] = np.nan
        spoiled.append(np.isnan(layer_features(caller, layer, probes)).any(2))
    spans = []
    for sees in np.concatenate(spoiled).T:
        unseen_at_start = sees.argmax()
        unseen_at_end = sees[::-1].argmax()
        spans.append(slice(unseen_at_start, length - unseen_at_end))
    return spans
