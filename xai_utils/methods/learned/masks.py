"""The information bottleneck's parts: k-hot masks that gradients pass through, and their price."""

import math

import torch
from torch import Tensor


def gumbel(*shape: int) -> Tensor:
    return torch.rand(shape).clamp_(min=1e-20).log_().neg_().log_().neg_()


def relaxed_mask(log_p: Tensor, noise: Tensor, tau: float) -> Tensor:
    """The element-wise maximum of k draws of softmax((log p + Gumbel noise) / τ).

    `log_p` is (cases, d) and `noise` (cases, k, d) (Chen et al., 2018).
    """
    return ((log_p[:, None] + noise) / tau).softmax(2).amax(1)


def top_mask(scores: Tensor, k: int) -> Tensor:
    """1 for the k largest in each row. Ties go to the lower index."""
    order = scores.argsort(dim=1, descending=True, stable=True)
    return torch.zeros_like(scores).scatter_(1, order[:, :k], 1)


def straight_through(scores: Tensor, k: int) -> Tensor:
    """`top_mask`, with the gradient of a sigmoid step between the k-th score and the next.

    For log p + Gumbel noise, it is a draw of k units from p without replacement.
    """
    soft = (scores - scores.topk(k + 1).values[:, -2:].mean(1, keepdim=True)).sigmoid()
    return top_mask(scores.detach(), k) + (soft - soft.detach())


def log_likelihood(log_p: Tensor, drawn: Tensor) -> Tensor:
    """Of drawing the units `drawn`, (cases, k), in that order and without replacement."""
    own = log_p.gather(1, drawn)
    never = log_p.scatter(1, drawn, -math.inf).logsumexp(1, keepdim=True)
    left = torch.cat([never, own.flip(1)], 1).logcumsumexp(1)[:, 1:]
    return (own - left.flip(1)).sum(1)


def kl_to_uniform(log_p: Tensor) -> Tensor:
    """KL(p ‖ uniform) of each row, in nats: log d less the entropy of p."""
    return (log_p.exp() * log_p).sum(1) + math.log(log_p.shape[1])
