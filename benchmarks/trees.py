"""Exact values of trees: our time beside that of the libraries, called directly."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import shap
from catboost import CatBoostClassifier
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import RandomForestRegressor
from woodelf import WoodelfExplainer
from xgboost import XGBClassifier

import xai_utils as xai
from benchmarks import page
from benchmarks.store import Store
from benchmarks.tables import REFERENCES, numbers
from benchmarks.timing import seconds

CASE_COUNTS = (100, 1000, 10_000, 100_000)
SHAP_TIMED_UP_TO = 1000  # cases; its time grows in proportion, and is scaled from there
AGREEMENT = 1e-3  # in the median case, as a share of the largest value
MODELS: list[tuple[str, str, str, Callable[[], BaseEstimator]]] = [
    ("tuning", "Adult", "XGBoost", XGBClassifier),
    (
        "tuning",
        "BikeSharing",
        "forest of depth 7",
        partial(RandomForestRegressor, 30, max_depth=7, random_state=0),
    ),
    ("held out", "BikeSharing", "LightGBM", partial(LGBMRegressor, verbose=-1)),
    (
        "held out",
        "Adult",
        "CatBoost",
        partial(CatBoostClassifier, 100, verbose=False, allow_writing_files=False),
    ),
]


def by_us(model: BaseEstimator, references: pd.DataFrame, x: pd.DataFrame) -> np.ndarray:
    settings = {"output": "logit", "target": 1} if is_classifier(model) else {}
    return xai.explain(model, x, "tree_shap", background=references, **settings).values


def by_shap(model: BaseEstimator, references: pd.DataFrame, x: pd.DataFrame) -> np.ndarray:
    explainer = shap.TreeExplainer(model, references, feature_perturbation="interventional")
    return explainer.shap_values(x, check_additivity=False)


def by_woodelf(model: BaseEstimator, references: pd.DataFrame, x: pd.DataFrame) -> np.ndarray:
    return WoodelfExplainer(model, references).shap_values(x, verbose=False)


def time_rows(model: BaseEstimator, references: pd.DataFrame, x: pd.DataFrame) -> list[page.Row]:
    """One row for each of CASE_COUNTS up to the length of x."""
    ours = partial(by_us, model, references)
    libraries = {
        "shap": partial(by_shap, model, references),
        "woodelf": partial(by_woodelf, model, references),
    }
    few = x[: CASE_COUNTS[0]]
    our_values = ours(few)
    for name, library in libraries.items():  # which also loads and compiles their code
        difference = np.median(np.abs(np.asarray(library(few)) - our_values).max(1))
        if difference > AGREEMENT * np.abs(our_values).max():
            raise RuntimeError(f"{name} plays another game: its values differ by {difference:.3g}.")

    rows = []
    shap_seconds_a_case = 0.0
    for count in [count for count in CASE_COUNTS if count <= len(x)]:
        if count <= SHAP_TIMED_UP_TO:
            shap_seconds_a_case = seconds(partial(libraries["shap"], x[:count])) / count
        times = {
            "shap, s": shap_seconds_a_case * count,
            "woodelf, s": seconds(partial(libraries["woodelf"], x[:count])),
        }
        our_seconds = seconds(partial(ours, x[:count]))
        ratio = our_seconds / min(times.values())
        rows.append({"cases": count, **times, "ours, s": our_seconds, "ours ÷ fastest": ratio})
    return rows


def model_rows(
    store: Store, half: str, name: str, kind: str, build: Callable[[], BaseEstimator]
) -> list[page.Row]:
    label = f"{name} {kind}"
    print(label, flush=True)
    data = numbers(name)
    train = pd.DataFrame(data.x_train).add_prefix("x")
    repeated = np.resize(data.x_test, (CASE_COUNTS[-1], train.shape[1]))
    x = pd.DataFrame(repeated, columns=train.columns)
    model = store.kept(f"{label}, as trees", lambda: build().fit(train, data.y_train))
    return [
        {"half": half, "model": label, **row} for row in time_rows(model, train[:REFERENCES], x)
    ]


def section(store: Store) -> str:
    def summarise(half: pd.DataFrame) -> dict[str, float]:
        return {
            "Our time ÷ the fastest library's": gmean(half["ours ÷ fastest"]),
            "The same, in the worst cell": half["ours ÷ fastest"].max(),
        }

    rows = [row for model in MODELS for row in model_rows(store, *model)]
    return f"{page.report(rows, summarise)}\n\n{page.versions('shap', 'woodelf-explainer')}"
