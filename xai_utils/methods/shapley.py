"""The method `shapley`: our estimator, on one game for each case and reference."""

import numpy as np

from xai_utils._support.progress import progress
from xai_utils.games.game import WAITING_BATCHES, Game, Masks
from xai_utils.methods import sampling
from xai_utils.methods.method import Attribution
from xai_utils.methods.trees.method import short_cut
from xai_utils.shapley.batches import play
from xai_utils.shapley.estimator import effort_for, estimate
from xai_utils.shapley.groups import (
    Group,
    design_columns,
    form_groups,
    pairs_available,
    without_idle_units,
)
from xai_utils.shapley.pooled import FEWEST_PAIRS, estimate_pooled, pairs_of_references
from xai_utils.shapley.uncertainty import standard_error

# The default rows for each of many references. The error of their masks is then far below that
# of having drawn them. Few references, or few units, get the default of a single game.
ROWS_A_UNIT = 4
FEWEST_DEFAULT_ROWS = 128
MANY_REFERENCES = 10
MAX_ROWS = 2**26  # of one case

ROWS_AT_ONCE = 2**18  # cases are solved together up to so many rows


def shapley(game: Game, budget: int | None = None, trees: bool = True) -> Attribution:
    """Shapley values and their standard errors."""
    exact = short_cut(game, _default_rows_a_reference(game)) if trees else None
    if exact is not None:
        return exact
    pairs = _pairs_a_case(game, budget)
    numbers_a_case = max(2 * pairs, game.rows_per_mask * game.d)
    cases_at_once = max(1, ROWS_AT_ONCE // numbers_a_case)
    values = np.zeros((len(game), game.d))
    errors = np.zeros((len(game), game.d))
    with sampling.one_blas_thread("numpy"):
        for start in progress(range(0, len(game), cases_at_once), "shapley"):
            cases = np.arange(start, min(start + cases_at_once, len(game)))
            by_reference, variance = _by_reference(game, cases, pairs)
            values[cases] = by_reference.mean(axis=1)
            errors[cases] = standard_error(by_reference, variance, game.background_size)
    return Attribution(values, errors, base_values=game.full - values.sum(axis=1))


def _pairs_a_case(game: Game, budget: int | None) -> int:
    """The pairs of masks that a budget pays for, over all references together."""
    references = game.rows_per_mask
    if references == 1:
        masks = sampling.mask_count(game, budget, least=2 * game.d - 1, distinct=True)
        return (masks + 1) // 2

    sampling.check_unit_count(game)
    if budget is None:
        budget = references * _default_rows_a_reference(game)
    every_mask = references * 2**game.d
    least = min(every_mask, max(2 * game.d, 2 * FEWEST_PAIRS * references))
    free = references - 1  # all references have the same full mask, which is the intact case
    sampling.check_least_budget(game, budget, least - free, references)
    masks = min(budget + free, every_mask)
    most = min(MAX_ROWS, sampling.MAX_MASK_ENTRIES // game.d * references)
    if masks - free > most:
        raise ValueError(f"A budget of {budget} is too large for these units; the most is {most}.")
    return masks // 2


def _default_rows_a_reference(game: Game) -> int:
    single = max(sampling.FEWEST_DEFAULT_MASKS, sampling.MASKS_A_UNIT * game.d)
    is_exact = single >= 2**game.d
    if is_exact or game.rows_per_mask < MANY_REFERENCES:
        return single
    return max(FEWEST_DEFAULT_ROWS, ROWS_A_UNIT * game.d)


def _by_reference(game: Game, cases: np.ndarray, pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """Values and their variance, (cases, references, d)."""
    live = _players(game, cases)
    references = game.rows_per_mask
    is_pooled = references > 1
    if is_pooled:
        pairs_each = np.stack([pairs_of_references(own, pairs) for own in live])
    else:
        pairs_each = np.minimum(pairs, pairs_available(design_columns(live)))
    in_order = np.tile(np.arange(game.d), (references, 1))
    shuffles = [game.rng(case, "shapley").permuted(in_order, axis=1) for case in cases]
    groups = form_groups(
        live.reshape(-1, game.d), np.concatenate(shuffles), pairs_each.ravel(), is_pooled
    )

    def evaluate(games: np.ndarray, masks: Masks) -> np.ndarray:
        positions, against = np.divmod(games, references)
        return game(cases[positions], masks, against if is_pooled else None)

    worth = play(groups, game.d, evaluate, most_rows=WAITING_BATCHES * game.batch)
    if is_pooled:
        values, variance = estimate_pooled(groups, worth, live)
    else:
        values, variance = _estimate_each(groups, worth, live)
    return without_idle_units(values, live), variance * live


def _players(game: Game, cases: np.ndarray) -> np.ndarray:
    """(cases, references, d): the live units, or all of them if other cases share the masks."""
    if game.rows_per_mask == 1:
        return game.players[cases, None]
    return np.stack([game.live_against(case) for case in cases]) | game.shares_masks


def _estimate_each(
    groups: list[Group], worth: list[np.ndarray], live: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `estimate_pooled`, for one reference a case: the full estimator on each game."""
    shape = (live.shape[0] * live.shape[1], live.shape[2])
    values = np.zeros(shape)
    errors = np.zeros(shape)
    for group, games in zip(groups, worth, strict=True):
        effort = effort_for(len(group.design.signs), d=live.shape[2])
        values[group.cells], errors[group.cells] = estimate(group.design, games, effort)
    return values.reshape(live.shape), errors.reshape(live.shape) ** 2
