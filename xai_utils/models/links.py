"""What a model's numbers are: logits, probabilities or values. Where that is in doubt, we ask."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from xai_utils._support.types import OutputName

TINY = 1e-15  # probabilities are kept so far from 0 and 1, where their logit is infinite
SLACK = 1e-6  # by which rounding may take a probability outside [0, 1]
ROUNDING = 0.005  # the most that rounding to two places moves one probability
MOST_ROUNDING = 0.1  # of their sum, however many classes there are
PERCENT_LIKE = 20  # logits that are never negative are seldom as large as this

# A last step that turns logits into probabilities or their logarithms, and its inverse.
SQUASHES: dict[str, Callable[[Tensor], Tensor]] = {
    "softmax": torch.log,
    "log_softmax": torch.clone,
    "sigmoid": lambda p: torch.logit(p.double(), eps=TINY),
}
WEIGHTED = ("linear", "matmul", "__matmul__", "addmm", "conv1d", "conv2d")


@dataclass(frozen=True)
class Link:
    """How a model's output is read."""

    returns: OutputName  # once a final squash has been looked through
    squash: str | None = None  # a module's own last step, if it is one of SQUASHES
    is_guess: bool = False  # from the numbers alone, which later calls may contradict


class LastStep(TorchFunctionMode):
    """Remembers the last weighted layer or squash of a forward pass, with its input and result."""

    name = ""
    before: Tensor
    after: Tensor

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func.__name__ in SQUASHES or func.__name__ in WEIGHTED:
            self.name = func.__name__
            self.before = args[0] if args else kwargs["input"]
            self.after = result.clone() if func.__name__ in WEIGHTED else result
        return result

    def maker_of(self, output: Tensor) -> str | None:
        """The name of that step, if the output is its result unchanged."""
        if not self.name or self.after.numel() != output.numel():
            return None
        unchanged = torch.equal(self.after.reshape(output.shape), output)
        return self.name if unchanged else None

    def logits_behind(self, output: Tensor, squash: str) -> Tensor:
        """The squash's input, which is more precise than its inverse."""
        if self.maker_of(output) == squash:
            return self.before.reshape(output.shape)
        return SQUASHES[squash](output)  # as for a model that splits large batches itself


def guess_link(output: Tensor, from_weights: bool, if_in_doubt: OutputName | None) -> Link:
    """The link of a model that did not say, from its output on the intact cases.

    Args:
        output: (cases, outputs).
        from_weights: Whether it came straight from a weighted layer, and so has no bounds.
        if_in_doubt: What the caller has already said of this model, if anything.
    """
    if not from_weights and are_probabilities(output):
        return Link("probability", is_guess=True)
    if output.shape[1] == 1:
        doubt = "one number with no bounds, which could be a logit or a regression's value"
    elif not from_weights and _could_be_shares(output):
        doubt = (
            "numbers that are never negative and do not sum to 1. They could be logits, "
            "probabilities of labels that do not exclude each other, percentages or votes"
        )
    else:
        return Link("logit")
    if if_in_doubt is not None:
        return Link(if_in_doubt)
    raise ValueError(f"The model returns {doubt}. {SAY_WHICH}")


SAY_WHICH = (
    "Say which: pass xai.Classifier(model, returns='logit'), returns='probability' (for numbers "
    "from 0 to 1) or returns='value'."
)


def in_unit_interval(output: Tensor) -> bool:
    low, high = output.aminmax()
    return bool(low >= -SLACK and high <= 1 + SLACK)


def are_probabilities(output: Tensor) -> bool:
    """One number in [0, 1] a case, or several that sum to 1 but for rounding."""
    classes = output.shape[1]
    if not in_unit_interval(output):
        return False
    allowed = min(ROUNDING * classes + SLACK, MOST_ROUNDING)
    return classes == 1 or bool((output.sum(1) - 1).abs().max() <= allowed)


def _could_be_shares(output: Tensor) -> bool:
    """Multi-label probabilities, percentages, or votes with one total."""
    if output.min() < 0:
        return False
    totals = output.sum(1)
    one_total = len(output.unique(dim=0)) > 1 and torch.allclose(totals, totals[0])
    return in_unit_interval(output) or bool(output.max() > PERCENT_LIKE) or one_total
