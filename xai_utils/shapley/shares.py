"""The prior that the fitted models have in common: large effects are the ones that interact."""

from torch import Tensor

TINY = 1e-12  # so that a flat game gives equal shares


def shares_of(effects: Tensor, floor: float) -> Tensor:
    """(games, d) weights that sum to 1 and follow |effects|, each raised by `floor` of the mean."""
    size = effects.abs()
    raised = size + floor * size.mean(1, keepdim=True) + TINY
    return raised / raised.sum(1, keepdim=True)
