"""Fidelity: can the model's answer be told from the units that an explanation keeps?"""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import KFold, cross_val_predict

from xai_utils._support.cache import cached
from xai_utils._support.checks import check_integer
from xai_utils.evaluation.faithfulness import as_explanation, ranks
from xai_utils.games.game import Game
from xai_utils.methods.explaining import explain
from xai_utils.methods.learned.approximator import Approximator, masked_proba
from xai_utils.methods.learned.explainer import Explainer
from xai_utils.methods.learned.masks import gumbel, relaxed_mask
from xai_utils.models.optimise import seeded


@cached
def fidelity(
    model: Any,
    x: Any,
    why: Any,
    *,
    k: int | None = None,
    evaluator: Approximator | None = None,
    draws: int = 12,
    probe: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """One row a case: 1 where a reader of the top k units gives the model's class, else 0.

    `why` is an Explanation, or an Explainer, which brings its own k. The columns name the readers:
    - `approximator_fidelity`: an Explainer's q, averaged over `draws` relaxed masks;
    - `rationale_fidelity`: its q under the hard top-k mask. For an Explanation, the model itself;
    - `mask_only_accuracy`: a `probe` that sees which units are kept, but not what they hold;
    - `evaluator_fidelity`: an `evaluator` from `fit_evaluator`.
    A reader that is absent gives NaN. Units are removed as they were for q or the evaluator.
    """
    explainer = why if isinstance(why, Explainer) else None
    why = explain(model, x, explainer) if explainer else as_explanation(why, x)
    k = check_integer("k", explainer.settings["k"] if explainer and k is None else k)
    if evaluator and not np.array_equal(evaluator.units, why.units):
        raise ValueError("The evaluator was trained on other units than the explanation's.")
    top = ranks(why.values) < k
    if explainer:
        q, y = explainer.approximator, why.target
        relaxed = _relaxed(
            why.values, k, explainer.settings["tau"], check_integer("draws", draws), seed
        )
        sampled, hard = q.predict_proba(x, relaxed), q.predict_proba(x, top)
    else:
        baseline = evaluator.replacement if evaluator else "zero"
        game = Game(model, x, units=why.units, baseline=baseline)
        y, sampled, hard = game.predicted, None, masked_proba(game, top[None])
    readers = {
        "approximator_fidelity": sampled,
        "rationale_fidelity": hard,
        "mask_only_accuracy": _probe(top, y, seed) if probe and len(y) >= 10 else None,
        "evaluator_fidelity": evaluator.predict_proba(x, top) if evaluator else None,
    }
    agrees = {
        name: np.nan if said is None else 1.0 * ((said if said.ndim == 1 else said.argmax(1)) == y)
        for name, said in readers.items()
    }
    return pd.DataFrame(agrees).rename_axis("case")


def _relaxed(p: np.ndarray, k: int, tau: float, draws: int, seed: int) -> np.ndarray:
    """(draws, cases, d). The noise is k times as large, so it is drawn in parts."""
    cases, d = p.shape
    parts = torch.tensor(p).log().float().repeat(draws, 1).split(max(1, 2**18 // (k * d)))
    with seeded(seed):
        masks = torch.cat([relaxed_mask(part, gumbel(len(part), k, d), tau) for part in parts])
    return masks.view(draws, cases, d).numpy()


def _probe(masks: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    """Each case's class, as guessed from its mask by trees that were grown on the other half."""
    trees = ExtraTreesClassifier(30, min_samples_split=8, random_state=seed)
    return cross_val_predict(trees, masks, y, cv=KFold(2, shuffle=True, random_state=seed))
