"""Perturbing series where an explanation points (Schlegel et al., 2019), with controls."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice, check_integer
from xai_utils.evaluation.faithfulness import as_explanation, ranks, top_count
from xai_utils.games.removal import case_rng
from xai_utils.models.classifier import Classifier

PERTURBATIONS = ("zero", "inverse", "swap", "mean")
WINDOWED = ("swap", "mean")


def relevant(relevance: np.ndarray, share: float) -> np.ndarray:
    """The top share of each row of (cases, time), as a mask. A flat row has no such points."""
    top = ranks(relevance) < top_count(share, relevance.shape[1])
    return top & (np.ptp(relevance, axis=1, keepdims=True) > 0)


def widen(points: np.ndarray, window: int, centred: bool = True) -> np.ndarray:
    """Spread each value over a window that surrounds its point, or starts there."""
    origin = 0 if centred else (window - 1) // 2
    return maximum_filter1d(points, window, mode="nearest", origin=origin)


def perturb(x: np.ndarray, mask: np.ndarray, kind: str) -> np.ndarray:
    """Change series (cases, channels, time) where the mask (cases, time) is set.

    "zero" and "inverse" (max − value) act on points. "swap" reverses each unbroken run of the
    mask and "mean" flattens it, so windows that overlap act as one.
    """
    check_choice("perturbation", kind, PERTURBATIONS)
    mask, t = mask[:, None], np.arange(x.shape[-1])
    if kind not in WINDOWED:
        return np.where(mask, 0 if kind == "zero" else x.max(-1, keepdims=True) - x, x)
    first = np.where(mask, np.maximum.accumulate(np.where(mask, 0, t + 1), -1), t)
    ends = np.minimum.accumulate(np.where(mask, t[-1], t - 1)[..., ::-1], -1)[..., ::-1]
    last = np.where(mask, ends, t)
    if kind == "swap":
        return np.take_along_axis(x, first + last - t, -1)
    total = np.pad(x.cumsum(-1, np.float64), [(0, 0), (0, 0), (1, 0)])
    sums = np.take_along_axis(total, last + 1, -1) - np.take_along_axis(total, first, -1)
    return np.where(mask, (sums / (last + 1 - first)).astype(x.dtype), x)


@cached
def perturbation_test(
    model: Any,
    x: Any,
    y: Any,
    why: Any,
    *,
    share: float = 0.1,
    window: int | None = None,
    centred: bool = True,
    equal_coverage: bool = False,
    kinds: tuple[str, ...] = PERTURBATIONS,
    draws: int = 3,
    seed: int = 0,
    device: Any = None,
) -> pd.DataFrame:
    """One row a case and perturbation: is the prediction right before and after the change?

    `explained` changes the top `share` of points by signed relevance, summed over channels.
    `random` changes as many at random (the paper's control), and `shifted` rolls the explanation's
    own mask by a random amount; both are means of several `draws`. The default `window` is odd and
    about 1/45 of the length. With `equal_coverage`, windows are added until they cover `share`.
    """
    classifier = Classifier(model, device=device)
    x, y = classifier.accept(x), np.asarray(y)
    if x.ndim != 3 or y.shape != x.shape[:1] or y.dtype.kind not in "iu":
        raise ValueError("x must be series, (cases, channels, time), and y one class index a case.")
    why, length = as_explanation(why, x), x.shape[-1]
    relevance = why.heatmap().sum(1)
    relevance[why.flat] = 0
    window = max(3, length // 45 | 1) if window is None else check_integer("window", window)
    rngs = [case_rng(case, seed, "perturbation") for case in x]
    noise = np.stack([rng.random((check_integer("draws", draws), length)) for rng in rngs], 1)
    shifts = np.stack([rng.integers(1, length, draws) for rng in rngs], 1)

    def covered(values: np.ndarray, width: int) -> np.ndarray:
        if equal_coverage:
            return relevant(widen(values, width, centred), share)
        return widen(relevant(values, share), width, centred)

    def right(copies: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(copies, cases, channels, time) to 1 or 0 for each, in one call of the model."""
        predicted = classifier.predict_proba(np.concatenate(copies)).argmax(1)
        return (predicted.reshape(len(copies), -1) == labels).astype(float)

    original, tables = right(x[None], y)[0], []
    parts = np.array_split(np.arange(len(x)), min(len(x), 1 + x.size // 2**18))
    for kind in kinds:
        width = window if kind in WINDOWED else 1
        mask = covered(relevance, width)
        at_random = [covered(values, width) & mask.any(1, keepdims=True) for values in noise]
        rolled = [
            np.take_along_axis(mask, (np.arange(length) - s[:, None]) % length, 1) for s in shifts
        ]
        masks = [mask, *at_random, *rolled]
        changed = [
            right(np.stack([perturb(x[some], m[some], kind) for m in masks]), y[some])
            for some in parts
        ]
        explained, *controls = np.concatenate(changed, 1)
        columns = {
            "case": np.arange(len(x)),
            "perturbation": kind,
            "original": original,
            "explained": explained,
            "random": np.mean(controls[:draws], 0),
            "shifted": np.mean(controls[draws:], 0),
            "coverage": mask.mean(1),
            "random_coverage": np.mean(at_random, (0, 2)),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)
