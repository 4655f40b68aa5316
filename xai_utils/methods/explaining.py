"""`explain`: one call for every method, and the Explanation that it returns."""

import importlib
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_choice, check_integer
from xai_utils.games.game import Game
from xai_utils.games.removal import describe
from xai_utils.methods import gradients, removing
from xai_utils.methods.learned.explainer import Explainer


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]  # from the game and options to values, or to values and errors
    label: str
    output: str
    uses_baseline: bool
    library: str = "torch"  # imported before the clock starts

    @property
    def options(self) -> dict[str, Any]:
        """Their names and defaults."""
        _, *parameters = inspect.signature(self.function).parameters.values()
        return {p.name: p.default for p in parameters}


CAPTUM = "captum.attr"
METHODS = {
    "saliency": Method(gradients.saliency, "Saliency", "logit", False, CAPTUM),
    "gradient_x_input": Method(
        gradients.gradient_x_input, "Gradient × input", "logit", False, CAPTUM
    ),
    "smoothgrad": Method(gradients.smoothgrad, "SmoothGrad", "logit", False, CAPTUM),
    "integrated_gradients": Method(
        gradients.integrated_gradients, "Integrated Gradients", "logit", True, CAPTUM
    ),
    "deeplift": Method(gradients.deeplift, "DeepLIFT", "logit", True),
    "lrp": Method(gradients.lrp, "LRP", "logit", False),
    "occlusion": Method(removing.occlusion, "Occlusion", "probability", True),
    "lime": Method(removing.lime, "LIME", "probability", True, "lime.lime_base"),
    "lime_tabular": Method(
        removing.lime_tabular, "Tabular LIME", "probability", False, "lime.lime_tabular"
    ),
    "kernel_shap": Method(removing.kernel_shap, "KernelSHAP", "probability", True, "shap"),
    "shapley": Method(removing.shapley, "Shapley", "probability", True),
    "random": Method(removing.random, "Random", "probability", False),
}


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """The values of some cases, with how they were made and what they cost."""

    values: np.ndarray  # (cases, units)
    units: np.ndarray  # the unit of each value in one case
    target: np.ndarray  # (cases,), the class explained
    evaluations: np.ndarray  # (cases,), model rows, the intact case included
    method: str
    output: str
    baseline: str | None  # None for a method that has none
    settings: dict[str, Any]
    names: list[str] | None = None  # of the units, if they are a DataFrame's columns
    standard_error: np.ndarray | None = None  # (cases, units), from the method "shapley"
    seconds: float = field(default=0.0, compare=False)  # for all cases, when first computed

    @property
    def flat(self) -> np.ndarray:
        """(cases,): True where all units have one value, so that nothing is ranked."""
        return np.ptp(self.values, axis=1) == 0

    def heatmap(self) -> np.ndarray:
        """Values in the shape of x, each unit's value shared evenly among its members."""
        return (self.values / np.bincount(self.units.ravel()))[:, self.units]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.values, columns=self.names).rename_axis("case")

    def __repr__(self) -> str:
        cases, units = self.values.shape
        return (
            f"Explanation({self.method} of the {self.output}: {cases} cases × {units} units, "
            f"baseline {self.baseline}, {self.evaluations.mean():.0f} model rows a case, "
            f"{self.flat.sum()} flat)"
        )


@cached
def explain(
    model: Any,
    x: Any,
    method: str | Explainer = "shapley",
    *,
    units: Any = None,
    baseline: Any = "zero",
    background: Any = None,
    target: Any = None,
    output: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    seed_from: Any = None,
    device: Any = None,
    **options: Any,
) -> Explanation:
    """How much each unit of each case counts towards the target class, by one of METHODS.

    `method` may also be a trained Explainer, whose training cost is then shared among the cases.
    `budget` caps the model rows a case for the methods that sample; the others ignore it.
    `background` holds the training cases behind a named baseline (`train` supplies its own).
    A case's random draws follow from the seed and its content (or that of its row in
    `seed_from`), so its values do not depend on the other cases in x.
    """
    if isinstance(method, Explainer):
        if options:
            raise ValueError(f"A trained explainer has no options, and so no {min(options)!r}.")
        return _learned(model, x, method, units, target, seed, device)
    chosen = METHODS[check_choice("method", method, METHODS)]
    settings = chosen.options
    for name, value in options.items():
        common = list(inspect.signature(explain).parameters)[3:-1]  # for "did you mean"
        settings[check_choice(f"option of {method}", name, dict.fromkeys([*settings, *common]))] = (
            value
        )
    if "budget" in settings:
        settings["budget"] = None if budget is None else check_integer("budget", budget)
    importlib.import_module(chosen.library)
    start = time.perf_counter()
    game = Game(
        model,
        x,
        units=units,
        baseline=baseline,
        background=background,
        target=target,
        output=output or chosen.output,
        seed=seed,
        seed_from=seed_from,
        device=device,
    )
    found = chosen.function(game, **settings)
    values, errors = found if isinstance(found, tuple) else (found, None)
    return Explanation(
        _finite(values, method),
        game.units,
        game.target,
        game.evaluations,
        method,
        game.output,
        describe(baseline) if chosen.uses_baseline else None,
        settings | {"seed": seed},
        _names(x, game),
        errors,
        time.perf_counter() - start,
    )


def _learned(
    model: Any, x: Any, explainer: Explainer, units: Any, target: Any, seed: int, device: Any
) -> Explanation:
    start, q = time.perf_counter(), explainer.approximator
    game = Game(model, x, units=q.units if units is None else units, target=target, device=device)
    return Explanation(
        _finite(explainer.probabilities(game), explainer.method),
        game.units,
        game.target,
        game.evaluations + q.rows / len(game),
        explainer.method,
        game.output,
        q.baseline,
        explainer.settings | {"seed": seed},
        _names(x, game),
        seconds=time.perf_counter() - start + q.seconds,
    )


def _finite(values: np.ndarray, method: str) -> np.ndarray:
    if len(broken := np.flatnonzero(~np.isfinite(values).all(1))):
        raise ValueError(f"{method} gave NaN or infinity, first for case {broken[0]}.")
    return values


def _names(x: Any, game: Game) -> list[str] | None:
    named = isinstance(x, pd.DataFrame) and np.array_equal(game.units, np.arange(game.d))
    return [str(name) for name in x.columns] if named else None
