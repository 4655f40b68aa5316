"""Concept-based explanations under one name, and the patches that show what a concept means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .checks import whole
from .completeness import ConceptSHAP, completeness, concept_shap, scores, unit_vectors
from .discovery import discover, kmeans, pca, random_directions, strong_clusters
from .splitting import Split, split
from .tcav import ace, tcav

__all__ = [
    "ConceptSHAP", "Patch", "Split", "ace", "completeness", "concept_shap", "discover", "kmeans",
    "nearest_patches", "pca", "random_directions", "scores", "split", "strong_clusters", "tcav",
]  # fmt: skip


@dataclass(frozen=True, eq=False)
class Patch:
    case: int
    field: tuple[slice, ...]  # the receptive field, on each axis after the channels
    values: np.ndarray  # the case, cropped to it
    cosine: float


def nearest_patches(split: Split, vectors: Any, x: Any, count: int = 8) -> list[list[Patch]]:
    """For each concept, the patches of x with the largest dot product, at most one from a case."""
    x = split.classifier.accept(x)
    features, galleries = split.features(x), []
    for vector in unit_vectors(split, vectors).numpy():
        dot, gallery = features @ vector, []
        for case in np.argsort(-dot.max(1), kind="stable")[: whole("count", count)]:
            at = dot[case].argmax()
            field, length = split.fields[at], np.linalg.norm(features[case, at]) or 1
            gallery.append(Patch(int(case), field, x[case][..., *field], dot[case, at] / length))
        galleries.append(gallery)
    return galleries
