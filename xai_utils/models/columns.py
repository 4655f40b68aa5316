"""One column of a table as floats, and back in its own type."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from xai_utils.models.codecs import LARGEST_EXACT_INTEGER, exceeds_float64, fits

HASH_BITS = 50  # of a category's code, so that a float64 holds it exactly


class NumberColumn:
    """Numbers or booleans, which travel as themselves."""

    def __init__(self, column: pd.Series) -> None:
        self.dtype = column.dtype
        plain = column.infer_objects()
        self.number_type = plain.iloc[:0].to_numpy().dtype
        self.takes_missing = not isinstance(plain.dtype, np.dtype)

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        try:
            return column.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError(
                f"Column {column.name!r} holds numbers in x, but other values in {name}."
            ) from None

    def can_hold(self, values: np.ndarray) -> bool:
        present = values[~np.isnan(values)] if self.takes_missing else values
        return fits(present, self.number_type)

    def decode(self, values: np.ndarray) -> np.ndarray | ExtensionArray:
        if self.takes_missing:
            return pd.Series(values).astype(self.dtype).array
        return values.astype(self.number_type).astype(self.dtype, copy=False)


class CategoryColumn:
    """Text, categories or dates. Each value travels as its `code`, and is looked up again."""

    def __init__(self, column: pd.Series) -> None:
        self.codes = np.zeros(0)  # in ascending order; NaN, for a missing value, comes last
        self.levels = column.iloc[:0]  # the value behind each code

    def encode(self, column: pd.Series, name: str) -> np.ndarray:
        level_of_row, levels = pd.factorize(column, use_na_sentinel=False)
        codes = _codes(levels)
        first_rows = np.unique(level_of_row, return_index=True)[1]
        self._learn(codes, column.iloc[first_rows])
        return codes[level_of_row]

    def _learn(self, codes: np.ndarray, levels: pd.Series) -> None:
        """Add the values that no earlier table had, in the type that x has."""
        if isinstance(self.levels.dtype, pd.CategoricalDtype):
            known = self.levels.cat.categories
            unseen = [level for level in levels.dropna() if level not in known]
            self.levels = self.levels.cat.add_categories(unseen) if unseen else self.levels
            levels = levels.astype(object)
        both = pd.concat([self.levels, levels.astype(self.levels.dtype)])
        self.codes, firsts = np.unique(np.concatenate([self.codes, codes]), return_index=True)
        self.levels = both.iloc[firsts]

    def decode(self, values: np.ndarray) -> ExtensionArray:
        position = np.searchsorted(self.codes, values)
        unseen_gap = position == len(self.codes)
        return self.levels.array.take(np.where(unseen_gap, -1, position), allow_fill=True)


def column_like(column: pd.Series) -> NumberColumn | CategoryColumn:
    """The way in which this column can travel with no value changed."""
    plain = column.infer_objects()
    if not pd.api.types.is_numeric_dtype(plain):
        return CategoryColumn(column)
    if plain.dtype.kind in "iu" and exceeds_float64(plain.dropna().to_numpy()):
        return CategoryColumn(column)
    return NumberColumn(column)


def _codes(levels: pd.Index) -> np.ndarray:
    """A float for each value, which depends on that value alone. A number stands for itself."""
    values = np.asarray(levels, object)
    hashes = pd.util.hash_array(np.array([str(value) for value in values], object))
    codes = (hashes >> (64 - HASH_BITS)).astype(np.float64)
    for position, value in enumerate(values):
        if (
            isinstance(value, int | float | np.number | np.bool_)
            and abs(float(value)) < LARGEST_EXACT_INTEGER
        ):
            codes[position] = value
    codes[pd.isna(values)] = np.nan
    return codes
