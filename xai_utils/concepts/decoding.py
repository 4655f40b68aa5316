"""Concept scores, their completeness, and ConceptSHAP (Yeh et al., 2020)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils import shapley
from xai_utils._support.cache import cached
from xai_utils._support.checks import check_integer
from xai_utils._support.progress import progress
from xai_utils.concepts.layers import Split
from xai_utils.models.optimise import descend, label_loss, seeded

THRESHOLD = 0.2
WARM_UP = 0.3
EXACT = 12  # concepts, up to which ConceptSHAP plays every subset
STEPS, RATE, BATCH, WIDTH = 300, 3e-2, 128, 64  # of a decoder


def active(features: Tensor, vectors: Tensor, threshold: float) -> Tensor:
    """Dot products with unit vectors, (…, m), set to zero where the cosine is not above β."""
    dot = features @ vectors.T
    return dot * (dot > threshold * features.norm(dim=-1, keepdim=True))


def normalised(dot: Tensor) -> Tensor:
    return dot / (dot.sum(-1, keepdim=True) + 1e-3)


def unit_vectors(split: Split, vectors: Any) -> Tensor:
    v, channels = torch.tensor(np.asarray(vectors), dtype=torch.float32), split.train.shape[2]
    if v.ndim != 2 or v.shape[1] != channels or not len(v):
        raise ValueError(f"vectors must have shape (concepts, {channels}), not {tuple(v.shape)}.")
    if not (v.isfinite().all() and v.norm(dim=1).all()):
        raise ValueError("A concept is a direction: its vector must be finite, and not zero.")
    return v / v.norm(dim=1, keepdim=True)


def scores(split: Split, vectors: Any, x: Any, threshold: float = THRESHOLD) -> np.ndarray:
    """v(x), (cases, patches, m): the `active` dot products, as shares of each patch's sum."""
    features = torch.tensor(split.features(x))
    return normalised(active(features, unit_vectors(split, vectors), threshold)).numpy()


class Decoder(nn.Module):
    """g: two layers from a patch's concept scores back to its features.

    The mask of the concepts in play scales and shifts the hidden layer, so one g serves any subset.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, split: Split, m: int) -> None:
        super().__init__()
        sample = torch.tensor(split.train[:1000]).flatten(0, 1)
        self.register_buffer("centre", sample.mean(0))
        self.register_buffer("spread", sample.std(0))
        self.first, self.second = nn.Linear(m, WIDTH), nn.Linear(WIDTH, sample.shape[1])
        self.subset = nn.Sequential(nn.Linear(m, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2 * WIDTH))

    def forward(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        hidden = self.first(scores)
        if mask is not None:
            scale, shift = self.subset(mask)[:, None].chunk(2, -1)
            hidden = torch.addcmul(shift, hidden, 1 + scale)
        weight = self.second.weight * self.spread[:, None]
        bias = torch.addcmul(self.centre, self.second.bias, self.spread)
        return nn.functional.linear(hidden.relu_(), weight, bias)


def decoding_loss(split: Split, decoded: Tensor, index: Tensor, done: float) -> Tensor:
    """−log P(y | h(decoded)) on some training cases, when the share `done` of a fit is over.

    At first g must return the true features. Without that start, a head that takes a maximum
    passes no gradient to some concepts, and the fit stays far below the best decoder.
    """
    features, y = split.tensors
    loss = label_loss(split.head(decoded), y[index])
    if (share := done / WARM_UP) < 1:
        true = features[index]
        loss = share**2 * loss + 3 * (1 - share) * (decoded - true).square().mean() / true.var()
    return loss


def _fitted(
    split: Split, vectors: Any, threshold: float, steps: int, seed: int, subsets: bool
) -> Callable[..., np.ndarray]:
    """Fit g. Returns the function from a mask to η's share in each held-out case and class."""
    v, done = unit_vectors(split, vectors).to(split.device), iter(np.linspace(0, 1, steps))
    train = active(split.tensors[0], v, threshold)
    held_out = active(torch.tensor(split.held_out).to(v), v, threshold)
    with seeded(seed, split.device):
        g = Decoder(split, len(v)).to(split.device)

        def decode(dot: Tensor, mask: Tensor | None) -> Tensor:
            return g(normalised(dot if mask is None else dot * mask[:, None]), mask)

        def loss(index: Tensor, step: int) -> Tensor:
            dot, mask = train[index], None
            if subsets:  # every size is as likely as another, as in the Shapley value
                draws = torch.rand(len(index), len(v) + 1)
                mask = (draws[:, 1:] < draws[:, :1]).to(dot)
            return decoding_loss(split, decode(dot, mask), index, next(done))

        settings: Any = {"rate": RATE, "batch": BATCH, "decay": 0, "label": "decoder"}
        descend(g.parameters(), loss, len(train), steps=steps, **settings)

    def gains(mask: np.ndarray | None = None) -> np.ndarray:
        kept = None if mask is None else torch.tensor(mask[None]).to(train)
        with split.classifier.frozen():
            logits = torch.cat([split.head(decode(dot, kept)) for dot in held_out.split(256)])
        return (split.correct(logits) - split.guessed) / (split.accuracy - split.guessed.sum())

    return gains


