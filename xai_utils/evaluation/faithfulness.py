"""Faithfulness: does the score follow when units go, or return, in the explanation's order?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_integer
from xai_utils.games.game import Game, Masks
from xai_utils.games.removal import describe
from xai_utils.games.units import sum_by_unit, unit_map
from xai_utils.methods.explaining import Explanation
from xai_utils.models.classifier import as_cases

# +1 where higher is better, -1 where lower is.
METRICS = {"deletion_auc": -1, "insertion_auc": 1, "comprehensiveness": 1, "sufficiency": -1}


@dataclass(frozen=True, eq=False)
class Curves:
    """The target's score, (cases, steps + 1), as the top `share` of units is deleted or kept."""

    share: np.ndarray
    deletion: np.ndarray
    insertion: np.ndarray
    scores: pd.DataFrame  # what `evaluate` returns


def ranks(values: np.ndarray) -> np.ndarray:
    """0 for the largest signed value along the last axis. Ties go to the lower index."""
    return np.argsort(np.argsort(-values, kind="stable"))


def top_count(share: float, d: int) -> int:
    """A share of d units, rounded up."""
    if not 0 < share <= 1:
        raise ValueError(f"A share of the units must lie above 0 and at most at 1, not {share!r}.")
    return max(1, math.ceil(round(share * d, 9)))


def as_explanation(why: Any, x: Any, units: Any = None) -> Explanation:
    """An Explanation checked against x, or one made of plain values: a unit's, or an input's."""
    shape = as_cases(x).shape
    if isinstance(why, Explanation):
        if (found := (len(why.values), *why.units.shape)) != shape:
            raise ValueError(f"The explanation is of cases {found}, but x has shape {shape}.")
        if units is not None:
            raise ValueError("An Explanation has its own units; pass units with plain values only.")
        return why
    values, units = as_cases(why, "why").astype(np.float64), unit_map(shape[1:], units)
    if np.isnan(values).any():
        raise ValueError("why holds NaN, which cannot be ranked.")
    if values.shape != (wanted := (shape[0], int(units.max()) + 1)):
        if values.shape != shape:
            raise ValueError(f"why must have shape {wanted} or that of x, not {values.shape}.")
        values = sum_by_unit(values, units)
    return Explanation(values, units, None, np.zeros(shape[0], int), "given", "", None, {})  # type: ignore[arg-type]


@cached
def curves(
    model: Any,
    x: Any,
    why: Any,
    *,
    baseline: Any = "zero",
    background: Any = None,
    units: Any = None,
    target: Any = None,
    output: str = "probability",
    top: float = 0.2,
    steps: int | None = None,
    seed: int = 0,
    device: Any = None,
) -> Curves:
    """Deletion and insertion curves (Petsiuk et al., 2018), in descending order of signed value.

    A step is one unit, or 1% of them past 1,024 units, unless `steps` says otherwise. Read
    backwards, the insertion curve is deletion with the least relevant unit first.
    """
    why = as_explanation(why, x, units)
    d = why.values.shape[1]
    k = top_count(top, d)
    steps = (d if d <= 1024 else 100) if steps is None else min(d, check_integer("steps", steps))
    grid = np.linspace(0, d, steps + 1).round().astype(int)
    counts = np.union1d(grid, k)
    game = Game(
        model,
        x,
        units=why.units,
        baseline=baseline,
        background=background,
        target=why.target if target is None else target,
        output=output,
        seed=seed,
        device=device,
    )

    def design(case: int) -> Masks:
        leading = ranks(why.values[case]) < counts[:, None]
        return np.concatenate(
            [~leading, leading[1:]]
        )  # the empty mask ends one and starts the other

    values = np.stack([v for _, v in game.play(design, "evaluate")])
    deletion, insertion = values[:, : len(counts)], values[:, len(counts) - 1 :]
    on_grid, at_k = np.isin(counts, grid), np.searchsorted(counts, k)
    scores = {
        "method": why.method,
        "target": game.target,
        "score": game.full,
        "deletion_auc": np.trapezoid(deletion[:, on_grid], grid / d),
        "insertion_auc": np.trapezoid(insertion[:, on_grid], grid / d),
        "comprehensiveness": game.full - deletion[:, at_k],
        "sufficiency": game.full - insertion[:, at_k],
        "flat": why.flat,
        "evaluations": why.evaluations,
        "explained_with": why.baseline or "none",
        "baseline": describe(baseline),
        "output": output,
    }
    table = pd.DataFrame(scores).rename_axis("case")
    return Curves(grid / d, deletion[:, on_grid], insertion[:, on_grid], table)


def evaluate(model: Any, x: Any, why: Any, **settings: Any) -> pd.DataFrame:
    """One row a case, with the METRICS. It takes the settings of `curves`.

    The areas are by the trapezoid rule. Comprehensiveness is the drop in score without the `top`
    share of units, sufficiency the drop with only them (DeYoung et al., 2020).
    """
    return curves(model, x, why, **settings).scores
