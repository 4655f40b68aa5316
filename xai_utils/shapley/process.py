"""A Gaussian process over odd games, whose Shapley values have a closed form.

Its kernel is linear plus the odd part of Πᵢ(1 + ρᵢsᵢtᵢ), so it holds interactions of every odd
order. On signs, that odd part is proportional to sinh Σᵢ artanh(ρᵢ)sᵢtᵢ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley.shares import shares_of

JITTER = 1e-6
NODES, NODE_WEIGHTS = map(torch.tensor, np.polynomial.legendre.leggauss(16))

LARGEST_RHO = 0.9


@dataclass(frozen=True)
class Prior:
    """What the process expects of a game, and how much of it the process may see."""

    centres: int  # it goes through so many pairs, which keeps the cost linear in the budget
    total_rho: float  # the larger, the higher the orders of interaction that are expected
    share_floor: float  # the larger, the more a unit with a small effect may still interact


@dataclass(frozen=True)
class Kernel:
    """The covariance between a game's odd values at the centres and at any other masks."""

    centres: Tensor  # (centres, d) signs
    shares: Tensor  # (games, d): how much each unit is thought to matter
    total_rho: float

    @cached_property
    def rho(self) -> Tensor:
        return (self.total_rho * self.shares).clamp(max=LARGEST_RHO)

    @cached_property
    def peak(self) -> Tensor:
        """(games, 1): the largest value of the curved part, which is divided by it."""
        return self.rho.atanh().sum(1, keepdim=True).sinh()

    def __call__(self, signs: Tensor) -> Tensor:
        """(games, pairs, centres)."""
        angles = (signs * self.rho.atanh()[:, None]) @ self.centres.T
        curved = angles.sinh_().div_(self.peak[..., None])
        linear = (signs * self.shares[:, None]) @ self.centres.T
        return curved.add_(linear)

    def shapley_values(self, weights: Tensor) -> Tensor:
        """(games, d), of the games `self(signs) @ weights`, for weights (games, centres, 1).

        The product centred at t gives unit i the value ρᵢtᵢ ∫ Π_{j≠i}(1 + ρⱼtⱼu) du over [−1, 1].
        """
        rho = self.rho[..., None]
        rho_u = rho * NODES  # (games, d, nodes)
        # 1 + ρtu is √(1 − ρ²u²) · exp(t artanh ρu), which turns the products into one matmul.
        log_scale = ((-rho_u.square()).log1p() - (-rho.square()).log1p()).sum(1, keepdim=True) / 2
        products = (self.centres @ rho_u.atanh() + log_scale).exp() * weights
        # Leave unit i out: tᵢ / (1 + ρᵢtᵢu) is (tᵢ − ρᵢu) / (1 − ρᵢ²u²).
        numerator = self.centres.T @ products - rho_u * products.sum(1, keepdim=True)
        integral = (numerator / (1 - rho_u.square())) @ NODE_WEIGHTS
        curved = self.rho * integral / self.peak
        linear = 2 * self.shares * (weights[..., 0] @ self.centres)
        return curved + linear


@dataclass(frozen=True)
class Fit:
    values: Tensor  # (games, d): the Shapley values of what was fitted
    residual: Tensor  # (games, pairs): what it leaves
    held_out: Tensor  # (games, pairs): what a fit that had not seen the pair would leave


def fit_process(signs: Tensor, odd: Tensor, effects: Tensor, prior: Prior) -> Fit:
    """Interpolate the first `odd` values. Units with large `effects` are expected to interact."""
    seen = prior.centres
    kernel = Kernel(signs[:seen], shares_of(effects, prior.share_floor), prior.total_rho)
    gram = kernel(kernel.centres)
    gram.diagonal(dim1=1, dim2=2).add_(JITTER)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    weights = inverse @ odd[:, :seen, None]

    elsewhere = [(kernel(block) @ weights)[..., 0] for block in signs.split(seen)[1:]]
    residual = odd - torch.cat([odd[:, :seen], *elsewhere], 1)
    leave_one_out = weights[..., 0] / inverse.diagonal(dim1=1, dim2=2)
    held_out = torch.cat([leave_one_out, residual[:, seen:]], 1)
    return Fit(kernel.shapley_values(weights), residual, held_out)
