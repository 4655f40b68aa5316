"""The models and units that are measured. The estimator was tuned on the first half only."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import xai_utils as xai
from xai_utils.games.units import unit_map

GAMES = {
    "tuning": [
        ("BreastCancer", "forest", 1),
        ("MelbournePedestrian", "boosted", 1),
        ("FashionMNIST", "mlp", 4),
        ("FashionMNIST", "cnn", 7),
        ("FordA", "cnn", 5),
        ("FordA", "rnn", 20),
    ],
    "held out": [
        ("ElectricDevices", "forest", 2),
        ("BreastCancer", "boosted", 1),
        ("BreastCancer", "mlp", 3),
        ("FashionMNIST", "cnn", 2),
        ("FordA", "resnet", 10),
        ("ChlorineConcentration", "rnn", 8),
    ],
}


@dataclass(frozen=True)
class Setting:
    name: str
    half: str
    model: Any
    x: np.ndarray  # test cases in random order, repeated if there are too few
    units: np.ndarray
    baseline: np.ndarray

    @property
    def d(self) -> int:
        return int(self.units.max()) + 1

    @property
    def shared(self) -> dict[str, Any]:
        return {"units": self.units, "baseline": self.baseline}


def setting(half: str, name: str, architecture: str, size: int) -> Setting:
    data = xai.load(name)
    if architecture in ("forest", "boosted"):
        flat = {
            s: getattr(data, s).reshape(len(getattr(data, s)), -1) for s in ("x_train", "x_test")
        }
        data = replace(data, **flat)
    if architecture == "boosted":
        model = HistGradientBoostingClassifier(random_state=0).fit(data.x_train, data.y_train)
    else:
        model = xai.train(architecture, data)
    shape = data.x_train.shape[1:]
    baseline = np.median(data.x_train, 0) if data.kind == "table" else np.zeros(shape, np.float32)
    units, x = unit_map(shape, size), np.resize(data.sample_test(1000)[0], (1000, *shape))
    kind = "LSTM" if architecture == "rnn" else architecture
    return Setting(f"{name} {kind}, {units.max() + 1} units", half, model, x, units, baseline)
