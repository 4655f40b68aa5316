"""The method `tree_shap`, and the short cut that `shapley` takes through it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from xai_utils.games.game import Game
from xai_utils.games.removal import References
from xai_utils.games.units import sum_by_unit
from xai_utils.methods.method import Attribution
from xai_utils.methods.trees.engines import WOODELF_LEAF_SECONDS, Job, shapley_values
from xai_utils.methods.trees.models import reader_for, why_not
from xai_utils.methods.trees.tree import Ensemble, NotExact, Tree, check_leaves
from xai_utils.models.frames import as_pandas
from xai_utils.shapley.uncertainty import standard_error

MOST_LEAVES = 2**20  # in trees with categories, once for each set of references
GROUPS = 10  # of references, whose spread gives the error of having sampled them
VALUES_AT_ONCE = 2**23  # of all groups together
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
        return replace(_exact(game, MOST_LEAVES, with_errors=False), standard_error=None)
    except NotExact as reason:
        raise ValueError(_refusal(reason)) from None


def short_cut(game: Game, rows_a_reference: int) -> Attribution | None:
    """What `shapley` would estimate from so many rows, if the trees can give it exactly."""
    if tree_refusal(game) is not None:
        return None
    sampled_rows = len(game) * game.rows_per_mask * rows_a_reference
    seconds = max(PATIENCE_SECONDS, sampled_rows * SAMPLED_ROW_SECONDS)
    is_a_sample = game.rows_per_mask < game.background_size
    try:
        return _exact(game, round(seconds / WOODELF_LEAF_SECONDS), with_errors=is_a_sample)
    except NotExact:
        return None


def _exact(game: Game, most_leaves: int, with_errors: bool) -> Attribution:
    """The standard errors are those of having drawn the references, or else zero."""
    if game.references.is_shared:
        passes = min(GROUPS, game.rows_per_mask) if with_errors else 1
    else:
        passes = len(game)
    ensemble = _read(game, most_leaves // passes)
    values = np.zeros((len(game), ensemble.numbers.shape[1]))
    errors = np.zeros_like(values)
    for trees, cases in _by_output(game, ensemble):
        if with_errors:
            parts = math.ceil(passes * values[cases].size / VALUES_AT_ONCE)
            for some in np.array_split(cases, parts):
                values[some], errors[some] = _in_groups(game, trees, ensemble, some, passes)
        else:
            found = shapley_values(trees, ensemble.numbers, _jobs(game, cases))
            values[cases] = np.concatenate(list(found))
    if len(ensemble.outputs) == 1 and game.output != "value":  # the first class mirrors the second
        values[game.target == 0] *= -1

    base_values = game.reference_scores.mean(1)
    _check_sum(ensemble, values, base_values, game.full)
    record = {"exact": "tree_shap"}
    return Attribution(_by_unit(game, values), _by_unit(game, errors), base_values, record)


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


def _jobs(game: Game, cases: np.ndarray) -> list[Job]:
    """One for all the cases or, if each has references of its own, one a case."""
    count = game.rows_per_mask
    first_references = len(game) + np.arange(count)
    if game.references.is_shared:
        return [Job(cases, first_references)]
    return [Job(np.array([case]), first_references + case * count) for case in cases]


def _in_groups(
    game: Game, trees: list[Tree], ensemble: Ensemble, cases: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """Values against shared references, and standard errors from the spread of groups of them."""
    (whole,) = _jobs(game, cases)
    jobs = [Job(cases, group) for group in np.array_split(whole.references, groups)]
    by_group = np.stack(list(shapley_values(trees, ensemble.numbers, jobs)), axis=1)
    values = np.average(by_group, axis=1, weights=[len(job.references) for job in jobs])
    groups_in_background = math.ceil(groups * game.background_size / game.rows_per_mask)
    return values, standard_error(by_group, np.zeros_like(by_group), groups_in_background)


def _check_sum(
    ensemble: Ensemble, values: np.ndarray, base_values: np.ndarray, scores: np.ndarray
) -> None:
    """A tree that was misread sends some row to the wrong leaf, and that shows in the sum."""
    error = np.abs(values.sum(1) - (scores - base_values))
    largest_leaves = sum(np.abs(tree.value[tree.is_leaf]).max() for tree in ensemble.outputs[0])
    rounded = np.abs(scores) + np.abs(base_values) + largest_leaves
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
