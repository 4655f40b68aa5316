"""A model bound to some cases: its codec, its link and its output, found once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from xai_utils._support.types import Cases, OutputName
from xai_utils.models.calling import Caller, as_scores
from xai_utils.models.frames import codec_for
from xai_utils.models.links import (
    SAY_WHICH,
    SQUASHES,
    WEIGHTED,
    LastStep,
    Link,
    are_probabilities,
    guess_link,
    in_unit_interval,
)
from xai_utils.models.outputs import output_for

REPEATED_CASES = 4  # that are scored again, in other company, to see that the model repeats itself
PROBED_CASES = 64  # that are scored with integers as floats, to see whether the model minds
TOLERANCE = 1e-3  # relative: batches of other sizes are rounded differently
TOLERANCE_IN_EPSILONS = 16  # the same, for a model of half precision
SMALL_PROBABILITY = 1e-3  # below which the tolerance no longer shrinks
NO_COLUMNS = np.zeros(0, int)


class BoundModel:
    """Scores rows of floats that have the shape of the cases. See `Classifier.bind`."""

    def __init__(
        self,
        caller: Caller,
        x: Cases,
        declared: OutputName | None,
        output: OutputName | None,
        usual_output: OutputName,
        if_in_doubt: OutputName | None,
    ) -> None:
        self.caller = caller
        self.is_module = caller.module is not None
        self.codec = codec_for(x, caller.estimator, needs_numbers=self.is_module)
        self.x = self.codec.encode(x)
        if self.is_module and np.isnan(self.x).any():
            raise ValueError(f"x holds NaN, first in case {np.argwhere(np.isnan(self.x))[0, 0]}.")
        self.batch = caller.batch_size(self.x[0].size)
        self.rows_called = 0
        # What an estimator returns is sure. Of a function or module, the owner's word counts.
        returns = declared or caller.returns if self.is_module else caller.returns or declared
        if returns is None and output == "value":
            returns = "value"
        self._is_regression = returns == "value"

        with caller.frozen():
            self.needs_integers = self.is_module and self._module_needs_integers()
            self.cases = self.tensor(self.x)
            self.link, self._intact = self._read_intact(returns, output, if_in_doubt)
        self.output = output_for(self.link, output, usual_output)
        self.intact_scores = self._scores(self._intact).double().cpu().numpy()
        self._is_repeatable = False

    def tensor(self, rows: np.ndarray | Tensor) -> Tensor:
        """Rows in the type, and on the device, that they are masked in."""
        if isinstance(rows, np.ndarray):
            rows = torch.from_numpy(np.require(rows, requirements=["C", "W"]))
        return rows.to(self.caller.device, None if self.needs_integers else self.caller.dtype)

    @property
    def complement(self) -> float | None:
        return self.output.complement(self.link, self._intact.shape[1])

    @property
    def class_names(self) -> list[object] | None:
        names = getattr(self.caller.estimator, "classes_", None)
        has_names = names is not None and len(names) == self.intact_scores.shape[1]
        return np.asarray(names).tolist() if has_names and not self._is_regression else None

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """As `caller.frozen`, but with gradients for the input."""
        with self.caller.frozen(), self.caller.without_weight_gradients(), torch.enable_grad():
            yield

    def scores(self, rows: Tensor) -> Tensor:
        """(rows, classes), differentiable for a module. The model may overwrite the rows.

        Call it within `caller.frozen`. The first batch also carries a few intact cases, which
        shows, without a call of its own, whether the model repeats itself.
        """
        if self._is_repeatable or rows.requires_grad:
            return self._scores(self._unsquashed(rows))
        return self._scores(self._with_repeats(rows))

    def predict(self, rows: np.ndarray | Tensor) -> np.ndarray:
        """`scores` of any number of rows, in batches."""
        with self.caller.frozen():
            batches = self.tensor(rows).split(self.batch)
            scores = [self.scores(batch.clone()) for batch in batches]
        return torch.cat(scores).double().cpu().numpy()

    def check_repeatable(self) -> None:
        """Make that check now, in the company of a case that is not among the intact ones."""
        if not self._is_repeatable:
            stranger = self.cases[:1] / 2 if self.is_module else self.cases[:1]
            with self.caller.frozen():
                self._with_repeats(stranger.floor() if self.needs_integers else stranger)

    # Reading the intact cases

    def _read_intact(
        self, returns: OutputName | None, output: OutputName | None, if_in_doubt: OutputName | None
    ) -> tuple[Link, Tensor]:
        """The link, and the model's output on all cases with any squash looked through."""
        first, *others = self.cases.split(self.batch)
        last_step = LastStep()
        with last_step if self.is_module else torch.no_grad():
            returned = self._first_call(first.clone())
        maker = last_step.maker_of(returned)

        if maker in SQUASHES and returns in (None, "logit"):
            if maker == "softmax" and not are_probabilities(returned):
                raise ValueError("The model's final softmax does not run over the classes.")
            self.link = Link("logit", maker)
            logits = [last_step.logits_behind(returned, maker)]
            return self.link, torch.cat(logits + [self._unsquashed(b.clone()) for b in others])

        returned = torch.cat([returned, *(self._call(batch.clone()) for batch in others)])
        _check_finite(returned)
        if returns == "probability" and not in_unit_interval(returned):
            raise ValueError(
                f"The model returns numbers from {returned.min():.3g} to {returned.max():.3g}, "
                "which are no probabilities. Divide percentages by 100, or pass returns='logit'."
            )
        if returns is not None:
            return Link(returns), returned
        if output == "logit" and returned.shape[1] == 1:
            if_in_doubt = "logit"
        return guess_link(returned, maker in WEIGHTED, if_in_doubt), returned

    def _first_call(self, rows: Tensor) -> Tensor:
        try:
            return self._call(rows)
        except RuntimeError as error:
            shape = tuple(rows.shape[1:])
            raise ValueError(f"The model fails on cases of shape {shape}: {error}") from error

    # Calling the model

    def _call(self, rows: Tensor, as_floats: np.ndarray | None = None) -> Tensor:
        """The model's output as it is. Integer columns are integers again, where the rows allow."""
        batch: object = rows
        if not self.is_module or self.needs_integers:
            array = rows.cpu().numpy()
            if as_floats is None:
                as_floats = self._harmless_misfits(array)
            batch = self.codec.decode(array, as_floats)
        if self.needs_integers:
            batch = torch.as_tensor(batch, device=self.caller.device)
        self.rows_called += len(rows)
        return as_scores(self.caller(batch), len(rows), self._is_regression)

    def _unsquashed(self, rows: Tensor) -> Tensor:
        if self.link.squash is None:
            return self._call(rows)
        with LastStep() as last_step:
            returned = self._call(rows)
        return last_step.logits_behind(returned, self.link.squash)

    def _scores(self, returned: Tensor) -> Tensor:
        _check_finite(returned)
        if self.link.is_guess and not are_probabilities(returned):
            raise ValueError(
                f"The model's outputs looked like probabilities, but not all are. {SAY_WHICH}"
            )
        return self.output.scores(returned, self.link)

    # Does the model repeat itself?

    def _with_repeats(self, rows: Tensor) -> Tensor:
        """The output on some rows, from a batch that also holds a few intact cases."""
        returned = self._unsquashed(torch.cat([rows, self.cases[:REPEATED_CASES].to(rows)]))
        if not self._is_intact(returned[len(rows) :]):
            raise ValueError(
                "The model gave another answer for the same case in a second batch, so it has no "
                "one answer to explain. Either it is random (as with dropout in training mode), "
                "it keeps a state, or a row depends on the rest of its batch (as with batch norm "
                "that has no running statistics). Put it in evaluation mode, or fix its seed."
            )
        self._is_repeatable = True
        return returned[: len(rows)]

    def _is_intact(self, returned: Tensor) -> bool:
        """Whether an output is that of the first intact cases, but for rounding."""
        expected = self._intact[: len(returned)]
        if self.link.returns == "probability":
            return _nearly_equal(returned, expected, SMALL_PROBABILITY)
        largest = float(expected.nan_to_num(neginf=0).abs().max())
        return _nearly_equal(
            returned, expected, largest if self._is_regression else max(1, largest)
        )

    # Does the model mind floats where x has integers?

    def _module_needs_integers(self) -> bool:
        """As one with an embedding does. Any other gets floats, which have gradients."""
        if not len(self.codec.integer_columns):
            return False
        probe = self.x[:REPEATED_CASES]
        integers = torch.tensor(self.codec.decode(probe), device=self.caller.device)
        floats = integers.to(self.caller.dtype)
        self.needs_integers = False  # so that `_call` passes both on as they are
        from_integers, from_floats = self._attempt(integers), self._attempt(floats)
        if from_integers is None or from_floats is None:
            return from_integers is not None
        return not _nearly_equal(from_floats, from_integers, 1)

    @cached_property
    def code_columns(self) -> np.ndarray:
        """The integer columns whose answer changes once they are floats: they hold codes."""
        integers = self.codec.integer_columns
        if self.is_module:
            return integers if self.needs_integers else NO_COLUMNS
        if not len(integers) or not self._minds_floats(integers):
            return NO_COLUMNS
        return np.array([j for j in integers if self._minds_floats(np.array([j]))], int)

    def _minds_floats(self, columns: np.ndarray) -> bool:
        returned = self._attempt(self.cases[:PROBED_CASES].clone(), columns)
        return returned is None or not self._is_intact(returned)

    def _attempt(self, rows: Tensor, as_floats: np.ndarray | None = None) -> Tensor | None:
        """The output, or None if the model refuses. Each library has errors of its own."""
        try:
            return self._call(rows, as_floats)
        except Exception:
            return None

    def _harmless_misfits(self, rows: np.ndarray) -> np.ndarray:
        """The integer columns that must be floats to hold these rows, if the model allows that."""
        misfits = self.codec.misfits(rows)
        refused = np.intersect1d(misfits, self.code_columns) if len(misfits) else NO_COLUMNS
        if len(refused):
            what = "x"
            if self.codec.names and self.codec.has_column_types:
                what = f"column {self.codec.names[refused[0]]!r}"
            raise ValueError(
                f"The model takes {what} only as whole numbers, but the baseline puts fractions or "
                "gaps there. Use baseline='marginal' or 'donor', or a case of your own."
            )
        return misfits

    @cached_property
    def categories(self) -> dict[int, float]:
        """The columns of a table that have no mean, each with its stand-in for zero."""
        if self.x.ndim != 2:
            return {}
        codes = self.code_columns
        if len(codes) and not self.codec.has_column_types:
            codes = np.arange(self.x.shape[1])
        return dict.fromkeys(codes.tolist(), 0.0) | self.codec.categories


def _check_finite(returned: Tensor) -> None:
    """Minus infinity is allowed, as the logarithm of a probability of zero."""
    if not returned.detach().max() < torch.inf:  # which NaN fails too
        raise ValueError("The model returned NaN or infinity.")


def _nearly_equal(found: Tensor, expected: Tensor, scale: float) -> bool:
    precision = torch.finfo(expected.dtype).eps if expected.is_floating_point() else 0
    tolerance = max(TOLERANCE, TOLERANCE_IN_EPSILONS * precision)
    if found.shape != expected.shape:
        return False
    return torch.allclose(found.double(), expected.double(), tolerance, tolerance * scale)
