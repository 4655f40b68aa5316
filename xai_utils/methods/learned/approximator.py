"""q(y | t): a network that predicts a model's answer from t, a case with most units removed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from xai_utils._support.types import Cases, OutputName
from xai_utils.games.game import Game
from xai_utils.models.frames import as_pandas, in_order


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Approximator:
    """The network, with the way in which units were removed for it and what training it cost."""

    network: nn.Module
    units: np.ndarray
    baseline: str
    replacement: np.ndarray | str  # that baseline as one case, or "blur"
    names: list[str] | None  # of the columns, if it was trained on a DataFrame
    returns: OutputName  # what the model that it imitates was found to return
    rows: int  # of the model
    seconds: float = field(default=0.0, compare=False)

    def in_own_order(self, x: Cases) -> Cases:
        """The cases, with named columns in the order that it was trained on."""
        if self.names is None or as_pandas(x) is None:
            return x
        return in_order(x, self.names)

    def predict_proba(self, x: Cases, masks: ArrayLike) -> np.ndarray:
        """(cases, classes) under masks, (cases, d); or the mean over masks, (draws, cases, d)."""
        x = self.in_own_order(x)
        game = Game(self.network, x, units=self.units, baseline=self.replacement, channels="first")
        draws = np.asarray(masks, np.float32)
        if draws.ndim > 3 or draws.shape[-2:] != (len(game), game.d):
            raise ValueError(f"masks must have shape {(len(game), game.d)}, not {draws.shape}.")
        cases = np.arange(len(game))
        draws = draws.reshape(-1, len(game), game.d)
        return np.mean([game.all_classes(cases, draw) for draw in draws], axis=0)
