"""Stability: does an explanation survive another seed, or noise that the model ignores?"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_integer
from xai_utils.evaluation.faithfulness import ranks, top_count
from xai_utils.games.removal import case_rng
from xai_utils.methods.explaining import explain
from xai_utils.models.classifier import Classifier
from xai_utils.stats import spearman


def agreement(a: np.ndarray, b: np.ndarray, top: float = 0.2) -> pd.DataFrame:
    """Row by row, the signed Spearman correlation and the Jaccard overlap of the top units.

    A constant vector ranks nothing, so both are NaN for it.
    """
    k = top_count(top, a.shape[1])
    shared, rho = np.sum((ranks(a) < k) & (ranks(b) < k), 1), spearman(a, b)
    jaccard = np.where(np.isnan(rho), np.nan, shared / (2 * k - shared))
    return pd.DataFrame({"spearman": rho, "jaccard": jaccard}).rename_axis("case")


def repeat_stability(
    model: Any,
    x: Any,
    method: Any,
    *,
    seeds: Sequence[int] = range(10),
    top: float = 0.2,
    **settings: Any,
) -> pd.DataFrame:
    """One row a case: the mean `agreement` over all pairs of seeds, and the pairs left undefined.

    `settings` are those of `explain`.
    """
    if len(set(seeds)) < max(2, len(seeds)):
        raise ValueError("Stability needs two or more seeds, all different.")
    runs = [explain(model, x, method, seed=seed, **settings).values for seed in seeds]
    pairs = pd.concat(agreement(a, b, top) for a, b in combinations(runs, 2))
    return (
        pairs.groupby("case").mean().assign(undefined=pairs.spearman.isna().groupby("case").sum())
    )


def noise_stability(
    model: Any,
    x: Any,
    method: Any,
    *,
    sigma: float = 0.05,
    tau: float = 0.05,
    draws: int = 10,
    top: float = 0.2,
    **settings: Any,
) -> pd.DataFrame:
    """One row a case and draw: the `agreement` between a case's explanation and a noisy copy's.

    The noise is Gaussian, `sigma` times a column's standard deviation in a table and times the
    range of values otherwise, and is clipped to that range. Text gets none. A draw is `kept` if its
    class stays and its probability moves (`shift`) by at most `tau`. It is explained with the
    original's masks. The scale comes from the background, or else from x; one row has none, and no
    draw is kept.
    """
    why = explain(model, x, method, **settings | {"seed_from": x})
    classifier = Classifier(model, device=settings.get("device"))
    cases, given = classifier.accept(x), settings.get("background")
    background = classifier.training_cases(given, cases.shape[1:])
    known, axis = cases if background is None else background, 0 if cases.ndim == 2 else None
    low = np.fmin(np.nanmin(known, axis), np.nanmin(cases, axis))
    high = np.fmax(np.nanmax(known, axis), np.nanmax(cases, axis))
    scale = np.nanstd(known, 0) if axis == 0 else high - low
    if len(classifier.text):
        scale[classifier.text] = 0
    shape = (check_integer("draws", draws), *cases.shape[1:])
    noise = [case_rng(case, why.settings["seed"], "noise").normal(size=shape) for case in cases]
    origin = np.repeat(np.arange(len(cases)), draws)
    noisy = np.clip(cases[origin] + sigma * scale * np.concatenate(noise), low, high).astype(
        cases.dtype
    )

    before, after = classifier.predict_proba(cases)[origin], classifier.predict_proba(noisy)
    predicted = before.argmax(1)
    shift = np.abs(after - before)[np.arange(len(origin)), predicted]
    same_class = after.argmax(1) == predicted
    kept, values = (
        same_class & (shift <= tau) & np.any(scale > 0),
        np.zeros((len(origin), why.values.shape[1])),
    )
    if kept.any():
        copies = classifier.columns.decode(noisy[kept]) if classifier.columns else noisy[kept]
        settings |= {"target": why.target[origin[kept]], "seed_from": cases[origin[kept]]}
        values[kept] = explain(model, copies, method, **settings).values
    table = {"case": origin, "draw": np.tile(range(draws), len(cases)), "shift": shift}
    found = agreement(why.values[origin], values, top).reset_index(drop=True)
    return pd.DataFrame(table | {"same_class": same_class, "kept": kept}).join(found)
