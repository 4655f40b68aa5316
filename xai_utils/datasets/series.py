"""Series from a pair of files, and the UCR archive's text: one series a line, its label first."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_size
from xai_utils.datasets import numerals as numeral
from xai_utils.datasets.cells import USUAL_LABELS, counts_up, file_index
from xai_utils.datasets.dataset import Dataset
from xai_utils.datasets.features import FLOAT32_BYTES
from xai_utils.datasets.grids import Grid, Row
from xai_utils.datasets.marks import (
    MISSING,
    ONLY_MISSING,
    cell_error,
    is_mark,
    plain,
    without_blanks,
)
from xai_utils.datasets.options import ReadOptions, spelt

STEP_NAMES = ("", "t", "time", "step", "att")  # before a number, in a header over series


@dataclass(frozen=True)
class Series:
    """The content of one file."""

    cases: list[np.ndarray]  # each of shape (channels, time)
    labels: list[str]
    task: str | None = None  # if the file states it


def series_dataset(name: str, train: Series, test: Series, task: str | None) -> Dataset:
    """Both splits, padded with NaN to the longest series of either."""
    cases = [*train.cases, *test.cases]
    channels = sorted({len(case) for case in cases})
    if len(channels) > 1:
        raise ValueError(f"{name} mixes series of {channels[0]} and {channels[-1]} channels.")
    shape = (channels[0], max(case.shape[1] for case in cases))
    check_size(name, FLOAT32_BYTES * len(cases) * shape[0] * shape[1])
    arrays = {}
    for split, series in (("train", train), ("test", test)):
        x = np.full((len(series.cases), *shape), np.nan, np.float32)
        for row, case in zip(x, series.cases, strict=True):
            row[:, : case.shape[1]] = case
        arrays[f"x_{split}"] = x
        arrays[f"y_{split}"] = np.array(series.labels)
    data = Dataset.from_arrays(name, arrays, task=task or train.task)
    if data.task == "regression" and not (task or train.task):
        raise ValueError(
            f"The first value of each line of {name} is a measurement, not a class. If it is the "
            f"target of the series after it, pass {spelt('task', 'regression')}; if the file is "
            f"a table, pass {spelt('kind', 'table')}."
        )
    return data


def stack_channels(channels: list[np.ndarray]) -> np.ndarray:
    """One case. A channel that ends early is padded with NaN."""
    case = np.full((len(channels), max(map(len, channels))), np.nan, np.float32)
    for row, channel in zip(case, channels, strict=True):
        row[: len(channel)] = channel
    return case


def holds_series(grid: Grid) -> bool:
    """Whether one of a pair of files holds series. A table has a header that names its columns."""
    start = _first_series(grid.top)
    if start is None:
        return False
    width = len(grid.top[start].filled)
    headers = [row for row in grid.top[:start] if len(row.filled) >= max(2, width - 1)]
    if not headers:
        return True
    first, *names = [plain(cell) for cell in headers[-1].cells]
    names = [name for name in names if name]
    stems = {re.sub(r"[-_ ]?\d[\d.,]*$", "", name) for name in names}
    if not first or len(names) < 2 or len(stems) > 1:
        return False
    if first in USUAL_LABELS and stems <= set(STEP_NAMES):
        return True
    raise ValueError(
        f"{grid.file}, line {headers[-1].line}: {names[0]!r}, {names[-1]!r} and the like could "
        f"be the steps of a series or the columns of a table. Pass {spelt('kind', 'series')} or "
        f"{spelt('kind', 'table')}."
    )


def _first_series(rows: list[Row]) -> int | None:
    """The position of the first row that is no title or header."""
    for position, row in enumerate(rows):
        if _is_series(row, rows[position + 1 :]):
            return position
    return None


def _is_series(row: Row, below: list[Row]) -> bool:
    """A stray word does not make a series a title: it is kept, so that the word is reported."""
    label, *values = [cell.strip() for cell in row.cells]
    known = [value for value in values if value.lower() not in MISSING]
    numbers = [value for value in known if numeral.is_numeral(value.strip("()-"))]
    if not known or _is_header(label, known, below):
        return False
    if numeral.is_numeral(label):
        return True
    labels_below = [other.cells[0].strip() for other in below if len(other.filled) > 1]
    if label and len(labels_below) > 1 and all(map(numeral.is_numeral, labels_below)):
        return False
    lengths_below = [len(other.filled) - 1 for other in below]
    all_longer = len(below) > 1 and min(lengths_below) == max(lengths_below) > 1
    if len(known) == 1 and all_longer and label not in labels_below:
        return False  # such as "Year, 2024"
    return len(numbers) > len(known) / 2


def _is_header(label: str, names: list[str], below: list[Row]) -> bool:
    """Whether it is "label, 0, 1, 2", or the "0, 1, 2, 3" that pandas writes over an array."""
    if plain(label) in ("", *USUAL_LABELS):
        recurs = any(other.cells[0].strip() == label for other in below)
        is_a_name = len(label) > 1 and not recurs  # y may also stand for yes
        return is_a_name or counts_up(name for name in names if name.isdigit())
    if label != "0" or not counts_up(name for name in [label, *names] if name.isdigit()):
        return False
    is_named_at_last = names[-1].isalpha()
    over_fractions = any("." in cell for other in below for cell in other.cells)
    return is_named_at_last or (over_fractions and len(names) > 2 and "".join(names).isdigit())


def read_ucr(grid: Grid, options: ReadOptions) -> Series:
    """Titles and a header above the first series are skipped. Any other text is an error."""
    rows = _series_rows(grid, options)
    lines = np.array([row.line for row in rows])
    index = file_index(grid.file, lines)
    labels = pd.Series([row.cells[0] for row in rows], index, dtype="str").str.strip()
    steps = [_without_empty_end(row.cells[1:]) for row in rows]
    lengths = np.array([len(values) for values in steps])
    if not lengths.all():
        what = f"stands alone. To leave out a last line, pass {spelt('footer', 1)}."
        raise cell_error(labels, pd.Series(lengths == 0), what)
    unlabelled = is_mark(without_blanks(labels, options), ONLY_MISSING)
    if unlabelled.any():
        raise cell_error(labels, unlabelled, "leaves a series without a label.")

    flat = [value for values in steps for value in values]
    cells = pd.Series(flat, index.repeat(lengths), dtype="str").str.strip()
    numerals = numeral.find_numerals(without_blanks(cells, options))
    if numerals.words.any():
        option = spelt("missing", cells[numerals.words].iloc[0])
        raise cell_error(
            cells,
            numerals.words,
            f"is not a number. If it is a gap, pass {option}; if the file is a table, pass "
            f"{spelt('kind', 'table')}.",
        )
    if numerals.lacks_percent.any():
        raise cell_error(cells, numerals.lacks_percent, "lacks the % that other values have.")
    mark = numeral.choose_mark(numerals, options.decimal, set(), grid.separator)
    values = numeral.to_numbers(numerals, mark).to_numpy(np.float32)
    if np.isinf(values).any():
        raise cell_error(cells, pd.Series(np.isinf(values)), "is an infinity.")
    if labels.map(numeral.is_numeral).all():
        labels = labels.str.replace("−", "-").str.replace(mark, ".")
    cases = np.split(values, np.cumsum(lengths)[:-1])
    return Series([case[None] for case in cases], list(labels))


def _series_rows(grid: Grid, options: ReadOptions) -> list[Row]:
    rows = grid.read_all()
    if options.header is not None:
        rows = [row for row in rows if row.line > options.header]
    else:
        rows = rows[_first_series(grid.top) or 0 :]
    if options.footer:
        rows = rows[: -options.footer]
    if not rows:
        raise ValueError(f"{grid.file} holds no series: each needs a label and numbers.")
    return rows


def _without_empty_end(cells: list[str]) -> list[str]:
    """A separator at the end of a line is no time step."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
