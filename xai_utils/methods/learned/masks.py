"""Masks that keep k units and let gradients through, and the bottleneck's price for them."""

import math

import torch
from torch import Tensor

SMALLEST_DRAW = 1e-20  # of the uniform noise, whose logarithm is taken
RELAXED_SHARE = 1 / 8  # of a batch, under "mixed"


def gumbel(*shape: int) -> Tensor:
    """Gumbel noise, −log(−log u) for uniform u, from torch's generator.

    Args:
        shape: The size of each axis.

    Example:
        >>> import xai_utils as xai
        >>> xai.gumbel(2, 3).shape
        torch.Size([2, 3])
    """
    uniform = torch.rand(shape).clamp(min=SMALLEST_DRAW)
    return -torch.log(-torch.log(uniform))


def relaxed_mask(log_p: Tensor, noise: Tensor, tau: float) -> Tensor:
    """The element-wise maximum of k draws of softmax((log p + noise) / τ) (Chen et al., 2018).

    Args:
        log_p: (cases, d).
        noise: Gumbel noise, (cases, k, d).
        tau: The temperature. The lower it is, the nearer each draw is to one unit.

    Example:
        >>> import torch
        >>> import xai_utils as xai
        >>> xai.relaxed_mask(torch.tensor([[0.5, 0.5]]).log(), torch.zeros(1, 1, 2), tau=0.5)
        tensor([[0.5000, 0.5000]])
    """
    draws = ((log_p[:, None] + noise) / tau).softmax(2)
    return draws.amax(1)


def top_mask(scores: Tensor, k: int) -> Tensor:
    """1 for the k largest in each row. Ties go to the lower index."""
    order = scores.argsort(dim=1, descending=True, stable=True)
    return torch.zeros_like(scores).scatter_(1, order[:, :k], 1)


def straight_through(scores: Tensor, k: int) -> Tensor:
    """`top_mask`, with the gradient of a sigmoid step between the k-th score and the next.

    For log p + Gumbel noise, it is a draw of k units from p without replacement.
    """
    threshold = scores.topk(k + 1).values[:, -2:].mean(1, keepdim=True)
    soft = (scores - threshold).sigmoid()
    return top_mask(scores.detach(), k) + (soft - soft.detach())


def training_masks(log_p: Tensor, k: int, tau: float, kind: str) -> Tensor:
    """The masks of one training step: see `fit_explainer` for the kinds."""
    if kind == "top_k":
        return straight_through(log_p, k)
    cases, d = log_p.shape
    soft = math.ceil(cases * RELAXED_SHARE) if kind == "mixed" else cases
    relaxed = relaxed_mask(log_p[:soft], gumbel(soft, k, d).to(log_p), tau)
    hard = straight_through(log_p[soft:] + gumbel(cases - soft, d).to(log_p), k)
    masks = torch.cat([relaxed, hard])
    return masks.detach() if kind == "detached" else masks


def log_likelihood(log_p: Tensor, drawn: Tensor) -> Tensor:
    """Of drawing the units `drawn`, (cases, k), in that order and without replacement."""
    last_drawn_first = log_p.gather(1, drawn).flip(1)
    never_drawn = log_p.scatter(1, drawn, -math.inf).logsumexp(1, keepdim=True)
    left_to_draw_from = torch.cat([never_drawn, last_drawn_first], 1).logcumsumexp(1)[:, 1:]
    return (last_drawn_first - left_to_draw_from).flip(1).sum(1)


def kl_to_uniform(log_p: Tensor) -> Tensor:
    """KL(p ‖ uniform) of each row, in nats: log d less the entropy of p.

    Args:
        log_p: (cases, d).

    Example:
        >>> import torch
        >>> import xai_utils as xai
        >>> xai.kl_to_uniform(torch.tensor([[0.5, 0.25, 0.125, 0.125]]).log())
        tensor([0.1733])
    """
    return (log_p.exp() * log_p).sum(1) + math.log(log_p.shape[1])
