"""A DataFrame as numbers and back, so that a column of text is one unit like any other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

MISSING = 0.0  # the code of a missing value that no table has shown


def codes(column: pd.Series) -> np.ndarray:
    """A number for each value that depends on that value alone, and is exact in float64."""
    hashes = pd.util.hash_array(np.array([str(value) for value in column], object))
    return (hashes >> 14) + 1.0 + column.isna().to_numpy()


def _strict_encoders(model: Any) -> Iterator[tuple[str, Any]]:
    """The columns that a scikit-learn encoder refuses to find empty, each with its first level."""
    if not hasattr(model, "get_params"):
        return
    for step in [*getattr(model, "steps", []), *getattr(model, "transformers_", [])]:
        yield from _strict_encoders(step[1])
    if getattr(model, "handle_unknown", "") == "error" and hasattr(model, "feature_names_in_"):
        for name, levels in zip(model.feature_names_in_, model.categories_, strict=True):
            if not pd.isna(levels).any():
                yield name, levels[0]


class Columns:
    """The columns of a table. Those that are not numbers, the `text`, travel as `codes`."""

    def __init__(self, frame: pd.DataFrame, model: Any = None) -> None:
        self.names, first = frame.columns, dict(_strict_encoders(model))
        numeric = frame.select_dtypes(["number", "bool"], exclude="timedelta").columns
        self.text = np.flatnonzero(~self.names.isin(numeric) | self.names.isin(first))
        self.levels = {j: frame.iloc[:0, j].set_axis(pd.Index([], float)) for j in self.text}
        # A category has no zero. In its place stands a missing value, if the model takes one.
        self.zero = np.full(len(self.text), MISSING)
        for k, j in enumerate(self.text):
            if (name := self.names[j]) in first:
                self.zero[k] = self._learn(j, pd.Series([first[name]]))[0]

    def _learn(self, j: int, column: pd.Series) -> np.ndarray:
        found = codes(column)
        levels = pd.concat([self.levels[j], column.set_axis(found)])
        self.levels[j] = levels[~levels.index.duplicated()]
        return found

    def encode(self, frame: pd.DataFrame, name: str = "x") -> np.ndarray:
        if not frame.columns.equals(self.names):
            if len(absent := self.names.difference(frame.columns)):
                raise ValueError(f"{name} lacks the column {absent[0]!r}.")
            frame = frame[self.names]
        frame = frame.copy(deep=False)
        for j in self.text:
            frame.isetitem(j, self._learn(j, frame.iloc[:, j]))
        return frame.to_numpy(np.float64, na_value=np.nan)

    def decode(self, x: np.ndarray) -> pd.DataFrame:
        frame = pd.DataFrame(x, columns=self.names, copy=False)
        for j, levels in self.levels.items():
            frame.isetitem(j, levels.reindex(x[:, j]).set_axis(frame.index))
        return frame
