"""Labels: whether they are classes or a measurement, and the one mapping of classes to indices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice
from xai_utils.datasets.options import TASKS, spelt

FEW_CLASSES = 20  # up to so many numbers are classes, unless fractions that seldom repeat
CASES_A_CLASS = 2  # with fewer on average, the values do not repeat as classes do
MOST_TO_LEAST = 4  # numbered classes are about equally common; counts and ages are not


def as_numbers(labels: pd.Series) -> pd.Series | None:
    """The labels as numbers, if all are."""
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.isna().any() or numbers.dtype == bool:
        return None
    return numbers


def find_task(name: str, labels: pd.Series, task: str | None = None) -> str:
    """`task` if it is given, and otherwise the task that the labels surely pose."""
    numbers = as_numbers(labels)
    if task is not None:
        check_choice("task", task, TASKS)
    if task == "regression" and numbers is None:
        word = labels[pd.to_numeric(labels, errors="coerce").isna().idxmax()]
        raise ValueError(f"A regression needs numbers, but {name} has the label {word!r}.")
    if task is not None:
        return task
    values = labels if numbers is None else numbers
    distinct = values.nunique()
    repeats = len(values) >= CASES_A_CLASS * distinct
    if numbers is None:
        if distinct > FEW_CLASSES and not repeats:
            raise ValueError(
                f"{name} has {distinct} different labels in {len(labels)} cases: that looks like "
                f"an identifier, not a class. If they are classes, pass "
                f"{spelt('task', 'classification')}."
            )
        return "classification"
    whole = bool((numbers % 1 == 0).all())
    if distinct <= 2 or (distinct <= FEW_CLASSES and (whole or repeats)):
        return "classification"
    if distinct > FEW_CLASSES and not whole and not _are_few_codes(numbers):
        return "regression"
    if whole and _are_numbered_classes(numbers):
        return "classification"
    raise ValueError(
        f"The labels of {name} are {distinct} different numbers in {len(labels)} cases, from "
        f"{numbers.min():g} to {numbers.max():g}: they could be classes or a measurement. Pass "
        f"{spelt('task', 'classification')} or {spelt('task', 'regression')}."
    )


def _are_few_codes(numbers: pd.Series) -> bool:
    """Whether each value comes so often that it could be a code, such as a diagnosis."""
    return bool(numbers.value_counts().min() > CASES_A_CLASS)


def _are_numbered_classes(numbers: pd.Series) -> bool:
    """Whether they are 0, 1, 2, ... or 1, 2, 3, ..., each about as common as the others."""
    counts = numbers.value_counts()
    consecutive = numbers.min() in (0, 1) and numbers.max() - numbers.min() + 1 == len(counts)
    even = counts.max() <= MOST_TO_LEAST * counts.mean()
    return bool(consecutive and even and counts.mean() >= CASES_A_CLASS)


def encode(
    name: str, labels: pd.Series, class_names: Sequence[str] | None = None
) -> tuple[np.ndarray, list[str]]:
    """Class indices, and the names of the classes in sorted order or in that of `class_names`."""
    numbers = as_numbers(labels)
    codes, classes = pd.factorize(labels if numbers is None else numbers, sort=True)
    found = [str(one) if numbers is None else str(one).removesuffix(".0") for one in classes]
    if len(found) < 2:
        raise ValueError(f"{name} has one class only, {found[0]}: there is nothing to classify.")
    return codes.astype(np.int64), found
