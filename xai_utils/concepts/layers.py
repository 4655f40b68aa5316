"""A network split at one layer: features φ, one vector a patch, and the frozen head h."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from xai_utils._support.checks import check_choice
from xai_utils._support.devices import on_device, resolve_device
from xai_utils._support.public import is_public, mark_result_public
from xai_utils._support.types import Cases, Device, OutputName
from xai_utils.concepts.features import (
    as_input,
    checked_cases,
    layer_features,
    layer_outputs,
    receptive_fields,
)
from xai_utils.concepts.heads import candidate_heads
from xai_utils.models.bound import BoundModel
from xai_utils.models.calling import TorchCaller
from xai_utils.models.classifier import Classifier
from xai_utils.stats import beats_majority, majority

HEAD_BATCH = 256  # cases
HEAD_TOLERANCE = 1e-3  # between a head's logits and the model's


@dataclass(frozen=True, repr=False, eq=False)
class Split:
    """A model with the features of labelled cases, (cases, patches, channels). See `split`."""

    model: nn.Module  # a frozen copy
    returns: OutputName
    layer: str
    case: np.ndarray  # one input, (1, *shape)
    train: np.ndarray
    y_train: np.ndarray
    held_out: np.ndarray
    y_held_out: np.ndarray

    @cached_property
    def caller(self) -> TorchCaller:
        return TorchCaller(self.model)

    @property
    def device(self) -> torch.device:
        return self.caller.device

    @property
    def channels(self) -> int:
        return self.train.shape[2]

    @property
    def classes(self) -> int:
        return self.logits.shape[1]

    @property
    def multi_label(self) -> bool:
        return self.y_train.ndim == 2

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """The patches along each axis: none, one or two numbers."""
        output = next(layer_outputs(self.caller, self.layer, self.case))
        return tuple(output.shape[2:])

    @cached_property
    def fields(self) -> list[tuple[slice, ...]]:
        """Each patch's receptive field, a slice for each axis of the input after its channels."""
        on_cpu = TorchCaller(on_device(self.model, torch.device("cpu")))
        return receptive_fields(on_cpu, self.layer, self.case)

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor]:
        """The training features and labels, on the device."""
        return torch.tensor(self.train).to(self.device), torch.tensor(self.y_train).to(self.device)

    def features(self, x: Cases) -> np.ndarray:
        """φ(x), (cases, patches, channels)."""
        return layer_features(self.caller, self.layer, checked_cases(x))

    def head(self, features: Tensor) -> Tensor:
        """h: logits from features, (cases, classes). It is differentiable."""
        shaped = features.mT.reshape(len(features), -1, *self.grid)
        output = as_input(self.caller, shaped).clone(memory_format=torch.contiguous_format)
        return self._head.scores(output)

    @cached_property
    def _head(self) -> BoundModel:
        """The first candidate that agrees with the model on three different inputs."""
        case = as_input(self.caller, self.case)
        probes = torch.cat([case, case.flip(-1) / 2, 1 - case])
        expected = self._bound(self.model, probes).intact_scores
        output = torch.cat(list(layer_outputs(self.caller, self.layer, probes)))
        for candidate in candidate_heads(self.model, self.layer, case):
            head = self._bound(candidate, output)
            if np.allclose(head.intact_scores, expected, HEAD_TOLERANCE, HEAD_TOLERANCE):
                head.check_repeatable()
                return head
        raise ValueError(
            f"The model's output is not a function of {self.layer!r} alone: a connection passes "
            "that layer by. Split at the block that contains it."
        )

    def _bound(self, module: nn.Module, x: Tensor) -> BoundModel:
        return Classifier(module, self.returns, self.device).bind(x, "logit")

    @cached_property
    def logits(self) -> Tensor:
        """The model's, on the held-out cases."""
        with self.caller.frozen():
            batches = torch.tensor(self.held_out).split(HEAD_BATCH)
            return torch.cat([self.head(batch) for batch in batches])

    def labels(self, logits: Tensor) -> np.ndarray:
        """What these logits predict, in the form of the true labels."""
        predicted = logits > 0 if self.multi_label else logits.argmax(1)
        return predicted.cpu().numpy()

    def correct(self, logits: Tensor) -> np.ndarray:
        """(held-out cases, classes), summing to the accuracy. A hit counts in its true class."""
        return self._hits(self.labels(logits))

    @cached_property
    def guessed(self) -> np.ndarray:
        """`correct` for the commonest training label. It sums to a_r."""
        return self._hits(majority(self.y_train))

    def _hits(self, predicted: np.ndarray) -> np.ndarray:
        y = self.y_held_out
        hits = (predicted == y) / y.size
        if self.multi_label:
            return hits
        return hits[:, None] * np.eye(self.classes)[y]

    @cached_property
    def accuracy(self) -> float:
        return float(self.correct(self.logits).sum())

    def __repr__(self) -> str:
        return (
            f"Split(at {self.layer!r}: {self.train.shape[1]} patches of {self.channels} channels, "
            f"accuracy {self.accuracy:.3f}, guessing {self.guessed.sum():.3f})"
        )


