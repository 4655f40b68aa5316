"""Small networks that train in seconds on two cores. Each maps raw cases to logits."""

import math
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils.models.classifier import Classifier

Shape = tuple[int, ...]
Layers = dict[str, nn.Module]
CONV = {1: nn.Conv1d, 2: nn.Conv2d}
NORM = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d}


class Network(nn.Sequential):
    """A trained network. `background` holds training cases, from which named baselines are made."""

    background: np.ndarray
    training_seconds: float

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Class probabilities, (cases, classes)."""
        return Classifier(self).predict_proba(x)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Class indices, (cases,)."""
        return self.predict_proba(x).argmax(1)


class Scale(nn.Module):
    """Standardise columns. Series and images are only divided, so that zero stays zero."""

    centre: Tensor
    spread: Tensor

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        centre = x.mean(0) if x.ndim == 2 else torch.zeros(())
        spread = (x - centre).square().mean([0, *range(2, x.ndim)], keepdim=True).sqrt()
        self.register_buffer("centre", centre)
        self.register_buffer("spread", torch.where(spread > 1e-6 * centre.abs(), spread, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.spread


def convolution(dims: int, before: int, after: int, kernel: int, stride: int = 1) -> nn.Sequential:
    layer = CONV[dims](before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, NORM[dims](after))


class Residual(nn.Module):
    """Two convolutions, added to a projection of their input."""

    def __init__(self, dims: int, before: int, after: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.first = convolution(dims, before, after, kernel, stride)
        self.second = convolution(dims, after, after, max(3, kernel - 2))
        self.shortcut = convolution(dims, before, after, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(torch.relu(self.first(x))) + self.shortcut(x))


class Recurrent(nn.Module):
    """An LSTM over frames of several points: (cases, channels, time) to (cases, width, frames)."""

    def __init__(self, channels: int, frame: int, width: int) -> None:
        super().__init__()
        self.frame = frame
        self.lstm = nn.LSTM(channels * frame, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.pad(x, (0, -x.shape[-1] % self.frame))
        frames = x.transpose(1, 2).reshape(len(x), -1, self.lstm.input_size)
        return self.lstm(frames)[0].transpose(1, 2)


def head(width: int, size: Shape, classes: int, aligned: bool) -> Layers:
    """Average over all positions or, where position carries meaning, over a few regions."""
    pool, most = (nn.AdaptiveAvgPool1d, 24) if len(size) == 1 else (nn.AdaptiveAvgPool2d, 7)
    regions = tuple(min(side, most) if aligned else 1 for side in size)
    dense = nn.Linear(width * math.prod(regions), classes)
    average = nn.Identity() if regions == size else pool(regions)  # type: ignore[arg-type]
    return {"pool": average, "flatten": nn.Flatten(), "logits": dense}


def _stack(shape: Shape, widths: Shape, residual: bool) -> tuple[Layers, Shape]:
    """Blocks that halve each side while it is long, and the size that is left."""
    size, dims, layers = shape[1:], len(shape) - 1, {}
    kernel, shortest = (7, 24) if dims == 1 else (3, 7)
    for number, (before, after) in enumerate(pairwise((shape[0], *widths)), 1):
        stride = 2 if min(size) > shortest else 1
        size = tuple(math.ceil(side / stride) for side in size)
        settings = dims, before, after, kernel, stride
        block = Residual(*settings) if residual else convolution(*settings).append(nn.ReLU())
        layers[f"block{number}"] = block
    return dict(layers), size


def cnn(shape: Shape, classes: int, aligned: bool) -> Layers:
    widths = (16, 32, 32, 32) if len(shape) == 2 else (16, 32, 32)
    layers, size = _stack(shape, widths, residual=False)
    return layers | head(widths[-1], size, classes, aligned)


def resnet(shape: Shape, classes: int, aligned: bool) -> Layers:
    layers, size = _stack(shape, (16, 16, 32, 32), residual=True)
    return layers | head(32, size, classes, aligned)


def rnn(shape: Shape, classes: int, aligned: bool) -> Layers:
    frame = min(math.ceil(shape[1] / 24), max(10, math.ceil(shape[1] / 100)))
    layers: Layers = {"recurrent": Recurrent(shape[0], frame, 48)}
    return layers | head(48, (math.ceil(shape[1] / frame),), classes, aligned)


def mlp(shape: Shape, classes: int, aligned: bool) -> Layers:
    widths = (64, 32) if len(shape) == 1 else (256, 128)
    layers: Layers = {"flatten": nn.Flatten()}
    for number, (before, after) in enumerate(pairwise((math.prod(shape), *widths)), 1):
        dense = nn.Linear(before, after), nn.BatchNorm1d(after)
        layers[f"block{number}"] = nn.Sequential(*dense, nn.ReLU(), nn.Dropout(0.2))
    return layers | {"logits": nn.Linear(widths[-1], classes)}


def selector(shape: Shape) -> Layers:
    """One number for each value of a case. In a series or image it sees only a neighbourhood."""
    if len(shape) == 1:
        return mlp(shape, shape[0], aligned=True)
    layers, size = _stack(shape, (16, 32, 32), residual=False)
    step = 2 ** round(math.log2(shape[1] / size[0]))
    if len(shape) == 2:
        return layers | {"logits": nn.ConvTranspose1d(32, shape[0], step, step)}
    spread = nn.Conv2d(32, shape[0] * step**2, 1), nn.PixelShuffle(step)
    return layers | {"logits": nn.Sequential(*spread)}


ARCHITECTURES = {"cnn": cnn, "resnet": resnet, "rnn": rnn, "mlp": mlp}


def build(architecture: str, x: Tensor, classes: int, aligned: bool) -> Network:
    return assemble(ARCHITECTURES[architecture](tuple(x.shape[1:]), classes, aligned), x)


def assemble(layers: Layers, x: Tensor) -> Network:
    """An untrained network for cases like `x`, with its input scaled as they are."""
    network = Network(OrderedDict(scale=Scale(x), **layers))
    if x.ndim == 4:
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
