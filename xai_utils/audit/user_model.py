"""A reader's own model: importing it, and matching its columns and classes to the data's."""

import importlib
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import cloudpickle
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from torch import nn

from xai_utils._support.types import Model
from xai_utils.datasets.dataset import Dataset, Table
from xai_utils.datasets.marks import MISSING, plain
from xai_utils.datasets.options import spelt
from xai_utils.games.targets import spelling
from xai_utils.models.calling import caller_for
from xai_utils.models.classifier import Classifier
from xai_utils.models.fitted import category_columns, encoded_columns, fitted_positions


def imported(spec: str, data: Dataset) -> Model:
    """What "module:function" returns. It is given the Dataset if it needs an argument."""
    source, _, name = spec.rpartition(":")
    module = _module(source)
    function = getattr(module, name, None)
    if not callable(function):
        raise ValueError(f"{source} has no function {name!r}.")
    if isinstance(function, nn.Module):
        raise ValueError(f"{spec} is a model; name a function that returns it.")
    cloudpickle.register_pickle_by_value(module)  # other workers may not have the file
    parameters = inspect.signature(function).parameters.values()
    takes_data = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
    return function(data) if takes_data else function()


def _module(source: str) -> ModuleType:
    """By the path of its file, or by a name that Python finds from the working folder."""
    folder, name = Path.cwd(), source
    if source.endswith(".py"):
        path = Path(source).expanduser()
        if not path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        folder, name = path.resolve().parent, path.stem
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    meant = folder / f"{name}.py"
    found = Path(getattr(module, "__file__", None) or "")
    if meant.is_file() and found.resolve() != meant.resolve():
        raise ValueError(f"Another module is already called {name!r}: rename {meant.name}.")
    return module


def own_frames(
    model: Model, table: Table, as_spelt: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The training and test rows as an estimator was fitted on them. None if it takes arrays.

    `as_spelt` are the columns that the reader named as text.
    """
    estimator = caller_for(Classifier(model).model).estimator
    positions = fitted_positions(estimator, table.test.columns)
    if positions is None:
        return None
    both = pd.concat([table.train, table.test]).iloc[:, positions]
    as_category = category_columns(estimator, both)
    known_levels = {column.name: list(column.levels) for column in encoded_columns(estimator)}
    for name, levels in (known_levels | as_category).items():
        if name not in both:  # an earlier step of the model makes it
            continue
        if is_numeric_dtype(pd.Series(levels).infer_objects()):
            both[name] = pd.to_numeric(both[name])  # pandas reads 02134 as 2134
        elif name not in as_spelt:
            _check_no_level_became_a_gap(both[name], levels)
    both = both.astype(dict.fromkeys(as_category, "category"))
    return both.iloc[: len(table.train)], both.iloc[len(table.train) :]


def _check_no_level_became_a_gap(column: pd.Series, levels: list[object]) -> None:
    """pandas reads NA as a gap, but the model's owner may have kept it as a category."""
    present = set(column.dropna())
    words = [level for level in levels if isinstance(level, str) and level not in present]
    lost = [word for word in words if word and word.lower() in MISSING]
    if lost and column.hasnans:
        raise ValueError(
            f"The model knows {lost[0]!r} as a category of {column.name!r}, but the file's "
            f"{lost[0]!r} would reach it as a gap. Pass {spelt('text', str(column.name))} to keep "
            "that column as it is spelt."
        )


def class_order(own_names: list[object] | None, names: list[str], outputs: int) -> np.ndarray:
    """The data's class for each of the model's outputs: by name, or else in sorted order."""
    own = [spelling(name) for name in own_names or []]
    index_of = {_loosely(name): index for index, name in enumerate(names)}
    index_of |= {name: index for index, name in enumerate(names)}
    by_name = [index_of.get(name, index_of.get(_loosely(name))) for name in own]
    if own and None not in by_name and len(set(by_name)) == outputs:
        return np.array(by_name)
    are_indices = own == [str(index) for index in range(outputs)]
    if outputs != len(names) or (own and not are_indices):
        has = f"the classes {', '.join(own)}" if own else f"{outputs} classes"
        raise ValueError(f"The model has {has}, but the data has {', '.join(names)}.")
    return np.arange(outputs)


def _loosely(name: str) -> str:
    """Without letter case, stray spaces or the leading zeros that pandas drops."""
    return str(int(name)) if name.isdecimal() else plain(name)
