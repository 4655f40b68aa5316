"""Shapley values by their definition, as the slow twin of the estimator."""

from math import comb

import numpy as np


def by_definition(v, d):
    """The weighted mean of each unit's contributions, for a function of masks (rows, d)."""
    numbers = np.arange(2**d)
    masks = (numbers[:, None] >> np.arange(d)) & 1 == 1
    worth = v(masks)
    weight_of_size = np.array([1 / (d * comb(d - 1, size)) for size in range(d)])
    values = np.zeros(d)
    for unit in range(d):
        without = numbers[~masks[:, unit]]
        gain = worth[without + 2**unit] - worth[without]
        values[unit] = weight_of_size[masks[without].sum(1)] @ gain
    return values
