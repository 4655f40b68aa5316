"""One form for the trees of every library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

LEAF = -1  # in place of a child
Table: TypeAlias = np.ndarray | pd.DataFrame  # rows as the model takes them
# A fitted model of a library that may not be installed, so that its type cannot be named.
Estimator: TypeAlias = Any


class NotExact(ValueError):
    """The trees cannot play this game exactly. The message says why."""


@dataclass(frozen=True, eq=False)
class Tree:
    """One entry a node in each array. The root is node 0, and a leaf has only its `value`.

    A number goes left if it is at most the `threshold`. At a node in `left_codes` it is the code
    of a category, and goes left if it is listed. NaN goes where `missing_left` says.
    """

    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray
    left_codes: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.left)

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return self.left == LEAF

    @property
    def leaves(self) -> int:
        return (len(self) + 1) // 2

    @cached_property
    def depth(self) -> int:
        """The most questions on the way to a leaf."""
        depth = 0
        level = np.array([0])
        while not self.is_leaf[level].all():
            branches = level[~self.is_leaf[level]]
            level = np.concatenate([self.left[branches], self.right[branches]])
            depth += 1
        return depth

    def centred_values(self) -> np.ndarray:
        """A constant changes no Shapley value, and both libraries round the leaves to float32."""
        return np.where(self.is_leaf, self.value - self.value[self.is_leaf].mean(), 0)

    def pieces(self, most_nodes: int) -> list[Self]:
        """Trees of at most so many nodes that add up to this one, which has no categories."""
        if len(self) <= most_nodes:
            return [self]
        leaves = np.flatnonzero(self.is_leaf)
        count = 1
        pieces = [self]
        while max(map(len, pieces)) > most_nodes:
            count *= 2
            pieces = [self._only(some) for some in np.array_split(leaves, count)]
        return pieces

    def _only(self, leaves: np.ndarray) -> Self:
        """The paths to some leaves. Any branch off them ends at once, in a value of zero."""
        branches = np.flatnonzero(~self.is_leaf)
        parent = np.zeros(len(self), int)
        parent[self.left[branches]] = branches
        parent[self.right[branches]] = branches
        on_path = np.zeros(len(self), bool)
        nodes = leaves
        while len(nodes):
            on_path[nodes] = True
            nodes = np.unique(parent[nodes])
            nodes = nodes[~on_path[nodes]]

        splits = on_path & ~self.is_leaf
        kept = splits[parent]
        kept[0] = True
        new_index = kept.cumsum() - 1
        return replace(
            self,
            left=np.where(splits, new_index[self.left], LEAF)[kept],
            right=np.where(splits, new_index[self.right], LEAF)[kept],
            column=self.column[kept],
            threshold=self.threshold[kept],
            missing_left=self.missing_left[kept],
            value=np.where(on_path, self.value, 0)[kept],
        )


class TreeBuilder:
    """Makes a Tree node by node, from the root down. Each method returns its node's index."""

    def __init__(self) -> None:
        self.children: list[tuple[int, int]] = []
        self.questions: list[tuple[int, float, bool]] = []
        self.values: list[float] = []
        self.left_codes: dict[int, np.ndarray] = {}

    def leaf(self, value: float) -> int:
        self.children.append((LEAF, LEAF))
        self.questions.append((0, 0.0, False))
        self.values.append(value)
        return len(self.values) - 1

    def by_threshold(self, column: int, threshold: float, missing_left: bool = False) -> int:
        node = self.leaf(0)
        self.questions[node] = (column, threshold, missing_left)
        return node

    def by_category(self, column: int, left_codes: np.ndarray) -> int:
        node = self.by_threshold(column, 0)
        self.left_codes[node] = left_codes
        return node

    def attach(self, node: int, left: int, right: int) -> int:
        self.children[node] = (left, right)
        return node

    def tree(self) -> Tree:
        left, right = np.array(self.children).T
        column, threshold, missing_left = map(np.array, zip(*self.questions, strict=True))
        values = np.array(self.values, float)
        return Tree(left, right, column, threshold, missing_left, values, self.left_codes)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A model as sums of trees, but for a constant, with some rows as those trees see them."""

    outputs: list[list[Tree]]  # the trees of each output. Two classes need only those of the second
    numbers: np.ndarray  # (rows, columns), rounded as the model rounds them; categories as codes


def any_model(model: Estimator) -> str | None:
    return None


@dataclass(frozen=True)
class Reader:
    """How to read one kind of model."""

    read: Callable[[Estimator, Table, int], Ensemble]  # the int: see `check_leaves`
    averages_probabilities: bool = False  # as a forest's classes do. A booster's add up in logits
    refusal: Callable[[Estimator], str | None] = any_model


def check_leaves(leaves: int, most: int) -> None:
    """Refuse too many leaves in trees with categories, which only the slower library takes."""
    if leaves > most:
        raise NotExact(
            f"its trees with categories have more than {most:,} leaves, the limit for these "
            "references (a CatBoost model has far fewer if trained with max_ctr_complexity=1)"
        )


def through_link(name: str) -> str:
    return f"with the objective {name!r}, its prediction is not the sum of its trees"
