"""Which rows of a table are cases: not its totals, nor those without a label."""

from dataclasses import replace

import pandas as pd

from xai_utils.datasets.cells import Cells, counted
from xai_utils.datasets.grids import TOP_ROWS
from xai_utils.datasets.marks import (
    ALSO_WORDS,
    COMMON_SHARE,
    MISSING,
    as_text,
    cell_error,
    is_mark,
    without_blanks,
)
from xai_utils.datasets.numerals import find_numerals, is_numeral
from xai_utils.datasets.options import ReadOptions, spelt
from xai_utils.datasets.spellings import BOOLEANS
from xai_utils.datasets.summaries import last_summaries, totals

MORE_HEADER_ROWS = 3  # at most so many rows of units or questions stand under the names


def keep_cases(cells: Cells, options: ReadOptions) -> Cells:
    """Without the rows that are no cases, and with a note on each kind of them."""
    frame = cells.frame
    notes = list(cells.notes)
    if cells.typed and options.footer:
        notes.append(f"Last rows left out: {options.footer}.")
        frame = frame.iloc[: -options.footer]
    if not cells.typed:
        headers = _more_headers(frame)
        notes += counted("Further rows of the header, left out", _lines(frame.iloc[:headers]))
        frame = frame.iloc[headers:]
    if not cells.typed and options.footer != 0:
        cases = frame if options.footer else frame[~last_summaries(frame, cells.label)]
        cases = cases[~totals(cases, options.decimal)]
        left_out = sorted(set(_lines(frame)) - set(_lines(cases)))
        notes += counted("Rows of totals or averages, left out", left_out)
        frame = cases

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


def _more_headers(frame: pd.DataFrame) -> int:
    """How many first rows have no number, a word over a column of numbers, and no case's value."""
    below = frame.iloc[MORE_HEADER_ROWS:TOP_ROWS]
    for position in range(min(MORE_HEADER_ROWS, len(below))):
        words = frame.iloc[position].loc[lambda row: ~is_mark(row)]
        if words.map(is_numeral).any():
            return position
        if (frame.iloc[MORE_HEADER_ROWS:][words.index] == words).any(axis=None):
            return position
        numeric = [name for name in words.index if _only_numbers(below[name])]
        if not numeric or words[numeric].str.match(r"\W*\d").any():
            return position
    return min(MORE_HEADER_ROWS, len(below))


def _only_numbers(cells: pd.Series) -> bool:
    numerals = find_numerals(cells)
    return numerals.digits.notna().any() and not numerals.words.any()


def _marks_no_label(labels: pd.Series) -> pd.Series:
    """Where a label is missing. Among words, a mark such as NA may be a class."""
    marked = is_mark(labels)
    if not marked.any():
        return marked
    others = labels[~marked]
    if others.nunique() > 1:
        are_booleans = others.str.lower().isin(BOOLEANS).all()
        if are_booleans or _only_numbers(others):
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
