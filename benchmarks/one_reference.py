"""Against one reference: the error at equal rows, beside shap's and shapiq's, and the intervals."""

import numpy as np
import pandas as pd
from scipy.stats import gmean

import xai_utils as xai
from benchmarks import page, shapiq_peer
from benchmarks.games import all_settings
from benchmarks.peers import Peers
from benchmarks.store import Store
from benchmarks.truth import Function, PlainKernelShap, Precision, squared_error

CASES = 12
SEEDS = (0, 1)
ROWS_A_UNIT = (4, 10, 40)
ESTIMATORS = ("LeverageSHAP", "OddSHAP", "RegressionMSR")
PRECISION = Precision(exact_up_to=14, pairs_a_unit=200)


def two_truths(peers: Peers) -> np.ndarray:
    """(2, cases, d), independent of each other."""
    rng = np.random.default_rng(0)

    def plain(v: Function, d: int) -> np.ndarray:
        solver = PlainKernelShap(d, PRECISION, rng)
        return solver.solve(v(solver.masks))

    return np.stack([peers.each(peers.setting.x[:CASES], plain) for _ in range(2)])


def covered(explanations: list[xai.Explanation], truths: np.ndarray) -> float:
    """The share of the values that are not exact, with the truths' noise added to the interval."""
    noise = np.mean((truths[0] - truths[1]) ** 2, axis=1, keepdims=True) / 4
    values = np.array([why.values for why in explanations])
    errors = np.array([why.standard_error for why in explanations])
    is_inside = np.abs(values - truths.mean(0)) <= 1.96 * np.sqrt(errors**2 + noise)
    return float(is_inside[errors > 0].mean())


def error_rows(peers: Peers, shapiq: shapiq_peer.Shapiq, store: Store) -> list[page.Row]:
    setting = peers.setting
    x = setting.x[:CASES]
    truths = store.kept(f"{setting.name}, true values", lambda: two_truths(peers))
    rows = []
    for rows_a_unit in ROWS_A_UNIT:
        budget = rows_a_unit * setting.d
        ours = [setting.explain(CASES, "shapley", budget, seed) for seed in SEEDS]
        our_error = squared_error(np.array([why.values for why in ours]), truths)
        theirs = {"shap": [peers.shap(x, budget, seed) for seed in SEEDS]}
        for name in ESTIMATORS:
            theirs[name] = [peers.shapiq(shapiq, name, x, budget, seed) for seed in SEEDS]
        ratios = {
            name: squared_error(np.array(values), truths) / our_error
            for name, values in theirs.items()
        }
        rows.append(
            {
                **setting.labels,
                "rows a unit": rows_a_unit,
                **ratios,
                "best of shapiq": min(ratios[name] for name in ESTIMATORS),
                "coverage": covered(ours, truths),
            }
        )
    return rows


def summarise(half: pd.DataFrame) -> dict[str, float]:
    regressions = half[["LeverageSHAP", "OddSHAP"]].min(axis=1)
    return {
        "Squared error of shapiq's best ÷ ours": gmean(half["best of shapiq"]),
        "The same, in the worst cell": half["best of shapiq"].min(),
        "The better of LeverageSHAP and OddSHAP ÷ ours": gmean(regressions),
        "shap's KernelExplainer ÷ ours": gmean(half.shap),
        "Coverage of 95% intervals": half.coverage.mean(),
        "The same, in the lowest cell": half.coverage.min(),
    }


def section(store: Store) -> str:
    rows = []
    with shapiq_peer.started(store.shapiq_python) as shapiq:
        for setting in all_settings(store):
            rows += error_rows(Peers(setting), shapiq, store)
    return f"{page.report(rows, summarise)}\n\nWith shapiq {shapiq.version}."
