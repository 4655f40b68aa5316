"""Methods that only query the model. Each returns (cases, units)."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from xai_utils import shapley as estimator
from xai_utils._support.progress import progress
from xai_utils.games.game import Game, Masks
from xai_utils.games.removal import required

MAX_UNITS = 4096
MAX_MASK_ENTRIES = 2**28


def check_unit_count(game: Game) -> None:
    if game.d > MAX_UNITS:
        raise ValueError(
            f"{game.d} units are too many to remove one by one; the limit is {MAX_UNITS}. "
            "Group them in windows or patches with units=SIZE."
        )


def mask_count(game: Game, budget: int | None, least: int, distinct: bool = False) -> int:
    """How many masks a budget of model rows pays for, after the intact case."""
    check_unit_count(game)
    if budget is not None and budget < (rows := 1 + least * game.rows_per_mask):
        raise ValueError(f"A budget of {budget} is too small for these units; the least is {rows}.")
    count = max(256, 10 * game.d) - 1 if budget is None else (budget - 1) // game.rows_per_mask
    count = min(count, 2**game.d - 1) if distinct else count
    if count * game.d > MAX_MASK_ENTRIES:
        most = MAX_MASK_ENTRIES // game.d * game.rows_per_mask
        raise ValueError(f"A budget of {budget} is too large for these units; the most is {most}.")
    return count


def random(game: Game) -> np.ndarray:
    """The control: uniform values that ignore the model."""
    return np.stack([game.rng(case, "random").random(game.d) for case in range(len(game))])


def occlusion(game: Game) -> np.ndarray:
    """v(all) − v(all but i) (Zeiler and Fergus, 2014); on a table, feature ablation."""
    check_unit_count(game)
    all_but_one = ~np.eye(game.d, dtype=bool)
    without = [values for _, values in game.play(lambda case: all_but_one, "occlusion")]
    return game.full[:, None] - np.stack(without)


def shapley(game: Game, budget: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Shapley values and their standard errors, by the estimator of the `shapley` module."""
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
    with _one_blas_thread("numpy"):
        played = enumerate(scores for _, scores in game.play(design, "shapley"))
        while some := dict(islice(played, max(1, 2**18 // count))):
            for d in {len(orders[case]) for case in some} - {0}:  # these share their design
                cases = [case for case in some if len(orders[case]) == d]
                at = np.array(cases)[:, None], np.stack([orders[case] for case in cases])
                values[at], errors[at] = estimator.solve(d, np.stack([some[c] for c in cases]))
    players = game.players
    stray = (values * ~players).sum(1, keepdims=True) / players.sum(1, keepdims=True).clip(1)
    return np.where(players, values + stray, 0), errors * players


class _Ridge:
    """lime's default, scikit-learn's Ridge(alpha=1), without the checks that take its time."""

    def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> None:
        share = sample_weight / sample_weight.sum()
        centred = x - share @ x
        weighted = centred.T * sample_weight
        self.coef_ = np.linalg.solve(weighted @ centred + np.eye(x.shape[1]), weighted @ y)
        self.intercept_ = share @ (y - x @ self.coef_)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x @ self.coef_ + self.intercept_

    def score(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> float:
        return np.nan  # lime asks for it, and nothing here uses it


def _by_unit(pairs: list[tuple[int, float]]) -> list[float]:
    """lime lists (unit, weight) by size."""
    return [weight for _, weight in sorted(pairs)]


def lime(game: Game, budget: int | None = None, kernel_width: float = 0.25) -> np.ndarray:
    """A weighted ridge fit to random masks (Ribeiro et al., 2016), by the lime library.

    Masks, cosine distance and kernel are those of its image explainer; every unit is kept.
    """
    from lime.lime_base import LimeBase

    count = mask_count(game, budget, least=2)
    surrogate = LimeBase(lambda distance: np.exp(-0.5 * (distance / kernel_width) ** 2))

    def design(case: int) -> Masks:
        masks = game.rng(case, "lime").integers(2, size=(count + 1, game.d), dtype=bool)
        masks[0] = True
        return masks

    values = np.zeros((len(game), game.d))
    with _one_blas_thread("numpy"):
        for case, (masks, scores) in enumerate(game.play(design, "lime")):
            change = (scores - scores[0])[:, None]  # so that a flat game gives exact zeros
            distance = 1 - np.sqrt(masks.mean(1))
            _, weights, *_ = surrogate.explain_instance_with_data(
                masks.astype(float), change, distance, 0, game.d, "none", _Ridge()
            )
            values[case] = _by_unit(weights)
    return values


def lime_tabular(game: Game, budget: int | None = None) -> np.ndarray:
    """lime's table explainer, which draws each column from the background's quartiles."""
    from lime.lime_tabular import LimeTabularExplainer

    if game.x.ndim != 2 or not np.array_equal(game.units, np.arange(game.d)):
        raise ValueError("lime_tabular needs a table with one unit a column; use method='lime'.")
    count = mask_count(game, budget, least=2)
    state = np.random.RandomState()
    explainer = LimeTabularExplainer(
        required(game.background, "lime_tabular's neighbourhood"),
        mode="regression",
        feature_selection="none",
        categorical_features=list(game.classifier.text),
        random_state=state,
    )
    values = np.zeros((len(game), game.d))
    for case in progress(range(len(game)), "lime_tabular"):

        def change(rows: np.ndarray, case: int = case) -> np.ndarray:
            batches = game.classifier.tensor(rows[1:].astype(game.x.dtype)).split(game.batch)
            with game.classifier.frozen():
                scores = [game.score(np.full(len(b), case), b).cpu().numpy() for b in batches]
            return np.concatenate([[0], np.concatenate(scores) - game.full[case]])

        state.seed(game.rng(case, "lime").integers(2**32))
        found = explainer.explain_instance(
            game.x[case], change, num_samples=count + 1, model_regressor=_Ridge()
        )
        values[case] = _by_unit(found.local_exp[1])
    return values


def kernel_shap(game: Game, budget: int | None = None) -> np.ndarray:
    """Shapley values by weighted least squares (Lundberg and Lee, 2017), by the shap library.

    It is given the live units only, and `l1_reg=False`: its default keeps just ten values.
    """
    from shap import KernelExplainer

    # Masks come in complementary pairs, and a pair settles one unknown.
    count = mask_count(game, budget, least=min(2 * game.d, 2**game.d - 1), distinct=True)
    values = np.zeros((len(game), game.d))
    with _one_blas_thread("shap"):
        for case in progress(np.flatnonzero(game.live.any(1)), "kernel_shap"):
            live = game.players[case]

            def change(kept: np.ndarray, case: int = case, live: Masks = live) -> np.ndarray:
                masks = np.ones((len(kept), game.d), bool)
                masks[:, live] = kept
                return game(case, masks) - game.full[case]

            explainer = KernelExplainer(change, np.zeros((1, live.sum())))
            with _global_seed(int(game.rng(case, "kernel_shap").integers(2**32))):
                values[case, live] = explainer.shap_values(
                    np.ones(live.sum()), nsamples=count - 1, l1_reg=False, silent=True
                )
    return values


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """shap draws from numpy's global generator: seed it, and give the caller's state back."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


@cache
def _pools(after_importing: str) -> ThreadpoolController:
    """Finding the thread pools takes milliseconds, and each import may bring new ones."""
    return ThreadpoolController()


def _one_blas_thread(library: str) -> AbstractContextManager:
    """Idle BLAS threads spin, and take the cores from torch's."""
    return _pools(library).limit(limits=1, user_api="blas")
