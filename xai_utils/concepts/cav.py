"""TCAV (Kim et al., 2018), and ACE (Ghorbani et al., 2019), which finds concepts for it."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.stats import ttest_ind_from_stats
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_integer
from xai_utils.concepts.discovery import unit
from xai_utils.concepts.layers import Split

CASES = 300  # of each class, whose gradients are taken


def _slopes(split: Split) -> list[np.ndarray]:
    """For each class, its logit's gradient on its held-out cases, summed over the patches."""
    y, slopes = split.y_held_out, []
    for k in range(split.classes):
        members = split.held_out[y[:, k] == 1 if y.ndim == 2 else y == k][:CASES]
        features = torch.tensor(members, requires_grad=True)
        if len(members):
            with split.classifier.frozen(), torch.enable_grad():
                split.head(features)[:, k].sum().backward()
        slopes.append(members.sum(1) if features.grad is None else features.grad.sum(1).numpy())
    return slopes


def _tcav_scores(slopes: list[np.ndarray], vectors: np.ndarray) -> np.ndarray:
    """(classes, vectors): the share of a class's cases whose logit rises along each vector."""
    return np.array([pd.DataFrame(slope @ vectors.T > 0).mean() for slope in slopes], float)


def tcav(split: Split, examples: Any, others: Any, sets: int = 10, seed: int = 0) -> pd.DataFrame:
    """One row a class: the TCAV `score` of a concept, that of `random` concepts, and Welch's `p`.

    `others` are dealt into `sets` random sets. A concept vector is the normal of a linear
    classifier between the `examples` and one set; a random one, between two sets. A case is
    described by each channel's largest value over the patches.
    """
    concept, rest = split.features(examples).max(1), split.features(others).max(1)
    if len(rest) < 2 * check_integer("sets", sets, least=3):
        raise ValueError(f"{sets} random sets need at least {2 * sets} other cases.")
    groups = np.array_split(np.random.default_rng(seed).permutation(rest), sets)

    def normal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        both = np.vstack([a, b], dtype=float)
        # A penalty as large as the data's spread, or the normal follows channels that hardly vary.
        line = RidgeClassifier(len(both) * both.var(0).sum() + 1e-12, class_weight="balanced")
        return line.fit(both, np.arange(len(both)) < len(a)).coef_.ravel()

    slopes = _slopes(split)
    real = _tcav_scores(slopes, np.stack([normal(concept, group) for group in groups]))
    chance = _tcav_scores(slopes, np.stack([normal(groups[i - 1], groups[i]) for i in range(sets)]))
    # The spread is kept above zero, since the scores of all sets may be alike.
    a, b = ((scores.mean(1), scores.std(1, ddof=1) + 1e-12, sets) for scores in (real, chance))
    test = ttest_ind_from_stats(*a, *b, equal_var=False)
    columns = {"score": real.mean(1), "random": chance.mean(1), "p": test.pvalue}
    return pd.DataFrame(columns).rename_axis("class")


def _segments(case: np.ndarray) -> list[np.ndarray]:
    """Masks at three scales: SLIC's superpixels of an image, or windows of a series."""
    from skimage.segmentation import slic

    masks = []
    for count in (4, 9, 25):
        if case.ndim == 2:
            labels = np.arange(case.shape[1]) * count // case.shape[1]
        else:
            labels = slic(case, count, compactness=0.5, channel_axis=0, convert2lab=False)
        masks += [labels == label for label in np.unique(labels)]
    return masks


@cached
def _ace_ranking(split: Split, x: np.ndarray, clusters: int, seed: int) -> np.ndarray:
    blank = np.broadcast_to(np.median(x, [0, *range(2, x.ndim)], keepdims=True)[0], x.shape[1:])
    background, embedded = split.features(blank[None]), []
    for case in x:
        features = split.features(np.stack([np.where(m, case, blank) for m in _segments(case)]))
        change = np.linalg.norm(features - background, axis=2)
        embedded.append(features[np.arange(len(change)), change.argmax(1)][change.any(1)])
    segments = np.concatenate(embedded)
    centres = KMeans(clusters, n_init=3, random_state=seed).fit(segments).cluster_centers_
    vectors = unit(centres - segments.mean(0))
    importance = np.nanmax(_tcav_scores(_slopes(split), vectors), 0)
    return vectors[np.argsort(-importance, kind="stable")]


def ace(split: Split, m: int, x: Any, clusters: int = 25, seed: int = 0) -> np.ndarray:
    """Segment some cases, cluster the segments, and keep the m clusters with the top TCAV score.

    A segment stays in place on a blank case, and is described by the patch that it changes most.
    A cluster's vector points from the mean segment to its centre.
    """
    x = split.classifier.accept(x)
    if x.ndim == 2:
        raise ValueError("ACE cuts series or images into segments; a table has none.")
    return _ace_ranking(split, x, max(clusters, check_integer("m", m)), seed)[:m]
