"""The random forest of `train`, within a limit on its size."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xai_utils._support.checks import GIB, MAX_BYTES
from xai_utils.datasets.dataset import Dataset

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

NODE_BYTES = 64  # in scikit-learn, beside a float64 for each class
FLOAT_BYTES = 8


def grow_forest(
    data: Dataset, trees: int, seed: int
) -> RandomForestClassifier | RandomForestRegressor:
    """scikit-learn's default forest, unless it would take more than MAX_BYTES."""
    for index, name in enumerate(data.class_names):
        if index not in data.y_train:
            raise ValueError(f"A forest needs training cases of every class; {name} has none.")
    _check_forest_size(data, trees)
    return _fitted(data, n_estimators=trees, random_state=seed)


def _fitted(data: Dataset, **settings: int) -> RandomForestClassifier | RandomForestRegressor:
    from sklearn import ensemble  # on first use: it takes a second

    if data.task == "regression":
        return ensemble.RandomForestRegressor(**settings).fit(data.x_train, data.y_train)
    return ensemble.RandomForestClassifier(**settings).fit(data.x_train, data.y_train)


def _check_forest_size(data: Dataset, trees: int) -> None:
    """Grow one tree, and only until it has used up its share of the limit."""
    outputs = max(1, len(data.class_names))
    leaf_bytes = 2 * (NODE_BYTES + FLOAT_BYTES * outputs)  # each leaf brings one branch with it
    most_leaves = max(1, MAX_BYTES // (trees * leaf_bytes))
    if len(data.x_train) <= most_leaves:
        return
    (tree,) = _fitted(data, n_estimators=1, max_leaf_nodes=most_leaves + 1, random_state=0)
    if tree.get_n_leaves() > most_leaves:
        classes = f" of {outputs:,} classes" if data.class_names else ""
        raise ValueError(
            f"A forest of {trees} trees on {len(data.x_train):,} cases{classes} would take more "
            f"than the limit of {MAX_BYTES / GIB:g} GiB. Train 'mlp' instead, or lower effort, "
            "which scales the number of trees."
        )
