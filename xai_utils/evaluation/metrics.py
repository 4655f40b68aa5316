"""Metrics: each gives one score a case, and says which way is better and what it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from xai_utils._support.checks import check_choice
from xai_utils.evaluation.trial import CURVES, Trial

HIGHER, LOWER = 1, -1  # is better
# The other columns in a table of scores.
RECORD = (
    "case", "method", "target", "score", "flat", "evaluations",
    "explained_with", "baseline", "output",
)  # fmt: skip


@dataclass(frozen=True)
class Metric:
    function: Callable[[Trial], np.ndarray]
    direction: int
    needs: tuple[str, ...]  # which of the two curves


def deletion_auc(trial: Trial) -> np.ndarray:
    return np.trapezoid(trial.deletion, trial.share)


def insertion_auc(trial: Trial) -> np.ndarray:
    return np.trapezoid(trial.insertion, trial.share)


def comprehensiveness(trial: Trial) -> np.ndarray:
    """The drop in score without the top units (DeYoung et al., 2020)."""
    return trial.full - trial.without_top


def sufficiency(trial: Trial) -> np.ndarray:
    """The drop in score with only the top units (DeYoung et al., 2020)."""
    return trial.full - trial.only_top


DEFINITIONS = {
    "deletion_auc": Metric(deletion_auc, LOWER, ("deletion",)),
    "insertion_auc": Metric(insertion_auc, HIGHER, ("insertion",)),
    "comprehensiveness": Metric(comprehensiveness, HIGHER, ("deletion",)),
    "sufficiency": Metric(sufficiency, LOWER, ("insertion",)),
}
BUILT_IN = tuple(DEFINITIONS)
METRICS = {name: metric.direction for name, metric in DEFINITIONS.items()}


def chosen_metrics(names: Sequence[str] | None) -> dict[str, Metric]:
    """By default all, with those that have been registered."""
    if names is None:
        return dict(DEFINITIONS)
    check_distinct("metrics", names)
    return {name: DEFINITIONS[check_choice("metric", name, DEFINITIONS)] for name in names}


def check_distinct(what: str, names: Sequence[str], hint: str = "") -> None:
    if isinstance(names, str) or not len(names) or len(set(names)) < len(names):
        raise ValueError(
            f"{what} must be a list of one or more different names, not {names!r}.{hint}"
        )


def register_metric(
    name: str,
    function: Callable[[Trial], np.ndarray],
    direction: int,
    needs: Sequence[str] = CURVES,
) -> None:
    """Add a metric: a column of `evaluate`, which `compare` can test.

    Args:
        name: Registering a name of your own again replaces it.
        function: Takes a Trial, and returns one score a case.
        direction: +1 if higher is better, and -1 if lower is.
        needs: The curves that it reads, of "deletion" and "insertion".

    Example:
        >>> import xai_utils as xai
        >>> xai.register_metric("lowest", lambda trial: trial.deletion.min(1), direction=-1)
        >>> scores = xai.evaluate(lambda x: x @ [0.5, 0.25], [[1.0, 1.0]], [[2, 1]], baseline=0)
        >>> scores["lowest"].tolist()
        [0.0]
    """
    if name in BUILT_IN or name in RECORD:
        raise ValueError(f"{name!r} is one of the package's own columns: choose another name.")
    if direction not in (HIGHER, LOWER):
        raise ValueError(f"direction must be +1 if higher is better or -1, not {direction!r}.")
    curves = tuple(check_choice("curve", curve, CURVES) for curve in needs)
    DEFINITIONS[name] = Metric(function, direction, curves)
    METRICS[name] = direction
