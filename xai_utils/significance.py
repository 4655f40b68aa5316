"""Paired tests between methods that were scored on the same cases."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import friedmanchisquare, rankdata, wilcoxon

from .stats import estimate


def _wide(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    table = scores.pivot(index="case", columns="method", values=metric)
    return table[scores["method"].unique()]


def omnibus(scores: pd.DataFrame, metrics: Iterable[str]) -> pd.DataFrame:
    """Friedman's test that three or more methods score alike, with Kendall's W as its effect size.

    `scores` has the columns case, method and the metrics. Cases with a NaN are left out.
    """
    rows = []
    for metric in metrics:
        table = _wide(scores, metric).dropna().to_numpy()
        cases, methods = table.shape
        tied = not np.ptp(table, axis=1).any()
        statistic, p = (0.0, 1.0) if tied else friedmanchisquare(*table.T)
        rows.append((metric, cases, statistic, p, statistic / max(1, cases * (methods - 1))))
    return pd.DataFrame(rows, columns=["metric", "n", "chi_square", "p", "kendall_w"])


def paired_tests(
    scores: pd.DataFrame, metrics: Mapping[str, int], pairs: Iterable[tuple[str, str]] | None = None
) -> pd.DataFrame:
    """Wilcoxon's two-sided test for each metric and pair of methods, not yet corrected.

    `metrics` gives +1 where higher is better and -1 where lower is. `difference` is the mean of
    a − b with its bootstrap interval, `effect` its rank-biserial correlation, and `ahead` the
    method that the ranks favour. Cases where either score is NaN are counted as `undefined`.
    """
    pairs = list(combinations(scores["method"].unique(), 2) if pairs is None else pairs)
    rows = []
    for metric, direction in metrics.items():
        table = _wide(scores, metric)
        for a, b in pairs:
            difference = table[a] - table[b]
            defined = difference.dropna().to_numpy()
            unequal = defined[defined != 0]
            p, effect = 1.0, 0.0
            if len(unequal):
                p, order = wilcoxon(defined).pvalue, rankdata(np.abs(unequal))
                effect = order @ np.sign(unequal) / order.sum()
            ahead = "" if effect == 0 else a if effect * direction > 0 else b
            rows.append((metric, a, b, *estimate(difference), effect, ahead, p))
    columns = ["metric", "a", "b", "difference", "low", "high", "n", "undefined"]
    return pd.DataFrame(rows, columns=[*columns, "effect", "ahead", "p"])


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values for one family of tests.

    statsmodels gives the same, but runs the garbage collector each time: 0.3 s beside torch.
    """
    order = np.argsort(p.to_numpy())
    stepped = np.maximum.accumulate(p.to_numpy()[order] * np.arange(len(p), 0, -1))
    return pd.Series(stepped.clip(max=1)[np.argsort(order)], p.index)
