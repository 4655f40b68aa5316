"""The patches that show what a concept means."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from xai_utils._support.checks import check_integer
from xai_utils._support.types import Cases
from xai_utils.concepts.decoding import unit_vectors
from xai_utils.concepts.features import checked_cases
from xai_utils.concepts.layers import Split


@dataclass(frozen=True, eq=False)
class Patch:
    """One place in one case, and its cosine to a concept."""

    case: int
    field: tuple[slice, ...]  # the receptive field, on each axis after the channels
    values: np.ndarray  # the case, cropped to it
    cosine: float


def nearest_patches(
    split: Split, vectors: ArrayLike, x: Cases, count: int = 8
) -> list[list[Patch]]:
    """For each concept, the patches of x with the largest dot product, at most one from a case.

    Args:
        split: From `split`.
        vectors: The concepts, (m, channels).
        x: The cases to search.
        count: How many patches a concept.

    Example:
        >>> from torch import nn
        >>> from xai_utils import concepts
        >>> cases = [[3.0, -1.0], [-1.0, 3.0]] * 10, [0, 1] * 10
        >>> split = concepts.split(nn.Sequential(nn.Identity()), "0", cases, cases)
        >>> (gallery,) = concepts.nearest_patches(split, [[0, 1]], cases[0], count=2)
        >>> [patch.case for patch in gallery]
        [1, 3]
    """
    count = check_integer("count", count)
    cases = checked_cases(x)
    features = split.features(cases)
    galleries = []
    for vector in unit_vectors(split, vectors).numpy():
        dot = features @ vector
        gallery = []
        for case in np.argsort(-dot.max(1), kind="stable")[:count]:
            patch = dot[case].argmax()
            field = split.fields[patch]
            length = np.linalg.norm(features[case, patch]) or 1
            cosine = float(dot[case, patch] / length)
            gallery.append(Patch(int(case), field, cases[case][..., *field], cosine))
        galleries.append(gallery)
    return galleries