def split(
    model: nn.Module | Classifier,
    layer: str,
    train: tuple[Cases, ArrayLike],
    held_out: tuple[Cases, ArrayLike],
    device: Device = None,
) -> Split:
    """Split a classifier after a named layer, whose output is (cases, channels, *patches).

    Args:
        model: A torch module. It is copied, and must beat the majority class on `held_out`.
        layer: A name from `model.named_modules()`.
        train: Cases and their labels, on which concepts and decoders are fitted. The labels are
            class indices, or a column of 0 and 1 for each output.
        held_out: Cases and their labels, on which completeness is measured.
        device: Where to compute.

    Example:
        >>> from torch import nn
        >>> from xai_utils import concepts
        >>> cases = [[3.0, -1.0], [-1.0, 3.0]] * 10, [0, 1] * 10
        >>> split = concepts.split(nn.Sequential(nn.Identity()), "0", cases, cases)
        >>> split
        Split(at '0': 1 patches of 2 channels, accuracy 1.000, guessing 0.500)
    """
    declared = Classifier(model)
    if not isinstance(declared.model, nn.Module):
        raise TypeError(f"Concepts need a torch module, not a {type(declared.model).__name__}.")
    check_choice("layer", layer, [name for name, _ in declared.model.named_modules() if name])
    own = copy.deepcopy(declared.model).eval().requires_grad_(False)
    caller = TorchCaller(on_device(own, resolve_device(device)))
    if "value" in (declared.returns, caller.returns):
        raise ValueError("Completeness is a share of accuracy, so concepts need a classifier.")
    x_train = checked_cases(train[0])
    x_held_out = checked_cases(held_out[0])
    # The labels say that this is a classifier, so an output with no bounds is a logit.
    classifier = Classifier(caller.module, declared.returns, caller.device)
    bound = classifier.bind(x_train[:HEAD_BATCH], "logit", if_in_doubt="logit")
    classes = bound.intact_scores.shape[1]
    found = Split(
        model=caller.module,
        returns=bound.link.returns,
        layer=layer,
        case=x_held_out[:1].copy(),
        y_train=_checked_labels("train", train[1], len(x_train), classes),
        y_held_out=_checked_labels("held_out", held_out[1], len(x_held_out), classes),
        train=layer_features(caller, layer, x_train),
        held_out=layer_features(caller, layer, x_held_out),
    )
    _check_skill(found)
    if is_public((model, train, held_out)):
        mark_result_public(found)
    return found


def _checked_labels(name: str, labels: ArrayLike, cases: int, classes: int) -> np.ndarray:
    y = np.asarray(labels)
    if y.shape[1:] == (1,):
        y = y[:, 0]
    allowed = range(classes) if y.ndim == 1 else range(2)
    if y.shape not in [(cases,), (cases, classes)] or not np.isin(y, allowed).all():
        raise ValueError(
            f"The labels of {name} must be {cases} class indices in 0..{classes - 1}, "
            f"or 0 and 1 in the shape {(cases, classes)}."
        )
    return y.astype(np.int64)


def _check_skill(split: Split) -> None:
    guessing = split.guessed.sum()
    significant = beats_majority(split.y_held_out, split.labels(split.logits), split.y_train)
    if not significant or split.accuracy <= guessing:
        raise ValueError(
            f"The model is no better than chance on the {len(split.held_out)} held-out cases: its "
            f"accuracy is {split.accuracy:.3f} and guessing gets {guessing:.3f}. Completeness is "
            "a share of the difference, so it is undefined."
        )
