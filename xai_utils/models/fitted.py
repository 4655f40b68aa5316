"""What a fitted estimator records about the table that it was fitted on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

# Where an estimator keeps the names of its columns: in scikit-learn's manner, in CatBoost, and in
# LightGBM's own Booster, for which it is a method.
NAME_ATTRIBUTES = ("feature_names_in_", "feature_names_", "feature_name")
# Where pipelines, searches and other wrappers keep what they wrap.
NAMED_PARTS = ("steps", "transformers_", "transformer_list")
SINGLE_PARTS = ("best_estimator_", "estimator_", "regressor_")


def fitted_names(estimator: object) -> list[str] | None:
    """The names of the columns that it was fitted on, or the ones that it made up for an array."""
    for attribute in NAME_ATTRIBUTES:
        names = getattr(estimator, attribute, None)
        if callable(names):
            names = names()
        if names is not None:
            return [str(name) for name in names]
    return None


def are_placeholders(names: list[str]) -> bool:
    """CatBoost calls the columns of an array 0, 1, ..., and LightGBM Column_0, Column_1, ..."""
    numbers = [name.removeprefix("Column_") for name in names]
    return numbers == [str(position) for position in range(len(names))]


def fitted_positions(estimator: object, columns: pd.Index) -> np.ndarray | None:
    """Where each column that it was fitted on stands among these. None if it knows no names."""
    names = fitted_names(estimator)
    if names is None:
        return None
    # LightGBM writes a name's spaces as underscores. A name that matches as it is comes first.
    position_of = {str(name).replace(" ", "_"): j for j, name in enumerate(columns)}
    position_of |= {str(name): j for j, name in enumerate(columns)}
    absent = [name for name in names if name not in position_of]
    if not absent:
        return np.array([position_of[name] for name in names])
    if are_placeholders(names):
        return None
    raise ValueError(f"The model needs the column {absent[0]!r}, which the table lacks.")


class Encoded(NamedTuple):
    """A column that an encoder reads as categories."""

    name: str
    levels: np.ndarray
    refuses_missing: bool


def encoded_columns(estimator: object, given_names: list[str] | None = None) -> Iterator[Encoded]:
    """Those of every encoder within an estimator.

    `given_names` are those of an array that an imputer has passed on.
    """
    names = fitted_names(estimator) or given_names
    passed_on = given_names
    for part in _parts(estimator):
        yield from encoded_columns(part, passed_on)
        is_imputer = hasattr(part, "statistics_") and hasattr(estimator, "steps")
        passed_on = fitted_names(part) if is_imputer else None
    all_levels = getattr(estimator, "categories_", None)
    if all_levels is None or names is None or len(names) != len(all_levels):
        return
    is_strict = getattr(estimator, "handle_unknown", "") == "error"
    for name, levels in zip(names, all_levels, strict=True):
        yield Encoded(name, levels, refuses_missing=is_strict and not pd.isna(levels).any())


def _parts(estimator: object) -> Iterator[object]:
    """The fitted estimators directly within one of scikit-learn's."""
    for attribute in NAMED_PARTS:
        yield from (part for _, part, *_ in getattr(estimator, attribute, []))
    own = getattr(estimator, "__dict__", {})
    yield from (own[attribute] for attribute in SINGLE_PARTS if attribute in own)
    yield from own.get("named_estimators_", {}).values()
    yield from (fold.estimator for fold in own.get("calibrated_classifiers_", []))


def refuses_missing_categories(estimator: object) -> bool:
    """CatBoost wants a missing category spelt out as text."""
    return hasattr(estimator, "get_cat_feature_indices")


def category_columns(estimator: object, frame: pd.DataFrame) -> dict[str, list[object]]:
    """The columns that XGBoost or LightGBM was given in pandas' type `category`, with their levels.

    `frame` has the estimator's columns, in its order.
    """
    if hasattr(estimator, "get_booster"):
        booster = estimator.get_booster()
        kinds = zip(frame, booster.feature_types or [], strict=False)
        found: dict[str, list[object]] = {name: [] for name, kind in kinds if kind == "c"}
        saved = booster.get_categories(export_to_arrow=True).to_arrow() if found else None
        return found | {name: levels.to_pylist() for name, levels in saved or [] if levels}
    # LightGBM keeps the levels of each such column, in order, and not the columns' names.
    all_levels = getattr(getattr(estimator, "booster_", None), "pandas_categorical", None) or []
    found, candidates = {}, list(frame)
    for levels in all_levels:
        likeness = [_likeness(frame[name], levels) for name in candidates]
        best = int(np.argmax(likeness))
        found[candidates[best]] = levels
        candidates = candidates[best + 1 :]
    return found


def _likeness(column: pd.Series, levels: list[object]) -> float:
    """The Jaccard overlap of a column's values with some levels, where 007 is also 7."""
    values = {str(value).lstrip("0") for value in column.dropna().unique()}
    known = {str(level).lstrip("0") for level in levels}
    return len(values & known) / max(1, len(values | known))
