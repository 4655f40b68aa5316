"""A network split at one layer: features φ, one vector a patch, and the frozen head h."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from xai_utils._support.checks import check_choice, check_size
from xai_utils.models.classifier import Classifier


@dataclass(frozen=True, repr=False, eq=False)
class Split:
    """A model with the features of labelled cases, (cases, patches, channels). See `split`."""

    model: nn.Module  # a frozen copy
    layer: str
    case: np.ndarray  # one input, (1, *shape)
    train: np.ndarray
    y_train: np.ndarray
    held_out: np.ndarray
    y_held_out: np.ndarray

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier(self.model)

    @property
    def device(self) -> torch.device:
        return self.classifier.like.device

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """The patches along each axis: none, one or two numbers."""
        return tuple(next(_outputs(self.classifier, self.layer, self.case)).shape[2:])

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor]:
        """The training features and labels, on the device."""
        return torch.tensor(self.train).to(self.device), torch.tensor(self.y_train).to(self.device)

    def features(self, x: Any) -> np.ndarray:
        """φ(x), (cases, patches, channels)."""
        return _features(self.classifier, self.layer, self.classifier.accept(x))

    def head(self, features: Tensor) -> Tensor:
        """h: logits from features, (cases, classes). It is differentiable."""
        return self._head.scores(self._unflattened(features), "logit")

    def _unflattened(self, features: Tensor) -> Tensor:
        shaped = features.mT.reshape(len(features), -1, *self.grid)
        return self.classifier.tensor(shaped).clone(memory_format=torch.contiguous_format)

    @cached_property
    def _head(self) -> Classifier:
        """The traced rest of the model or, failing that, the model with the layer overridden."""
        case = self.classifier.tensor(self.case)
        probes = torch.cat([case, case.flip(-1) / 2, 1 - case])
        with self.classifier.frozen():
            expected = self.classifier.scores(probes.clone(), "logit")
            features = next(_outputs(self.classifier, self.layer, probes))
            heads: list[nn.Module] = [_Overridden(self.model, self.layer, case)]
            with suppress(Exception):  # tracing runs the model's own code, on stand-ins
                heads.insert(0, _traced(self.model, self.layer))
            for head in map(Classifier, heads):
                if torch.allclose(head.scores(features.clone(), "logit"), expected, 1e-3, 1e-3):
                    return head
        raise ValueError(
            f"The model's output is not a function of {self.layer!r} alone: a connection passes "
            "that layer by. Split at the block that contains it."
        )

    def correct(self, logits: Tensor) -> np.ndarray:
        """(held-out cases, classes), summing to the accuracy. A hit counts in its true class."""
        predicted = logits > 0 if self.y_train.ndim == 2 else logits.argmax(1)
        return self._hits(predicted.cpu().numpy())

    def _hits(self, predicted: Any) -> np.ndarray:
        y = self.y_held_out
        hits = (predicted == y) / y.size
        return hits if y.ndim == 2 else hits[:, None] * np.eye(self.classes)[y]

    @cached_property
    def _logits(self) -> Tensor:
        with self.classifier.frozen():
            return torch.cat([self.head(f) for f in torch.tensor(self.held_out).split(256)])

    @property
    def classes(self) -> int:
        return self._logits.shape[1]

    @cached_property
    def guessed(self) -> np.ndarray:
        """`correct` for the commonest training label. It sums to a_r."""
        y = self.y_train
        return self._hits(y.mean(0) > 0.5 if y.ndim == 2 else np.bincount(y).argmax())

    @cached_property
    def accuracy(self) -> float:
        return float(self.correct(self._logits).sum())

    @cached_property
    def fields(self) -> list[tuple[slice, ...]]:
        """Each patch's receptive field, a slice for each axis of the input after its channels.

        A NaN in one row of the input spoils exactly the patches that can see that row. That
        holds on the CPU; a GPU may convolve by transforms, which spread it further.
        """
        spans, classifier = [], Classifier(self.model, device="cpu")
        for axis, length in enumerate(self.case.shape[2:], 2):
            seen = []
            for rows in np.array_split(np.arange(length), -(-length // 32)):
                probes = self.case.repeat(len(rows), 0)
                np.moveaxis(probes, axis, 1)[np.arange(len(rows)), rows] = np.nan
                seen.append(np.isnan(_features(classifier, self.layer, probes)).any(2))
            sees = np.concatenate(seen).T
            spans.append([slice(s.argmax(), length - s[::-1].argmax()) for s in sees])
        return list(zip(*spans, strict=True)) or [()]

    def __repr__(self) -> str:
        _, patches, channels = self.train.shape
        return (
            f"Split(at {self.layer!r}: {patches} patches of {channels} channels, "
            f"accuracy {self.accuracy:.3f}, guessing {self.guessed.sum():.3f})"
        )


def split(
    model: nn.Module,
    layer: str,
    train: tuple[Any, Any],
    held_out: tuple[Any, Any],
    device: Any = None,
) -> Split:
    """Split a model after a named layer, whose output is (cases, channels, *patches).

    Each pair is cases with their labels: class indices, or a column of 0 and 1 for each output.
    Concepts and decoders are fitted on `train`, and completeness is measured on `held_out`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"Concepts need a torch module, not a {type(model).__name__}.")
    check_choice("layer", layer, [name for name, _ in model.named_modules() if name])
    own = copy.deepcopy(model, {id(getattr(model, "background", None)): None})
    classifier = Classifier(own.eval().requires_grad_(False), device=device)
    parts = []
    for name, (x, y) in {"train": train, "held_out": held_out}.items():
        x, y = classifier.accept(x), np.asarray(y)
        classes = classifier.predict_proba(x[:1]).shape[1]
        y = y[:, 0] if y.shape[1:] == (1,) else y
        allowed = range(classes if y.ndim == 1 else 2)
        if y.shape not in [(len(x),), (len(x), classes)] or not np.isin(y, allowed).all():
            raise ValueError(
                f"The labels of {name} must be {len(x)} class indices in 0..{classes - 1}, "
                f"or 0 and 1 in the shape {(len(x), classes)}."
            )
        parts += [_features(classifier, layer, x), y.astype(np.int64)]
    found = Split(classifier.model, layer, x[:1].copy(), *parts)
    gain = (found.correct(found._logits) - found.guessed).sum(1)
    if gain.sum() <= 1.96 * gain.std() * len(gain) ** 0.5:
        raise ValueError(
            f"The model is no better than chance on the {len(gain)} held-out cases: its accuracy "
            f"is {found.accuracy:.3f} and guessing gets {found.guessed.sum():.3f}. Completeness is "
            "a share of the difference, so it is undefined."
        )
    return found


