"""CatBoost's trees, from its JSON form.

Its usual tree is symmetric: each level asks one question, and the answers are the bits of the
leaf's index. `catboost_categories` writes out the trees that ask about categories.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from xai_utils.methods.trees.catboost_categories import Questions, written_out
from xai_utils.methods.trees.tree import (
    LEAF,
    Ensemble,
    Estimator,
    Reader,
    Table,
    Tree,
    TreeBuilder,
    check_leaves,
    through_link,
)

LINKS = ("Poisson", "Tweedie", "RMSEWithUncertainty")


def read(model: Estimator, rows: Table, most_leaves: int) -> Ensemble:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        saved = json.loads(path.read_bytes())
    features = saved["features_info"]
    floats = features.get("float_features", [])
    columns = [feature["flat_feature_index"] for feature in floats]
    scale, biases = saved["scale_and_bias"]
    frame = pd.DataFrame(rows)
    numbers = _numbers(frame, floats, model.get_cat_feature_indices())

    outputs: list[list[Tree]] = [[] for _ in biases]
    for root in saved.get("trees", []):
        for output, trees in enumerate(outputs):
            trees.append(_nested_tree(root, columns, output, scale))

    questions = Questions(model, features, frame)
    leaves = 0
    for index, tree in enumerate(saved.get("oblivious_trees", [])):
        splits = tree["splits"] or []
        if all(split["split_type"] == "FloatFeature" for split in splits):
            shape = _symmetric_tree(splits, columns)
        else:
            shape = written_out(questions.of_tree(index, splits))
            leaves += shape.leaves
            check_leaves(leaves, most_leaves)
        by_leaf = scale * np.reshape(tree["leaf_values"], (-1, len(outputs)))
        for output, trees in enumerate(outputs):
            trees.append(replace(shape, value=by_leaf[shape.value.astype(int), output]))
    return Ensemble(outputs, numbers)


def _numbers(frame: pd.DataFrame, floats: list[dict], categorical: list[int]) -> np.ndarray:
    """NaN lies below every number, or above. A category's code is its order of appearance."""
    numbers = np.zeros(frame.shape, np.float32)
    for feature in floats:
        column = feature["flat_feature_index"]
        missing = np.inf if feature["nan_value_treatment"] == "AsTrue" else -np.inf
        values = frame.iloc[:, column].to_numpy(np.float32, na_value=np.nan)
        numbers[:, column] = np.where(np.isnan(values), missing, values)
    for column in categorical:
        numbers[:, column] = pd.factorize(frame.iloc[:, column])[0]
    return numbers


def _symmetric_tree(splits: list[dict], columns: list[int]) -> Tree:
    """The value of each leaf is its index. The last split gives the top bit, so it is the root."""
    leaves = 2 ** len(splits)
    from_root = splits[::-1]
    nodes_a_level = 2 ** np.arange(len(splits))
    column = np.array([columns[split["float_feature_index"]] for split in from_root], int)
    threshold = np.array([split["border"] for split in from_root], np.float32)
    branches = np.arange(leaves - 1)
    at_leaves = np.full(leaves, LEAF)
    return Tree(
        left=np.concatenate([2 * branches + 1, at_leaves]),
        right=np.concatenate([2 * branches + 2, at_leaves]),
        column=np.concatenate([column.repeat(nodes_a_level), at_leaves]),
        threshold=np.concatenate([threshold.repeat(nodes_a_level), at_leaves]),
        missing_left=np.zeros(2 * leaves - 1, bool),
        value=np.concatenate([np.zeros(leaves - 1), np.arange(leaves)]),
    )


def _nested_tree(root: dict, columns: list[int], output: int, scale: float) -> Tree:
    """A tree that is not symmetric."""
    builder = TreeBuilder()

    def add(saved: dict) -> int:
        if "value" in saved:
            return builder.leaf(scale * np.atleast_1d(saved["value"])[output])
        split = saved["split"]
        node = builder.by_threshold(columns[split["float_feature_index"]], split["border"])
        return builder.attach(node, add(saved["left"]), add(saved["right"]))

    add(root)
    return builder.tree()


def _refusal(model: Estimator) -> str | None:
    settings = model.get_all_params()
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        return "it has text or embedding features"
    is_symmetric = settings.get("grow_policy", "SymmetricTree") == "SymmetricTree"
    if model.get_cat_feature_indices() and not is_symmetric:
        return "it has categories in trees that are not symmetric"
    loss = settings.get("loss_function", "").partition(":")[0]
    return through_link(loss) if loss in LINKS else None


CATBOOST = Reader(read, refusal=_refusal)
