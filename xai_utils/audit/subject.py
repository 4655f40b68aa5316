"""What an audit examines: a reader's data and model, and the protocol that suits them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from torch import nn

from xai_utils._support.checks import check_integer
from xai_utils._support.types import Model, OutputName, Units
from xai_utils.audit.naming import named_units
from xai_utils.audit.skill import Skill, classifier_skill, regressor_skill
from xai_utils.audit.user_model import class_order, imported, own_frames
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.loading import load
from xai_utils.datasets.options import Option, ReadOptions
from xai_utils.games.setup import Setup
from xai_utils.methods.explaining import Plan
from xai_utils.methods.sampling import FEWEST_DEFAULT_MASKS, MASKS_A_UNIT
from xai_utils.models.classifier import Classifier
from xai_utils.models.training import BACKGROUND, train
from xai_utils.stats import Estimate

MAX_UNITS = 2048
MAX_CASES = 5000
TRAINING_ROWS = 50_000  # a longer table is sampled to train our model
TEST_CASES = 10_000  # and a longer test set, to score any model
MANY_UNITS = 200  # past which the regressions take far longer than the model calls
FEWEST_MASKS_A_UNIT = 3
# Every method pays for every reference, so an audit takes fewer than `explain` does.
MOST_REFERENCES = 20
FEWEST_REFERENCES = 4
UNITS_TIMES_REFERENCES = 600
REMOVAL_METHODS = ("shapley", "kernel_shap", "lime", "occlusion")
GRADIENT_METHODS = ("integrated_gradients", "deeplift", "lrp", "saliency")
Rows: TypeAlias = np.ndarray | pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Subject:
    """What `prepare` returns. Cases are as the model takes them, and classes in its order."""

    data: Dataset
    model: Model
    model_name: str
    x: Rows  # the cases to explain
    rows: np.ndarray  # of each: its line in a table's file, or its index among the test cases
    background: Rows
    units: np.ndarray
    unit_names: list[str]
    class_names: list[str]  # empty for a regression
    skill: Skill
    notes: list[str]  # what was done to the data, in sentences

    @property
    def accuracy(self) -> Estimate:
        if self.data.task == "regression":
            raise ValueError("A regression has no accuracy: see `skill`.")
        return self.skill.score

    @property
    def majority_rate(self) -> float:
        return self.skill.floor

    @property
    def skilled(self) -> bool:
        return self.skill.beats_floor

    @property
    def baselines(self) -> list[str]:
        """Those to audit under by default, the main one first."""
        if self.data.kind != "table":
            return ["mean", "donor"]
        return ["marginal", "donor"] if len(self.unit_names) <= MANY_UNITS else ["donor", "median"]

    @property
    def budget(self) -> int:
        """The model rows for each case and reference that the sampling methods get by default."""
        d = len(self.unit_names)
        usual = MASKS_A_UNIT * min(d, MANY_UNITS)
        return max(FEWEST_DEFAULT_MASKS, usual, FEWEST_MASKS_A_UNIT * d)

    def settings(
        self, baseline: str, budget: int | None = None, references: int | None = None
    ) -> dict[str, object]:
        """The keywords for `compare` under one baseline, with defaults for what is None."""
        d = len(self.unit_names)
        if baseline != "marginal":
            references = 1
        elif references is None:
            references = int(
                np.clip(UNITS_TIMES_REFERENCES // d, FEWEST_REFERENCES, MOST_REFERENCES)
            )
            if budget is not None:
                references = int(np.clip(budget // (FEWEST_MASKS_A_UNIT * d), 1, references))
        references = min(references, len(self.background))
        return {
            "units": self.units,
            "baseline": baseline,
            "background": self.background,
            "references": references,
            "channels": "first",
            "output": "value" if self.data.task == "regression" else None,
            "budget": self.budget * references if budget is None else budget,
        }

    def methods(self, baselines: Sequence[str] | None = None) -> tuple[list[str], list[str]]:
        """The methods to try by default, and a sentence on each that is left out."""
        methods, notes = list(REMOVAL_METHODS), []
        if len(self.unit_names) > MANY_UNITS:
            methods.remove("kernel_shap")
            notes.append(f"kernel_shap is left out: it is slow past {MANY_UNITS} units.")
        is_module = isinstance(Classifier(self.model).model, nn.Module)
        for method in GRADIENT_METHODS if is_module else ():
            try:
                for baseline in baselines or self.baselines:
                    settings = self.settings(baseline) | {"budget": None}
                    Plan.of(method, Setup(), **settings).explain(self.model, self.x)
                methods.append(method)
            except (ValueError, NotImplementedError) as error:
                notes.append(f"{method} is left out: {error}")
        return methods, notes


def prepare(
    source: str | Path | Dataset,
    label: str | None = None,
    model: str | Model | None = None,
    *,
    units: Units = None,
    cases: int = 50,
    seed: int = 0,
    effort: float = 1.0,
    **options: Option,
) -> Subject:
    """Load the data, train or fetch the model, test it, and draw the test cases to explain.

    Args:
        source, label, options: As for `load`; or a Dataset.
        model: An architecture (by default a forest for a table and otherwise a CNN), a model, or
            "module:function", which returns one and is given the Dataset if it takes an argument.
        units: The side of a window or patch.
        cases: How many to explain.
        seed: Of training, and of the choice of cases.
        effort: As for `train`.

    Example:
        >>> import xai_utils as xai
        >>> subject = xai.prepare("BreastCancer", cases=5, effort=0.1)
        >>> subject.x.shape, subject.skilled
        ((5, 30), True)
    """
    if check_integer("cases", cases, least=2) > MAX_CASES:
        raise ValueError(f"An audit explains at most {MAX_CASES} cases, not {cases}.")
    rng = np.random.default_rng(check_integer("seed", seed, least=0))
    data = source if isinstance(source, Dataset) else load(source, label, **options)
    unit_map, unit_names = named_units(data, units)
    if model is None:
        model = "forest" if data.kind == "table" else "cnn"
    model_name = model if isinstance(model, str) else type(Classifier(model).model).__name__

    is_ours = isinstance(model, str) and ":" not in model
    if isinstance(model, str) and is_ours:
        _check_unit_count(unit_names)
        training_data, on_model = _shortened(data, rng)
        model = train(model.lower(), training_data, seed=seed, effort=effort)
    else:
        model = imported(model, data) if isinstance(model, str) else model
        on_model = ["If your model was trained on these test cases, its test score is flattered."]

    as_spelt = ReadOptions.checked(**options).text or []
    frames = own_frames(model, data.table, as_spelt) if data.table else None
    x_train, x_test = frames or (data.x_train, data.x_test)
    if isinstance(x_test, pd.DataFrame):
        unit_map, unit_names = np.arange(x_test.shape[1]), list(x_test)
    _check_unit_count(unit_names)
    tested = rng.permutation(len(x_test))[:TEST_CASES]
    x = _rows(x_test, tested)
    background = _rows(x_train, rng.permutation(len(x_train))[:BACKGROUND])
    skill, class_names = _tested(model, x, data.y_test[tested], data)
    if class_names and not is_ours:
        outputs = ", ".join(f"{index} = {name}" for index, name in enumerate(class_names))
        on_model.append(f"The model's outputs were taken as these classes: {outputs}.")
    rows = data.table.test.index.to_numpy()[tested] if data.table else tested
    return Subject(
        data=data,
        model=model,
        model_name=model_name,
        x=x[:cases],
        rows=rows[:cases],
        background=background,
        units=unit_map,
        unit_names=unit_names,
        class_names=class_names,
        skill=skill,
        notes=_on_data(data, gets_own_columns=frames is not None) + on_model,
    )


def _tested(model: Model, x: Rows, y: np.ndarray, data: Dataset) -> tuple[Skill, list[str]]:
    """The model's skill, and the names of its classes."""
    output: OutputName = "value" if data.task == "regression" else "probability"
    bound = Classifier(model).bind(x, output)
    scores = bound.intact_scores
    if data.task == "regression":
        if scores.shape[1] > 1:
            raise ValueError(f"The label is one number, but the model gives {scores.shape[1]}.")
        return regressor_skill(y, scores[:, 0], data.y_train), []
    order = class_order(bound.class_names, data.class_names, scores.shape[1])
    skill = classifier_skill(y, order[scores.argmax(1)], data.y_train)
    return skill, [data.class_names[index] for index in order]


