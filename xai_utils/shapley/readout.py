"""The Shapley values of a surrogate, by KernelSHAP on many masks that cost no model rows."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley.design import all_pairs, make_design
from xai_utils.shapley.surrogate import Surrogate

# A few designs serve all games: their pairs are a power of two, and their units a multiple of 8.
FEWEST_PAIRS = 2**10
MOST_PAIRS = 2**13
UNIT_STEP = 8


def read_out(surrogate: Surrogate, wanted: int) -> tuple[Tensor, Tensor]:
    """Its Shapley values and their sampling variance, (games, d), from about `wanted` pairs."""
    d = surrogate.linear.shape[1]
    pairs = min(MOST_PAIRS, max(FEWEST_PAIRS, 2 ** round(math.log2(wanted))))
    values = torch.zeros_like(surrogate.linear)
    variance = torch.zeros_like(surrogate.linear)
    if all_pairs(d) <= pairs:
        signs, regression = _single_precision_design(d, all_pairs(d))
        return values + surrogate.odd(signs) @ regression, variance

    padded = UNIT_STEP * math.ceil(d / UNIT_STEP)  # idle units change no value
    all_signs, all_regression = _single_precision_design(padded, pairs)
    rounds = max(1, round(wanted / pairs))
    for turn in range(rounds):
        columns = np.random.default_rng(turn).permutation(padded)[:d] if turn else slice(d)
        signs = all_signs[:, columns]
        regression = all_regression[:, columns]
        odd = surrogate.odd(signs)
        found = odd @ regression
        residual = odd - found / 2 @ signs.T
        values += found / rounds
        variance += residual[:, 1:].square() @ regression[1:].square() / rounds**2
    return values, variance


@lru_cache(maxsize=16)
def _single_precision_design(d: int, pairs: int) -> tuple[Tensor, Tensor]:
    design = make_design(d, pairs)
    return design.signs.float(), design.regression.float()
