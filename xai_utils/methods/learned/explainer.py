"""Explainers that are trained once and then answer in one pass: VIBI, L2X and REAL-X."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.devices import full_precision, on_device
from xai_utils.games.game import Game
from xai_utils.methods.learned.approximator import RATE, STEPS, Approximator, Lesson
from xai_utils.methods.learned.masks import (
    gumbel,
    kl_to_uniform,
    log_likelihood,
    relaxed_mask,
    straight_through,
)
from xai_utils.models.architectures import assemble, head, selector
from xai_utils.models.optimise import descend, seeded

DEFAULTS = {"vibi": (0.1, "mixed"), "l2x": (0.0, "mixed"), "real_x": (0.15, "reinforce")}
MASKS = ("mixed", "relaxed", "detached", "top_k", "reinforce")
RELAXED_SHARE = 1 / 8  # of a batch, under "mixed"
CONTEXT = 128  # features
RIVALS = 4  # masks a case, under "reinforce"


class Context(nn.Module):
    """What the whole case and its class add: a scale for each feature, a favour for each unit."""

    def __init__(self, features: Tensor, d: int, classes: int) -> None:
        super().__init__()
        _, width, *size = features.shape
        summary = head(width, tuple(size), CONTEXT, aligned=True).values()
        self.case = nn.Sequential(*summary, nn.BatchNorm1d(CONTEXT))
        self.label = nn.Parameter(torch.randn(classes, CONTEXT) / 2)
        self.scale, self.favour = nn.Linear(CONTEXT, width), nn.Linear(CONTEXT, d)

    def forward(self, features: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        hidden = (self.case(features) + self.label[y]).relu()
        scale = self.scale(hidden).view(len(y), -1, *[1] * (features.ndim - 2))
        return features * (1 + scale), self.favour(hidden)


class Selector(nn.Module):
    """Cases to log p, (cases, d): a softmax over the mean output within each unit.

    Given `classes`, it has a Context. Otherwise it does not read the model's class y.
    """

    units: Tensor
    sizes: Tensor

    def __init__(self, x: Tensor, units: np.ndarray, classes: int = 0) -> None:
        super().__init__()
        *trunk, self.last = assemble(selector(units.shape), x)
        self.trunk = nn.Sequential(*trunk).eval()
        self.register_buffer("units", torch.tensor(units))
        self.register_buffer("sizes", self.units.flatten().bincount())
        self.context = Context(self.trunk(x[:1]), len(self.sizes), classes) if classes else None
        self.train()

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        features = self.trunk(x)
        features, favour = self.context(features, y) if self.context else (features, 0)
        values = self.last(features)[(..., *map(slice, self.units.shape))].flatten(1)
        units = self.units.flatten().expand_as(values)
        sums = values.new_zeros(len(x), len(self.sizes)).scatter_add(1, units, values)
        return (sums / self.sizes + favour).log_softmax(1)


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
        device = game.cases.device
        p, y = on_device(self.selector, device), torch.as_tensor(game.predicted, device=device)
        batches = zip(game.cases.split(game.batch), y.split(game.batch), strict=True)
        with torch.no_grad(), full_precision(device):
            log_p = torch.cat([p(x.float(), y) for x, y in batches])
        return log_p.double().softmax(1).cpu().numpy()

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
    soft = log_p[: math.ceil(len(log_p) * RELAXED_SHARE)] if masks == "mixed" else log_p
    hard = log_p[len(soft) :]
    relaxed = relaxed_mask(soft, gumbel(len(soft), k, log_p.shape[1]).to(log_p), tau)
    z = torch.cat([relaxed, straight_through(hard + gumbel(*hard.shape).to(log_p), k)])
    return z.detach() if masks == "detached" else z


def _reinforced(lesson: Lesson, q: nn.Module, index: Tensor, log_p: Tensor, k: int) -> Tensor:
    """The loss under hard samples, with the gradient that makes a case's better ones likelier."""
    log_p = log_p.repeat(RIVALS, 1)
    drawn = (log_p + gumbel(*log_p.shape).to(log_p)).topk(k).indices
    masks = torch.zeros_like(log_p).scatter(1, drawn, 1)
    miss = lesson.loss(q, index.repeat(RIVALS), masks).view(RIVALS, -1)
    regret = (miss - miss.mean(0)).detach().flatten()
    return miss.mean() + (regret * log_likelihood(log_p, drawn)).mean()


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
    masks: str | None = None,
    steps: int = STEPS,
    snapshots: int = 0,
    seed: int = 0,
    device: Any = None,
) -> Explainer:
    """Learn to pick the k units from which q can predict the model's class (Bang et al., 2021).

    It lowers −E log q(y | t) + β · KL(p ‖ uniform) over the training cases x. "vibi" has β = 0.1
    and "l2x" β = 0. "real_x" has β = 0.15 and for q a frozen `fit_evaluator`; since that q can
    be taught no code, its explainer may be told the model's class.

    `masks` is "relaxed" for the papers' sampler, "detached" for the same without its gradient, and
    "top_k" for no sampling. "mixed", the default, gives most cases a hard sample, so that q meets
    true holes. "reinforce", the default of "real_x", needs no gradient through q.
    """
    usual_beta, usual_masks = DEFAULTS[check_choice("learned method", method, DEFAULTS)]
    beta = usual_beta if beta is None else beta
    masks = check_choice("kind of masks", masks or usual_masks, MASKS)
    if not (0 <= beta < math.inf and 0 < tau < math.inf):
        raise ValueError(f"beta must be at least 0 and tau above 0, not {beta!r} and {tau!r}.")
    lesson = Lesson(model, x, units, baseline, device)
    game, settings = lesson.game, {"k": k, "beta": beta, "tau": tau, "masks": masks}
    if check_integer("k", k) >= game.d:
        raise ValueError(f"k must leave some of the {game.d} units out, and {k} does not.")
    steps = check_integer("steps", steps)
    when = np.linspace(0, steps, check_integer("snapshots", snapshots, 0) + 1).round()[:-1]
    history = []

    def explainer(step: int) -> Explainer:
        networks = copy.deepcopy([p, q])
        approximator = lesson.finished(networks[1])
        return Explainer(method, networks[0].cpu().eval(), approximator, settings | {"steps": step})

    def loss(index: Tensor, step: int) -> Tensor:
        if step in when:
            history.append(explainer(step))
        log_p = p(game.cases[index].to(lesson.device, torch.float32), lesson.y[index])
        if masks == "reinforce":
            miss = _reinforced(lesson, q, index, log_p, k)
        else:
            miss = lesson.loss(q, index, draw(log_p, k, tau, masks)).mean()
        return miss + beta * kl_to_uniform(log_p).mean()

    with seeded(seed, lesson.device):
        frozen = method == "real_x"
        p = Selector(lesson.sample, game.units, game.classes * frozen).to(lesson.device)
        q = lesson.network()
        if frozen:  # from a seed of its own: no judge should share its weights
            q = lesson.on_random_masks(steps, seed + 2**31)
        weights = [w for w in (*p.parameters(), *q.parameters()) if w.requires_grad]
        descend(weights, loss, len(game), steps=steps, rate=RATE, label=method)
    return replace(explainer(steps), snapshots=tuple(history))
