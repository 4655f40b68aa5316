"""The one training loop: AdamW under a one-cycle schedule, from a seed."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from xai_utils._support.checks import check_integer
from xai_utils._support.devices import full_precision
from xai_utils._support.progress import progress

BATCH = 64
LONGEST_GRADIENT = 1.0
SHORTEST_CYCLE = 4  # steps: a shorter schedule has no room to rise and fall


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[torch.device]:
    """Seed torch and enable gradients, then give the caller's state back. Yields the device."""
    seed = check_integer("seed", seed, least=0)
    device = device or torch.device("cpu")
    gpus = [device] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus),
        torch.inference_mode(False),
        torch.enable_grad(),
        full_precision(device),
    ):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(seed)
        yield device


def descend(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor, int], Tensor],
    cases: int,
    *,
    steps: int,
    rate: float,
    label: str,
    batch: int = BATCH,
    decay: float = 0.05,
) -> None:
    """Lower `loss(index, step)` over shuffled batches of cases. The last weights are kept."""
    steps = check_integer("steps", steps)
    weights = list(parameters)
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)
    cycle = max(steps, SHORTEST_CYCLE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=cycle)
    batches: list[Tensor] = []
    for step in progress(range(steps), label):
        if not batches:
            batches = list(torch.randperm(cases).tensor_split(math.ceil(cases / batch)))
        loss(batches.pop(), step).backward()
        nn.utils.clip_grad_norm_(weights, LONGEST_GRADIENT, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def label_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy for class indices, (cases,); for a table of targets, that of each column."""
    if y.ndim == 1 and logits.numel() == len(y):  # one logit, for two classes
        if y.max() > 1:
            raise ValueError(f"The network has one output, for two classes, but y holds {y.max()}.")
        y = y.reshape(logits.shape)
    elif y.ndim == 1:
        return nn.functional.cross_entropy(logits, y.long())
    return nn.functional.binary_cross_entropy_with_logits(logits, y.to(logits))
