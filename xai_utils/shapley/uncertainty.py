"""The standard error of a mean over references that were drawn from a larger background."""

import numpy as np
from scipy.special import ndtri, stdtrit

LEVEL = 0.975  # the mean ± 1.96 standard errors is to be a 95% interval
FREEDOM_A_CARRIER = 2  # as in Satterthwaite's approximation, for heavy tails


def standard_error(
    values: np.ndarray, mask_variance: np.ndarray, background_size: int
) -> np.ndarray:
    """(cases, d), against the whole background, from (cases, references, d) of each argument.

    This is two-stage sampling: references from the background, then masks for each. The spread
    between references holds both errors, and counts less the more of the background is used.
    """
    references = values.shape[1]
    share_used = min(1, references / background_size)
    of_masks = mask_variance.sum(axis=1) / references**2
    if share_used == 1:
        return np.sqrt(of_masks)
    return np.sqrt(share_used * of_masks + (1 - share_used) * _spread(values) / references)


def _spread(values: np.ndarray) -> np.ndarray:
    """The variance between references, widened for what a small sample does not show."""
    if values.shape[1] == 1:  # one reference shows no spread: suppose that another gave zeros
        values = np.concatenate([values, np.zeros_like(values)], axis=1)
    references = values.shape[1]
    squares = (values - values.mean(axis=1, keepdims=True)) ** 2
    sum_of_squares = squares.sum(axis=1)
    # A rare reference can matter to a unit that the sample shows as quiet. So suppose one more,
    # which varies as the average unit does.
    unseen = squares.mean(axis=(1, 2))[:, None]
    variance = (sum_of_squares + unseen) / (references - 1)
    # Student's t, with fewer degrees of freedom where few references carry the spread.
    shares = squares / np.maximum(sum_of_squares, np.finfo(float).tiny)[:, None]
    carriers = 1 / (shares**2).sum(axis=1).clip(min=1 / references)
    freedom = np.minimum(FREEDOM_A_CARRIER * carriers, references - 1)
    return variance * (stdtrit(freedom, LEVEL) / ndtri(LEVEL)) ** 2
