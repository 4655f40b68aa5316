"""The values in a `shap.Explanation`, which does not say what class they are for."""

from typing import TYPE_CHECKING

import numpy as np

from xai_utils._support.types import Cases, OutputName
from xai_utils.games.game import Game
from xai_utils.games.targets import spelling
from xai_utils.models.frames import as_pandas

if TYPE_CHECKING:
    import shap

SUM_TOLERANCE = 1e-3  # for the typical case, relative to the typical score or to 1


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
    values = _in_order_of_x(values, theirs.feature_names, x)
    if values.ndim > game.x.ndim:
        return values[np.arange(len(game)), ..., game.target], game.target
    if game.classes == 1:
        return values, game.target

    explained, is_mirror_image = _explained_class(theirs, values, game, x)
    is_other = game.target != explained
    if is_mirror_image:
        sign = np.where(is_other, -1, 1).reshape(-1, *[1] * (values.ndim - 1))
        return sign * values, game.target
    if game.setup.target is not None and is_other.any():
        raise ValueError(f"shap's values are for the class at index {explained}, not the target.")
    return values, np.broadcast_to(explained, len(game))


def _in_order_of_x(values: np.ndarray, names: list[str] | None, x: Cases) -> np.ndarray:
    frame = as_pandas(x)
    if frame is None or names is None:
        return values
    position_of = {str(name): position for position, name in enumerate(names)}
    positions = [position_of.get(str(name), -1) for name in frame.columns]
    if max(positions) < 0:  # shap has made names up, for an array
        return values
    if min(positions) < 0:
        raise ValueError(f"shap's values lack the column {frame.columns[np.argmin(positions)]!r}.")
    return values[:, positions]


def _explained_class(
    theirs: "shap.Explanation", values: np.ndarray, game: Game, x: Cases
) -> tuple[int | np.ndarray, bool]:
    """The class whose score the values add up to, and whether the other's are their negative."""
    base = np.asarray(np.nan if theirs.base_values is None else theirs.base_values, np.float64)
    totals = base.ravel() + values.reshape(len(game), -1).sum(1)
    outputs: list[OutputName] = ["value"] if game.output == "value" else ["probability", "logit"]
    for output in outputs:
        model = game.classifier.bind(x, output, if_in_doubt=game.model.link.returns)
        misses = np.median(np.abs(model.intact_scores - totals[:, None]), axis=0)
        if misses.min() <= SUM_TOLERANCE * max(1, np.median(np.abs(totals))):
            return int(misses.argmin()), model.complement is not None

    names = game.model.class_names or list(range(game.classes))
    for index, name in enumerate(names):  # as `to_shap` says it
        if str(theirs.output_names).endswith(f" of class {spelling(name)}"):
            return index, game.model.complement is not None
    if game.setup.target is not None:
        return game.target, False
    raise ValueError(
        "shap's values, with their base values, add up to no score of this model on x, so their "
        "class is unknown. Check that they are of the same cases, or name it with target=."
    )
