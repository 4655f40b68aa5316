"""Two libraries that give the exact Shapley values of a sum of trees, and the choice between them.

shap walks a tree once for each pair of a case and a reference. woodelf does fixed work for each
leaf, and then only a look-up for each case, so it wins on many cases and shallow trees. It alone
can split on categories.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_utils._support.progress import progress
from xai_utils.methods.trees.tree import LEAF, NotExact, Tree

# Fitted to timings of boosters and forests of 8 to 2,000 leaves a tree. Only ratios matter.
SHAP_PAIR_SECONDS = 1.7e-8
SHAP_GROWTH = 0.7  # a pair's walk grows as this power of the leaves
WOODELF_LEAF_SECONDS = 8e-5
WOODELF_PATTERN_SECONDS = 1e-7  # the ways past a leaf grow with its depth, and slowly with cases
SHAP_MOST_NODES = 2**15 - 1  # it numbers the nodes of a tree in 16 bits
WOODELF_MOST_COLUMNS = 62  # on one path: each takes a bit of a signed 64-bit integer
SHAP_BATCH_NODES = 2**14  # trees that fit the processor's cache together are walked faster
SHAP_CALL_PAIRS = 2**15  # in a long call, shap would print a progress bar of its own
WOODELF_BATCH_NODES = 2**14  # between two reports of progress


@dataclass(frozen=True, eq=False)
class Job:
    """Some cases to explain against some references, as indices of rows."""

    cases: np.ndarray
    references: np.ndarray


def shapley_values(trees: list[Tree], numbers: np.ndarray, jobs: list[Job]) -> Iterator[np.ndarray]:
    """For each job, (cases, columns): the Shapley values, averaged over its references."""
    for_shap: list[Tree] = []
    for_woodelf: list[Tree] = []
    pairs = sum(len(job.cases) * len(job.references) for job in jobs)
    for tree in trees:
        if tree.left[0] == LEAF:  # a constant
            continue
        woodelf_seconds = len(jobs) * _woodelf_seconds(tree, len(jobs[0].cases))
        wants_woodelf = tree.left_codes or woodelf_seconds < _shap_seconds(tree, pairs)
        if wants_woodelf and min(tree.depth, numbers.shape[1]) <= WOODELF_MOST_COLUMNS:
            for_woodelf.append(tree)
        elif tree.left_codes:
            raise NotExact(f"a tree with categories is over {WOODELF_MOST_COLUMNS} levels deep")
        else:
            for_shap.extend(tree.pieces(SHAP_MOST_NODES))

    numbers = np.asfortranarray(numbers)  # woodelf reads whole columns
    engines: list[Shap | Woodelf] = []
    engines += [Shap(batch, numbers) for batch in _batches(for_shap, SHAP_BATCH_NODES)]
    engines += [Woodelf(batch, numbers) for batch in _batches(for_woodelf, WOODELF_BATCH_NODES)]
    for job in progress(jobs, "references") if len(jobs) > 1 else jobs:
        values = np.zeros((len(job.cases), numbers.shape[1]), order="F")
        for engine in progress(engines, "trees") if len(jobs) == 1 else engines:
            values += engine(job)
        yield values


def _shap_seconds(tree: Tree, pairs: int) -> float:
    return SHAP_PAIR_SECONDS * pairs * tree.leaves**SHAP_GROWTH


def _woodelf_seconds(tree: Tree, cases: int) -> float:
    patterns = math.log2(tree.leaves) ** 2 * math.sqrt(cases)
    return tree.leaves * (WOODELF_LEAF_SECONDS + WOODELF_PATTERN_SECONDS * patterns)


def _batches(trees: list[Tree], nodes: int) -> Iterator[list[Tree]]:
    """Runs of trees with about so many nodes."""
    batch: list[Tree] = []
    size = 0
    for tree in trees:
        batch.append(tree)
        size += len(tree)
        if size >= nodes:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


class Shap:
    """shap's TreeExplainer. It rounds thresholds to float32, so it is given their ranks."""

    def __init__(self, trees: list[Tree], numbers: np.ndarray) -> None:
        import shap  # on first use: it takes a second

        self.numbers = numbers
        self.thresholds = np.unique(np.concatenate([t.threshold[~t.is_leaf] for t in trees]))
        model = {"trees": [self._described(tree) for tree in trees]}
        self.explainer = shap.TreeExplainer(
            model, self._ranks(np.array([0])), feature_perturbation="interventional"
        )

    def _described(self, tree: Tree) -> dict[str, np.ndarray]:
        return {
            "children_left": tree.left,
            "children_right": tree.right,
            "children_default": np.where(tree.missing_left, tree.left, tree.right),
            "features": np.where(tree.is_leaf, LEAF, tree.column),
            "thresholds": self.thresholds.searchsorted(tree.threshold).astype(float),
            "values": tree.centred_values()[:, None],
            "node_sample_weight": np.ones(len(tree)),
        }

    def _ranks(self, rows: np.ndarray) -> np.ndarray:
        """A number is at most a threshold exactly if its rank is at most that threshold's."""
        numbers = np.ascontiguousarray(self.numbers[rows])
        return np.where(np.isnan(numbers), np.nan, self.thresholds.searchsorted(numbers))

    def __call__(self, job: Job) -> np.ndarray:
        # Set here, the references need no new explainer, and shap cannot cut them down to 100.
        self.explainer.data = self._ranks(job.references)
        self.explainer.data_missing = np.isnan(self.explainer.data)
        calls = math.ceil(len(job.cases) * len(job.references) / SHAP_CALL_PAIRS)
        parts = np.array_split(self._ranks(job.cases), min(calls, len(job.cases)))
        values = [self.explainer.shap_values(part, check_additivity=False) for part in parts]
        return np.concatenate(values)


class Woodelf:
    """woodelf's explainer, on nodes that can also split on categories."""

    def __init__(self, trees: list[Tree], numbers: np.ndarray) -> None:
        from xai_utils.methods.trees.woodelf_nodes import as_ensemble  # on first use, as above

        self.by_column = numbers.T
        self.ensemble = as_ensemble(trees, numbers.dtype)

    def _frame(self, rows: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(self.by_column.take(rows, axis=1).T, copy=False)

    def __call__(self, job: Job) -> np.ndarray:
        from woodelf import WoodelfExplainer

        explainer = WoodelfExplainer(self.ensemble, self._frame(job.references))
        return explainer.shap_values(self._frame(job.cases), verbose=False)
