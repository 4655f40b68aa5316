"""Where torch computes, and how precisely."""

import copy
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from xai_utils._support.environment import DEVICE_VARIABLE
from xai_utils._support.types import Device


def resolve_device(device: Device) -> torch.device | None:
    """The device that was asked for, in the call or else in $XAI_DEVICE; None if neither does."""
    name = device or os.environ.get(DEVICE_VARIABLE)
    if not name:
        return None
    try:
        probe = torch.ones(1, device=name) + 1
        return probe.double().device  # some devices have no float64
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"The device {str(name)!r} cannot be used here: {reason}") from None


def on_device(module: nn.Module, device: torch.device | None) -> nn.Module:
    """The module if it is on the device already, and otherwise a copy there."""
    if device is None:
        return module
    tensors = [*module.parameters(), *module.buffers()]
    if all(tensor.device == device for tensor in tensors):
        return module
    return copy.deepcopy(module).to(device)


@contextmanager
def full_precision(device: torch.device, cudnn: bool = True) -> Iterator[None]:
    """On a GPU, full float32 and repeatable convolutions. The caller's settings come back after.

    By default cuDNN gives up both, and rounds to TF32; a caller may have asked the same of matrix
    products. `cudnn.flags` is no help: it raises once `fp32_precision` has been set anywhere.
    """
    with ExitStack() as undo:
        if device.type == "cuda":
            backends = torch.backends
            _set(undo, backends.cudnn, "enabled", cudnn)
            _set(undo, backends.cudnn, "deterministic", True)
            _set(undo, backends.cudnn, "benchmark", False)
            # A level with no precision of its own reports that of the level above. Going down
            # from the top therefore changes, and later restores, only what the caller had set.
            convolution = backends.cudnn.conv  # type: ignore[attr-defined]
            operations = (backends.cuda.matmul, convolution, backends.cudnn.rnn)
            for level in (backends, backends.cudnn, *operations):
                _set(undo, level, "fp32_precision", "ieee")
        yield


def _set(undo: ExitStack, owner: object, name: str, value: bool | str) -> None:
    before = getattr(owner, name)
    if before != value:
        setattr(owner, name, value)
        undo.callback(setattr, owner, name, before)
