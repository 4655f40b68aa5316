"""Means with intervals, and paired tests between methods that were scored on the same cases."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import (
    ConstantInputWarning,
    binomtest,
    bootstrap,
    friedmanchisquare,
    norm,
    rankdata,
    spearmanrho,
)

RESAMPLES = 2000
VALUES_A_BATCH = 2**21  # that the bootstrap holds at once
# The most additions that an exact Wilcoxon test may take. It covers 200 pairs with any ties.
EXACT_WORK = 2**23


class Estimate(NamedTuple):
    """A mean with its 95% interval, the values behind it, and those left out as undefined."""

    mean: float
    low: float
    high: float
    n: int
    undefined: int = 0

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        if self.low == self.high:
            return f"{self.mean:{spec}}"
        return f"{self.mean:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def estimate(values: ArrayLike, strata: ArrayLike | None = None) -> Estimate:
    """The mean and its percentile bootstrap interval.

    Args:
        values: One number a case. NaN is counted, and left out.
        strata: A label for each case. Each stratum is resampled on its own, and all strata weigh
            the same.

    Example:
        >>> import xai_utils as xai
        >>> f"{xai.stats.estimate([0, 1, 1, 1]):.2f}"
        '0.75 [0.25, 1.00]'
    """
    values = np.asarray(values, float)
    defined = ~np.isnan(values)
    codes = np.zeros(len(values)) if strata is None else pd.factorize(np.asarray(strata))[0]
    groups = [values[defined & (codes == code)] for code in np.unique(codes[defined])]

    mean = _mean_of_means(*groups) if groups else np.nan
    low = high = np.nan
    if groups and min(map(len, groups)) > 1:
        batch = max(1, VALUES_A_BATCH // len(values))
        found = bootstrap(
            groups, _mean_of_means, n_resamples=RESAMPLES, batch=batch, method="percentile", rng=0
        )
        low, high = found.confidence_interval
    count = int(defined.sum())
    return Estimate(float(mean), float(low), float(high), count, len(values) - count)


def _mean_of_means(*groups: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.mean([group.mean(axis) for group in groups], 0)


def exact(value: float) -> Estimate:
    """A figure that has no interval.

    Args:
        value: A count, or any other number that is known exactly.

    Example:
        >>> import xai_utils as xai
        >>> f"{xai.stats.exact(7):.0f}"
        '7'
    """
    return Estimate(value, value, value, 1)


def at_least(count: int) -> Estimate:
    """A count of significant findings: there may be more that the tests missed.

    Args:
        count: How many were found.

    Example:
        >>> import xai_utils as xai
        >>> f"{xai.stats.at_least(3):.0f}"
        '3 [3, inf]'
    """
    return Estimate(count, count, np.inf, 1)


def proportion(successes: ArrayLike) -> Estimate:
    """The share of True, with Wilson's interval.

    Args:
        successes: True or False for each case.

    Example:
        >>> import xai_utils as xai
        >>> f"{xai.stats.proportion([True, True, True, False]):.2f}"
        '0.75 [0.30, 0.95]'
    """
    successes = np.asarray(successes)
    test = binomtest(int(successes.sum()), len(successes))
    low, high = test.proportion_ci(method="wilson")
    return Estimate(test.statistic, low, high, len(successes))


def summarise(
    table: pd.DataFrame, by: str | list[str], value: str, strata: str | None = None
) -> pd.DataFrame:
    """One row a group, in order of appearance, with the fields of its `estimate`.

    Args:
        table: One row a case.
        by: The column or columns that make the groups.
        value: The column to average.
        strata: A column of strata, which weigh the same within each group.

    Example:
        >>> import pandas as pd
        >>> import xai_utils as xai
        >>> scores = pd.DataFrame({"method": ["a", "a", "b", "b"], "auc": [1, 3, 5, 5]})
        >>> xai.stats.summarise(scores, "method", "auc")
          method  mean  low  high  n  undefined
        0      a   2.0  1.0   3.0  2          0
        1      b   5.0  5.0   5.0  2          0
    """
    by = [by] if isinstance(by, str) else by
    rows = []
    for key, group in table.groupby(by, sort=False):
        found = estimate(group[value], group[strata] if strata else None)
        rows.append((*key, *found))
    return pd.DataFrame(rows, columns=[*by, *Estimate._fields])


def spearman(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """Rank correlation along the last axis. With a constant vector it is undefined: NaN.

    Args:
        a: A vector, or one vector a row.
        b: The same, to compare with.

    Example:
        >>> import xai_utils as xai
        >>> xai.stats.spearman([[1, 2, 3], [5, 5, 5]], [[1, 30, 20], [1, 2, 3]]).round(2)
        array([0.5, nan])
    """
    a = np.asarray(a, float)
    b = np.asarray(b, float)
    if a.shape[-1] < 2:  # one value is constant too, but scipy refuses it
        return np.full(a.shape[:-1], np.nan)
    with warnings.catch_warnings(action="ignore", category=ConstantInputWarning):
        return spearmanrho(a, b, axis=-1).statistic


def normalised_drop(original: ArrayLike, perturbed: ArrayLike) -> np.ndarray:
    """One value a case, whose mean is the share of the accuracy that a perturbation took away.

    This is the score of Schlegel et al. (2019). It is NaN if no case was right to begin with.

    Args:
        original: For each case, whether the model is right.
        perturbed: Whether it is right after the perturbation, or in what share of the repeats.

    Example:
        >>> import xai_utils as xai
        >>> float(xai.stats.normalised_drop([1, 1, 0, 0], [1, 0, 0, 0]).mean())
        0.5
    """
    original = np.asarray(original, float)
    accuracy = original.mean()
    if accuracy == 0:
        return np.full(original.shape, np.nan)
    return (original - np.asarray(perturbed, float)) / accuracy


def sign_test(gains: ArrayLike) -> float:
    """The exact one-sided p-value for "cases gain more often than they lose".

    Args:
        gains: One number a case. Only its sign counts, and a zero is no evidence.

    Example:
        >>> import xai_utils as xai
        >>> xai.stats.sign_test([2, 1, 5, 0])
        0.125
    """
    gains = np.asarray(gains, float)
    wins = int(np.sum(gains > 0))
    losses = int(np.sum(gains < 0))
    if wins == 0:
        return 1.0
    return float(binomtest(wins, wins + losses, alternative="greater").pvalue)


def majority(y_train: ArrayLike) -> np.ndarray:
    """The commonest label, or that of each column. Among equals it is the first in sorted order.

    Args:
        y_train: Labels, (cases,) or (cases, outputs).

    Example:
        >>> import xai_utils as xai
        >>> str(xai.stats.majority(["cat", "dog", "dog"]))
        'dog'
    """
    y_train = np.asarray(y_train)
    if y_train.ndim == 2:
        return np.array([majority(column) for column in y_train.T])
    labels, counts = np.unique(y_train, return_counts=True)
    return labels[counts.argmax()]


def beats_majority(
    y_true: ArrayLike, y_predicted: ArrayLike, y_train: ArrayLike, alpha: float = 0.05
) -> bool:
    """Whether a model is significantly better than always giving the commonest training label.

    Both answer the same cases, so this is a paired `sign_test`.

    Args:
        y_true: The labels of the test cases, (cases,) or (cases, outputs).
        y_predicted: The model's labels for them.
        y_train: The training labels.
        alpha: The level of the test.

    Example:
        >>> import xai_utils as xai
        >>> y = [0, 0, 1] * 5
        >>> xai.stats.beats_majority(y, y, y_train=y)
        True
    """
    y_true = np.asarray(y_true)
    y_predicted = np.asarray(y_predicted)
    if y_true.shape != y_predicted.shape:
        raise ValueError(f"y_true has shape {y_true.shape}, but y_predicted {y_predicted.shape}.")
    gains = (y_predicted == y_true).astype(int) - (y_true == majority(y_train))
    return sign_test(gains.reshape(len(gains), -1).sum(1)) <= alpha


def wilcoxon(differences: ArrayLike) -> float:
    """The two-sided p-value of Wilcoxon's signed-rank test.

    Zeros are left out, and ties share a rank. Up to 200 unequal pairs at least, the p-value is
    exact; past that it is the normal approximation. scipy approximates from 14 pairs on once
    there is a zero or a tie, and then rejects too often.

    Args:
        differences: One number a pair. NaN is left out.

    Example:
        >>> import xai_utils as xai
        >>> xai.stats.wilcoxon([1, 2, 3, 4, 5] + [0] * 15)
        0.0625
    """
    signed = _signed_ranks(np.asarray(differences, float))
    if len(signed) == 0:
        return 1.0
    # A shared rank may end in a half. In whole steps, every sum of ranks can be counted.
    steps = np.rint(2 * np.abs(signed)).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    smaller_sum = int(min(steps[signed > 0].sum(), steps[signed < 0].sum()))
    if len(steps) * int(steps.sum()) <= EXACT_WORK:
        tail = _exact_tail(steps, smaller_sum)
    else:
        spread = np.linalg.norm(steps) / 2
        tail = norm.cdf(smaller_sum + 0.5, steps.sum() / 2, spread)
    return float(min(1, 2 * tail))


def _signed_ranks(differences: np.ndarray) -> np.ndarray:
    """The ranks of the sizes of the differences that are not zero or NaN, with their signs."""
    unequal = differences[np.abs(differences) > 0]
    return np.sign(unequal) * rankdata(np.abs(unequal))


def _exact_tail(steps: np.ndarray, most: int) -> float:
    """The chance of a sum of at most `most`, if a fair coin decides whether each step counts."""
    chance_of_sum = np.zeros(most + 1)
    chance_of_sum[0] = 1
    for step in steps:
        chance_of_sum[step:] += chance_of_sum[:-step].copy()
        chance_of_sum /= 2
    return chance_of_sum.sum()


def _wide(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One row a case and one column a method, in order of appearance."""
    table = scores.pivot(index="case", columns="method", values=metric)
    return table[scores["method"].unique()]