def _outputs(classifier: Classifier, layer: str, x: np.ndarray | Tensor) -> Iterator[Tensor]:
    """What the layer returns, batch by batch."""
    module, seen = classifier.model.get_submodule(layer), []

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        seen.append(output.clone() if isinstance(output, Tensor) else output)

    for batch in torch.as_tensor(x).split(classifier.batch_size(x[0].reshape(-1).shape[0])):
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


def _features(classifier: Classifier, layer: str, x: np.ndarray) -> np.ndarray:
    """Read-only, so that the cache hashes them once."""
    parts = []
    for output in _outputs(classifier, layer, x):
        check_size(f"The output of {layer!r} for {len(x)} cases", 4 * len(x) * output[0].numel())
        patches = output.reshape(*output.shape[:2], -1).mT
        parts.append(patches.float().contiguous().cpu().numpy().tobytes())
    return np.frombuffer(b"".join(parts), np.float32).reshape(len(x), *patches.shape[1:])


def _traced(model: nn.Module, layer: str) -> nn.Module:
    """Only the operations after the layer."""

    class Tracer(fx.Tracer):
        def is_leaf_module(self, module: nn.Module, name: str) -> bool:
            return not layer.startswith(f"{name}.")

    graph = Tracer().trace(model)
    (cut,) = graph.find_nodes(op="call_module", target=layer)
    inputs = graph.find_nodes(op="placeholder")
    with graph.inserting_before(inputs[0]):
        cut.replace_all_uses_with(graph.placeholder("features_"))
    head = fx.GraphModule(model, graph)
    graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output"))
    for node in inputs:
        graph.erase_node(node)  # which fails if the head reads the input too
    head.recompile()
    return head


class _Overridden(nn.Module):
    """The whole model, run on one case, with the layer's output replaced."""

    def __init__(self, model: nn.Module, layer: str, case: Tensor) -> None:
        super().__init__()
        self.model, self.layer, self.case = model, layer, case

    def forward(self, features: Tensor) -> Tensor:
        replace: Callable[..., Tensor] = lambda *_: features  # noqa: E731
        with self.model.get_submodule(self.layer).register_forward_hook(replace):
            return self.model(self.case.repeat_interleave(len(features), 0))
