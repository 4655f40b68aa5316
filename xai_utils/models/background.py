"""What a model from `train` was trained on: some of the cases, and the names in its data.

They are kept beside the model and not on it, so that a saved, copied or cached model holds none.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from xai_utils.datasets.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Origin:
    cases: np.ndarray
    class_names: list[str]
    feature_names: list[str] | None
    column_of_feature: np.ndarray | None  # for a table from a file, whose categories become several
    column_names: list[str] | None

    def unit_names(self, units: np.ndarray) -> list[str] | None:
        """If the units are the features, or the columns that those came from."""
        if self.column_of_feature is not None and np.array_equal(units, self.column_of_feature):
            return self.column_names
        return self.feature_names if np.array_equal(units, np.arange(units.size)) else None

    def check_columns(self, names: list[str]) -> None:
        """The model goes by position, so a frame with its names must have them in its order."""
        features = self.feature_names or names
        if names != features and set(names) & set(features):
            raise ValueError(
                "A model from `train` takes the features of its Dataset, in the order of "
                "data.feature_names, and x has other columns. Pass data.x_test; "
                "units=data.table.units then makes each column of the file one unit."
            )


_ORIGINS: WeakKeyDictionary[object, Origin] = WeakKeyDictionary()


def remember_origin(model: object, data: Dataset, cases: np.ndarray) -> None:
    """For as long as the model itself lives."""
    _ORIGINS[model] = Origin(
        cases=cases,
        class_names=data.class_names,
        feature_names=data.feature_names,
        column_of_feature=data.table.units if data.table else None,
        column_names=data.table.names if data.table else None,
    )


def origin_of(model: object) -> Origin | None:
    """What was remembered for this very model, if anything was."""
    return next((origin for known, origin in _ORIGINS.items() if known is model), None)
