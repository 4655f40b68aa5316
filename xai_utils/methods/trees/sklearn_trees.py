"""scikit-learn's trees, forests and gradient boosting."""

import numpy as np

from xai_utils.methods.trees.tree import (
    LEAF,
    Ensemble,
    Estimator,
    Reader,
    Table,
    Tree,
    through_link,
)

LOG_LINKS = ("poisson", "gamma")


def _tree(estimator: Estimator, value: np.ndarray) -> Tree:
    nodes = estimator.tree_
    return Tree(
        left=nodes.children_left,
        right=nodes.children_right,
        column=nodes.feature,
        threshold=nodes.threshold,
        missing_left=nodes.missing_go_to_left.astype(bool),
        value=value,
    )


def read_forest(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    """A single tree is a forest of one."""
    estimators = getattr(model, "estimators_", [model])
    by_estimator = []
    for estimator in estimators:
        values = estimator.tree_.value  # (nodes, outputs, classes), of which one is 1
        by_output = values.reshape(len(values), -1).T
        if values.shape[2] == 2:
            by_output = by_output[1:]
        by_estimator.append([_tree(estimator, value / len(estimators)) for value in by_output])
    outputs = [list(trees) for trees in zip(*by_estimator, strict=True)]
    return Ensemble(outputs, np.asarray(rows, np.float32))


def read_boosting(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    outputs = []
    for stages in model.estimators_.T:
        rate = model.learning_rate
        outputs.append([_tree(stage, rate * stage.tree_.value.ravel()) for stage in stages])
    return Ensemble(outputs, np.asarray(rows, np.float32))


def _boosting_refusal(model: Estimator) -> str | None:
    if model.init not in (None, "zero"):
        return "its trees are added to another estimator, given as init"
    return None


def read_histogram_boosting(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    """scikit-learn has no public view of these trees."""
    columns = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:  # its encoder moves the categories to the front
        columns = np.argsort(~model.is_categorical_, kind="stable")
    numbers = model._preprocess_X(rows, reset=False)[:, np.argsort(columns)]
    outputs = []
    for predictors in zip(*model._predictors, strict=True):
        outputs.append([_histogram_tree(predictor, columns) for predictor in predictors])
    return Ensemble(outputs, numbers)


def _histogram_tree(predictor: Estimator, columns: np.ndarray) -> Tree:
    nodes = predictor.nodes
    left_codes = {}
    for node in np.flatnonzero(nodes["is_categorical"]).tolist():
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
        left_codes[node] = np.flatnonzero(bits)
    return Tree(
        left=np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(int)),
        right=np.where(nodes["is_leaf"], LEAF, nodes["right"].astype(int)),
        column=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"].astype(bool),
        value=nodes["value"],
        left_codes=left_codes,
    )


def _histogram_refusal(model: Estimator) -> str | None:
    return through_link(model.loss) if model.loss in LOG_LINKS else None


FOREST = Reader(read_forest, averages_probabilities=True)
BOOSTING = Reader(read_boosting, refusal=_boosting_refusal)
HISTOGRAM_BOOSTING = Reader(read_histogram_boosting, refusal=_histogram_refusal)
