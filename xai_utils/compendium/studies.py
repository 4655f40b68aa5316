"""The protocol of the faithfulness study, which several chapters share.

They find each other's explanations in the cache only while they ask for exactly the same ones.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.types import Model
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.loading import load
from xai_utils.models.classifier import Classifier
from xai_utils.models.training import train

Settings: TypeAlias = dict[str, object]  # keyword arguments


class Published(NamedTuple):
    """One of the study's models, with the figures that the study gives for it."""

    data: str
    architecture: str
    accuracy: float
    singled_out: str  # the class whose recall is given
    recall: float


MODELS = {
    "Forest": Published("BreastCancer", "forest", 108 / 114, "malignant", 0.9048),
    "Table MLP": Published("BreastCancer", "mlp", 108 / 114, "malignant", 0.9286),
    "Image MLP": Published("FashionMNIST", "mlp", 0.8792, "Shirt", 0.635),
    "Image CNN": Published("FashionMNIST", "cnn", 0.8777, "Shirt", 0.618),
}
METHODS = ("occlusion", "lime", "kernel_shap")  # the study's own; we add "shapley"

# A table's column is removed by averaging over 30 training rows.
MARGINAL: Settings = {"baseline": "marginal", "references": 30}
# Our estimator, even on a forest, whose exact values `shapley` would otherwise read from its trees.
ESTIMATOR: Settings = {"method": "shapley", "trees": False}
PLANS: dict[str, dict[str, Settings]] = {
    "table": {
        "occlusion": {"method": "occlusion"},
        "lime": {"method": "lime_tabular", "budget": 500},
        "kernel_shap": {"method": "kernel_shap", "budget": 15_001} | MARGINAL,
        "shapley": ESTIMATOR | {"budget": 500},
    },
    "image": {
        "occlusion": {"method": "occlusion"},
        "lime": {"method": "lime", "budget": 200},
        "kernel_shap": {"method": "kernel_shap", "budget": 202},
        "shapley": ESTIMATOR | {"budget": 200},
    },
}
PATCH = 4  # pixels a side
IMAGES_A_CLASS = 10
SEED_OF_CASES = 22


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """One trained model of the study, with the cases that are explained."""

    data: Dataset
    architecture: str
    model: Model
    right: np.ndarray  # for each test case, whether the model gets it right
    x: np.ndarray  # the cases to explain
    y: np.ndarray  # and their classes

    @property
    def kind(self) -> str:
        """Either "table" or "image"."""
        return self.data.kind

    @property
    def baseline(self) -> str:
        """The baseline under which all methods are scored."""
        return "median" if self.kind == "table" else "zero"

    @property
    def removal(self) -> Settings:
        """The units and the baseline that the methods share."""
        if self.kind == "table":
            return {"units": 1, "baseline": self.baseline, "background": self.data.x_train}
        return {"units": PATCH, "baseline": self.baseline}

    def plan(self, method: str) -> Settings:
        """All the arguments of `explain` for a method of the study, but for the seed."""
        plans = PLANS[self.kind]
        return self.removal | plans[check_choice("method", method, plans)]


def faithfulness(cases: int | None = None, effort: float = 1.0) -> dict[str, Task]:
    """Train the study's four models, and choose the test cases that both of a kind get right.

    Args:
        cases: At most so many for each data set. None takes the study's: all such biopsies, and
            ten images of each class.
        effort: The share of full training, as for `train`.

    Returns:
        A Task for each name in MODELS.

    Example:
        >>> import xai_utils as xai
        >>> forest = xai.studies.faithfulness(cases=2, effort=0.001)["Forest"]
        >>> why = xai.explain(forest.model, forest.x, **forest.plan("occlusion"))
        >>> why.values.shape, why.baseline
        ((2, 30), 'median')
    """
    if cases is not None:
        check_integer("cases", cases)
    tasks: dict[str, Task] = {}
    for data_name in dict.fromkeys(published.data for published in MODELS.values()):
        tasks |= _tasks_on(data_name, cases, effort)
    return tasks


def _tasks_on(data_name: str, cases: int | None, effort: float) -> dict[str, Task]:
    data = load(data_name)
    architectures = {name: m.architecture for name, m in MODELS.items() if m.data == data_name}
    models = {}
    right = {}
    for name, architecture in architectures.items():
        models[name] = train(architecture, data, effort=effort)
        predicted = Classifier(models[name]).predict_proba(data.x_test).argmax(1)
        right[name] = predicted == data.y_test

    all_right = np.flatnonzero(np.all(list(right.values()), axis=0))
    most_a_class = IMAGES_A_CLASS if data.kind == "image" else len(all_right)
    chosen = _classes_in_turn(all_right, data.y_test, most_a_class)[:cases]
    x = data.x_test[chosen]
    y = data.y_test[chosen]
    return {
        name: Task(data, architecture, models[name], right[name], x, y)
        for name, architecture in architectures.items()
    }


def _classes_in_turn(cases: np.ndarray, labels: np.ndarray, most_a_class: int) -> np.ndarray:
    """The cases in a random order in which the classes take turns, so that a few cover them all."""
    shuffled = np.random.default_rng(SEED_OF_CASES).permutation(cases)
    turn = pd.Series(shuffled).groupby(labels[shuffled]).cumcount().to_numpy()
    in_turn = np.argsort(turn, kind="stable")
    wanted = turn[in_turn] < most_a_class
    return shuffled[in_turn[wanted]]
