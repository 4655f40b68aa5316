"""Names for what the public functions take."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike


class Predicts(Protocol):
    """A regressor in the manner of scikit-learn."""

    def predict(self, x: np.ndarray, /) -> ArrayLike: ...


class PredictsProbabilities(Protocol):
    """A classifier in the manner of scikit-learn."""

    def predict_proba(self, x: np.ndarray, /) -> ArrayLike: ...


Model: TypeAlias = torch.nn.Module | PredictsProbabilities | Predicts | Callable[..., object]
# One case a row: (cases, columns), (cases, channels, time) or (cases, channels, height, width).
Cases: TypeAlias = np.ndarray | torch.Tensor | pd.DataFrame | ArrayLike
# The side of a window or patch, or the unit of each value. None makes each value a unit.
Units: TypeAlias = int | np.ndarray | ArrayLike | None
# A name such as "median", a number, or one case. A table's row may name its columns.
Baseline: TypeAlias = str | float | Cases | pd.Series | Mapping[str, object]
# A class by its index or its name, or one class for each case.
Target: TypeAlias = int | str | ArrayLike | None
OutputName: TypeAlias = Literal["probability", "logit", "value"]
Channels: TypeAlias = Literal["first", "last"]
Device: TypeAlias = str | torch.device | None