def omnibus(scores: pd.DataFrame, metrics: Iterable[str]) -> pd.DataFrame:
    """Friedman's test that three or more methods score alike, with Kendall's W as its effect size.

    Args:
        scores: The columns case, method and the metrics. Cases with a NaN are left out.
        metrics: The columns to test.

    Example:
        >>> import pandas as pd
        >>> import xai_utils as xai
        >>> scores = pd.DataFrame({"case": [0, 0, 0, 1, 1, 1], "method": list("abcabc")})
        >>> scores["auc"] = [1, 2, 3, 4, 5, 6]
        >>> xai.stats.omnibus(scores, ["auc"]).kendall_w.tolist()
        [1.0]
    """
    rows = []
    for metric in metrics:
        table = _wide(scores, metric).dropna().to_numpy()
        cases, methods = table.shape
        all_tied = not np.ptp(table, axis=1).any()
        statistic, p = (0.0, 1.0) if all_tied else friedmanchisquare(*table.T)
        kendall_w = statistic / max(1, cases * (methods - 1))
        rows.append((metric, cases, statistic, p, kendall_w))
    return pd.DataFrame(rows, columns=["metric", "n", "chi_square", "p", "kendall_w"])


def paired_tests(
    scores: pd.DataFrame, metrics: Mapping[str, int], pairs: Iterable[tuple[str, str]] | None = None
) -> pd.DataFrame:
    """`wilcoxon` for each metric and pair of methods, not yet corrected.

    `difference` is the mean of a − b with its bootstrap interval, `effect` its rank-biserial
    correlation, and `ahead` the method that the ranks favour. Cases where either score is NaN are
    counted as `undefined`.

    Args:
        scores: The columns case, method and the metrics.
        metrics: For each metric, +1 if higher is better and -1 if lower is.
        pairs: The methods to compare. By default, every pair.

    Example:
        >>> import pandas as pd
        >>> import xai_utils as xai
        >>> scores = pd.DataFrame({"case": [0, 0, 1, 1], "method": list("abab")})
        >>> scores["auc"] = [1, 2, 4, 7]
        >>> xai.stats.paired_tests(scores, {"auc": +1})[["difference", "ahead", "p"]]
           difference ahead    p
        0        -2.0     b  0.5
    """
    pairs = list(combinations(scores["method"].unique(), 2) if pairs is None else pairs)
    rows = []
    for metric, direction in metrics.items():
        table = _wide(scores, metric)
        for a, b in pairs:
            differences = (table[a] - table[b]).to_numpy(float)
            effect = _rank_biserial(differences)
            ahead = {1: a, 0: "", -1: b}[int(np.sign(effect * direction))]
            p = wilcoxon(differences)
            rows.append((metric, a, b, *estimate(differences), effect, ahead, p))
    columns = ["metric", "a", "b", "difference", "low", "high", "n", "undefined"]
    return pd.DataFrame(rows, columns=[*columns, "effect", "ahead", "p"])


def _rank_biserial(differences: np.ndarray) -> float:
    """From -1, if every unequal pair is negative, to 1, if every one is positive."""
    signed = _signed_ranks(differences)
    return float(signed.sum() / np.abs(signed).sum()) if len(signed) else 0.0


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values.

    statsmodels gives the same, but runs the garbage collector each time: 0.3 s beside torch.

    Args:
        p: The p-values of one family of tests.

    Example:
        >>> import pandas as pd
        >>> import xai_utils as xai
        >>> xai.stats.holm(pd.Series([0.04, 0.01])).tolist()
        [0.04, 0.02]
    """
    order = np.argsort(p.to_numpy())
    tests_left = np.arange(len(p), 0, -1)
    stepped = np.maximum.accumulate(p.to_numpy()[order] * tests_left)
    return pd.Series(stepped.clip(max=1)[np.argsort(order)], p.index)
