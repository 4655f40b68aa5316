"""One view of any model: cases in, class scores out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from xai_utils._support.checks import check_case_shape, check_choice, check_no_infinity
from xai_utils._support.devices import full_precision, on_device, resolve_device
from xai_utils.models.background import training_cases_of
from xai_utils.models.codecs import Columns

OUTPUTS = ("probability", "logit")
LINKS: dict[str, Callable[[Tensor], Tensor]] = {  # each with its inverse
    "softmax": torch.log,
    "log_softmax": torch.clone,
    "sigmoid": lambda p: torch.logit(p.double(), eps=1e-15),
}
SQUASHES = (*LINKS, "sigmoid_", "special_expit", "hardsigmoid", "exp")
WEIGHTED = ("linear", "matmul", "__matmul__", "addmm", "conv1d", "conv2d")


def as_cases(x: Any, name: str = "x") -> np.ndarray:
    """An array, tensor or DataFrame as a float array with one case a row. Text becomes codes."""
    if isinstance(x, pd.DataFrame):
        x = Columns(x).encode(x)
    x = x.detach().cpu().numpy() if isinstance(x, Tensor) else np.asarray(x)
    check_case_shape(name, x, hint=f" For one case, pass {name}[i : i + 1].")
    check_no_infinity(name, x)
    return np.require(x, np.float64 if x.dtype == np.float64 else np.float32, ["C", "W"])


class _LastLayer(TorchFunctionMode):
    """Remembers the last weighted layer or link function of a forward pass, and its input."""

    name = ""
    before: Tensor
    after: Tensor

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__ in SQUASHES or func.__name__ in WEIGHTED:
            self.name, self.after = func.__name__, result
            self.before = args[0] if args else (kwargs or {})["input"]
        return result

    def logits(self, output: Tensor) -> Tensor | None:
        """The input of the link function that made `output`, if one did."""
        made = self.name in LINKS and self.after.numel() == output.numel()
        same = made and torch.equal(self.after.reshape(output.shape), output)
        return self.before.reshape(output.shape) if same else None


class Classifier:
    """A torch module, an estimator with `predict_proba`, or a function, behind one call.

    What the model `returns` ("logit" or "probability") is read from its last layer or, failing
    that, from its first output. A final softmax or sigmoid is looked through, so it is never
    applied twice and logits keep their precision. One output means two classes. Given a `device`,
    a module that lies elsewhere is copied there.
    """

    model: Any
    declared: str | None

    def __init__(self, model: Any, returns: str | None = None, device: Any = None) -> None:
        if isinstance(model, Classifier):
            model, returns = model.model, model.declared
        self.background = training_cases_of(model)
        place = resolve_device(device)
        self.model = model = on_device(model, place) if isinstance(model, nn.Module) else model
        self.module = model if isinstance(model, nn.Module) else None
        estimator = self.module is None and hasattr(model, "predict_proba")
        self.function = model.predict_proba if estimator else model
        if not callable(self.function):
            raise TypeError(
                "model must be a torch module, an estimator with predict_proba or a function, "
                f"not {type(model).__name__}."
            )
        self.declared = returns and check_choice("kind of output", returns, OUTPUTS)
        self.returns = "probability" if estimator else self.declared
        named = hasattr(model, "feature_names_in_")
        self.fitted_on_arrays = hasattr(model, "n_features_in_") and not named
        self.called = False
        self.link = ""  # the model's own last step, if it is one of LINKS
        self.columns: Columns | None = None
        self.layers = list(self.module.modules()) if self.module is not None else []
        tensors = chain(model.parameters(), model.buffers()) if self.layers else ()
        self.like = next((t for t in tensors if t.is_floating_point()), torch.empty(0))

    def accept(self, x: Any) -> np.ndarray:
        """`x` as cases. The model will get DataFrames if x is one, or it was fitted on one."""
        fitted = getattr(self.model, "feature_names_in_", None)
        if isinstance(x, pd.DataFrame):
            self.columns = Columns(x, self.model)
            if len(text := self.columns.text) and (
                self.module is not None or self.fitted_on_arrays
            ):
                raise ValueError(
                    f"Column {x.columns[text[0]]!r} of x is not numeric, and the model takes only "
                    "numbers; encode it as the model was trained."
                )
            x = self.columns.encode(x)
        elif fitted is not None and self.columns is None:
            self.columns = Columns(pd.DataFrame(columns=fitted, dtype=float))
        cases = as_cases(x)
        if self.module is not None and np.isnan(cases).any():
            raise ValueError(f"x holds NaN, first in case {np.argwhere(np.isnan(cases))[0, 0]}.")
        if self.background is not None and self.background.shape[1:] != cases.shape[1:]:
            raise ValueError(
                f"The model was trained on cases of shape {self.background.shape[1:]}, "
                f"but those of x have shape {cases.shape[1:]}."
            )
        return cases

    @property
    def text(self) -> np.ndarray:
        """The positions of the columns that hold codes of categories."""
        return np.zeros(0, int) if self.columns is None else self.columns.text

    def training_cases(self, background: Any, shape: tuple[int, ...]) -> np.ndarray | None:
        """The given background, checked against the shape of a case; or else the model's own."""
        if background is None:
            return self.background
        if isinstance(background, pd.DataFrame) and self.columns is not None:
            background = self.columns.encode(background, "background")
        elif len(self.text):
            raise ValueError("x has text columns, so background must be a DataFrame too.")
        background = as_cases(background, "background")
        if background.shape[1:] != shape:
            raise ValueError(f"background has cases of shape {background.shape[1:]}, x of {shape}.")
        return background

    def batch_size(self, values: int) -> int:
        """Rows a call, for cases of so many values. A network wants to fit the CPU's cache."""
        if self.module is None or self.like.device.type != "cpu":
            return int(np.clip(2**21 // values, 2, 2**15))
        if any(isinstance(m, nn.modules.conv._ConvNd | nn.RNNBase) for m in self.layers):
            return int(np.clip(2**17 // values, 256 if values <= 1024 else 2, 2**10))
        return int(np.clip(2**19 // values, 2, 2**12))

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Evaluation mode and no weight gradients, for as long as the block lasts."""
        modes = [layer.training for layer in self.layers]
        weights = [w for w in self.model.parameters() if w.requires_grad] if self.layers else []
        try:
            for layer in self.layers:
                layer.training = False
            for weight in weights:
                weight.requires_grad_(False)
            # cuDNN's recurrent layers have no backward pass in evaluation mode.
            recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.layers)
            with torch.no_grad(), full_precision(self.like.device, cudnn=not recurrent):
                yield
        finally:
            for layer, mode in zip(self.layers, modes, strict=True):
                layer.training = mode
            for weight in weights:
                weight.requires_grad_(True)

    def tensor(self, x: np.ndarray | Tensor) -> Tensor:
        """Cases in the type, and on the device, that the model computes in."""
        return torch.as_tensor(x) if self.module is None else torch.as_tensor(x).to(self.like)

    def _raw(self, x: Tensor) -> Tensor:
        if self.module is not None:
            try:
                out = self.function(x)
            except RuntimeError as error:
                if self.called:
                    raise
                shape = tuple(x.shape[1:])
                raise ValueError(f"The model fails on cases of shape {shape}: {error}") from error
            self.called = True
        elif self.columns is not None and not self.fitted_on_arrays:
            out = self.function(self.columns.decode(x.numpy()))
        else:
            out = self.function(x.numpy())
        out = getattr(out, "logits", out)
        if isinstance(out, tuple | dict):
            raise TypeError(f"The model returns a {type(out).__name__}; wrap it to return scores.")
        if not isinstance(out, Tensor):
            out = np.asarray(out)
            if out.dtype.kind != "f" and out.size == len(x):
                raise ValueError(
                    "The model returns labels; it must return class scores, as floats."
                )
            out = torch.from_numpy(out.astype(np.float64))
        if out.ndim > 2 or (out.ndim == 2 and len(out) != len(x)) or out.numel() % len(x):
            raise ValueError(
                f"For {len(x)} cases the model must return ({len(x)}, classes), "
                f"not {tuple(out.shape)}."
            )
        return out.reshape(len(x), -1)

    def _unlinked(self, x: Tensor) -> Tensor:
        """The model's output, or the logits behind a module's final link function."""
        if self.module is None or (self.returns and not self.link):
            out = self._raw(x)
            self.returns = self.returns or ("probability" if _probabilities(out) else "logit")
            return out
        with _LastLayer() as last:
            out = self._raw(x)
        logits = last.logits(out)
        if not self.returns:
            self.link = "" if logits is None else last.name
            # One output in [0, 1] proves nothing, if no step that could squash it came last.
            scripted = any(isinstance(layer, torch.jit.ScriptModule) for layer in self.layers)
            plain = out.shape[1] == 1 and last.name not in SQUASHES and not scripted
            is_logit = self.link or plain or not _probabilities(out)
            self.returns = "logit" if is_logit else "probability"
        if self.link == "softmax" and not _probabilities(out):
            raise ValueError("The model's final softmax does not run over the classes.")
        if self.link and logits is None:  # as in a model that splits large batches itself
            return LINKS[self.link](out)
        return out if logits is None else logits

    def scores(self, x: Tensor, output: str) -> Tensor:
        """(cases, classes), differentiable for a module. The model may overwrite `x`.

        Probabilities are float64. Where a model has only probabilities, a logit is the log-odds.
        """
        out = self._unlinked(x)
        if out.isnan().any() or out.isposinf().any():
            raise ValueError("The model returned NaN or infinity.")
        single = out.shape[1] == 1
        if self.returns == "logit":
            out = torch.cat([-out, out], 1) if single else out
            if output == "logit":
                return out
            independent = single or self.link == "sigmoid"
            return out.double().sigmoid() if independent else out.double().softmax(1)
        if not self.declared and not _probabilities(out):
            raise ValueError(
                "The model's outputs looked like probabilities, but not all are. Say which they "
                "are: pass xai.Classifier(model, returns='logit') or returns='probability'."
            )
        p = torch.cat([1 - out.double(), out.double()], 1) if single else out.double()
        return p if output == "probability" else torch.logit(p, eps=1e-15)

    def predict(self, cases: Tensor, output: str) -> np.ndarray:
        """`scores` of any number of cases, in batches."""
        with self.frozen():
            batches = cases.split(self.batch_size(cases[0].numel()))
            return (
                torch.cat([self.scores(b.clone(), output) for b in batches]).double().cpu().numpy()
            )

    def predict_proba(self, x: Any) -> np.ndarray:
        """Class probabilities, (cases, classes)."""
        return self.predict(self.tensor(self.accept(x)), "probability")


def _probabilities(out: Tensor) -> bool:
    inside = bool(((out >= -1e-6) & (out <= 1 + 1e-6)).all())
    return inside and (out.shape[1] == 1 or bool(((out.sum(1) - 1).abs() < 1e-3).all()))
