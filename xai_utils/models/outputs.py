"""Outputs: which number is explained. A class's probability, its logit, or a regression's value."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from xai_utils._support.checks import check_choice
from xai_utils._support.types import OutputName
from xai_utils.models.links import TINY, Link


class Output(ABC):
    """Turns what a model returns into scores, (rows, classes), and says how to judge them."""

    name: OutputName
    # Whether a case may as well lie below its baseline as above, so that curves are oriented.
    two_sided = False

    @abstractmethod
    def scores(self, returned: Tensor, link: Link) -> Tensor:
        """From the model's output, with any final squash already looked through."""

    def predicted(self, scores: np.ndarray) -> np.ndarray:
        """The column that is explained by default."""
        return scores.argmax(1)

    def complement(self, link: Link, outputs: int) -> float | None:
        """What the scores of two classes always sum to, if they do: one then gives the other."""
        return None


class Probability(Output):
    """In float64. One output means two classes."""

    name = "probability"

    def scores(self, returned: Tensor, link: Link) -> Tensor:
        returned = returned.double()
        is_single = returned.shape[1] == 1
        if link.returns == "probability":
            return torch.cat([1 - returned, returned], 1) if is_single else returned
        if is_single:
            return torch.cat([-returned, returned], 1).sigmoid()
        return returned.sigmoid() if link.squash == "sigmoid" else returned.softmax(1)

    def complement(self, link: Link, outputs: int) -> float | None:
        exclusive = outputs == 2 and link.squash != "sigmoid"
        return 1.0 if outputs == 1 or exclusive else None


class Logit(Output):
    """Where a model has only probabilities, a logit is the log-odds."""

    name = "logit"

    def scores(self, returned: Tensor, link: Link) -> Tensor:
        if link.returns == "probability":
            return torch.logit(Probability().scores(returned, link), eps=TINY)
        return torch.cat([-returned, returned], 1) if returned.shape[1] == 1 else returned

    def complement(self, link: Link, outputs: int) -> float | None:
        log_odds_of_two = outputs == 2 and link.returns == "probability"
        return 0.0 if outputs == 1 or log_odds_of_two else None


class Value(Output):
    """A regression's prediction, in the units of its label."""

    name = "value"
    two_sided = True

    def scores(self, returned: Tensor, link: Link) -> Tensor:
        return returned

    def predicted(self, scores: np.ndarray) -> np.ndarray:
        return np.zeros(len(scores), np.int64)


OUTPUTS: dict[str, Output] = {output.name: output for output in (Probability(), Logit(), Value())}


def output_for(link: Link, wanted: OutputName | None, usual: OutputName) -> Output:
    """The output that was asked for. By default a regression's value, and otherwise the `usual`."""
    is_regression = link.returns == "value"
    if wanted is None:
        return OUTPUTS["value" if is_regression else usual]
    check_choice("output", wanted, OUTPUTS)
    if is_regression and wanted != "value":
        raise ValueError(f"The model is a regression, and has no {wanted}: use output='value'.")
    if wanted == "value" and not is_regression:
        raise ValueError("The model is a classifier: use output='probability' or output='logit'.")
    return OUTPUTS[wanted]
