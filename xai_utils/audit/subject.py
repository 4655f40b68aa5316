"""What an audit examines: a reader's data and model, and the protocol that suits them."""

import importlib
import inspect
import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy.stats import binomtest
from torch import nn

from xai_utils._support.checks import check_integer
from xai_utils.datasets.cells import plain
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.loading import load
from xai_utils.games.units import unit_map
from xai_utils.methods.explaining import explain
from xai_utils.models.classifier import Classifier
from xai_utils.models.training import BACKGROUND, train
from xai_utils.stats import Estimate, proportion

MAX_UNITS, MAX_CASES = 2048, 5000
TRAINING_ROWS, TEST_CASES = 50_000, 10_000  # a longer table or test set is sampled
WINDOWS, PATCHES = 32, 7  # by default: the most in a series, and along an image's longer side
MANY_UNITS = 200  # past which the regressions take far longer than the model calls


@dataclass(frozen=True, repr=False, eq=False)
class Subject:
    """See `prepare`. Cases are in the form that the model takes, and classes in its order."""

    data: Dataset
    model: Any
    model_name: str
    x: Any  # the cases to explain
    rows: np.ndarray  # of each: its line in a table's file, or its index among the test cases
    background: Any
    units: np.ndarray
    unit_names: list[str]
    class_names: list[str]
    accuracy: Estimate
    majority_rate: float
    skilled: bool  # better than the majority class, by a one-sided paired sign test at 5%
    notes: list[str]

    @property
    def budget(self) -> int:
        """The model rows a case that the sampling methods get by default."""
        d = len(self.unit_names)
        return max(256, min(10 * d, 10 * MANY_UNITS), 3 * d)

    def methods(self) -> tuple[list[str], list[str]]:
        """The methods to try by default, and a sentence on each that is left out."""
        methods, notes = ["shapley", "kernel_shap", "lime", "occlusion"], []
        if len(self.unit_names) > MANY_UNITS:
            methods.remove("kernel_shap")
            notes.append(f"kernel_shap is left out: it is slow past {MANY_UNITS} units.")
        gradient = ["integrated_gradients", "deeplift", "lrp", "saliency"]
        for method in gradient if isinstance(self.model, nn.Module) else []:
            try:
                explain(self.model, self.x[:2], method, units=self.units)
                methods.append(method)
            except (ValueError, NotImplementedError) as error:
                notes.append(f"{method} is left out: {error}")
        return methods, notes


def prepare(
    source: str | Path | Dataset,
    label: str | None = None,
    model: Any = None,
    *,
    units: Any = None,
    cases: int = 50,
    seed: int = 0,
    effort: float = 1.0,
) -> Subject:
    """Load the data, train or fetch the model, test it, and draw the test cases to explain.

    `model` is an architecture (by default a forest for a table and otherwise a CNN), a model, or
    "module:function", which returns one and is given the Dataset if it takes an argument.
    """
    if check_integer("cases", cases, least=2) > MAX_CASES:
        raise ValueError(f"An audit explains at most {MAX_CASES} cases, not {cases}.")
    data = source if isinstance(source, Dataset) else load(source, label)
    notes, rng = _notes(data), np.random.default_rng(check_integer("seed", seed, least=0))
    unit_ids, names = _units(data, units)
    model = ("forest" if data.kind == "table" else "cnn") if model is None else model
    name = model if isinstance(model, str) else type(model).__name__
    if isinstance(model, str) and ":" not in model:
        model = train(model.lower(), _shortened(data, rng, notes), seed=seed, effort=effort)
    else:
        model = _imported(model, data) if isinstance(model, str) else model
        notes.append("If your model was trained on these test cases, its accuracy is flattered.")

    x_train, x_test = data.x_train, data.x_test
    if data.table and (columns := _own_columns(model, data)) is not None:
        x_train, x_test = data.table.train[columns], data.table.test[columns]
        unit_ids, names = _named(np.arange(len(columns)), columns)
        notes = [n for n in notes if n not in data.table.on_columns]
        notes.append("The model gets its columns as the file has them, text and gaps included.")
    tested = rng.permutation(len(x_test))[:TEST_CASES]
    x, background = (
        _rows(x_test, tested),
        _rows(x_train, rng.permutation(len(x_train))[:BACKGROUND]),
    )
    said = Classifier(model).predict_proba(x)
    order = _class_order(model, data.class_names, said.shape[1])
    y = data.y_test[tested]
    right, guessed = order[said.argmax(1)] == y, y == np.bincount(data.y_train).argmax()
    wins, differing = int(np.sum(right & ~guessed)), int(np.sum(right != guessed))
    return Subject(
        data,
        model,
        name,
        x[:cases],
        (data.table.test.index.to_numpy()[tested] if data.table else tested)[:cases],
        background,
        unit_ids,
        names,
        [data.class_names[k] for k in order],
        proportion(right),
        float(guessed.mean()),
        wins > 0 and binomtest(wins, differing, alternative="greater").pvalue <= 0.05,
        notes,
    )


