"""Shapley values of any game from few evaluations: `masks` says what to ask, `solve` answers.

Three models are fitted in turn, each to what the last left over. A sigmoid of a quadratic takes
up saturation and pairwise interaction. A Gaussian process takes up higher orders. KernelSHAP's
regression takes up the rest, and makes the result exact once every mask has been evaluated.

Values depend only on a game's odd part, (v(s) − v(−s)) / 2 for signs s. The even part is free
information, and the first model uses it.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from xai_utils.shapley.design import design

BLOCK = 256  # pairs in one kernel solve, which keeps the cost linear in the budget
SURROGATE_UNITS = 256  # with more, the quadratic would cost more than most models
SURROGATE_PAIRS = 32  # evaluations of the surrogate for each one of the game
# How far the sigmoid's two asymptotes lie outside the observed range. The first is a straight line.
MARGINS = [(1e4, 1e4), *product([1, 3e-2, 1e-3, 1e-5, 1e-8], repeat=2)]
NODES, NODE_WEIGHTS = map(torch.tensor, np.polynomial.legendre.leggauss(16))


@lru_cache(maxsize=64)
def masks(d: int, budget: int) -> np.ndarray:
    """(2n, d) for a budget of at least 2d: n masks, the full one first, then their complements."""
    kept = _design(d, min(budget // 2, 2 ** (d - 1))).signs.numpy() > 0
    return np.concatenate([kept, ~kept])


def solve(d: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shapley values and standard errors, (games, d), from values at `masks`, (games, 2n)."""
    n = values.shape[1] // 2
    v = torch.tensor(values, dtype=torch.float64).view(-1, 2, n)
    low, high = v.amin((1, 2), keepdim=True), v.amax((1, 2), keepdim=True)
    scaled = (v - low) / torch.where(high > low, high - low, 1)
    size = max(1, 2**19 // (n * max(min(n, BLOCK), 2 * len(MARGINS))))
    parts = zip(*(_estimate(_design(d, n), some) for some in scaled.split(size)), strict=True)
    phi, error = ((torch.cat(part) * (high - low)[:, 0]).numpy() for part in parts)
    return phi, error


@dataclass(frozen=True)
class _Design:
    signs: Tensor  # (n, d), the full mask first
    regression: Tensor  # (n, d): odd values @ regression is KernelSHAP's estimate
    unsampled: Tensor  # (n,): for each row, the share of the pairs of its size that are left out


@lru_cache(maxsize=64)
def _design(d: int, n: int) -> _Design:
    pairs, weights, chance = design(d, n - 1)
    signs = torch.tensor(pairs, dtype=torch.float64)
    mean = signs.mean(1, keepdim=True)
    weighted = torch.tensor(weights)[:, None] * (signs - mean)
    gram = weighted.T @ (signs - mean)
    ridge = (1 / d + 1e-12 * torch.eye(d, dtype=torch.float64)) * (gram.trace() + 1)
    rows = 2 * torch.linalg.solve(gram + ridge / d, weighted.T).T
    full = 2 / d - mean.T @ rows  # so that the values sum to v(all) − v(none)
    everything = torch.cat([signs.new_ones(1, d), signs])
    return _Design(everything, torch.cat([full, rows]), 1 - torch.tensor(np.r_[1, chance]))


def _estimate(plan: _Design, v: Tensor) -> tuple[Tensor, Tensor]:
    """`solve` for games scaled to [0, 1], (games, 2, n)."""
    odd = (v[:, 0] - v[:, 1]) / 2
    phi = odd @ plan.regression
    n, d = plan.signs.shape
    if n == 2 ** (d - 1):
        return phi, torch.zeros_like(phi)
    variance, fitted = torch.zeros_like(phi), (phi / 2) @ plan.signs.T
    if d <= SURROGATE_UNITS:
        surrogate = _Surrogate.fit(plan.signs, v)
        fitted, (phi, variance) = surrogate.odd(plan.signs), surrogate.shapley(n)
    smooth, left, held_out = _process(plan.signs, odd - fitted, _shares(phi, 0.25))
    phi = phi + smooth + left @ plan.regression
    phi += (2 * odd[:, :1] - phi.sum(1, keepdim=True)) / d
    # The regression's sampling variance, on residuals of rows that the process had not seen.
    # The surrogate has seen them all, which flatters it when rows are few; the power is by trial.
    optimism = (n / max(n - d, d / 4)) ** 0.75
    variance += optimism * (held_out.square() * plan.unsampled) @ plan.regression.square()
    return phi, (variance + 1e-13).sqrt()  # the surrogate is read off in single precision


def _shares(size: Tensor, floor: float) -> Tensor:
    """Weights that sum to 1 and follow |size|: large effects are the ones that interact."""
    raised = size.abs() + floor * size.abs().mean(1, keepdim=True) + 1e-12
    return raised / raised.sum(1, keepdim=True)


@dataclass(frozen=True)
class _Surrogate:
    """v(s) ≈ span · σ(constant + linear·s + sᵀ quadratic s) + offset, one a game."""

    span: Tensor
    constant: Tensor
    linear: Tensor
    quadratic: Tensor

    @classmethod
    def fit(cls, signs: Tensor, v: Tensor) -> "_Surrogate":
        """Take the asymptotes under which the odd part is most nearly linear, then the pairs."""
        (n, d), games = signs.shape, torch.arange(len(v))
        ridge = 1e-9 + 0.3 * max(0, 1.5 * d - n)  # with few more rows than unknowns, noise explodes
        projection = torch.linalg.solve(signs.T @ signs + ridge * torch.eye(d), signs.T).T
        below, above = v.new_tensor(MARGINS).T[..., None, None, None]
        z, span = ((v + below) / (1 - v + above)).log(), (1 + below + above)[..., 0]
        even, linear = z.mean(2), (z[:, :, 0] - z[:, :, 1]) / 2 @ projection
        miss = (v[:, 0] - v[:, 1]) / 2 - span * _odd_sigmoid(even, linear @ signs.T)
        miss = (miss - miss @ projection @ signs.T).square().sum(-1)
        best = (miss + 1e-9 * torch.arange(len(MARGINS))[:, None]).argmin(0)
        even, linear = even[best, games], linear[best, games]

        # Ridge regression on all products of two signs, as a kernel, one block after another.
        shares = _shares(linear, 0.5)
        prior = (shares * (1.5 / shares.square().sum(1, keepdim=True)).sqrt())[:, None]
        constant, quadratic = even.mean(1, keepdim=True), v.new_zeros(len(v), d, d)
        blocks = math.ceil(n / BLOCK)
        for s, y in zip(signs.tensor_split(blocks), even.tensor_split(blocks, 1), strict=True):
            scaled = s * prior
            kernel = (scaled @ s.T).square_().add_(10)
            kernel.diagonal(dim1=1, dim2=2).add_(1)
            residual = y - constant - ((s @ quadratic) * s).sum(-1)
            alpha = torch.cholesky_solve(residual[..., None], torch.linalg.cholesky(kernel))
            constant = constant + 10 * alpha.sum(1)
            quadratic += scaled.mT @ (alpha * scaled)
        return cls(span[best, 0], constant, linear, quadratic)

    def odd(self, signs: Tensor) -> Tensor:
        """(games, rows), computed in the precision of `signs`."""
        size = max(1, 2**19 // signs.numel())
        pairs = [((signs @ q.to(signs)) * signs).sum(-1) for q in self.quadratic.split(size)]
        even = torch.cat(pairs) + self.constant.to(signs)
        return self.span.to(signs) * _odd_sigmoid(even, self.linear.to(signs) @ signs.T)

    def shapley(self, n: int) -> tuple[Tensor, Tensor]:
        """Its values and their variance, by KernelSHAP on many more pairs than the game's n."""
        d, wanted = self.linear.shape[1], SURROGATE_PAIRS * n
        size = 2 ** min(13, max(10, round(math.log2(wanted))))
        exact = 2 ** (d - 1) <= size
        # Idle units change no value, and let games of about one size share a design.
        readout = _readout(*(d, 2 ** (d - 1)) if exact else (-(-d // 8) * 8, size))
        rounds = 1 if exact else max(1, round(wanted / size))
        phi, variance = torch.zeros_like(self.linear), torch.zeros_like(self.linear)
        for turn in range(rounds):
            units = np.random.default_rng(turn).permutation(readout[0].shape[1])[:d]
            s, weights = (part[:, units] if turn else part[:, :d] for part in readout)
            odd = self.odd(s)
            found = odd @ weights
            phi += found / rounds
            if not exact:
                variance += (
                    (odd - found / 2 @ s.T)[:, 1:].square() @ weights[1:].square() / rounds**2
                )
        return phi, variance


@lru_cache(maxsize=16)
def _readout(d: int, n: int) -> tuple[Tensor, Tensor]:
    plan = _design.__wrapped__(d, n)
    return plan.signs.float(), plan.regression.float()


def _odd_sigmoid(even: Tensor, odd: Tensor) -> Tensor:
    """(σ(even + odd) − σ(even − odd)) / 2, through tanh, which keeps small values precise."""
    return (((even + odd) / 2).tanh() - ((even - odd) / 2).tanh()) / 4


def _process(signs: Tensor, y: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A Gaussian process through the first BLOCK odd values: its Shapley values, in closed form.

    Also the residuals of all rows, and those of a fit that had not seen the row. The kernel is
    linear plus the odd part of Πᵢ(1 + ρᵢsᵢtᵢ), which is proportional to sinh Σᵢ artanh(ρᵢ)sᵢtᵢ.
    """
    rho, centres = (3 * shares).clamp(max=0.9), signs[:BLOCK]
    angle = rho.atanh()
    peak = angle.sum(1, keepdim=True).sinh()

    def kernel(s: Tensor) -> Tensor:
        curved = ((s * angle[:, None]) @ centres.T).sinh_().div_(peak[..., None])
        return curved.add_((s * shares[:, None]) @ centres.T)

    gram = kernel(centres)
    gram.diagonal(dim1=1, dim2=2).add_(1e-6)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    alpha = inverse @ y[:, :BLOCK, None]
    fits = [(kernel(s) @ alpha)[..., 0] for s in signs.split(BLOCK)[1:]]
    left = y - torch.cat([y[:, :BLOCK], *fits], 1)
    held_out = torch.cat([alpha[..., 0] / inverse.diagonal(dim1=1, dim2=2), left[:, BLOCK:]], 1)

    # The section centred at t gives unit i the value ρᵢtᵢ ∫ Π_{j≠i}(1 + ρⱼtⱼu) du over [−1, 1].
    ru = rho[..., None] * NODES
    log_norm = ((-ru.square()).log1p() - (-rho[..., None].square()).log1p()).sum(
        1, keepdim=True
    ) / 2
    products = (centres @ ru.atanh() + log_norm).exp() * alpha
    without = (centres.T @ products - ru * products.sum(1, keepdim=True)) / (1 - ru.square())
    phi = rho * (without @ NODE_WEIGHTS) / peak + 2 * shares * (alpha[..., 0] @ centres)
    return phi, left, held_out
