"""Concept vectors from a split network: the topic model of Yeh et al. (2020), and its rivals."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice, check_integer
from xai_utils.concepts.decoding import (
    BATCH,
    RATE,
    STEPS,
    THRESHOLD,
    Decoder,
    decoding_loss,
    normalised,
)
from xai_utils.concepts.layers import Split
from xai_utils.models.optimise import descend, seeded

PATCHES = 20_000  # the most that are clustered
SOFTNESS = 0.15, 0.02  # of the threshold, at the first and the last step


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _patches(split: Split, m: int, seed: int) -> np.ndarray:
    patches = split.train.reshape(-1, split.train.shape[2])
    if check_integer("m", m) > len(patches):
        raise ValueError(f"{len(patches)} patches are too few for {m} concepts.")
    return patches[np.random.default_rng(seed).permutation(len(patches))[:PATCHES]]


def random_directions(split: Split, m: int, seed: int = 0) -> np.ndarray:
    """The control. Like each function here, it returns unit vectors, (m, channels)."""
    return unit(
        np.random.default_rng(seed).normal(size=(check_integer("m", m), split.train.shape[2]))
    )


def pca(split: Split, m: int, seed: int = 0) -> np.ndarray:
    """The patches' principal axes, each pointing to the side with the longer tail."""
    patches = _patches(split, m, seed)
    if m > patches.shape[1]:
        raise ValueError(f"{patches.shape[1]} channels have no {m} principal axes.")
    centred = patches - patches.mean(0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :m].T
    return axes * np.where(((centred @ axes.T) ** 3).sum(0) < 0, -1, 1)[:, None]


@cached
def kmeans(split: Split, m: int, seed: int = 0) -> np.ndarray:
    """The centres of the patches' clusters."""
    return unit(
        KMeans(m, n_init=3, random_state=seed).fit(_patches(split, m, seed)).cluster_centers_
    )


@cached
def strong_clusters(split: Split, m: int, seed: int = 0) -> np.ndarray:
    """Clusters of the patches' directions, weighted by length⁴, less the mean direction.

    A trained layer answers loudest to what the task needs, so these lie near single concepts.
    """
    patches = _patches(split, m, seed).astype(float)
    directions, weights = unit(patches), np.linalg.norm(patches, axis=1) ** 4
    found = KMeans(m, n_init=5, random_state=seed).fit(directions, sample_weight=weights)
    return unit(found.cluster_centers_ - directions.mean(0))


def regulariser(cosines: Tensor, vectors: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    """The concepts' mean cosine to their nearest patches, of (patches, m), and to each other."""
    m = len(vectors)
    near = cosines.T.topk(min(neighbours, len(cosines))).values.mean()
    return near, ((vectors @ vectors.T).sum() - m) / max(1, m * (m - 1))


@cached
def discover(
    split: Split,
    m: int,
    *,
    coherence: float = 0.1,
    separation: float = 0.1,
    neighbours: int = 32,
    start: str = "clusters",
    threshold: float = THRESHOLD,
    steps: int = STEPS,
    seed: int = 0,
) -> np.ndarray:
    """Maximise log P(y | h(g(v(x)))) + λ₁ · coherence − λ₂ · overlap, over the vectors and g.

    `coherence` is λ₁, `separation` λ₂ and `neighbours` K, within a batch. The paper's `start` is
    "random"; "clusters" is `strong_clusters`, which the vectors then leave at a slower pace. The
    threshold has no gradient, so here it is a sigmoid that sharpens.
    """
    clusters = check_choice("start", start, ("clusters", "random")) == "clusters"
    first = strong_clusters(split, m, seed) * 3 if clusters else random_directions(split, m, seed)
    done = iter(np.linspace(0, 1, check_integer("steps", steps)))
    with seeded(seed, split.device):
        raw = nn.Parameter(torch.tensor(first, dtype=torch.float32, device=split.device))
        g = Decoder(split, m).to(split.device)

        def loss(index: Tensor, step: int) -> Tensor:
            vectors, share = nn.functional.normalize(raw), next(done)
            cosines = nn.functional.normalize(split.tensors[0][index], dim=2) @ vectors.T
            softness = SOFTNESS[0] ** (1 - share) * SOFTNESS[1] ** share
            gate = ((cosines - threshold) / softness).sigmoid()
            scores = normalised(gate * cosines.clamp(min=0.05)) * gate.amax(2, keepdim=True)
            near, overlap = regulariser(cosines.flatten(0, 1), vectors, neighbours)
            miss = decoding_loss(split, g(scores), index, share)
            return miss - coherence * near + separation * overlap

        weights, cases = [raw, *g.parameters()], len(split.train)
        descend(
            weights, loss, cases, steps=steps, rate=RATE, label="concepts", batch=BATCH, decay=0
        )
    return unit(raw.detach().cpu().numpy())
