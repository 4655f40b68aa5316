"""The game: a model, cases, units and a baseline make a function from masks to scores."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .baselines import case_rng, replacements
from .checks import choice, whole
from .classifier import OUTPUTS, Classifier, as_cases
from .progress import progress
from .units import sum_by_unit, unit_map

Masks = np.ndarray  # (rows, d) of bool; True keeps a unit


class Game:
    """v(case, mask): the target's score once the units outside the mask are at their baseline.

    Every model row passes through here, and is counted in `evaluations`. The intact cases are
    scored once, at the start; a mask that changes nothing is answered from that score, `full`.
    """

    def __init__(
        self,
        model: Any,
        x: Any,
        *,
        units: Any = None,
        baseline: Any = "zero",
        background: Any = None,
        target: Any = None,
        output: str = "probability",
        seed: int = 0,
    ) -> None:
        self.classifier = Classifier(model)
        self.x = self.classifier.accept(x)
        self.units = unit_map(self.x.shape[1:], units)
        self.d = int(self.units.max()) + 1
        self.output = choice("output", output, OUTPUTS)
        self.seed = whole("seed", seed, least=0)
        self.background = self._background(background)
        base = self.classifier.tensor(
            replacements(self.x, baseline, self.background, seed).astype(self.x.dtype)
        )
        self.baseline = base.expand(len(self.x), *base.shape[1:])
        self.rows_per_mask = base.shape[1]
        self.cases = self.classifier.tensor(self.x)
        self.batch = self.classifier.batch_size(self.units.size)
        self.evaluations = np.ones(len(self.x), np.int64)
        scores = self.classifier.predict(self.cases, output)
        self.target = _targets(target, scores)
        self.full = scores[np.arange(len(scores)), self.target]

    def _background(self, background: Any) -> np.ndarray | None:
        columns = self.classifier.columns
        if background is None:
            return self.classifier.background
        if isinstance(background, pd.DataFrame) and columns is not None:
            if len(absent := columns.difference(background.columns)):
                raise ValueError(f"background lacks the column {absent[0]!r}.")
            background = background[columns]
        background = as_cases(background, "background")
        if background.shape[1:] != self.x.shape[1:]:
            raise ValueError(
                f"background has cases of shape {background.shape[1:]}, x of {self.x.shape[1:]}."
            )
        return background

    def __len__(self) -> int:
        return len(self.x)

    def rng(self, case: int, purpose: str) -> np.random.Generator:
        return case_rng(self.x[case], self.seed, purpose)

    @cached_property
    def live(self) -> np.ndarray:
        """(cases, d): the units that differ from their baseline. The others cannot matter."""
        differs = [(x != base).any(0) for x, base in zip(self.cases, self.baseline, strict=True)]
        return sum_by_unit(torch.stack(differs).cpu().numpy(), self.units) > 0

    def score(self, cases: np.ndarray, rows: Tensor) -> Tensor:
        """The target's score of rows that each stand for one case. Call it within `frozen`."""
        np.add.at(self.evaluations, cases, 1)
        scores = self.classifier.scores(rows, self.output)
        target = torch.as_tensor(self.target[cases], device=scores.device)
        return scores.gather(1, target[:, None])[:, 0]

    def inputs(self, cases: np.ndarray, masks: Masks, row: int = 0) -> Tensor:
        """What the model sees for each case and mask, with this row of the baseline."""
        keep = np.take(masks, self.units, axis=1)
        keep_tensor = torch.as_tensor(keep, device=self.cases.device)
        return torch.where(keep_tensor, self.cases[cases], self.baseline[cases, row])

    def __call__(self, cases: int | np.ndarray, masks: Masks) -> np.ndarray:
        """v for each mask, (rows,), of one case or of one case a mask."""
        cases = np.broadcast_to(cases, len(masks))
        values = self.full[cases]
        changed = np.flatnonzero((self.live[cases] & ~masks).any(1))
        with self.classifier.frozen():
            for start in range(0, len(changed), self.batch):
                rows = changed[start : start + self.batch]
                scores = [
                    self.score(cases[rows], self.inputs(cases[rows], masks[rows], row))
                    for row in range(self.rows_per_mask)
                ]
                values[rows] = torch.stack(scores).double().mean(0).cpu().numpy()
        return values

    def play(
        self, design: Callable[[int], Masks], label: str
    ) -> Iterator[tuple[Masks, np.ndarray]]:
        """The masks `design(case)` and their values, case by case. Batches run across cases."""
        waiting: dict[int, Masks] = {}
        rows = 0
        for case in progress(range(len(self)), label):
            waiting[case] = design(case)
            rows += len(waiting[case])
            if rows >= 4 * self.batch or case == len(self) - 1:
                masks, sizes = list(waiting.values()), [len(m) for m in waiting.values()]
                values = self(np.repeat(list(waiting), sizes), np.concatenate(masks))
                yield from zip(masks, np.split(values, np.cumsum(sizes)[:-1]), strict=True)
                waiting, rows = {}, 0


def _targets(target: Any, scores: np.ndarray) -> np.ndarray:
    if target is None:
        return scores.argmax(1)
    given, (cases, classes) = np.asarray(target), scores.shape
    if given.dtype.kind not in "iu" or given.shape not in ((), (cases,)):
        raise ValueError(f"target must be one class index, or one for each of the {cases} cases.")
    if given.min() < 0 or given.max() >= classes:
        raise ValueError(f"target must lie in 0..{classes - 1}: the model has {classes} classes.")
    return np.broadcast_to(given, cases).astype(np.int64)
