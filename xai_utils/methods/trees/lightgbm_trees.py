"""LightGBM's trees, from its dump."""

import numpy as np
import pandas as pd

from xai_utils.methods.trees.tree import (
    Ensemble,
    Estimator,
    Reader,
    Table,
    Tree,
    TreeBuilder,
    through_link,
)

LINKS = ("poisson", "gamma", "tweedie", "cross_entropy", "cross_entropy_lambda")


def read(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    saved = model.booster_.dump_model()  # up to the best iteration, as it predicts
    count = saved["num_tree_per_iteration"]
    scale = 1.0
    if saved["average_output"]:  # a random forest
        scale = count / len(saved["tree_info"])

    zero_is_missing: set[int] = set()
    trees = [_tree(tree["tree_structure"], scale, zero_is_missing) for tree in saved["tree_info"]]
    numbers = _numbers(rows, model.booster_.pandas_categorical)
    for column in zero_is_missing:
        numbers[numbers[:, column] == 0, column] = np.nan
    return Ensemble([trees[output::count] for output in range(count)], numbers)


def _tree(root: dict, scale: float, zero_is_missing: set[int]) -> Tree:
    """It also notes the columns in which a zero counts as missing."""
    builder = TreeBuilder()

    def add(saved: dict) -> int:
        if "leaf_value" in saved:
            return builder.leaf(scale * saved["leaf_value"])
        column = saved["split_feature"]
        threshold = saved["threshold"]
        if saved["decision_type"] == "==":
            node = builder.by_category(column, np.array(str(threshold).split("||"), int))
        elif saved["missing_type"] == "None":  # it never saw NaN, and reads it as zero
            node = builder.by_threshold(column, threshold, missing_left=threshold >= 0)
        else:
            node = builder.by_threshold(column, threshold, saved["default_left"])
            if saved["missing_type"] == "Zero":
                zero_is_missing.add(column)
        return builder.attach(node, add(saved["left_child"]), add(saved["right_child"]))

    add(root)
    return builder.tree()


def _numbers(rows: Table, trained_categories: list[list[object]] | None) -> np.ndarray:
    """A category's code is its place among those of training. An unknown one is missing."""
    if not isinstance(rows, pd.DataFrame):
        read_as = rows.dtype if rows.dtype == np.float64 else np.float32
        return rows.astype(read_as).astype(np.float64)
    coded = rows.copy(deep=False)
    names = rows.columns[rows.dtypes == "category"]
    for name, categories in zip(names, trained_categories or [], strict=False):
        codes = rows[name].cat.set_categories(categories).cat.codes
        coded[name] = codes.where(codes >= 0)
    return coded.to_numpy(np.float64, na_value=np.nan, copy=True)


def _refusal(model: Estimator) -> str | None:
    settings = model.booster_.params
    if settings.get("linear_tree"):
        return "its leaves hold linear models"
    if settings.get("objective") in LINKS and not hasattr(model, "predict_proba"):
        return through_link(settings["objective"])
    return None


LIGHTGBM = Reader(read, refusal=_refusal)
