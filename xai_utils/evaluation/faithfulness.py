"""Faithfulness: does the score follow when units go, or return, in the explanation's order?"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self, Unpack

import numpy as np
import pandas as pd

from xai_utils._support.cache import cached
from xai_utils._support.types import (
    Baseline,
    Cases,
    Channels,
    Device,
    Model,
    OutputName,
    Target,
    Units,
)
from xai_utils.evaluation.given import Given, as_explanation, for_scoring
from xai_utils.evaluation.metrics import Metric, chosen_metrics
from xai_utils.evaluation.trial import CURVES, Trial
from xai_utils.games.game import Game
from xai_utils.games.setup import Settings, Setup
from xai_utils.methods.explanation import Explanation, index_of

TOP = 0.2  # the share of the units that lead, by default


@dataclass(frozen=True, eq=False)
class Curves:
    """The target's score, (cases, steps + 1), as the top `share` of units is deleted or kept."""

    share: np.ndarray
    deletion: np.ndarray
    insertion: np.ndarray
    scores: pd.DataFrame  # what `evaluate` returns


@dataclass(frozen=True, eq=False)
class Scoring:
    """What is measured of an explanation, beside the setup that it is measured under."""

    metrics: dict[str, Metric]
    top: float
    steps: int | None
    curves: Collection[str] = CURVES

    def only_what_is_needed(self) -> Self:
        needs = {curve for metric in self.metrics.values() for curve in metric.needs}
        return replace(self, curves=tuple(sorted(needs)))


def evaluate(
    model: Model,
    x: Cases,
    why: Given,
    *,
    baseline: Baseline | None = None,
    background: Cases | None = None,
    references: int | None = None,
    units: Units = None,
    channels: Channels | None = None,
    target: Target = None,
    output: OutputName | None = None,
    metrics: Sequence[str] | None = None,
    top: float = TOP,
    steps: int | None = None,
    seed: int | None = None,
    device: Device = None,
) -> pd.DataFrame:
    """One row a case, with the METRICS. Units go in descending order of signed value.

    Args:
        model: A torch module, an estimator or a function.
        x: The cases that were explained.
        why: An Explanation, a shap.Explanation, or values for each unit or each input.
        baseline, background, references, channels, seed, device: As for `explain`. By default
            those that the explanation was made with.
        units, target: Of values that are not an Explanation, which has its own.
        output: What is scored: by default the probability, or a regression's value.
        metrics: By default all.
        top: The share of the units that comprehensiveness removes, and sufficiency keeps.
        steps: Of a curve. By default one a unit, or 100 past 1,024 units.

    Example:
        >>> import xai_utils as xai
        >>> def model(x):
        ...     return 0.2 + x @ [0.5, 0.2]
        >>> why = xai.explain(model, [[1.0, 1.0]], baseline="zero")
        >>> xai.evaluate(model, [[1.0, 1.0]], why)["deletion_auc"].round(3).tolist()
        [0.475]
    """
    settings = Settings(
        baseline=baseline,
        background=background,
        references=references,
        units=units,
        channels=channels,
        target=target,
        output=output,
        seed=seed,
        device=device,
    )
    scoring = Scoring(chosen_metrics(metrics), top, steps).only_what_is_needed()
    return _following(model, x, why, settings, scoring).scores


def curves(
    model: Model,
    x: Cases,
    why: Given,
    *,
    metrics: Sequence[str] | None = None,
    top: float = TOP,
    steps: int | None = None,
    **settings: Unpack[Settings],
) -> Curves:
    """The deletion and insertion curves, with the scores of `evaluate`.

    Read backwards, the insertion curve is deletion with the least relevant unit first.

    Args:
        model, x, why, metrics, top, steps, settings: As for `evaluate`.

    Example:
        >>> import xai_utils as xai
        >>> found = xai.curves(lambda x: x @ [0.5, 0.25], [[1.0, 1.0]], [[2, 1]], baseline="zero")
        >>> found.deletion.tolist(), found.insertion.tolist()
        ([[0.75, 0.25, 0.0]], [[0.0, 0.5, 0.75]])
    """
    return _following(model, x, why, settings, Scoring(chosen_metrics(metrics), top, steps))


def _following(model: Model, x: Cases, why: Given, settings: Settings, scoring: Scoring) -> Curves:
    """Under the explanation's own setup, but for the settings that are given."""
    why = as_explanation(why, model, x, Setup().changed(**settings))
    found = measure(model, x, why, why.setup.changed(**settings), scoring)
    if why.baseline and settings.get("baseline") is None:  # a learned explainer keeps an array
        found.scores["baseline"] = why.baseline
    return found


def measure(model: Model, x: Cases, why: Explanation, setup: Setup, scoring: Scoring) -> Curves:
    """`curves`, under exactly this setup."""
    found = _measured(model, x, why, for_scoring(why, setup).completed(model, x), scoring)
    return replace(found, scores=found.scores.set_axis(index_of(x, len(why))))


@cached
def _measured(model: Model, x: Cases, why: Explanation, setup: Setup, scoring: Scoring) -> Curves:
    game = Game(model, x, setup)
    trial = Trial(game, why, scoring.top, scoring.steps, scoring.curves)
    scores = {
        "method": why.method,
        "target": game.target,
        "score": game.full,
        **{name: _one_a_case(name, metric, trial) for name, metric in scoring.metrics.items()},
        "flat": why.flat,
        "evaluations": why.evaluations,
        "explained_with": why.baseline or "none",
        "baseline": setup.baseline_name,
        "output": game.output,
    }
    return Curves(trial.share, trial.deletion, trial.insertion, pd.DataFrame(scores))


def _one_a_case(name: str, metric: Metric, trial: Trial) -> np.ndarray:
    scores = np.asarray(metric.function(trial), np.float64)
    if scores.shape != (len(trial.game),):
        raise ValueError(f"The metric {name} must give one score a case, not shape {scores.shape}.")
    return scores
