"""`Classifier`: a model, with its owner's word on what it returns."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from xai_utils._support.checks import check_choice
from xai_utils._support.devices import on_device, resolve_device
from xai_utils._support.types import Cases, Device, Model, OutputName
from xai_utils.models.bound import BoundModel
from xai_utils.models.calling import caller_for
from xai_utils.models.outputs import OUTPUTS


@dataclass(init=False, eq=False)
class Classifier:
    """Any model, together with what it returns where that cannot be seen.

    Args:
        model: A torch module, an estimator or a function.
        returns: "logit", "probability", or "value" for a regression.
        device: Where a module computes. One that lies elsewhere is copied there.

    Example:
        >>> import xai_utils as xai
        >>> model = xai.Classifier(lambda x: x @ [1.0, -1.0], returns="logit")
        >>> model.predict_proba([[2.0, 2.0]]).tolist()
        [[0.5, 0.5]]
    """

    model: Model
    returns: OutputName | None

    def __init__(
        self, model: Model, returns: OutputName | None = None, device: Device = None
    ) -> None:
        if returns is not None:
            check_choice("kind of output", returns, OUTPUTS)
        if isinstance(model, Classifier):
            returns = returns or model.returns
            model = model.model
        model = getattr(model, "best_estimator_", model)  # a search predicts by that alone
        place = resolve_device(device)
        if isinstance(model, nn.Module):
            model = on_device(model, place)
        else:
            caller_for(model)  # which refuses what cannot be called
        self.model = model
        self.returns = returns

    def bind(
        self,
        x: Cases,
        output: OutputName | None = None,
        usual_output: OutputName = "probability",
        if_in_doubt: OutputName | None = None,
    ) -> BoundModel:
        """Score some cases, and settle how to call the model on others like them.

        Args:
            x: The cases.
            output: The output that the caller asked for, if any.
            usual_output: A classifier's output, if none was asked for.
            if_in_doubt: What the model was found to return in an earlier call.
        """
        caller = caller_for(self.model, output)
        return BoundModel(caller, x, self.returns, output, usual_output, if_in_doubt)

    def predict_proba(self, x: Cases) -> np.ndarray:
        """Class probabilities, (cases, classes)."""
        return self.bind(x, "probability").intact_scores
