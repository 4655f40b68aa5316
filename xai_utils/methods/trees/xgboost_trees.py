"""XGBoost's trees, from its JSON form."""

import json

import numpy as np
import pandas as pd

from xai_utils.methods.trees.tree import (
    LEAF,
    Ensemble,
    Estimator,
    Reader,
    Table,
    Tree,
    through_link,
)

LINKS = ("count:poisson", "reg:gamma", "reg:tweedie", "reg:logistic", "survival:cox")


def read(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    booster = model.get_booster()
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    forest = saved.get("gbtree", saved)["model"]  # DART holds plain trees, and a weight for each
    weights = saved.get("weight_drop", np.ones(len(forest["trees"])))
    # After early stopping, the model predicts with the trees up to its best iteration.
    last_iteration = getattr(model, "best_iteration", booster.num_boosted_rounds() - 1)
    used = forest["iteration_indptr"][last_iteration + 1]

    outputs: list[list[Tree]] = [[] for _ in range(max(forest["tree_info"], default=0) + 1)]
    for index in range(used):
        outputs[forest["tree_info"][index]].append(_tree(forest["trees"][index], weights[index]))
    return Ensemble(outputs, _numbers(model, rows))


def _tree(saved: dict, weight: float) -> Tree:
    left = np.array(saved["left_children"])
    right = np.array(saved["right_children"])
    missing_left = np.array(saved["default_left"], bool)
    conditions = np.array(saved["split_conditions"], np.float32)  # at a leaf, its value

    left_codes = {}
    starts, sizes = saved["categories_segments"], saved["categories_sizes"]
    for node, start, size in zip(saved["categories_nodes"], starts, sizes, strict=True):
        if left[node] != LEAF:  # XGBoost lists the codes that go right, so the sides are swapped
            left_codes[node] = np.array(saved["categories"][start : start + size])
            left[node], right[node] = right[node], left[node]
            missing_left[node] = not missing_left[node]
    return Tree(
        left=left,
        right=right,
        column=np.array(saved["split_indices"]),
        threshold=np.nextafter(conditions, np.float32(-np.inf)),  # it asks "below", not "at most"
        missing_left=missing_left,
        value=weight * conditions.astype(float),
        left_codes=left_codes,
    )


def _numbers(model: Estimator, rows: Table) -> np.ndarray:
    """XGBoost's own view of the rows, with the codes that it was trained on."""
    import xgboost  # which the model has imported already

    has_categories = isinstance(rows, pd.DataFrame) and (rows.dtypes == "category").any()
    types = model.get_booster().get_categories() if has_categories else None
    matrix = xgboost.DMatrix(
        rows, missing=model.missing, enable_categorical=True, feature_types=types
    )
    present = matrix.get_data().tocoo()
    numbers = np.full(rows.shape, np.nan, np.float32)
    numbers[present.row, present.col] = present.data
    return numbers


def _refusal(model: Estimator) -> str | None:
    if model.booster == "gblinear":
        return "it is linear, and has no trees"
    if model.multi_strategy == "multi_output_tree":
        return "its leaves hold several outputs at once"
    if model.objective in LINKS and not hasattr(model, "predict_proba"):
        return through_link(model.objective)
    return None


XGBOOST = Reader(read, refusal=_refusal)
