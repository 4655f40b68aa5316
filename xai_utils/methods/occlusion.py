"""The two simplest methods: take out one unit at a time, or ignore the model."""

import numpy as np

from xai_utils.games.game import Game
from xai_utils.methods.sampling import check_unit_count


def occlusion(game: Game) -> np.ndarray:
    """v(all) − v(all but i) (Zeiler and Fergus, 2014); on a table, feature ablation."""
    check_unit_count(game)
    all_but_one = ~np.eye(game.d, dtype=bool)
    without = [values for _, values in game.play(lambda case: all_but_one, "occlusion")]
    return game.full[:, None] - np.stack(without)


def random(game: Game) -> np.ndarray:
    """The control: uniform values that ignore the model."""
    return np.stack([game.rng(case, "random").random(game.d) for case in range(len(game))])
