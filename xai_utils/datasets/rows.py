"""Which rows of a table are cases: not its totals, nor those without a label."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from xai_utils.datasets.cells import Cells, counted
from xai_utils.datasets.columns import Column
from xai_utils.datasets.marks import (
    ALSO_WORDS,
    COMMON_SHARE,
    MISSING,
    as_text,
    cell_error,
    is_mark,
    place,
    without_blanks,
)
from xai_utils.datasets.numerals import find_numerals
from xai_utils.datasets.options import ReadOptions, spelt
from xai_utils.datasets.spellings import BOOLEANS

SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|average|avg|mean|median):?", re.IGNORECASE)
ROWS_FOR_A_SUMMARY = 10  # with fewer, a case may be the mean of the others by chance
ROUNDING = 0.01  # of a column's standard deviation


def keep_cases(cells: Cells, options: ReadOptions) -> Cells:
    """Without the rows that are no cases, and with a note on each kind of them."""
    frame = cells.frame
    notes = list(cells.notes)
    if cells.typed and options.footer:
        notes.append(f"Last rows left out: {options.footer}.")
        frame = frame.iloc[: -options.footer]
    if not cells.typed and options.footer is None:
        end = len(frame)
        while end > 1 and _is_summary(frame.iloc[:end], cells.label):
            end -= 1
        notes += counted("Rows of totals or averages, left out", _lines(frame.iloc[end:]))
        frame = frame.iloc[:end]

    labels = without_blanks(as_text(frame[cells.label]), options)
    unlabelled = labels.isna()
    if cells.label in (options.numbers or []):
        unlabelled = find_numerals(labels).digits.isna()
    elif not cells.typed and cells.label not in (options.text or []):
        unlabelled = _marks_no_label(labels) | _is_remark(frame, cells.label)
    if unlabelled.all():
        raise ValueError(f"The column {cells.label!r} of {cells.frame.index[0][0]} is empty.")
    notes += counted("Rows left out, as they have no label", _lines(frame[unlabelled]))
    return replace(cells, frame=frame[~unlabelled], notes=notes)


def _lines(frame: pd.DataFrame) -> list[int]:
    return list(frame.index.get_level_values(1))


def _footer_error(frame: pd.DataFrame, why: str) -> ValueError:
    return ValueError(
        f"{place(frame.index, -1)}: {why}. Pass {spelt('footer', 1)} to leave the last row out, "
        f"or {spelt('footer', 0)} if it is a case."
    )


def _is_summary(frame: pd.DataFrame, label: str) -> bool:
    """Whether the last row starts with a word such as Total, which no other row has there."""
    last = frame.iloc[-1]
    filled = last[last != ""]
    if filled.empty or not SUMMARY.fullmatch(filled.iloc[0]):
        return False
    above = frame.iloc[:-1]
    if (above[filled.index[0]] == filled.iloc[0]).any():
        return False
    if last[label] != "" and (above[label] == last[label]).any():
        raise _footer_error(frame, f"the row {filled.iloc[0]!r} has a label like any other")
    return True


def check_last_row(columns: dict[str, Column]) -> None:
    """Stop if the last row holds the sums or the means of those above, whatever it is called."""
    numeric = {name: c.numbers for name, c in columns.items() if c.numbers is not None}
    numbers = pd.DataFrame(numeric, dtype=float)
    if len(numbers) <= ROWS_FOR_A_SUMMARY:
        return
    above = numbers.iloc[:-1]
    spread = above.std()
    last = numbers.iloc[-1][spread > 0].dropna()
    if len(last) < 2 or not last.any():
        return
    for word, summary in (("sums", above.sum()), ("means", above.mean())):
        distance = (last - summary[last.index]).abs()
        if np.all(distance <= ROUNDING * spread[last.index]):
            raise _footer_error(numbers, f"the row holds the {word} of the rows above it")


def _marks_no_label(labels: pd.Series) -> pd.Series:
    """Where a label is missing. Among words, a mark such as NA may be a class."""
    marked = is_mark(labels)
    if not marked.any():
        return marked
    others = labels[~marked]
    if others.nunique() > 1:
        are_booleans = others.str.lower().isin(BOOLEANS).all()
        if are_booleans or not find_numerals(others).words.any():
            return marked
    missing = labels.isna()
    for mark, count in labels[marked].value_counts().items():
        is_word = str(mark).lower() in ALSO_WORDS
        is_common = count >= COMMON_SHARE * len(labels)
        if str(mark).lower() == "none" or (is_word and is_common):
            continue
        if is_word or is_common:
            raise cell_error(
                labels,
                labels == mark,
                f"({count} rows) may be a class or a missing label. Pass "
                f"{spelt('missing', str(mark))} to leave those rows out, or "
                f"{spelt('text', str(labels.name))} to keep it as a class.",
            )
        missing |= labels == mark
    return missing


def marks_kept(class_names: list[str]) -> list[str]:
    """A note on each class whose name could have meant a gap."""
    return [
        f"{name!r} was kept as a class. If it marks a missing label, pass {spelt('missing', name)}."
        for name in class_names
        if name.lower() in MISSING
    ]


def _is_remark(frame: pd.DataFrame, label: str) -> pd.Series:
    """A footnote lies alone in its row, which may be in the label's column."""
    labels = frame[label]
    alone = (frame.drop(columns=label) == "").all(axis=1)
    if not alone.any():
        return alone
    is_word = find_numerals(labels).words
    return alone & is_word & ~labels.duplicated(keep=False)
