"""Explainers that are trained once and then answer in one pass: VIBI, L2X and REAL-X."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .approximator import RATE, STEPS, Approximator, Lesson
from .architectures import assemble, selector
from .bottleneck import gumbel, kl_to_uniform, relaxed_mask, straight_through
from .cache import cached
from .checks import choice, whole
from .classifier import Classifier
from .descent import descend, seeded
from .game import Game

BETAS = {"vibi": 0.1, "l2x": 0.0, "real_x": 0.0}
MASKS = ("mixed", "relaxed", "detached", "top_k")
WIDTH, EVERY = 16, 8


class Selector(nn.Module):
    """Cases to log p, (cases, d): a softmax over the mean output within each unit."""

    units: Tensor
    sizes: Tensor

    def __init__(self, x: Tensor, units: np.ndarray) -> None:
        super().__init__()
        self.network = assemble(selector(units.shape, WIDTH), x)
        self.register_buffer("units", torch.tensor(units))
        self.register_buffer("sizes", self.units.flatten().bincount())

    def forward(self, x: Tensor) -> Tensor:
        values = self.network(x)[(..., *map(slice, self.units.shape))].flatten(1)
        units = self.units.flatten().expand_as(values)
        sums = values.new_zeros(len(x), len(self.sizes)).scatter_add(1, units, values)
        return (sums / self.sizes).log_softmax(1)


@dataclass(frozen=True, repr=False, eq=False)
class Explainer:
    """A distribution p over the units of any case. Pass it to `explain` as the method."""

    method: str
    selector: nn.Module
    approximator: Approximator  # which also records the units, baseline and cost
    settings: dict[str, Any]
    snapshots: tuple["Explainer", ...] = ()  # of training; each has its own settings["steps"]

    @property
    def units(self) -> np.ndarray:
        return self.approximator.units

    def probabilities(self, game: Game) -> np.ndarray:
        if not np.array_equal(game.units, self.units):
            raise ValueError(f"This {self.method} explainer was trained on other cases or units.")
        if (game.target != game.predicted).any():
            raise ValueError(f"{self.method} explains the predicted class, and no other target.")
        selector = Classifier(self.selector, device=game.cases.device)
        return selector.predict(selector.tensor(game.cases), "probability")

    def __repr__(self) -> str:
        q = self.approximator
        return (
            f"Explainer({self.method}: {self.settings['k']} of {q.units.max() + 1} units, "
            f"baseline {q.baseline}, trained on {q.rows} model rows)"
        )


def draw(log_p: Tensor, k: int, tau: float, masks: str) -> Tensor:
    """The masks of one training step: see `fit_explainer`."""
    if masks == "top_k":
        return straight_through(log_p, k)
    soft = log_p[: math.ceil(len(log_p) / EVERY)] if masks == "mixed" else log_p
    hard = log_p[len(soft) :]
    relaxed = relaxed_mask(soft, gumbel(len(soft), k, log_p.shape[1]).to(log_p), tau)
    z = torch.cat([relaxed, straight_through(hard + gumbel(*hard.shape).to(log_p), k)])
    return z.detach() if masks == "detached" else z


@cached
def fit_explainer(
    model: Any,
    x: Any,
    method: str = "vibi",
    *,
    k: int,
    units: Any = None,
    baseline: Any = "zero",
    beta: float | None = None,
    tau: float = 0.5,
    masks: str = "mixed",
    steps: int = STEPS,
    snapshots: int = 0,
    seed: int = 0,
    device: Any = None,
) -> Explainer:
    """Learn to pick the k units from which q can predict the model's class (Bang et al., 2021).

    It lowers −E log q(y | t) + β · KL(p ‖ uniform) over the training cases x. "vibi" has β = 0.1
    and "l2x" β = 0. "real_x" has β = 0, and for q a frozen `fit_evaluator`.

    `masks` is "relaxed" for the papers' sampler, "detached" for the same without its gradient, and
    "top_k" for no sampling. "mixed" gives most cases a hard sample, so that q meets true holes.
    """
    choice("learned method", method, BETAS)
    choice("kind of masks", masks, MASKS)
    beta = BETAS[method] if beta is None else beta
    if not (0 <= beta < math.inf and 0 < tau < math.inf):
        raise ValueError(f"beta must be at least 0 and tau above 0, not {beta!r} and {tau!r}.")
    lesson = Lesson(model, x, units, baseline, device)
    game, settings = lesson.game, {"k": k, "beta": beta, "tau": tau, "masks": masks}
    if whole("k", k) >= game.d:
        raise ValueError(f"k must leave some of the {game.d} units out, and {k} does not.")
    when = np.linspace(0, steps, whole("snapshots", snapshots, 0) + 1).round()[:-1]
    counter, history = iter(range(whole("steps", steps))), []

    def explainer(step: int) -> Explainer:
        networks = copy.deepcopy([p, q])
        approximator = lesson.finished(networks[1])
        return Explainer(method, networks[0].cpu().eval(), approximator, settings | {"steps": step})

    def loss(index: Tensor) -> Tensor:
        if (step := next(counter)) in when:
            history.append(explainer(step))
        log_p = p(game.cases[index].to(lesson.device, torch.float32))
        miss = lesson.loss(q, index, draw(log_p, k, tau, masks))
        return miss + beta * kl_to_uniform(log_p).mean()

    with seeded(seed, lesson.device):
        p, q = Selector(lesson.sample, game.units).to(lesson.device), lesson.network()
        if method == "real_x":  # from a seed of its own: no judge should share its weights
            q = lesson.on_random_masks(steps, seed + 2**31)
        weights = [w for w in (*p.parameters(), *q.parameters()) if w.requires_grad]
        descend(weights, loss, len(game), steps=steps, rate=RATE, label=method)
    return replace(explainer(steps), snapshots=tuple(history))
