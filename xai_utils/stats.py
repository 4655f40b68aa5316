"""Means with intervals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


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
    from scipy.stats import bootstrap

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
    from scipy.stats import binomtest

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
    from scipy.stats import rankdata

    a, b = (rankdata(v, axis=-1) - (v.shape[-1] + 1) / 2 for v in (a, b))
    scale = np.sqrt((a * a).sum(-1) * (b * b).sum(-1))
    return (a * b).sum(-1) / np.where(scale > 0, scale, np.nan)
