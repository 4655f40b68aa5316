"""The training cases of a model from `train`.

They are kept beside the model and not on it, so that a saved, copied or cached model holds none.
"""

from weakref import WeakKeyDictionary

import numpy as np

_TRAINING_CASES: WeakKeyDictionary[object, np.ndarray] = WeakKeyDictionary()


def remember_training_cases(model: object, cases: np.ndarray) -> None:
    """Keep a model's cases for as long as the model itself lives."""
    _TRAINING_CASES[model] = cases


def training_cases_of(model: object) -> np.ndarray | None:
    """The cases that were remembered for this very model, if any were."""
    return next((cases for known, cases in _TRAINING_CASES.items() if known is model), None)
