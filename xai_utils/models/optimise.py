"""The one training loop: AdamW under a one-cycle schedule, from a seed."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_integer
from xai_utils._support.devices import full_precision, resolve_device
from xai_utils._support.progress import progress

BATCH = 64


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[torch.device]:
    """Seed torch and enable gradients, then give the caller's state back. Yields the device."""
    device = device or torch.device("cpu")
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.enable_grad(), full_precision(device):
        torch.default_generator.manual_seed(check_integer("seed", seed, least=0))
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield device


def descend(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor], Tensor],
    cases: int,
    *,
    steps: int,
    rate: float,
    label: str,
    batch: int = BATCH,
    decay: float = 0.05,
) -> None:
    """Lower `loss(index)` over shuffled batches of cases. The last weights are kept."""
    weights = list(parameters)
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=max(steps, 4))
    batches: list[Tensor] = []
    for _ in progress(range(check_integer("steps", steps)), label):
        batches = batches or list(torch.randperm(cases).tensor_split(math.ceil(cases / batch)))
        loss(batches.pop()).backward()
        nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def label_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy for class indices, (cases,); for a table of targets, that of each column."""
    if y.ndim == 1:
        return nn.functional.cross_entropy(logits, y.long())
    return nn.functional.binary_cross_entropy_with_logits(logits, y.to(logits))


def fit(
    network: nn.Module,
    x: np.ndarray,
    y: np.ndarray,
    *,
    steps: int,
    rate: float = 1e-2,
    seed: int = 0,
    device: Any = None,
) -> nn.Module:
    """A trained copy of your own network, whose layers start from fresh weights.

    It must return logits. `y` holds class indices, or targets in [0, 1] in the output's shape.
    """
    if len(x) != len(y):
        raise ValueError(f"x has {len(x)} cases, but y has {len(y)}.")
    with seeded(seed):  # so that the cache's key does not depend on the weights that it came with
        return _fit(_fresh(network), x, y, steps, rate, seed, device)


def _fresh(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network).cpu().train()
    for layer in network.modules():
        getattr(layer, "reset_parameters", lambda: None)()
    return network


@cached
def _fit(
    network: nn.Module, x: Any, y: Any, steps: int, rate: float, seed: int, device: Any
) -> nn.Module:
    cases, targets = torch.as_tensor(x, dtype=torch.float32), torch.as_tensor(y)
    with seeded(seed, resolve_device(device)) as place:
        network = _fresh(network).to(place)

        def loss(index: Tensor) -> Tensor:
            return label_loss(network(cases[index].to(place)), targets[index].to(place))

        descend(network.parameters(), loss, len(x), steps=steps, rate=rate, label="training")
    return network.cpu().eval()
