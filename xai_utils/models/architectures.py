"""Small networks that train in seconds on two cores. Each maps raw cases to logits or a value."""

import math
from collections import OrderedDict
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.types import Cases, OutputName
from xai_utils.models.classifier import Classifier

Shape = tuple[int, ...]
Layers = dict[str, nn.Module]
CONV = {1: nn.Conv1d, 2: nn.Conv2d}
NORM = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d}
POOL = {1: nn.AdaptiveAvgPool1d, 2: nn.AdaptiveAvgPool2d}
MOST_REGIONS = {1: 24, 2: 7}  # along each side, by the number of sides. No block halves so few.
KERNEL = {1: 7, 2: 3}
LSTM_WIDTH = 48
# An LSTM reads frames of several points: about 24 frames, or of 10 points, but no more than 100.
USUAL_FRAMES = 24
USUAL_FRAME_POINTS = 10
MOST_FRAMES = 100
DROPOUT = 0.2
CONSTANT = 1e-6  # a column is constant if its spread is below this share of its mean


class Network(nn.Sequential):
    """A network from `train`. It `returns` a "logit" for each class, or one "value"."""

    returns: OutputName = "logit"
    training_seconds: float

    def predict_proba(self, x: Cases) -> np.ndarray:
        """Class probabilities, (cases, classes)."""
        if self.returns == "value":
            raise TypeError("This network is a regressor, so it has no probabilities; use predict.")
        return Classifier(self).predict_proba(x)

    def predict(self, x: Cases) -> np.ndarray:
        """Class indices, or a regressor's values, (cases,)."""
        if self.returns != "value":
            return self.predict_proba(x).argmax(1)
        return Classifier(self).bind(x).intact_scores[:, 0]

    def return_values(self, centre: float, spread: float) -> None:
        """Make a regressor of a network that learned (label − centre) / spread."""
        with torch.no_grad():
            self.get_parameter("logits.weight").mul_(spread)
            self.get_parameter("logits.bias").mul_(spread).add_(centre)
        self.returns = "value"


class Scale(nn.Module):
    """Standardise columns. Series and images are only divided, so that zero stays zero."""

    centre: Tensor
    spread: Tensor

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        centre = x.mean(0) if x.ndim == 2 else torch.zeros(())
        all_but_channels = [0, *range(2, x.ndim)]
        spread = (x - centre).square().mean(all_but_channels, keepdim=True).sqrt()
        self.register_buffer("centre", centre)
        self.register_buffer("spread", torch.where(spread > CONSTANT * centre.abs(), spread, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.centre) / self.spread


def convolution(dims: int, before: int, after: int, kernel: int, stride: int = 1) -> nn.Sequential:
    """A padded convolution from `before` to `after` channels, with batch norm."""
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
        hidden = torch.relu(self.first(x))
        return torch.relu(self.second(hidden) + self.shortcut(x))


class Recurrent(nn.Module):
    """An LSTM over frames of several points: (cases, channels, time) to (cases, width, frames)."""

    def __init__(self, channels: int, frame: int, width: int) -> None:
        super().__init__()
        self.frame = frame
        self.lstm = nn.LSTM(channels * frame, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        missing = -x.shape[-1] % self.frame  # from the last frame
        x = nn.functional.pad(x, (0, missing))
        frames = x.transpose(1, 2).reshape(len(x), -1, self.lstm.input_size)
        return self.lstm(frames)[0].transpose(1, 2)


def head(width: int, size: Shape, classes: int, aligned: bool) -> Layers:
    """Average over all positions or, where position carries meaning, over a few regions."""
    most = MOST_REGIONS[len(size)] if aligned else 1
    regions = tuple(min(side, most) for side in size)
    dense = nn.Linear(width * math.prod(regions), classes)
    average = nn.Identity() if regions == size else POOL[len(size)](regions)
    return {"pool": average, "flatten": nn.Flatten(), "logits": dense}


def _stack(shape: Shape, widths: Shape, residual: bool) -> tuple[Layers, Shape]:
    """Blocks that halve each side while it is long, and the size that is left."""
    size = shape[1:]
    dims = len(size)
    layers: Layers = {}
    for number, (before, after) in enumerate(pairwise((shape[0], *widths)), 1):
        stride = 2 if min(size) > MOST_REGIONS[dims] else 1
        size = tuple(math.ceil(side / stride) for side in size)
        name = f"block{number}"
        if residual:
            layers[name] = Residual(dims, before, after, KERNEL[dims], stride)
        else:
            layers[name] = convolution(dims, before, after, KERNEL[dims], stride).append(nn.ReLU())
    return layers, size


def cnn(shape: Shape, classes: int, aligned: bool) -> Layers:
    widths = (16, 32, 32, 32) if len(shape) == 2 else (16, 32, 32)
    layers, size = _stack(shape, widths, residual=False)
    return layers | head(widths[-1], size, classes, aligned)


def resnet(shape: Shape, classes: int, aligned: bool) -> Layers:
    widths = (16, 16, 32, 32)
    layers, size = _stack(shape, widths, residual=True)
    return layers | head(widths[-1], size, classes, aligned)


def rnn(shape: Shape, classes: int, aligned: bool) -> Layers:
    channels, length = shape
    longest_frame = max(USUAL_FRAME_POINTS, math.ceil(length / MOST_FRAMES))
    frame = min(math.ceil(length / USUAL_FRAMES), longest_frame)
    layers: Layers = {"recurrent": Recurrent(channels, frame, LSTM_WIDTH)}
    return layers | head(LSTM_WIDTH, (math.ceil(length / frame),), classes, aligned)


def mlp(shape: Shape, classes: int, aligned: bool) -> Layers:
    widths = (64, 32) if len(shape) == 1 else (256, 128)
    layers: Layers = {"flatten": nn.Flatten()}
    for number, (before, after) in enumerate(pairwise((math.prod(shape), *widths)), 1):
        layers[f"block{number}"] = nn.Sequential(
            nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(DROPOUT)
        )
    return layers | {"logits": nn.Linear(widths[-1], classes)}


def selector(shape: Shape) -> Layers:
    """One number for each value of a case. In a series or image it sees only a neighbourhood."""
    if len(shape) == 1:
        return mlp(shape, shape[0], aligned=True)
    widths = (16, 32, 32)
    layers, size = _stack(shape, widths, residual=False)
    step = 2 ** round(math.log2(shape[1] / size[0]))  # by how much the blocks shrank each side
    if len(shape) == 2:
        return layers | {"logits": nn.ConvTranspose1d(widths[-1], shape[0], step, step)}
    for_each_pixel = nn.Conv2d(widths[-1], shape[0] * step**2, 1)
    return layers | {"logits": nn.Sequential(for_each_pixel, nn.PixelShuffle(step))}


ARCHITECTURES = {"cnn": cnn, "resnet": resnet, "rnn": rnn, "mlp": mlp}


def build(architecture: str, x: Tensor, classes: int, aligned: bool) -> Network:
    """An untrained network of one of the ARCHITECTURES, for cases like `x`."""
    return assemble(ARCHITECTURES[architecture](tuple(x.shape[1:]), classes, aligned), x)


def assemble(layers: Layers, x: Tensor) -> Network:
    """An untrained network for cases like `x`, with its input scaled as they are."""
    network = Network(OrderedDict(scale=Scale(x), **layers))
    if x.ndim == 4:
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
