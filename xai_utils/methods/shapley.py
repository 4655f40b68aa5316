"""The method `shapley`: our estimator, on the live units of each case."""

from itertools import islice

import numpy as np

from xai_utils import shapley as estimator
from xai_utils.games.game import Game, Masks
from xai_utils.methods.method import Attribution
from xai_utils.methods.sampling import mask_count, one_blas_thread


def shapley(game: Game, budget: int | None = None, trees: bool = True) -> Attribution:
    """Shapley values and their standard errors."""
    count = mask_count(game, budget, least=2 * game.d - 1, distinct=True) + 1  # 2d settle a sum
    orders: dict[int, np.ndarray] = {}

    def design(case: int) -> Masks:
        live, shuffled = game.players[case], game.rng(case, "shapley").permutation(game.d)
        # Past 64, a few idle units make up the number, so that more cases share a design.
        step = 1 if live.sum() <= 64 else 2 ** (int(live.sum()).bit_length() - 4)
        order = shuffled[np.argsort(~live[shuffled], kind="stable")][
            : -(-live.sum() // step) * step
        ]
        column = np.zeros(game.d, int)  # the other idle units may follow any column
        orders[case], column[order] = order, np.arange(len(order))
        return np.take(estimator.masks(max(1, len(order)), count), column, axis=1)

    values, errors = np.zeros((2, len(game), game.d))
    with one_blas_thread("numpy"):
        played = enumerate(scores for _, scores in game.play(design, "shapley"))
        while some := dict(islice(played, max(1, 2**18 // count))):
            for d in {len(orders[case]) for case in some} - {0}:  # these share their design
                cases = [case for case in some if len(orders[case]) == d]
                at = np.array(cases)[:, None], np.stack([orders[case] for case in cases])
                values[at], errors[at] = estimator.solve(d, np.stack([some[c] for c in cases]))
    players = game.players
    stray = (values * ~players).sum(1, keepdims=True) / players.sum(1, keepdims=True).clip(1)
    values = np.where(players, values + stray, 0)
    return Attribution(values, errors * players, base_values=game.full - values.sum(1))
