"""Shapley values of any game from few evaluations: `masks` says what to ask, `solve` answers."""

from xai_utils.shapley.estimator import masks, solve

__all__ = ["masks", "solve"]
