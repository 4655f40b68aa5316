"""φ: what one layer of a network returns, and which part of the input each patch of it sees."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import frozen_array
from xai_utils._support.checks import check_size
from xai_utils.models.classifier import Classifier

FLOAT_BYTES = 4
PROBES_A_BATCH = 32


def layer_outputs(classifier: Classifier, layer: str, x: np.ndarray | Tensor) -> Iterator[Tensor]:
    """What the layer returns, batch by batch."""
    module = classifier.model.get_submodule(layer)
    seen = []

    def keep(module: nn.Module, inputs: tuple, output: object) -> None:
        # A copy, since the next layer may work in place.
        seen.append(output.clone() if isinstance(output, Tensor) else output)

    batch_size = classifier.batch_size(math.prod(x.shape[1:]))
    for batch in torch.as_tensor(x).split(batch_size):
        with classifier.frozen(), module.register_forward_hook(keep):
            classifier.model(classifier.tensor(batch).clone())
        if len(seen) != 1:
            raise ValueError(f"Layer {layer!r} runs {len(seen)} times a pass; it must run once.")
        output = seen.pop()
        if not isinstance(output, Tensor) or not 2 <= output.ndim <= 4 or len(output) != len(batch):
            raise ValueError(
                f"Layer {layer!r} must return one tensor, (cases, channels, *patches)."
            )
        yield output


def layer_features(classifier: Classifier, layer: str, x: np.ndarray) -> np.ndarray:
    """The layer's output as one vector a patch, (cases, patches, channels). It is read-only."""
    parts = []
    for output in layer_outputs(classifier, layer, x):
        size = FLOAT_BYTES * len(x) * output[0].numel()
        check_size(f"The output of {layer!r} for {len(x)} cases", size)
        cases, channels = output.shape[:2]
        patches = output.reshape(cases, channels, -1).mT
        parts.append(patches.float().cpu().numpy())
    return frozen_array(np.concatenate(parts))


def receptive_fields(
    classifier: Classifier, layer: str, case: np.ndarray
) -> list[tuple[slice, ...]]:
    """For each patch, a slice for each axis of the input after its channels.

    A NaN in one row of the input spoils exactly the patches that can see that row. That holds on
    the CPU; a GPU may convolve by transforms, which spread it further.
    """
    if case.ndim == 2:  # a table has one patch, and no such axis
        return [()]
    by_axis = [_spans(classifier, layer, case, axis) for axis in range(2, case.ndim)]
    return list(zip(*by_axis, strict=True))


def _spans(classifier: Classifier, layer: str, case: np.ndarray, axis: int) -> list[slice]:
    """For each patch, the first to the last row that it sees along one axis."""
    length = case.shape[axis]
    spoiled = []
    for rows in np.array_split(np.arange(length), math.ceil(length / PROBES_A_BATCH)):
        probes = case.repeat(len(rows), 0)
        np.moveaxis(probes, axis, 1)[np.arange(len(rows)), rows] = np.nan
        spoiled.append(np.isnan(layer_features(classifier, layer, probes)).any(2))
    spans = []
    for sees in np.concatenate(spoiled).T:
        unseen_at_start = sees.argmax()
        unseen_at_end = sees[::-1].argmax()
        spans.append(slice(unseen_at_start, length - unseen_at_end))
    return spans
