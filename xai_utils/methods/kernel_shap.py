"""KernelSHAP (Lundberg and Lee, 2017), by the shap library, with a guard on what it solves."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from xai_utils._support.progress import progress
from xai_utils.games.game import Game
from xai_utils.methods.method import Attribution
from xai_utils.methods.sampling import mask_count, one_blas_thread

DRAWS = 50  # of a case's masks, before we give up on finding some that settle every value
# shap sets values below 1e-10 to zero, whatever the game's scale. So we magnify the game, by a
# power of two since that rounds nothing, and apply the same cut relative to its largest value.
MAGNIFICATION = 2.0**400
NEGLIGIBLE = 1e-10
SINGULAR = 1e-9  # an eigenvalue, relative to the largest
_GLOBAL_GENERATOR = threading.RLock()


class _Unsettled(Exception):
    """These masks leave some combination of the values free."""


def kernel_shap(game: Game, budget: int | None = None) -> Attribution:
    """Shapley values by weighted least squares.

    shap is given the live units only, and `l1_reg=False`: its default keeps just ten values.
    """
    # Masks come in complementary pairs, and a pair settles one unknown.
    count = mask_count(game, budget, least=min(2 * game.d, 2**game.d - 1), distinct=True)
    values = np.zeros((len(game), game.d))
    with one_blas_thread("shap"):
        for case in progress(np.flatnonzero(game.live.any(1)), "kernel_shap"):
            values[case, game.players[case]] = _one_case(game, case, count)
    return Attribution(values, base_values=game.full - values.sum(1))


def _one_case(game: Game, case: int, count: int) -> np.ndarray:
    """The values of the case's players. Masks are checked before the model is asked."""
    from shap import KernelExplainer

    players = game.players[case]

    def change_in_score(kept: np.ndarray) -> np.ndarray:
        if len(kept) > 1 and not _settles_all(kept):
            raise _Unsettled
        masks = np.ones((len(kept), game.d), bool)
        masks[:, players] = kept
        return MAGNIFICATION * (game(case, masks) - game.full[case])

    explainer = KernelExplainer(change_in_score, np.zeros((1, players.sum())))
    rng = game.rng(case, "kernel_shap")
    for _ in range(DRAWS):
        with suppress(_Unsettled), _global_seed(int(rng.integers(2**32))):
            magnified = explainer.shap_values(
                np.ones(players.sum()), nsamples=count - 1, l1_reg=False, silent=True
            )
            is_rounding = np.abs(magnified) < NEGLIGIBLE * np.abs(magnified).max()
            return np.where(is_rounding, 0, magnified / MAGNIFICATION)
    raise ValueError(
        f"At this budget, KernelSHAP's masks do not settle all {players.sum()} values of case "
        f"{case}. Raise the budget to three rows a unit or more, or use method='shapley'."
    )


def _settles_all(masks: np.ndarray) -> bool:
    """Whether the regression has full rank, once the known sum has fixed the last value."""
    design = masks[:, :-1] - masks[:, -1:]
    eigenvalues = np.linalg.eigvalsh(design.T @ design)
    return bool(eigenvalues[0] > SINGULAR * eigenvalues[-1])


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """shap draws from numpy's global generator. Seed it, one thread at a time, and restore it."""
    with _GLOBAL_GENERATOR:
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)
