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

    def __init__(self, tree: Tree, index: int, value: float) -> None:
        super().__init__(int(tree.column[index]), value, right=None, left=None, index=index)
        self.threshold = np.float64(tree.threshold[index])  # a plain float would be rounded
        self.left_codes = tree.left_codes.get(index)
        self.missing_left = bool(tree.missing_left[index])

    def shall_go_left(self, row: pd.DataFrame, GPU: bool = False) -> Answers:
        numbers = row.to_numpy()[:, self.feature_name]
        if self.left_codes is None:
            goes_left = numbers <= self.threshold
        else:
            goes_left = np.isin(numbers, self.left_codes)
        if self.missing_left:
            goes_left |= np.isnan(numbers)
        return goes_left.view(Answers)


def as_ensemble(trees: list[Tree]) -> DecisionTreesEnsemble:
    return DecisionTreesEnsemble([_root(tree) for tree in trees])


def _root(tree: Tree) -> Node:
    nodes = [Node(tree, index, value) for index, value in enumerate(tree.centred_values())]
    for index in np.flatnonzero(~tree.is_leaf):
        node = nodes[index]
        node.left = nodes[tree.left[index]]
        node.right = nodes[tree.right[index]]
        node.left.parent = node
        node.right.parent = node
    root = nodes[0]
    root.depth = root.get_depth()
    return root
