"""CatBoost's questions about categories, written out as splits on one column each.

CatBoost turns a category, or a combination of several columns, into a statistic of the label, and
compares that with a border. The answer for every combination that can occur is found by asking the
model itself. A question about several columns then becomes a small tree of its own.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_utils.methods.trees.tree import Estimator, NotExact, Tree, TreeBuilder

MOST_COMBINATIONS = 2**18  # of one question
MOST_NODES = 2**16  # of one tree, once written out
TOO_MANY = (
    "CatBoost combines categorical columns in it, in too many ways to write out (a model trained "
    "with max_ctr_complexity=1 combines none)"
)


@dataclass(frozen=True)
class Axis:
    """The levels of a column that a question tells apart: categories, or ranges of numbers."""

    column: int
    levels: int
    borders: tuple[float, ...] = ()  # between the ranges


@dataclass(frozen=True, eq=False)
class Question:
    axes: tuple[Axis, ...]
    answers: np.ndarray  # of bool, with one dimension an axis


class Questions:
    """Those of one model, over the categories that occur in some rows."""

    def __init__(self, model: Estimator, features: dict, rows: pd.DataFrame) -> None:
        self.model = model
        self.rows = rows
        self.floats = features.get("float_features", [])
        self.categoricals = features.get("categorical_features", [])
        self.categories = {
            column: pd.unique(rows.iloc[:, column]) for column in model.get_cat_feature_indices()
        }
        # CatBoost numbers its possible splits in this order. Each reads a list of elements.
        self.elements: list[list[dict]] = []
        for index, feature in enumerate(self.floats):
            for border in feature["borders"] or []:
                self.elements.append([{"float_feature_index": index, "border": border}])
        for index, feature in enumerate(self.categoricals):
            self.elements.extend([{"cat_feature_index": index}] for _ in feature.get("values", []))
        for statistic in features.get("ctrs", []):
            self.elements.extend(statistic["elements"] for _ in statistic["borders"])
        self.known: dict[int, Question] = {}
        self.pools: dict[tuple[Axis, ...], object] = {}

    def of_tree(self, tree: int, splits: list[dict]) -> list[Question]:
        """In the order of the bits of the leaf's index."""
        for bit, split in enumerate(splits):
            if split["split_index"] not in self.known:
                self.known[split["split_index"]] = self._asked(split, tree, bit)
        return [self.known[split["split_index"]] for split in splits]

    def _asked(self, split: dict, tree: int, bit: int) -> Question:
        axes = self._axes(self.elements[split["split_index"]])
        if split["split_type"] == "FloatFeature":
            return Question(axes, np.array([False, True]))
        if axes not in self.pools:
            self.pools[axes] = self._every_combination(axes)
        leaves = self.model.calc_leaf_indexes(self.pools[axes], tree, tree + 1, thread_count=1)
        answers = (leaves >> bit) & 1
        return Question(axes, answers.astype(bool).reshape([axis.levels for axis in axes]))

    def _axes(self, elements: list[dict]) -> tuple[Axis, ...]:
        """Numbers come first, and the column of the most categories last: it is split only once."""
        borders: dict[int, set[float]] = {}
        axes = set()
        for element in elements:
            if "float_feature_index" in element:
                column = self.floats[element["float_feature_index"]]["flat_feature_index"]
                borders.setdefault(column, set()).add(element["border"])
            else:
                column = self.categoricals[element["cat_feature_index"]]["flat_feature_index"]
                axes.add(Axis(column, len(self.categories[column])))
        for column, own in borders.items():
            axes.add(Axis(column, len(own) + 1, tuple(sorted(own))))
        return tuple(sorted(axes, key=lambda axis: (not axis.borders, axis.levels, axis.column)))

    def _every_combination(self, axes: tuple[Axis, ...]) -> object:
        """A Pool with a row for each. The other columns have no say, and repeat the first row."""
        import catboost  # which the model has imported already

        shape = [axis.levels for axis in axes]
        if math.prod(shape) > MOST_COMBINATIONS:
            raise NotExact(TOO_MANY)
        probes = self.rows.iloc[np.zeros(math.prod(shape), int)]
        for axis, levels in zip(axes, np.indices(shape), strict=True):
            # A border is the top of its range.
            values = np.array([*axis.borders, np.inf]) if axis.borders else None
            values = self.categories[axis.column] if values is None else values
            probes.isetitem(axis.column, values[levels.ravel()])
        return catboost.Pool(probes, cat_features=list(self.categories), thread_count=1)


def written_out(questions: list[Question]) -> Tree:
    """The tree that asks these questions in turn. The value of each leaf is its index."""
    builder = TreeBuilder()

    def add(bit: int, index: int, possible: dict[Axis, np.ndarray]) -> int:
        """`possible` holds the levels that can still reach this node, for the axes split so far."""
        if len(builder.values) > MOST_NODES:
            raise NotExact(TOO_MANY)
        if bit == len(questions):
            return builder.leaf(index)
        question = questions[bit]
        answers = question.answers
        for dimension, axis in enumerate(question.axes):
            if axis in possible:
                answers = answers.take(possible[axis], dimension)

        for dimension, axis in enumerate(question.axes):
            by_level = np.moveaxis(answers, dimension, 0).reshape(answers.shape[dimension], -1)
            goes_left = (by_level == by_level[0]).all(1)  # the levels that answer as the first does
            if goes_left.all():
                continue
            levels = possible.get(axis, np.arange(axis.levels))
            if axis.borders:
                goes_left = levels == levels[0]
                node = builder.by_threshold(axis.column, axis.borders[levels[0]])
            else:
                node = builder.by_category(axis.column, levels[goes_left])
            left = add(bit, index, possible | {axis: levels[goes_left]})
            right = add(bit, index, possible | {axis: levels[~goes_left]})
            return builder.attach(node, left, right)

        answer = int(answers.flat[0])  # no axis changes it any more
        return add(bit + 1, index + (answer << bit), possible)

    add(0, 0, {})
    return builder.tree()
