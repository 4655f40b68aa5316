"""The game: a model, cases, units and a baseline make a function from masks to scores."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.progress import progress
from xai_utils.games.removal import case_rng, replacements
from xai_utils.games.units import sum_by_unit, unit_map
from xai_utils.models.classifier import OUTPUTS, Classifier, as_cases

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
        seed_from: Any = None,
        device: Any = None,
    ) -> None:
        self.classifier = Classifier(model, device=device)
        self.x = self.classifier.accept(x)
        self.units = unit_map(self.x.shape[1:], units)
        self.d = int(self.units.max()) + 1
        self.output = check_choice("output", output, OUTPUTS)
        self.seed = check_integer("seed", seed, least=0)
        self.background = self.classifier.training_cases(background, self.x.shape[1:])
        self.shares_masks = seed_from is not None
        self.seed_from = self.x if seed_from is None else as_cases(seed_from, "seed_from")
        if len(self.seed_from) != len(self.x):
            raise ValueError(f"seed_from must hold {len(self.x)} cases, as x does.")
        base = replacements(self.x, baseline, self.background, self.rng, self.classifier.columns)
        self.baseline = self.classifier.tensor(base.astype(self.x.dtype))
        self.rows_per_mask = base.shape[1]
        self.cases = self.classifier.tensor(self.x)
        self.batch = self.classifier.batch_size(self.units.size)
        self.evaluations = np.ones(len(self.x), np.int64)
        scores = self.classifier.predict(self.cases, output)
        self.classes, self.predicted = scores.shape[1], scores.argmax(1)
        self.target = _targets(target, scores)
        self.full = scores[np.arange(len(scores)), self.target]

    def __len__(self) -> int:
        return len(self.x)

    def rng(self, case: int, purpose: str) -> np.random.Generator:
        return case_rng(self.seed_from[case], self.seed, purpose)

    @cached_property
    def live(self) -> np.ndarray:
        """(cases, d): the units that differ from their baseline. The others cannot matter."""
        differs = self.cases != self.baseline[:, 0]
        for row in range(1, self.rows_per_mask):
            differs |= self.cases != self.baseline[:, row]
        return sum_by_unit(differs.cpu().numpy(), self.units) > 0

    @cached_property
    def players(self) -> np.ndarray:
        """The units to sample masks over: the live ones, or all if other cases share the masks."""
        return self.live | self.shares_masks

    def score(self, cases: np.ndarray, rows: Tensor) -> Tensor:
        """The target's score of rows that each stand for one case. Call it within `frozen`."""
        np.add.at(self.evaluations, cases, 1)
        scores = self.classifier.scores(rows, self.output)
        target = torch.as_tensor(self.target[cases], device=scores.device)
        return scores.gather(1, target[:, None])[:, 0]

    @cached_property
    def _flat(self) -> tuple[Tensor, bool]:
        units = torch.as_tensor(self.units.ravel(), device=self.cases.device)
        return units, bool(self.cases.isnan().any() or self.baseline.isnan().any())

    def inputs(self, cases: np.ndarray, masks: Masks | Tensor) -> Tensor:
        """What the model sees, (masks × rows_per_mask, *shape). A fraction fades a unit."""
        units, has_nan = self._flat
        index = torch.tensor(cases, device=units.device)
        keep = torch.as_tensor(masks).to(self.cases).gather(1, units.expand(len(masks), -1))
        keep = keep.view(len(masks), 1, *self.units.shape)
        x = self.cases.index_select(0, index)[:, None]
        base = self.baseline if len(self.baseline) == 1 else self.baseline.index_select(0, index)
        # lerp is exact at 0 and 1, and several times faster than where, but it spreads NaN.
        rows = torch.where(keep > 0, x, base) if has_nan else torch.lerp(base, x, keep)
        return rows.flatten(0, 1)

    def __call__(self, cases: int | np.ndarray, masks: Masks) -> np.ndarray:
        """v for each mask, (masks,), of one case or of one case a mask."""
        cases = np.broadcast_to(cases, len(masks))
        values = self.full[cases]
        removed = self.live[cases] & ~masks
        new = np.ones(len(masks), bool)  # a curve repeats itself while it removes idle units
        new[1:] = (removed[1:] != removed[:-1]).any(1) | (cases[1:] != cases[:-1])
        changed = np.flatnonzero(removed.any(1) & new)
        size = max(1, self.batch // self.rows_per_mask)
        with self.classifier.frozen():
            for start in range(0, len(changed), size):
                some = changed[start : start + size]
                rows = self.inputs(cases[some], masks[some])
                scores = self.score(cases[some].repeat(self.rows_per_mask), rows)
                values[some] = scores.double().view(len(some), -1).mean(1).cpu().numpy()
        return values[new][new.cumsum() - 1]

    def play(
        self, design: Callable[[int], Masks], label: str
    ) -> Iterator[tuple[Masks, np.ndarray]]:
        """The masks `design(case)` and their values, case by case. Batches run across cases."""
        waiting: dict[int, Masks] = {}
        rows = 0
        for case in progress(range(len(self)), label):
            waiting[case] = design(case)
            rows += len(waiting[case])
            if rows >= min(32 * self.batch, 2**15) or case == len(self) - 1:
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
