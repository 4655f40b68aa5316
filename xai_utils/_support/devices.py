"""Where torch computes."""

import copy
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn

from xai_utils._support.paths import DEVICE


def resolve_device(device: Any) -> torch.device | None:
    """The device that was asked for, in the call or else in $XAI_DEVICE; None if neither does."""
    if not (name := device or os.environ.get(DEVICE)):
        return None
    try:
        return torch.ones(1, device=name).add(1).double().device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"The device {str(name)!r} cannot be used here: {reason}") from None


def on_device(module: nn.Module, device: torch.device | None) -> nn.Module:
    """The module if it is on the device already, and otherwise a copy there."""
    if device is None or all(t.device == device for t in [*module.parameters(), *module.buffers()]):
        return module
    background = getattr(module, "background", None)
    return copy.deepcopy(module, {id(background): background}).to(device)


def full_precision(device: torch.device, cudnn: bool = True) -> AbstractContextManager:
    """On a GPU, full float32 and repeatable convolutions: by default cuDNN gives up both."""
    if device.type != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=cudnn, deterministic=True, allow_tf32=False)
