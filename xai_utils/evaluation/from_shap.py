"""The values in a `shap.Explanation`, which does not say what class they are for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from xai_utils._support.types import Cases, OutputName
from xai_utils.games.game import Game
from xai_utils.games.setup import origin_behind
from xai_utils.games.targets import spelling
from xai_utils.models.frames import are_same_cases, as_pandas, positions_among

if TYPE_CHECKING:
    import shap

SUM_TOLERANCE = 1e-3  # for the typical case, relative to the typical score or to 1
OTHER_CASES = "shap's values are of other cases than x holds, or in another order."


def values_from_shap(
    theirs: "shap.Explanation", game: Game, x: Cases
) -> tuple[np.ndarray, np.ndarray]:
    """Values in the shape of x, and the class that each case's values are for.

    That is the game's target wherever the values for it are there, or follow from those that are.
    """
    values = np.asarray(theirs.values, np.float64)
    if len(game) == 1 and values.shape[:1] != (1,):
        values = values[None]
    if values.shape == (*game.x.shape, 1):
        values = values[..., 0]
    if values.shape not in (game.x.shape, (*game.x.shape, game.classes)):
        raise ValueError(
            f"shap's values have shape {values.shape}, but x has shape {game.x.shape}. They must "
            "be of the columns that the model is given, with or without a last axis for the class."
        )
    positions = _positions_by_name(theirs.feature_names, x)
    if positions is not None:
        values = values[:, positions]
    has_class_axis = values.ndim > game.x.ndim
    # Its data may differ for a good reason, as after a pipeline's scaler. Then its sums must hold.
    is_suspect = theirs.data is not None and not _is_of(theirs, x, positions)
    if has_class_axis or game.classes == 1:
        totals = _totals(theirs, values.reshape(len(game), -1, game.classes))
        if is_suspect and _adds_up_to(totals, game, x) is None:
            raise ValueError(OTHER_CASES)
        if has_class_axis:
            values = values[np.arange(len(game)), ..., game.target]
        return values, game.target

    explained, is_mirror_image = _explained_class(theirs, values, game, x, is_suspect)
    is_other = game.target != explained
    if is_mirror_image:
        sign = np.where(is_other, -1, 1).reshape(-1, *[1] * (values.ndim - 1))
        return sign * values, game.target
    if game.setup.target is not None and is_other.any():
        raise ValueError(f"shap's values are for the class at index {explained}, not the target.")
    return values, np.broadcast_to(explained, len(game))


def _positions_by_name(names: list[str] | None, x: Cases) -> np.ndarray | None:
    """Where each column of x stands among shap's. None if shap made names up, for an array."""
    frame = as_pandas(x)
    if frame is None or names is None:
        return None
    columns = [str(name) for name in frame.columns]
    return positions_among(map(str, names), columns, "shap's explanation")


def _is_of(theirs: "shap.Explanation", x: Cases, positions: np.ndarray | None) -> bool:
    data = np.asarray(theirs.data)
    return are_same_cases(data.reshape(np.shape(x)), x, positions)  # type: ignore[arg-type]


def _totals(theirs: "shap.Explanation", values: np.ndarray) -> np.ndarray:
    """The scores that values of shape (cases, inputs, outputs) claim: (cases, outputs)."""
    base = np.asarray(np.nan if theirs.base_values is None else theirs.base_values, np.float64)
    return values.sum(1) + (base.reshape(-1, values.shape[2]) if base.size > 1 else base)


def _adds_up_to(totals: np.ndarray, game: Game, x: Cases) -> tuple[int, bool] | None:
    """The class whose scores these are, if any, and whether the other class mirrors it."""
    outputs: list[OutputName] = ["value"] if game.output == "value" else ["probability", "logit"]
    for output in outputs:
        model = game.classifier.bind(x, output, if_in_doubt=game.model.link.returns)
        misses = np.median(np.abs(model.intact_scores - totals), axis=0)
        if misses.min() <= SUM_TOLERANCE * max(1, np.median(np.abs(totals))):
            return int(misses.argmin()), model.complement is not None
    return None


def _explained_class(
    theirs: "shap.Explanation", values: np.ndarray, game: Game, x: Cases, is_suspect: bool
) -> tuple[int | np.ndarray, bool]:
    """The class of values that have no axis for it, and whether the other class mirrors it."""
    by_their_sum = _adds_up_to(_totals(theirs, values.reshape(len(game), -1, 1)), game, x)
    if by_their_sum is not None:
        return by_their_sum
    if is_suspect:
        raise ValueError(OTHER_CASES)
    origin = origin_behind(game.classifier)
    names: Sequence[object] = game.model.class_names or range(game.classes)
    if origin is not None:
        names = origin.class_names
    for index, name in enumerate(names):  # as `to_shap` says it
        if str(theirs.output_names).endswith(f" of class {spelling(name)}"):
            return index, game.model.complement is not None
    if game.setup.target is not None:
        return game.target, False
    raise ValueError(
        "shap's values, with their base values, add up to no score of this model on x, so their "
        "class is unknown. Name it with target=."
    )
