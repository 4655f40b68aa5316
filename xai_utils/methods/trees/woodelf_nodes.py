"""Our trees as woodelf's. It only asks a node which rows go left, so any split will do."""

import numpy as np
import pandas as pd
from woodelf.core.trees.decision_trees_ensemble import DecisionTreeNode, DecisionTreesEnsemble

from xai_utils.methods.trees.tree import Tree


class Answers(np.ndarray):
    """All that woodelf needs of a Series. Making real ones would take half of its time."""

    def to_numpy(self) -> np.ndarray:
        return np.asarray(self)


class Node(DecisionTreeNode):
    """One node of a Tree."""

    def __init__(self, tree: Tree, index: int, value: float, threshold: float) -> None:
        super().__init__(int(tree.column[index]), value, right=None, left=None, index=index)
        self.threshold = threshold
        self.left_codes = tree.left_codes.get(index)
        self.missing_left = bool(tree.missing_left[index])

    def shall_go_left(self, row: pd.DataFrame, GPU: bool = False) -> Answers:
        numbers = row.to_numpy()[:, self.feature_name]
        if self.left_codes is not None:
            goes_left = np.isin(numbers, self.left_codes) | (self.missing_left & np.isnan(numbers))
        elif self.missing_left:
            goes_left = ~(numbers > self.threshold)
        else:
            goes_left = numbers <= self.threshold
        return goes_left.view(Answers)


def as_ensemble(trees: list[Tree], dtype: np.dtype) -> DecisionTreesEnsemble:
    """For rows of this type."""
    return DecisionTreesEnsemble([_root(tree, dtype) for tree in trees])


def _rounded_down(thresholds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """In the type of the rows they are compared faster, and rounding down changes no answer."""
    with np.errstate(over="ignore"):  # a split on gaps alone has a huge threshold
        nearest = thresholds.astype(dtype)
        return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


def _root(tree: Tree, dtype: np.dtype) -> Node:
    values = tree.centred_values()
    thresholds = _rounded_down(tree.threshold, dtype)
    nodes = [Node(tree, index, values[index], thresholds[index]) for index in range(len(tree))]
    for index in np.flatnonzero(~tree.is_leaf):
        node = nodes[index]
        node.left = nodes[tree.left[index]]
        node.right = nodes[tree.right[index]]
        node.left.parent = node
        node.right.parent = node
    nodes[0].depth = tree.depth
    return nodes[0]
