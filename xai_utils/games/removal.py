"""Baselines: what stands in for a removed unit."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice
from xai_utils.games.units import to_case
from xai_utils.models.codecs import Columns

BASELINES = ("zero", "mean", "median", "blur", "donor", "marginal")
MARGINAL_ROWS = 30


def case_rng(case: np.ndarray, seed: int, purpose: str) -> np.random.Generator:
    """Randomness that follows a case's content, so its batch and position do not matter."""
    digest = hashlib.sha256(case.astype(np.float32).tobytes() + f"{seed} {purpose}".encode())
    return np.random.default_rng(int.from_bytes(digest.digest()[:16]))


def describe(baseline: Any) -> str:
    """How a baseline is recorded."""
    return "array" if np.ndim(baseline) else str(baseline)


def replacements(
    x: np.ndarray,
    baseline: Any,
    background: np.ndarray | None,
    rng: Callable[[int, str], np.random.Generator],
    columns: Columns | None = None,
) -> np.ndarray:
    """(cases or 1, rows, *shape). Only "marginal" has several rows; their scores are averaged.

    The mean or median of a text column is its commonest value; for a number, see `Columns.zero`.
    """
    if columns is None or not len(columns.text):
        return _numbers(x, baseline, background, rng)
    if np.ndim(baseline):
        named = isinstance(baseline, pd.DataFrame | pd.Series)
        row = baseline if isinstance(baseline, pd.DataFrame) else [baseline]
        row = pd.DataFrame(row, columns=None if named else columns.names)
        return _numbers(x, columns.encode(row, "baseline"), background, rng)
    rows = _numbers(x, baseline, background, rng).copy()
    if baseline in ("mean", "median"):
        known = pd.DataFrame(np.asarray(background)[:, columns.text])
        rows[..., columns.text] = known.mode().iloc[0]
    elif baseline not in ("donor", "marginal"):
        rows[..., columns.text] = columns.zero
    return rows


def _numbers(
    x: np.ndarray,
    baseline: Any,
    background: np.ndarray | None,
    rng: Callable[[int, str], np.random.Generator],
) -> np.ndarray:
    if not isinstance(baseline, str):
        values = np.asarray(baseline, x.dtype)
        if not np.isfinite(values).all():
            raise ValueError("baseline must be a name, or finite numbers.")
        return to_case("baseline", values, x.shape[1:])[None, None]
    if check_choice("baseline", baseline, BASELINES) == "zero":
        return np.zeros_like(x[:1, None])
    if baseline == "blur":
        return _blurred(x)[:, None]
    background = required(background, f"The {baseline!r} baseline")
    if baseline == "donor":
        donors = [rng(case, "donor").integers(len(background)) for case in range(len(x))]
        return background[donors, None]
    if baseline == "marginal":  # the same rows under every seed, so that the game is the same
        return background[
            None, np.random.default_rng(0).permutation(len(background))[:MARGINAL_ROWS]
        ]
    if baseline == "mean":
        return np.array([[np.nanmean(background, 0, np.float64)]])
    return np.nanmedian(background, 0)[None, None]


def required(background: np.ndarray | None, by: str) -> np.ndarray:
    if background is None:
        raise ValueError(f"{by} is made from training cases: pass background=x_train.")
    return background


def _blurred(x: np.ndarray) -> np.ndarray:
    """A Gaussian blur of each channel, its sigma 1/14 of the shortest side (2 pixels in 28)."""
    from scipy.ndimage import gaussian_filter

    if x.ndim == 2:
        raise ValueError("The 'blur' baseline needs series or images: columns have no neighbours.")
    return gaussian_filter(x, max(1, min(x.shape[2:]) / 14), axes=range(2, x.ndim))