@cached
def _gains(split: Split, vectors: Any, threshold: float, steps: int, seed: int) -> np.ndarray:
    return _fitted(split, vectors, threshold, steps, seed, subsets=False)()


def completeness(
    split: Split,
    vectors: Any,
    *,
    threshold: float = THRESHOLD,
    steps: int = STEPS,
    seed: int = 0,
    by_case: bool = False,
) -> Any:
    """η = (accuracy of h(g(v(x))) − a_r) / (the model's accuracy − a_r), on held-out cases.

    With `by_case`, one number a case, whose mean is η.
    """
    gains = _gains(split, vectors, threshold, steps, seed).sum(1)
    return gains * len(gains) if by_case else float(gains.sum())


@dataclass(frozen=True, eq=False)
class ConceptSHAP:
    values: np.ndarray  # (m,), summing to the completeness
    by_class: np.ndarray  # (classes, m), summing to the values
    standard_error: np.ndarray  # (m,), from sampling subsets: zero if all were played
    completeness: float
    subsets: np.ndarray  # (played, m) of bool
    eta: np.ndarray  # (played,), the completeness of each


@cached
def concept_shap(
    split: Split,
    vectors: Any,
    *,
    budget: int | None = None,
    refit: bool = False,
    threshold: float = THRESHOLD,
    steps: int = STEPS,
    seed: int = 0,
) -> ConceptSHAP:
    """The Shapley values of completeness. With no concept one can only guess, so η(∅) = 0.

    Up to EXACT concepts every subset is played, and beyond that `budget` of them (40 a concept).
    One decoder, trained under random masks, serves them all; `refit` fits one to each instead.
    """
    vectors = np.asarray(vectors)
    m = len(unit_vectors(split, vectors))
    default = 2**m if m <= EXACT else 40 * m
    subsets = shapley.masks(
        m, default if budget is None else check_integer("budget", budget, 2 * m)
    )
    shared = None if refit else _fitted(split, vectors, threshold, m * steps, seed, subsets=True)
    eta = np.zeros((len(subsets), split.classes))
    for row, kept in enumerate(progress(subsets, "ConceptSHAP")):
        if kept.all() or (kept.any() and shared is None):
            eta[row] = _gains(split, vectors[kept], threshold, steps, seed).sum(0)
        elif shared is not None and kept.any():
            eta[row] = shared(kept).sum(0)
    phi, error = shapley.solve(m, np.vstack([eta.sum(1), eta.T]))
    # Sampled, the estimator is not linear in the game: share out what the classes then lack.
    by_class = phi[1:] + (phi[0] - phi[1:].sum(0)) / split.classes
    return ConceptSHAP(phi[0], by_class, error[0], float(eta[0].sum()), subsets, eta.sum(1))
