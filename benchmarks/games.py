"""The games with one reference. The estimator was tuned on the first half only."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import xai_utils as xai
from benchmarks.store import Store
from xai_utils._support.types import Model
from xai_utils.games.units import unit_map

CASES = 1000
# The data, the model, and the side of a unit.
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
    model: Model
    x: np.ndarray  # test cases in random order, repeated if there are too few
    units: np.ndarray
    baseline: np.ndarray

    @property
    def d(self) -> int:
        return int(self.units.max()) + 1

    @property
    def labels(self) -> dict[str, object]:
        return {"half": self.half, "game": self.name}

    def explain(self, cases: int, method: str, budget: int, seed: int = 0) -> xai.Explanation:
        """Of the first cases. `shapley` samples, even where trees could give it exact values."""
        options = {"trees": False} if method == "shapley" else {}
        settings = {"units": self.units, "baseline": self.baseline, "budget": budget, "seed": seed}
        return xai.explain(self.model, self.x[:cases], method, **settings, **options)


def all_settings(store: Store) -> Iterator[Setting]:
    for half, games in GAMES.items():
        for game in games:
            found = setting(store, half, *game)
            print(found.name, flush=True)
            yield found


def setting(store: Store, half: str, name: str, architecture: str, size: int) -> Setting:
    data = xai.load(name)
    if architecture in ("forest", "boosted"):
        data = as_table(data)
    model = store.kept(f"{name} {architecture}", lambda: _train(architecture, data))
    shape = data.x_train.shape[1:]
    baseline = np.median(data.x_train, 0) if data.kind == "table" else np.zeros(shape, np.float32)
    units = unit_map(shape, size)
    x = np.resize(data.sample_test(CASES)[0], (CASES, *shape))
    kind = "LSTM" if architecture == "rnn" else architecture
    return Setting(f"{name} {kind}, {units.max() + 1} units", half, model, x, units, baseline)


def as_table(data: xai.Dataset) -> xai.Dataset:
    """With one column for each point of a series."""
    return replace(
        data,
        x_train=data.x_train.reshape(len(data.x_train), -1),
        x_test=data.x_test.reshape(len(data.x_test), -1),
    )


def _train(architecture: str, data: xai.Dataset) -> Model:
    if architecture == "boosted":
        return HistGradientBoostingClassifier(random_state=0).fit(data.x_train, data.y_train)
    return xai.train(architecture, data)
