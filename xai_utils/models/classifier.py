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

    # TRANSITIONAL: for concepts/, until it uses `bind`.

    @property
    def device(self):  # type: ignore[no-untyped-def]  # noqa: ANN201
        return caller_for(self.model).device

    like = property(lambda self: self.tensor(np.zeros(0)))

    def accept(self, x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        from xai_utils.models.codecs import as_floats

        return np.require(as_floats(x), requirements="W")

    def tensor(self, x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        import torch

        caller = caller_for(self.model)
        return torch.as_tensor(x).to(caller.device, caller.dtype)

    def frozen(self):  # type: ignore[no-untyped-def]  # noqa: ANN201
        return caller_for(self.model).frozen()

    def batch_size(self, values):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        return caller_for(self.model).batch_size(values)

    def scores(self, rows, output):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201
        if "_bound" not in vars(self):
            self._bound = self.bind(rows.detach(), output, if_in_doubt="logit")
            self._bound._is_repeatable = True
        return self._bound.scores(rows)
