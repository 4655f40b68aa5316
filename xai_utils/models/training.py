"""`train`: one recipe for every network, and a random forest."""

import math
import time
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.devices import resolve_device
from xai_utils.datasets.dataset import Dataset
from xai_utils.models.architectures import ARCHITECTURES, Network, build
from xai_utils.models.optimise import BATCH, descend, label_loss, seeded

BACKGROUND = 20_000
# Default epochs, and the peak learning rate, chosen on validation splits.
RECIPES = {
    "series": {"cnn": (25, 1e-2), "resnet": (35, 1e-2), "rnn": (35, 1e-2), "mlp": (30, 3e-3)},
    "image": {"cnn": (6, 1e-2), "resnet": (6, 1e-2), "mlp": (20, 5e-3)},
    "table": {"mlp": (30, 3e-3), "forest": (0, 0)},
}


def alignment(x: np.ndarray, y: np.ndarray) -> float:
    """How much a class's mean series varies over time, as a multiple of what chance gives.

    Near 1 when position carries no meaning (an engine recorded from any moment), and far above
    when it does (a day that starts at midnight).
    """
    x = x - x.mean(-1, keepdims=True)
    signal = np.mean([np.sum(y == k) * x[y == k].mean(0) ** 2 for k in np.unique(y)], axis=0)
    return float(np.max(signal.mean(-1) / np.maximum(np.mean(x**2, axis=(0, 2)), 1e-30)))


def is_aligned(x: np.ndarray, y: np.ndarray) -> bool:
    return x.ndim != 3 or alignment(x, y) >= 2


@cached
def train(
    architecture: str,
    data: Dataset,
    *,
    seed: int = 0,
    epochs: int | None = None,
    effort: float = 1.0,
    aligned: bool | None = None,
    device: Any = None,
) -> Any:
    """A classifier fitted to the training split, with `predict_proba` and `predict`.

    "cnn", "resnet", "rnn" (an LSTM) and "mlp" give a torch module, "forest" a scikit-learn one.
    `effort` scales the epochs or trees. Series that are not `aligned` (by default, those with an
    `alignment` below 2) are shifted at random in training and pooled over all of their length.
    Whatever `device` a network is trained on, it is returned on the CPU.
    """
    check_choice("architecture", architecture, [*ARCHITECTURES, "forest"])
    check_choice(f"architecture for {data.kind} data", architecture, RECIPES[data.kind])
    if not 0 < effort < math.inf:
        raise ValueError(f"effort must be above 0, not {effort!r}.")
    rng = np.random.default_rng(check_integer("seed", seed, least=0))
    device, start = resolve_device(device), time.perf_counter()
    if architecture == "forest":
        model = _forest(data, math.ceil(100 * effort), seed)
    else:
        default, rate = RECIPES[data.kind][architecture]
        batches = math.ceil(len(data.x_train) / BATCH)
        # A small set needs more passes to converge, and a large one fewer.
        steps = np.clip(default * batches, 800, 320 * default if data.kind == "image" else 2000)
        steps = steps if epochs is None else check_integer("epochs", epochs) * batches
        aligned = is_aligned(data.x_train, data.y_train) if aligned is None else aligned
        with seeded(seed, device) as place:
            model = _network(architecture, data, math.ceil(effort * steps), rate, aligned, place)
    model.training_seconds = time.perf_counter() - start
    cases = data.x_train[np.sort(rng.permutation(len(data.x_train))[:BACKGROUND])]
    model.background = np.frombuffer(cases.tobytes(), cases.dtype).reshape(cases.shape)  # read-only
    return model


def _forest(data: Dataset, trees: int, seed: int) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    if absent := [name for k, name in enumerate(data.class_names) if k not in data.y_train]:
        raise ValueError(f"A forest needs training cases of every class; {absent[0]} has none.")
    return RandomForestClassifier(trees, random_state=seed).fit(data.x_train, data.y_train)


def _network(
    architecture: str, data: Dataset, steps: int, rate: float, aligned: bool, device: torch.device
) -> Network:
    x, y = torch.as_tensor(data.x_train), torch.as_tensor(data.y_train)
    network = build(architecture, x, len(data.class_names), aligned).to(device)

    def loss(index: Tensor) -> Tensor:
        cases = x[index] if aligned else _shifted(x[index])
        return label_loss(network(cases.to(device)), y[index].to(device))

    label = f"{architecture} on {data.name}"
    descend(network.parameters(), loss, len(x), steps=steps, rate=rate, label=label)
    return network.cpu().eval()


def _shifted(x: Tensor) -> Tensor:
    """Each series rolled by its own random amount."""
    length = x.shape[-1]
    index = (torch.arange(length) + torch.randint(length, (len(x), 1, 1))) % length
    return x.gather(-1, index.expand_as(x))
