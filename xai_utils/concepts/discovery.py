"""Concepts that are trained to be complete: the topic model of Yeh et al. (2020)."""

import numpy as np
import torch
from torch import Tensor, nn

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice
from xai_utils.concepts.decoding import (
    BATCH,
    RATE,
    STEPS,
    THRESHOLD,
    Decoder,
    decoding_loss,
    normalised,
    shares_done,
)
from xai_utils.concepts.directions import random_directions, strong_clusters, unit
from xai_utils.concepts.layers import Split
from xai_utils.models.optimise import descend, seeded

# These were found by trial.
FIRST_SOFTNESS = 0.15  # of the threshold
LAST_SOFTNESS = 0.02
SMALLEST_COSINE = 0.05  # keeps a score positive where the soft threshold lets it through
CLUSTER_LENGTH = 3  # a longer vector turns less at each step


def regulariser(cosines: Tensor, vectors: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    """The concepts' mean cosine to their nearest patches, of (patches, m), and to each other."""
    m = len(vectors)
    near = cosines.T.topk(min(neighbours, len(cosines))).values.mean()
    between_different = (vectors @ vectors.T).sum() - m
    return near, between_different / max(1, m * (m - 1))


def _soft_scores(cosines: Tensor, threshold: float, done: float) -> Tensor:
    """The threshold has no gradient, so here it is a sigmoid that sharpens as the fit goes on."""
    softness = FIRST_SOFTNESS ** (1 - done) * LAST_SOFTNESS**done
    gate = ((cosines - threshold) / softness).sigmoid()
    shares = normalised(gate * cosines.clamp(min=SMALLEST_COSINE))
    return shares * gate.amax(2, keepdim=True)  # a patch with no active concept scores nothing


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
    """Unit vectors that maximise log P(y | h(g(v(x)))) + λ₁ · coherence − λ₂ · overlap.

    Args:
        split: From `split`.
        m: How many concepts.
        coherence: λ₁, the reward for lying near patches.
        separation: λ₂, the penalty for lying near other concepts.
        neighbours: K, how many of a batch's patches count as near.
        start: "clusters" for `strong_clusters`, which the vectors then leave at a slower pace, or
            "random", as in the paper.
        threshold: The cosine above which a concept is active in a patch.
        steps: Of training.
        seed: Of the start, the decoder and the batches.

    Example:
        >>> from torch import nn
        >>> from xai_utils import concepts
        >>> cases = [[3.0, -1.0], [-1.0, 3.0]] * 10, [0, 1] * 10
        >>> split = concepts.split(nn.Sequential(nn.Identity()), "0", cases, cases)
        >>> sorted(concepts.discover(split, 2, steps=10).argmax(1).tolist())
        [0, 1]
    """
    if check_choice("start", start, ("clusters", "random")) == "clusters":
        first = CLUSTER_LENGTH * strong_clusters(split, m, seed)
    else:
        first = random_directions(split, m, seed)
    done = shares_done(steps)
    with seeded(seed, split.device):
        raw = nn.Parameter(torch.tensor(first, dtype=torch.float32, device=split.device))
        g = Decoder(split, m).to(split.device)
        features, _ = split.tensors

        def loss(index: Tensor, step: int) -> Tensor:
            vectors = nn.functional.normalize(raw)
            cosines = nn.functional.normalize(features[index], dim=2) @ vectors.T
            scores = _soft_scores(cosines, threshold, done[step])
            near, overlap = regulariser(cosines.flatten(0, 1), vectors, neighbours)
            miss = decoding_loss(split, g(scores), index, done[step])
            return miss - coherence * near + separation * overlap

        descend(
            [raw, *g.parameters()],
            loss,
            len(features),
            steps=steps,
            rate=RATE,
            batch=BATCH,
            decay=0,
            label="concepts",
        )
    return unit(raw.detach().cpu().numpy())