def _rows(x: Rows, index: np.ndarray) -> Rows:
    return x.iloc[index].reset_index(drop=True) if isinstance(x, pd.DataFrame) else x[index]


def _on_data(data: Dataset, gets_own_columns: bool) -> list[str]:
    if data.table and gets_own_columns:
        as_it_is = "The model gets its columns as the file has them, text and gaps included."
        return [*data.table.on_rows, as_it_is]
    if data.table:
        return [*data.table.on_rows, *data.table.on_columns]
    notes = []
    if data.gaps:
        notes.append(f"Missing values inside series, filled by interpolation: {data.gaps}.")
    if data.padding:
        notes.append(f"Steps after the end of shorter series, padded with zero: {data.padding}.")
    return notes


def _shortened(data: Dataset, rng: np.random.Generator) -> tuple[Dataset, list[str]]:
    """The data to train on, and a note if it is less. A forest's time and size grow with rows."""
    if data.kind != "table" or len(data.y_train) <= TRAINING_ROWS:
        return data, []
    kept = np.sort(rng.permutation(len(data.y_train))[:TRAINING_ROWS])
    if data.task != "regression":
        first_of_each_class = np.unique(data.y_train, return_index=True)[1]
        kept = np.union1d(kept, first_of_each_class)
    note = f"The model was trained on a random {len(kept):,} of the training rows."
    return replace(data, x_train=data.x_train[kept], y_train=data.y_train[kept]), [note]


def _check_unit_count(names: list[str]) -> None:
    if not 2 <= len(names) <= MAX_UNITS:
        raise ValueError(
            f"An audit ranks from 2 to {MAX_UNITS} units (columns, windows or patches), "
            f"and here there are {len(names)}."
        )
