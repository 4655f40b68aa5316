"""Rows that sum up others. A name such as Total makes that sure; numbers alone raise a doubt."""

import re

import numpy as np
import pandas as pd

from xai_utils.datasets.columns import Column
from xai_utils.datasets.marks import place
from xai_utils.datasets.numerals import choose_mark, find_numerals, to_numbers
from xai_utils.datasets.options import spelt

SUMMARY = r"((grand|sub) ?)?(totals?|sum|average|avg|mean|median):?"
# Each of these could also name a case, as Max and SD do.
STATISTIC = (
    r"(min|max)(imum)?|count|n|s\.?d|st(andar)?d?\.? ?(dev\w*)?|sem?|var(iance)?|range|\d\d%"
)
TOTAL = r"(?i)\b(?:sub)?(?:totals?|sum)\b"
NAMING_COLUMNS = 3  # a total has its name in one of the first so many
SURE_BLOCK = 3  # so many last rows with the names of statistics are no cases
LAST_ROWS = 5  # a sum of any name is sought in so many
ROWS_FOR_A_SUMMARY = 10  # with fewer, a case may be the mean of the others by chance
ROUNDING = 0.01  # of a column's standard deviation


def _doubt(index: pd.Index, position: int, why: str) -> ValueError:
    way_out = "Delete it"
    if position > 0:
        way_out = f"Pass {spelt('footer', len(index) - position)} to end the table above it"
    return ValueError(
        f"{place(index, position)}: {why}. {way_out}, or pass {spelt('footer', 0)} if it is a case."
    )


def last_summaries(frame: pd.DataFrame, label: str) -> np.ndarray:
    """The last rows that start with a word such as Total, which no other row has there."""
    names: list[str] = []
    end = len(frame)
    while end > 1:
        filled = frame.iloc[end - 1].loc[lambda row: row != ""]
        if filled.empty or not re.fullmatch(f"(?i){SUMMARY}|({STATISTIC}):?", filled.iloc[0]):
            break
        if (frame[filled.index[0]] == filled.iloc[0]).sum() > 1:
            break
        names.insert(0, filled.iloc[0])
        end -= 1
    if len(names) == 1 and not re.fullmatch(f"(?i){SUMMARY}", names[0]):
        end = len(frame)
    elif 0 < len(names) < SURE_BLOCK:
        labels = frame[label]
        if labels.iloc[end] != "" and (labels.iloc[:end] == labels.iloc[end]).any():
            raise _doubt(frame.index, end, f"the row {names[0]!r} has a label like any other")
    return np.arange(len(frame)) >= end


def totals(frame: pd.DataFrame, decimal: str | None) -> np.ndarray:
    """The rows named like "Oslo Total", if each sums the cases above it, below it, or all."""
    names = frame.iloc[:, :NAMING_COLUMNS]
    named = names.apply(lambda column: column.str.contains(TOTAL)).any(axis=1).to_numpy()
    none = np.zeros(len(frame), bool)
    if not named.any():
        return none
    numbers = pd.DataFrame(index=frame.index)
    for name in frame:
        numerals = find_numerals(frame[name])
        if not numerals.words[~named].any() and len(numerals.proven_marks) < 2:
            mark = choose_mark(numerals, decimal or ".", set(), None)
            numbers[name] = to_numbers(numerals, mark).astype(float)
    cases = numbers[~named]
    group_sums = cases.groupby(named.cumsum()[~named]).sum().reindex(range(named.sum() + 1))
    above = group_sums.to_numpy()[:-1]
    below = group_sums.to_numpy()[1:]
    rows = numbers[named]
    distances = [(rows - sums).abs() for sums in (above, below, cases.sum())]
    is_sum = np.any([distance <= ROUNDING * cases.std() for distance in distances], axis=0)
    exceeds_any_case = rows.abs() > cases.abs().max()  # which a chance agreement does not
    if is_sum.any(axis=1).all() and (exceeds_any_case & is_sum).any(axis=None):
        return named
    return none


def check_ends(columns: dict[str, Column]) -> None:
    """Stop if a file's first row, or one of its last, holds sums or means, whatever its name."""
    numeric = {name: c.numbers for name, c in columns.items() if c.numbers is not None}
    if not numeric:
        return
    for _, numbers in pd.DataFrame(numeric, dtype=float).groupby(level="file"):
        last = len(numbers) - 1
        if last < ROWS_FOR_A_SUMMARY:
            continue
        for position in (*range(last + 1 - LAST_ROWS, last + 1), 0):
            others = numbers.iloc[:position] if position else numbers.iloc[1:]
            spread = others.std()
            row = numbers.iloc[position][spread > 0].dropna()
            others = others[row.index]
            # One number can agree by chance, unless it dwarfs the others or has the row to itself.
            is_huge = (row.abs() > 2 * others.abs().max()).any()
            is_alone = len(row) == 1 and numbers.iloc[position].count() == 1 < len(numeric)
            if not row.any() or not (len(row) > 1 or is_huge or is_alone):
                continue
            summaries = {"sums": others.sum()}
            if position in (0, last):
                summaries["means"] = others.mean()
            for word, summary in summaries.items():
                if ((row - summary).abs() <= ROUNDING * spread[row.index]).all():
                    raise _doubt(numbers.index, position, f"the row holds the {word} of the others")
