"""Means with intervals, and paired tests between methods that were scored on the same cases."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest, bootstrap, friedmanchisquare, rankdata, wilcoxon


class Estimate(NamedTuple):
    """A mean with its 95% interval, the values behind it, and those left out as undefined."""

    mean: float
    low: float
    high: float
    n: int
    undefined: int = 0

    def __format__(self, spec: str) -> str:
        form = "{:{s}}" if self.low == self.high else "{:{s}} [{:{s}}, {:{s}}]"
        return form.format(*self[:3], s=spec or ".3f")


def estimate(values: Any, strata: Any = None) -> Estimate:
    """The mean and its percentile bootstrap interval. NaN is counted, and left out.

    With `strata`, each stratum is resampled on its own, and all strata weigh the same.
    """
    values = np.asarray(values, float)
    defined = ~np.isnan(values)
    strata = np.zeros(len(values)) if strata is None else pd.factorize(np.asarray(strata))[0]
    groups = [values[defined & (strata == s)] for s in np.unique(strata[defined])]

    def mean(*samples: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.mean([sample.mean(axis) for sample in samples], 0)

    low = high = np.nan
    if groups and min(map(len, groups)) > 1:
        batch = max(1, 2**21 // len(values))
        found = bootstrap(groups, mean, n_resamples=2000, batch=batch, method="percentile", rng=0)
        low, high = found.confidence_interval
    centre = mean(*groups) if groups else np.nan
    return Estimate(float(centre), float(low), float(high), int(defined.sum()), int(sum(~defined)))


def exact(value: float) -> Estimate:
    """A count or other figure that has no interval."""
    return Estimate(value, value, value, 1)


def at_least(count: int) -> Estimate:
    """A count of significant findings: there may be more that the tests missed."""
    return Estimate(count, count, np.inf, 1)


def proportion(successes: np.ndarray) -> Estimate:
    """The share of True, with Wilson's interval."""
    test = binomtest(int(np.sum(successes)), len(successes))
    low, high = test.proportion_ci(method="wilson")
    return Estimate(test.statistic, low, high, len(successes))


def summarise(
    table: pd.DataFrame, by: str | list[str], value: str, strata: str | None = None
) -> pd.DataFrame:
    """One row a group, with the fields of its Estimate."""
    by = [by] if isinstance(by, str) else by
    rows = [
        (*key, *estimate(group[value], group[strata] if strata else None))
        for key, group in table.groupby(by, sort=False)
    ]
    return pd.DataFrame(rows, columns=[*by, *Estimate._fields])


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Rank correlation along the last axis. With a constant vector it is undefined: NaN."""
    a, b = (rankdata(v, axis=-1) - (v.shape[-1] + 1) / 2 for v in (a, b))
    scale = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return (a * b).sum(-1) / np.where(scale > 0, scale, np.nan)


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
