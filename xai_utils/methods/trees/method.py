"""The method `tree_shap`, and the short cut that `shapley` takes through it."""

from collections.abc import Iterator

import numpy as np

from xai_utils.games.game import Game
from xai_utils.games.removal import References
from xai_utils.games.units import sum_by_unit
from xai_utils.methods.method import Attribution
from xai_utils.methods.trees.engines import WOODELF_LEAF_SECONDS, Job, shapley_values
from xai_utils.methods.trees.models import reader_for, why_not
from xai_utils.methods.trees.tree import Ensemble, NotExact, Tree, check_leaves
from xai_utils.models.frames import as_pandas

MOST_LEAVES = 2**20  # in trees with categories, once for each set of references
GROUPS = 20  # of references, whose spread gives the error of having sampled them
# `shapley` samples if categories make the exact values take longer than both of these.
PATIENCE_SECONDS = 2
SAMPLED_ROW_SECONDS = 5e-6
# The sum may miss by these shares of a case's values, and of the numbers that the model adds up.
VALUES_TOLERANCE = 1e-4
ROUNDING_TOLERANCE = 1e-5


def tree_refusal(game: Game) -> str | None:
    """Why `tree_shap` cannot play this game exactly, if that shows before any work."""
    reason = why_not(game.classifier.model, game.output) or _why_not_game(game)
    return None if reason is None else _refusal(reason)


def _why_not_game(game: Game) -> str | None:
    if game.x.ndim != 2 or game.d != game.x.shape[1]:
        return "a unit holds several columns, and their values do not add up to the unit's"
    if not isinstance(game.removal, References):
        return f"the removal {game.setup.baseline_name!r} has no fixed reference rows"
    return None


def _refusal(reason: object) -> str:
    return f"tree_shap cannot explain this model exactly: {reason}. 'shapley' can estimate it."


def tree_shap(game: Game) -> Attribution:
    """The exact Shapley values of a tree model against the references (Lundberg et al., 2020)."""
    try:
        values, _ = _exact(game, groups=1, most_leaves=MOST_LEAVES)
    except NotExact as reason:
        raise ValueError(_refusal(reason)) from None
    return Attribution(values, base_values=_base_values(game), record={"exact": "tree_shap"})


def short_cut(game: Game, rows_a_reference: int) -> Attribution | None:
    """What `shapley` would estimate from so many rows, if the trees can give it exactly."""
    if tree_refusal(game) is not None:
        return None
    references = game.rows_per_mask
    share_unseen = max(0, 1 - references / game.background_size)
    groups = min(GROUPS, references) if share_unseen else 1
    sampled_rows = len(game) * references * rows_a_reference
    seconds = max(PATIENCE_SECONDS, sampled_rows * SAMPLED_ROW_SECONDS)
    try:
        values, variance = _exact(game, groups, round(seconds / WOODELF_LEAF_SECONDS))
    except NotExact:
        return None
    errors = np.sqrt(share_unseen * variance)
    return Attribution(values, errors, _base_values(game), record={"exact": "tree_shap"})


def _base_values(game: Game) -> np.ndarray:
    return game.reference_scores.mean(1)


def _exact(game: Game, groups: int, most_leaves: int) -> tuple[np.ndarray, np.ndarray]:
    """(cases, units): the values, and their variance as a mean over groups of references."""
    passes = groups if game.references.is_shared else len(game)
    ensemble = _read(game, most_leaves // passes)
    values = np.zeros((len(game), ensemble.numbers.shape[1]))
    variance = np.zeros_like(values)
    for trees, cases in _by_output(game, ensemble):
        if game.references.is_shared:
            values[cases], variance[cases] = _against_shared(game, trees, ensemble, cases, groups)
        else:
            values[cases] = _against_own(game, trees, ensemble, cases)
    if len(ensemble.outputs) == 1 and game.output != "value":  # the first class mirrors the second
        values[game.target == 0] *= -1
    _check_sum(game, ensemble, values)
    return _by_unit(game, values), _by_unit(game, variance)


def _read(game: Game, most_leaves: int) -> Ensemble:
    """The model's trees. Its rows are the cases, and after them the references."""
    references = game.references.values.flatten(0, 1).numpy()
    rows = np.concatenate([game.x, references])
    codec = game.model.codec
    table = codec.decode(rows, codec.misfits(rows))
    frame = as_pandas(table)
    model = game.classifier.model
    reader = reader_for(model)
    assert reader is not None, "as `tree_refusal` has found"
    ensemble = reader.read(model, np.asarray(table) if frame is None else frame, most_leaves)
    with_categories = [tree for trees in ensemble.outputs for tree in trees if tree.left_codes]
    check_leaves(sum(tree.leaves for tree in with_categories), most_leaves)
    return ensemble


def _by_output(game: Game, ensemble: Ensemble) -> Iterator[tuple[list[Tree], np.ndarray]]:
    """The trees of each output that is explained, with the cases whose target it is."""
    if len(ensemble.outputs) == 1:
        yield ensemble.outputs[0], np.arange(len(game))
        return
    for target in np.unique(game.target):
        yield ensemble.outputs[target], np.flatnonzero(game.target == target)


def _against_shared(
    game: Game, trees: list[Tree], ensemble: Ensemble, cases: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over references that all cases share, and its variance if there are groups."""
    references = len(game) + np.arange(game.rows_per_mask)
    jobs = [Job(cases, group) for group in np.array_split(references, groups)]
    mean = np.zeros((len(cases), ensemble.numbers.shape[1]))
    mean_square = np.zeros_like(mean)
    for job, values in zip(jobs, shapley_values(trees, ensemble.numbers, jobs), strict=True):
        weight = len(job.references) / len(references)
        mean += weight * values
        mean_square += weight * values**2
    spread = (mean_square - mean**2).clip(min=0)
    return mean, spread / max(1, groups - 1)


def _against_own(
    game: Game, trees: list[Tree], ensemble: Ensemble, cases: np.ndarray
) -> np.ndarray:
    """The values where each case has references of its own, as a donor is."""
    count = game.rows_per_mask
    references = len(game) + np.arange(len(game) * count).reshape(len(game), count)
    jobs = [Job(np.array([case]), references[case]) for case in cases]
    return np.concatenate(list(shapley_values(trees, ensemble.numbers, jobs)))


def _check_sum(game: Game, ensemble: Ensemble, values: np.ndarray) -> None:
    """A tree that was misread sends some row to the wrong leaf, and that shows in the sum."""
    base_values = _base_values(game)
    error = np.abs(values.sum(1) - (game.full - base_values))
    largest_leaves = sum(np.abs(tree.value[tree.is_leaf]).max() for tree in ensemble.outputs[0])
    rounded = np.abs(game.full) + np.abs(base_values) + largest_leaves
    allowed = VALUES_TOLERANCE * np.abs(values).sum(1) + ROUNDING_TOLERANCE * rounded
    wrong = np.flatnonzero(~(error <= allowed))
    if len(wrong):
        raise NotExact(
            f"the values of case {wrong[0]} miss the change in its output by "
            f"{error[wrong[0]]:.3g}, so the model does more than add up its trees"
        )


def _by_unit(game: Game, by_model_column: np.ndarray) -> np.ndarray:
    """The model may take its columns in another order than x has, and leave some out."""
    fitted = getattr(game.model.codec, "fitted", None)
    by_column = np.zeros(game.x.shape)
    by_column[:, slice(None) if fitted is None else fitted] = by_model_column
    return sum_by_unit(by_column, game.units)