def _rows(x: Any, index: np.ndarray) -> Any:
    return x.iloc[index].reset_index(drop=True) if isinstance(x, pd.DataFrame) else x[index]


def _notes(data: Dataset) -> list[str]:
    if data.table:
        split = "A quarter of each class was held out at random, as the test cases."
        return [split, *data.table.on_rows, *data.table.on_columns]
    filled = {
        f"Missing values inside series, filled by interpolation: {data.gaps}.": data.gaps,
        f"Steps after the end of shorter series, padded with zero: {data.padding}.": data.padding,
    }
    return [note for note, count in filled.items() if count]


def _shortened(data: Dataset, rng: np.random.Generator, notes: list[str]) -> Dataset:
    """A forest's time and size grow with the rows. Every class keeps at least one."""
    if data.kind != "table" or len(data.y_train) <= TRAINING_ROWS:
        return data
    firsts = np.unique(data.y_train, return_index=True)[1]
    kept = np.union1d(rng.permutation(len(data.y_train))[:TRAINING_ROWS], firsts)
    notes.append(f"The model was trained on a random {len(kept):,} of the training rows.")
    return replace(data, x_train=data.x_train[kept], y_train=data.y_train[kept])


def _units(data: Dataset, size: Any) -> tuple[np.ndarray, list[str]]:
    """The map of units, and their names."""
    shape = data.x_train.shape[1:]
    if data.kind == "table":
        if size is not None:
            raise ValueError("In a table each column is one unit: leave units out.")
        if data.table:
            return _named(data.table.units, data.table.names)
        return _named(unit_map(shape), data.feature_names or [f"x{j}" for j in range(shape[0])])
    most = WINDOWS if data.kind == "series" else PATCHES
    units = unit_map(shape, math.ceil(max(shape[1:]) / most) if size is None else size)
    axes = ["step"] if data.kind == "series" else ["row", "column"]
    where = pd.DataFrame(np.indices(shape).reshape(len(shape), -1).T, columns=["channel", *axes])
    spans = where.groupby(units.ravel()).agg(["min", "max"])
    if (spans["channel", "max"] - spans["channel", "min"] < shape[0] - 1).any():
        axes = ["channel", *axes]
    parts = [
        [f"{a}s {low}–{high}" if high > low else f"{a} {low}" for low, high in spans[a].to_numpy()]
        for a in axes
    ]
    return _named(units, [", ".join(part) for part in zip(*parts, strict=True)])


def _named(units: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    if not 2 <= len(names) <= MAX_UNITS:
        raise ValueError(
            f"An audit ranks from 2 to {MAX_UNITS} units (columns, windows or patches), "
            f"and here there are {len(names)}."
        )
    return units, names


def _imported(spec: str, data: Dataset) -> Any:
    source, _, name = spec.rpartition(":")
    module = _module(source)
    if not callable(function := getattr(module, name, None)):
        raise ValueError(f"{source} has no function {name!r}.")
    if isinstance(function, nn.Module):
        raise ValueError(f"{spec} is a model; name a function that returns it.")
    cloudpickle.register_pickle_by_value(module)  # other workers may not have the file
    parameters = inspect.signature(function).parameters.values()
    takes_data = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    return function(data) if takes_data else function()


def _module(source: str) -> ModuleType:
    """By the path of its file, or by a name that Python finds from the working folder."""
    path, is_file = Path(source).expanduser(), source.endswith(".py")
    folder, name = (path.resolve().parent, path.stem) if is_file else (Path.cwd(), source)
    if is_file and not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    own = folder / f"{name}.py"
    if own.is_file() and Path(getattr(module, "__file__", None) or "").resolve() != own.resolve():
        raise ValueError(f"Another module is already called {name!r}: rename {own.name}.")
    return module


def _own_columns(model: Any, data: Dataset) -> list[str] | None:
    """The file's columns that an estimator was fitted on. None if it takes the Dataset's arrays."""
    assert data.table is not None
    if (fitted := getattr(model, "feature_names_in_", None)) is None:
        return None
    if absent := [name for name in fitted if name not in data.table.test]:
        raise ValueError(f"The model needs the column {absent[0]!r}, which {data.name} lacks.")
    return list(fitted)


def _class_order(model: Any, names: list[str], outputs: int) -> np.ndarray:
    """The data's class for each of the model's outputs: by `classes_`, or else in sorted order."""
    known = {plain(name): k for k, name in enumerate(names)}
    own = [plain(str(c)).removesuffix(".0") for c in getattr(model, "classes_", [])]
    if len(own) == outputs and set(own) <= set(known):
        return np.array([known[name] for name in own])
    if outputs != len(names) or own not in ([], [str(k) for k in range(outputs)]):
        has = f"the classes {', '.join(own)}" if own else f"{outputs} classes"
        raise ValueError(f"The model has {has}, but the data has {', '.join(names)}.")
    return np.arange(outputs)
