"""A cheap stand-in for a game: a sigmoid of a quadratic in the mask's signs.

The sigmoid takes up saturation, as of a probability. The linear terms come from the odd part of
the game, and the pair terms from its even part, which a regression alone would throw away.
"""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from xai_utils.shapley.shares import shares_of

CHUNK = 2**19  # numbers in one intermediate array, which then stays in the processor's cache
TINY = 1e-9

# How far the sigmoid's two asymptotes may lie outside the observed range, which is [0, 1].
STRAIGHT = (1e4, 1e4)  # so far that the sigmoid is a line
MARGINS = [STRAIGHT, *product([1, 3e-2, 1e-3, 1e-5, 1e-8], repeat=2)]

# All found by trial.
ENOUGH_PAIRS_A_UNIT = 1.5  # with fewer, noise explodes unless the linear terms are shrunk
RIDGE_A_MISSING_PAIR = 0.3
SHARE_FLOOR = 0.5
PAIR_SCALE = 1.5  # the prior deviation of all pair terms together, in units of the noise
CONSTANT_VARIANCE = 10  # the prior variance of the constant, likewise


@dataclass(frozen=True)
class Surrogate:
    """v(s) ≈ span · σ(constant + linear·s + sᵀ quadratic s) + an offset, for several games."""

    span: Tensor  # (games, 1)
    constant: Tensor  # (games, 1)
    linear: Tensor  # (games, d)
    quadratic: Tensor  # (games, d, d)

    def odd(self, signs: Tensor) -> Tensor:
        """Its odd part, (games, pairs), computed in the precision of `signs`."""
        games_at_once = max(1, CHUNK // signs.numel())
        chunks = self.quadratic.to(signs).split(games_at_once)
        pair_terms = torch.cat([_quadratic_form(signs, chunk) for chunk in chunks])
        even = pair_terms + self.constant.to(signs)
        odd = self.linear.to(signs) @ signs.T
        return self.span.to(signs) * odd_sigmoid(even, odd)


def fit_surrogate(signs: Tensor, values: Tensor, block_size: int) -> Surrogate:
    """Fit games whose `values`, (games, 2, pairs), lie in [0, 1]: at `signs`, then at −signs.

    One kernel solve takes at most `block_size` pairs, which keeps the cost linear in the budget.
    """
    span, even, linear = _fit_sigmoid(signs, values)
    constant, quadratic = _fit_pairs(signs, even, linear, block_size)
    return Surrogate(span, constant, linear, quadratic)


def odd_sigmoid(even: Tensor, odd: Tensor) -> Tensor:
    """(σ(even + odd) − σ(even − odd)) / 2, through tanh, which keeps small values precise."""
    at_mask = ((even + odd) / 2).tanh()
    at_complement = ((even - odd) / 2).tanh()
    return (at_mask - at_complement) / 4


def _fit_sigmoid(signs: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Take the asymptotes under which the odd part is most nearly linear.

    Returns their distance, and inside that sigmoid the even part and the linear terms.
    """
    projection = _linear_fit(signs)
    below, above = values.new_tensor(MARGINS).T[..., None, None, None]
    span = (1 + below + above)[..., 0]
    inside = ((values + below) / (1 - values + above)).log()  # (margins, games, 2, pairs)
    even = inside.mean(2)
    linear = (inside[:, :, 0] - inside[:, :, 1]) / 2 @ projection

    observed = (values[:, 0] - values[:, 1]) / 2
    miss = observed - span * odd_sigmoid(even, linear @ signs.T)
    miss = miss - miss @ projection @ signs.T  # the last regression will take up what is linear
    prefer_earlier = TINY * torch.arange(len(MARGINS))[:, None]
    best = (miss.square().sum(-1) + prefer_earlier).argmin(0)
    games = torch.arange(len(values))
    return span[best, 0], even[best, games], linear[best, games]


def _linear_fit(signs: Tensor) -> Tensor:
    """(pairs, d): odd values @ this are the slopes of a least-squares plane."""
    pairs, d = signs.shape
    missing_pairs = max(0, ENOUGH_PAIRS_A_UNIT * d - pairs)
    ridge = TINY + RIDGE_A_MISSING_PAIR * missing_pairs
    return torch.linalg.solve(signs.T @ signs + ridge * torch.eye(d), signs.T).T


def _fit_pairs(
    signs: Tensor, even: Tensor, linear: Tensor, block_size: int
) -> tuple[Tensor, Tensor]:
    """Ridge regression on all products of two signs, as a kernel, one block after another."""
    pairs, d = signs.shape
    shares = shares_of(linear, SHARE_FLOOR)
    prior = shares * (PAIR_SCALE / shares.square().sum(1, keepdim=True)).sqrt()
    constant = even.mean(1, keepdim=True)
    quadratic = even.new_zeros(len(even), d, d)
    for rows in torch.arange(pairs).tensor_split(math.ceil(pairs / block_size)):
        block = signs[rows]
        scaled = block * prior[:, None]
        kernel = (scaled @ block.T).square_().add_(CONSTANT_VARIANCE)
        kernel.diagonal(dim1=1, dim2=2).add_(1)  # the noise
        residual = even[:, rows] - constant - _quadratic_form(block, quadratic)
        weights = torch.cholesky_solve(residual[..., None], torch.linalg.cholesky(kernel))
        constant = constant + CONSTANT_VARIANCE * weights.sum(1)
        quadratic += scaled.mT @ (weights * scaled)
    return constant, quadratic


def _quadratic_form(signs: Tensor, quadratic: Tensor) -> Tensor:
    """sᵀ quadratic s, (games, pairs)."""
    return ((signs @ quadratic) * signs).sum(-1)
