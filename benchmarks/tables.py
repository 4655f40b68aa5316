"""The games with many references. The estimator was tuned on the first half only."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import xai_utils as xai
from benchmarks import truth
from benchmarks.games import as_table
from benchmarks.store import Store

CASES = 12
REFERENCES = 100
BACKGROUND = 1000
TRAINING_ROWS = 10_000
PRECISE = truth.Precision(exact_up_to=14, pairs_a_unit=60)


@dataclass(frozen=True)
class Numbers:
    """A table in random order, with a code for each category, so that every library can take it."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    categories: list[int]  # the columns that hold codes


def numbers(name: str) -> Numbers:
    data = as_table(xai.load(name))
    x = np.concatenate([data.x_train, data.x_test])
    categories = []
    if data.table is not None:
        frame = pd.concat([data.table.train, data.table.test])
        for column in frame.select_dtypes(exclude="number"):
            frame[column] = pd.factorize(frame[column], sort=True)[0]
            categories.append(frame.columns.get_loc(column))
        x = frame.to_numpy(np.float32)
    x_train, x_test = np.split(x, [len(data.x_train)])
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(x_train))[:TRAINING_ROWS]
    return Numbers(x_train[rows], data.y_train[rows], rng.permutation(x_test), categories)


def _forest(data: Numbers) -> BaseEstimator:
    return RandomForestClassifier(random_state=0)


def _regression_forest(data: Numbers) -> BaseEstimator:
    return RandomForestRegressor(50, min_samples_leaf=5, random_state=0)


def _mlp(data: Numbers) -> Pipeline:
    encode = StandardScaler()
    if data.categories:
        one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        encode = make_column_transformer((one_hot, data.categories), remainder=encode)
    return make_pipeline(encode, MLPClassifier((64, 32), max_iter=100, random_state=0))


Build = Callable[[Numbers], BaseEstimator]
GAMES: dict[str, list[tuple[str, str, Build]]] = {
    "tuning": [
        ("BreastCancer", "forest", _forest),
        ("Adult", "XGBoost", lambda data: XGBClassifier()),
        ("MelbournePedestrian", "MLP", _mlp),
        ("BikeSharing", "forest", _regression_forest),
    ],
    "held out": [
        ("MelbournePedestrian", "forest", _forest),
        ("BikeSharing", "LightGBM", lambda data: LGBMRegressor(verbose=-1)),
        ("BreastCancer", "MLP", _mlp),
        ("Adult", "one-hot MLP", _mlp),
    ],
}


@dataclass(frozen=True)
class TableGame:
    name: str
    half: str
    model: BaseEstimator
    x: np.ndarray
    background: np.ndarray

    @property
    def d(self) -> int:
        return self.x.shape[1]

    @property
    def references(self) -> np.ndarray:
        return self.background[:REFERENCES]

    @property
    def labels(self) -> dict[str, object]:
        return {"half": self.half, "game": self.name}

    def function(self, case: np.ndarray) -> truth.Function:
        """What is explained of a case: the probability of its predicted class, or the value."""
        if not is_classifier(self.model):
            return self.model.predict
        target = self.model.predict_proba(case[None]).argmax()
        return lambda rows: self.model.predict_proba(rows)[:, target]

    def explain(self, background: np.ndarray, **settings: int) -> xai.Explanation:
        """By sampling, even where trees could give exact values."""
        return xai.explain(self.model, self.x, background=background, trees=False, **settings)

    def explain_at(self, rows_a_unit: float, seed: int) -> xai.Explanation:
        """Against `references`, with so many rows for each of them and each unit."""
        budget = round(rows_a_unit * self.d * len(self.references))
        return self.explain(self.references, budget=budget, seed=seed)

    def true_values(self, rows: np.ndarray, precision: truth.Precision, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        return np.array(
            [truth.against_references(self.function(c), c, rows, precision, rng) for c in self.x]
        )

    def truths(self, store: Store) -> np.ndarray:
        """Two independent ones against `references`, (2, cases, d)."""

        def both() -> np.ndarray:
            return np.stack([self.true_values(self.references, PRECISE, seed) for seed in (0, 1)])

        return store.kept(f"{self.name}, against the references", both)


def all_tables(store: Store) -> Iterator[TableGame]:
    for half, games in GAMES.items():
        for game in games:
            found = table_game(store, half, *game)
            print(found.name, flush=True)
            yield found


def table_game(store: Store, half: str, name: str, kind: str, build: Build) -> TableGame:
    data = numbers(name)
    label = f"{name} {kind}, {data.x_train.shape[1]} columns"
    model = store.kept(label, lambda: build(data).fit(data.x_train, data.y_train))
    return TableGame(label, half, model, data.x_test[:CASES], data.x_train[:BACKGROUND])
