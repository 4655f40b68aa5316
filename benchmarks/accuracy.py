"""Shapley error at equal model rows, the time to reach shap's error, and the intervals."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

import xai_utils as xai

from .peers import Peers

CASES, SEEDS = 12, (0, 1)
BUDGETS = (4, 8, 20)  # rows a unit
OURS = (2, 2.5, 3, 4, 6, 8, 12, 20)
REFERENCE_PAIRS = 150  # a unit, in each of two independent references


def reference(v: Callable, d: int, rng: np.random.Generator) -> np.ndarray:
    """Plain paired KernelSHAP, sharing no code with ours; exact up to 14 units."""
    if d <= 14:
        masks = (np.arange(1, 2 ** (d - 1))[:, None] >> np.arange(d)) & 1
        k = masks.sum(1)
        weights = 1 / (k * (d - k) * np.bincount(np.r_[k, d - k])[k])
    else:
        k = rng.integers(1, d, REFERENCE_PAIRS * d)
        masks, weights = rng.random((len(k), d)).argsort(1) < k[:, None], 1 / (k * (d - k))
    total = np.diff(v(np.array([[0] * d, [1] * d])))[0]
    y = (v(masks) - v(1 - masks) + total) / 2 - total * k / d
    centred = masks - k[:, None] / d
    gram = centred.T @ (weights[:, None] * centred)
    return np.linalg.lstsq(gram, centred.T @ (weights * y), 1e-10)[0] + total / d


def measure(peers: Peers) -> list[dict]:
    """One row for each of BUDGETS."""
    setting, rng = peers.setting, np.random.default_rng(0)
    x, truths = setting.x[:CASES], np.zeros((2, CASES, setting.d))
    for case, (v, live) in enumerate(map(peers.game, x)):
        truths[:, case, live] = [reference(v, len(live), rng) for _ in truths]

    def run(method: Callable, per_unit: float) -> tuple[float, float, list]:
        """The mean squared error, the best time, and the results."""
        results, times = [], []
        for seed in SEEDS:
            start = time.perf_counter()
            results.append(method(x, budget=int(per_unit * setting.d), seed=seed))
            times.append(time.perf_counter() - start)
        values = np.array([getattr(r, "values", r) for r in results])
        # The product of two independent errors leaves out the references' own noise.
        return ((values - truths[0]) * (values - truths[1])).sum(-1).mean(), min(times), results

    ours = {k: run(partial(xai.explain, setting.model, **setting.shared), k) for k in OURS}
    noise = np.mean((truths[0] - truths[1]) ** 2, 1, keepdims=True) / 4
    rows = []
    for k in BUDGETS:
        (error, _, results), (by_shap, shap_seconds, _) = ours[k], run(peers.shap, k)
        by_shapiq = min(run(partial(peers.shapiq, even=even), k)[0] for even in (False, True))
        enough = next((n for n in OURS if ours[n][0] <= by_shap), None)
        covered = [
            (np.abs(r.values - truths.mean(0)) <= 1.96 * np.sqrt(r.standard_error**2 + noise))[
                r.standard_error > 0
            ]
            for r in results
        ]
        rows.append(
            {
                "rows a unit": k,
                "shap": by_shap / error,
                "shapiq": by_shapiq / error,
                "better peer": min(by_shap, by_shapiq) / error,
                "time to shap's error": shap_seconds / ours[enough][1] if enough else 0,
                "coverage": np.concatenate(covered).mean(),
            }
        )
    return rows
