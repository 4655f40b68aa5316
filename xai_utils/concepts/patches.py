"""The patches that show what a concept means."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xai_utils._support.checks import check_integer
from xai_utils.concepts.decoding import unit_vectors
from xai_utils.concepts.layers import Split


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
        for case in np.argsort(-dot.max(1), kind="stable")[: check_integer("count", count)]:
            at = dot[case].argmax()
            field, length = split.fields[at], np.linalg.norm(features[case, at]) or 1
            gallery.append(Patch(int(case), field, x[case][..., *field], dot[case, at] / length))
        galleries.append(gallery)
    return galleries
