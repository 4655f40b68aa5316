"""q(y | t): a network that predicts a model's answer from t, a case with most units removed."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import cached
from xai_utils._support.devices import resolve_device
from xai_utils.games.game import Game
from xai_utils.games.removal import describe
from xai_utils.models.architectures import build
from xai_utils.models.optimise import descend, seeded
from xai_utils.models.training import is_aligned

STEPS, RATE = 2500, 1e-2


@dataclass(frozen=True, repr=False, eq=False)
class Approximator:
    """The network, with the way in which units were removed for it and what training it cost."""

    network: nn.Module
    units: np.ndarray
    baseline: str
    replacement: Any  # that baseline as one case, or "blur"
    rows: int  # of the model
    seconds: float = field(default=0.0, compare=False)

    def predict_proba(self, x: Any, masks: Any) -> np.ndarray:
        """(cases, classes) under masks, (cases, d); or the mean over masks, (draws, cases, d)."""
        game = Game(self.network, x, units=self.units, baseline=self.replacement)
        draws = np.asarray(masks, np.float32)
        if draws.ndim > 3 or draws.shape[-2:] != (len(game), game.d):
            raise ValueError(f"masks must have shape {(len(game), game.d)}, not {draws.shape}.")
        return masked_proba(game, draws.reshape(-1, len(game), game.d))


def masked_proba(game: Game, draws: np.ndarray) -> np.ndarray:
    """The probabilities of all classes, as their mean over masks, (draws, cases, d)."""
    total = np.zeros((len(game), game.classes))
    for some in np.array_split(np.arange(len(game)), math.ceil(len(game) / game.batch)):
        for masks in draws:
            total[some] += game.classifier.predict(game.inputs(some, masks[some]), "probability")
    return total / len(draws)


class Lesson:
    """Training cases, labelled by the model at one row each, that networks are taught from."""

    def __init__(self, model: Any, x: Any, units: Any, baseline: Any, device: Any) -> None:
        self.start, self.baseline = time.perf_counter(), describe(baseline)
        if self.baseline in ("donor", "marginal"):
            raise ValueError(f"A learned explainer needs a fixed baseline, not {baseline!r}.")
        background = x if self.baseline in ("mean", "median") else None
        self.game = game = Game(
            model, x, units=units, baseline=baseline, background=background, device=device
        )
        if len(game.classifier.text) or np.isnan(game.x).any():
            raise ValueError("A learned explainer needs numbers: x has text or missing values.")
        if len(np.unique(game.predicted)) < 2:
            raise ValueError("The model gives one class to all of x: there is nothing to learn.")
        self.device = resolve_device(device) or game.cases.device
        self.y = torch.as_tensor(game.predicted, device=self.device)
        self.sample = torch.as_tensor(game.x[:: 1 + len(game) // 5000], dtype=torch.float32)

    def network(self) -> nn.Module:
        """An untrained approximator."""
        architecture = "mlp" if self.sample.ndim == 2 else "cnn"
        aligned = is_aligned(self.game.x, self.game.predicted)
        return build(architecture, self.sample, self.game.classes, aligned).to(self.device)

    def loss(self, network: nn.Module, index: Tensor, masks: Tensor) -> Tensor:
        """−log q(y | t) for each of some cases."""
        t = self.game.inputs(index.numpy(), masks).to(self.device, torch.float32)
        return nn.functional.cross_entropy(network(t), self.y[index], reduction="none")

    def on_random_masks(self, steps: int, seed: int) -> nn.Module:
        """Each case keeps each unit with a chance of u², for uniform u: small masks are common."""

        def loss(index: Tensor, step: int) -> Tensor:
            draws = torch.rand(len(index), self.game.d + 1)
            return self.loss(q, index, draws[:, 1:] < draws[:, :1] ** 2).mean()

        with seeded(seed, self.device):
            q = self.network()
            descend(q.parameters(), loss, len(self.y), steps=steps, rate=RATE, label="evaluator")
        return q.eval().requires_grad_(False)

    def finished(self, network: nn.Module) -> Approximator:
        fixed = "blur" if self.baseline == "blur" else self.game.baseline[0, 0].cpu().numpy()
        seconds = time.perf_counter() - self.start
        return Approximator(
            network.cpu().eval(), self.game.units, self.baseline, fixed, len(self.game), seconds
        )


@cached
def fit_evaluator(
    model: Any,
    x: Any,
    *,
    units: Any = None,
    baseline: Any = "zero",
    steps: int = STEPS,
    seed: int = 0,
    device: Any = None,
) -> Approximator:
    """EVAL-X (Jethani et al., 2021): q trained on random masks, which can carry no message."""
    lesson = Lesson(model, x, units, baseline, device)
    return lesson.finished(lesson.on_random_masks(steps, seed))
