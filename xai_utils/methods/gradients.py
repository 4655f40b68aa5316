"""Methods that follow a network's gradient, plain or altered. Each returns (cases, units)."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.progress import progress
from xai_utils.games.game import Game
from xai_utils.games.units import sum_by_unit
from xai_utils.methods.propagation.deeplift import DeepLIFT
from xai_utils.methods.propagation.lrp import LRP

Forward = Callable[[Tensor], Tensor]


def _captum() -> ModuleType:
    import captum.attr  # on first use: it takes a second

    return captum.attr


def _by_batch(
    game: Game, attribute: Callable[[Forward, Tensor, np.ndarray], Tensor], copies: int = 1
) -> np.ndarray:
    """Sum `attribute(forward, x, cases)` within units. `forward` takes stacked copies of x."""
    if game.classifier.module is None:
        raise TypeError(
            f"Gradient methods need a torch module, and a {type(game.classifier.model).__name__} "
            "has no gradient. Use a removal method, such as occlusion, lime or kernel_shap."
        )
    values, size = [], max(1, game.batch // copies)
    with game.classifier.frozen(), torch.enable_grad():
        for start in progress(range(0, len(game), size), "gradients"):
            cases = np.arange(start, min(start + size, len(game)))

            def forward(rows: Tensor, cases: np.ndarray = cases) -> Tensor:
                scores = game.score(np.resize(cases, len(rows)), rows.clone())
                if not scores.requires_grad:
                    raise ValueError("The model's output has no gradient; use a removal method.")
                return scores

            found = attribute(forward, game.cases[cases].requires_grad_(), cases)
            values.append(sum_by_unit(found.detach().double().cpu().numpy(), game.units))
    return np.concatenate(values)


def _reference(game: Game, cases: np.ndarray) -> Tensor:
    if game.rows_per_mask > 1:
        raise ValueError("Gradient methods take one reference a case, not the 'marginal' baseline.")
    return game.baseline[:, 0].expand_as(game.cases)[cases]


def _logits_only(game: Game, method: str) -> None:
    if game.output != "logit":
        raise ValueError(f"{method} has no rule for the final softmax: use output='logit'.")


def saliency(game: Game) -> np.ndarray:
    """|∂f/∂x| (Simonyan et al., 2014)."""
    return _by_batch(game, lambda f, x, cases: _captum().Saliency(f).attribute(x))


def gradient_x_input(game: Game) -> np.ndarray:
    """x · ∂f/∂x (Shrikumar et al., 2016)."""
    return _by_batch(game, lambda f, x, cases: _captum().InputXGradient(f).attribute(x))


def smoothgrad(game: Game, budget: int | None = None, noise: float = 0.15) -> np.ndarray:
    """Mean saliency of noisy copies (Smilkov et al., 2017).

    `noise` is a share of the case's range or, in a table with a background, of each column's.
    """
    copies = check_integer("budget", 33 if budget is None else budget, least=2) - 1
    by_column = game.x.ndim == 2 and game.background is not None
    spread = np.ptp(np.asarray(game.background), axis=0) if by_column else None

    def attribute(f: Forward, x: Tensor, cases: np.ndarray) -> Tensor:
        rngs = [game.rng(case, "smoothgrad") for case in cases]
        sigmas = [noise * (np.ptp(game.x[case]) if spread is None else spread) for case in cases]
        total = torch.zeros_like(x)
        for start in range(0, copies, game.batch):
            shape = (min(game.batch, copies - start), *x.shape[1:])
            draws = [
                s * r.standard_normal(shape, np.float32) for r, s in zip(rngs, sigmas, strict=True)
            ]
            noisy = x + game.classifier.tensor(np.stack(draws, 1))
            total += _captum().Saliency(f).attribute(noisy.flatten(0, 1)).view_as(noisy).sum(0)
        return total / copies

    return _by_batch(game, attribute, copies)


def integrated_gradients(game: Game, budget: int | None = None) -> np.ndarray:
    """(x − x₀) times the mean gradient on the line from x₀ to x (Sundararajan et al., 2017)."""
    steps = check_integer("budget", 65 if budget is None else budget, least=3) - 1

    def attribute(f: Forward, x: Tensor, cases: np.ndarray) -> Tensor:
        split = game.batch if steps > game.batch else None
        method = _captum().IntegratedGradients(f)
        return method.attribute(
            x, _reference(game, cases), n_steps=steps, internal_batch_size=split
        )

    return _by_batch(game, attribute, steps)


def lrp(game: Game, rule: str = "zplus", epsilon: float = 1e-6) -> np.ndarray:
    """Layer-wise relevance propagation (Bach et al., 2015): see `propagation.lrp.LRP`.

    The rule for recurrent gates is from Arras et al. (2017). Their own code is for academic use
    and carries a patent notice; this is written from the paper, and grants no patent licence.
    """
    _logits_only(game, "lrp")
    zplus = check_choice("LRP rule", rule, ("zplus", "epsilon")) == "zplus"

    def attribute(f: Forward, x: Tensor, cases: np.ndarray) -> Tensor:
        return x * torch.autograd.grad(LRP(zplus, epsilon).run(f, x).sum(), x)[0]

    return _by_batch(game, attribute)


def deeplift(game: Game) -> np.ndarray:
    """(x − x₀) times the multipliers of the rescale rule (Shrikumar et al., 2017)."""
    _logits_only(game, "deeplift")

    def attribute(f: Forward, x: Tensor, cases: np.ndarray) -> Tensor:
        rules, x0 = DeepLIFT(), _reference(game, cases).requires_grad_()
        before = rules.record(f, x0)
        after = rules.run(f, x)
        values = (x - x0) * torch.autograd.grad(after.sum(), x)[0]
        rules.check_sum(values.flatten(1), after - before)
        return values

    return _by_batch(game, attribute)
