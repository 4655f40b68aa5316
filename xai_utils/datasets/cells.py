"""A table's file as cells under their header, indexed by file and line."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice, check_size
from xai_utils.datasets.files import MAX_TABLE_BYTES
from xai_utils.datasets.grids import TOP_ROWS, Grid, Row
from xai_utils.datasets.marks import plain
from xai_utils.datasets.numerals import is_numeral
from xai_utils.datasets.options import ReadOptions, spelt

USUAL_LABELS = ("label", "class", "target", "y")
MAX_COLUMNS = 4096
NAMES_SHOWN = 30
BYTES_A_CELL = 8


class NoLabelError(ValueError):
    """The file lacks the label's column."""


@dataclass(frozen=True)
class Cells:
    frame: pd.DataFrame
    label: str  # as the file spells it
    notes: list[str]
    typed: bool = False  # whether the file states the type of each column; if not, all are text
    separator: str | None = None  # None for a workbook


def file_index(file: str, numbers: Sequence[int] | np.ndarray, unit: str = "line") -> pd.Index:
    return pd.MultiIndex.from_product([[file], numbers], names=["file", unit])


def counted(what: str, lines: Sequence[int]) -> list[str]:
    """A note on some rows, or none if there are none."""
    if len(lines) == 0:
        return []
    return [f"{what}: {len(lines)} (the first is line {lines[0]})."]


def counts_up(names: Iterable[str]) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..., as numbered columns are."""
    given = list(names)
    runs = ([str(start + step) for step in range(len(given))] for start in (0, 1))
    return len(given) > 1 and given in runs


def find_column(file: str, wanted: str, names: Sequence[str]) -> str:
    """The column of this name, in any letter case."""
    if wanted in names:
        return wanted
    matches = [name for name in names if plain(name) == plain(wanted)]
    if len(matches) == 1:
        return matches[0]
    return check_choice(f"column of {file}:", wanted, names)


def find_label(file: str, label: str | None, names: Sequence[str]) -> str:
    """The column named `label`, or else the only one with a name that labels usually have."""
    hint = (
        f"If those are not its columns, name the header's line, or pass {spelt('header', 0)} "
        "for none: the columns are then 1, 2, 3 and so on."
    )
    if label is not None:
        try:
            return find_column(file, label, names)
        except ValueError as error:
            raise NoLabelError(f"{error} {hint}") from None
    usual = [name for name in names if plain(name) in USUAL_LABELS]
    if len(usual) > 1:
        raise ValueError(
            f"Both {usual[0]!r} and {usual[1]!r} could be the label of {file}: say which, as in "
            f"{spelt('label', usual[0])}."
        )
    if not usual:
        raise NoLabelError(
            f"Say which column of {file} is the label, as in {spelt('label', names[-1])}. "
            f"It has: {', '.join(names[:NAMES_SHOWN])}. {hint}"
        )
    return usual[0]


def check_names(file: str, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"{file} has {len(names)} columns; the limit is {MAX_COLUMNS}.")
    index = pd.Index(names)
    if index.has_duplicates:
        twice = index[index.duplicated()][0]
        raise ValueError(f"{file} has two columns named {twice!r}: rename one.")


def parquet_cells(path: Path, label: str | None) -> Cells:
    """The columns with the types that the file gives them. Rows are numbered from 1."""
    import pyarrow
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(path)
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
        check_size(path.name, sum(group.total_byte_size for group in groups), MAX_TABLE_BYTES)
        check_size(path.name, BYTES_A_CELL * about.num_rows * about.num_columns)
        frame = pd.read_parquet(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path.name} cannot be read as Parquet: {error}") from error
    new_names = [name for name in frame.index.names if name is not None and name not in frame]
    if new_names:
        frame = frame.reset_index(new_names)
    names = [str(name) for name in frame.columns]
    check_names(path.name, names)
    if frame.empty:
        raise ValueError(f"{path.name} has no rows.")
    frame.columns = pd.Index(names)
    frame.index = file_index(path.name, np.arange(1, len(frame) + 1), "row")
    return Cells(frame, find_label(path.name, label, names), [], typed=True)


def grid_cells(file: str, grids: list[Grid], label: str | None, options: ReadOptions) -> Cells:
    """The cells of the grid whose header names the label."""
    grid, header = _choose(file, grids, label, options.header)
    notes = list(grid.notes)
    if _has_row_names(grid, header):
        header = Row(header.line, ["", *header.cells])
        notes.append("The header is one name short, so the first column was taken for row names.")
    names = _names(header)
    check_names(file, names)
    label = find_label(file, label, names)
    rows = grid.read_all()
    above = [row for row in rows if row.line < header.line]
    below = [row for row in rows if row.line > header.line]
    if options.header is None:
        _check_header(file, header, names.index(label), above, below)
    notes += counted("Lines above the header, left out", [row.line for row in above])
    if options.footer:
        notes += counted("Last rows left out", [row.line for row in below[-options.footer :]])
        below = below[: -options.footer]
    frame, left_out = _under(grid, header, names, below)
    return Cells(frame, label, notes + left_out, separator=grid.separator)


def _choose(file: str, grids: list[Grid], label: str | None, line: int | None) -> tuple[Grid, Row]:
    """The header settles the separator or the sheet: it is the first wide row to name the label."""
    wanted = {plain(label)} if label else set(USUAL_LABELS)
    offers = [(grid, _possible_headers(grid, line)) for grid in grids]
    offers = [(grid, rows) for grid, rows in offers if rows]
    if not offers:
        raise ValueError(
            f"{file} holds no table: it needs a header and two columns or more. If it has them, "
            f"name the header's line, as in {spelt('header', 1)}, or the separator, as in "
            f"{spelt('separator', ':')}."
        )
    found = []
    for grid, rows in offers:
        naming = [row for row in rows if wanted & set(map(plain, row.cells))]
        while len(naming) > 1 and _is_comment(naming[0], naming[1]):
            naming.pop(0)
        if naming:
            found.append((grid, naming[0]))
    if not found:
        grid, rows = offers[0]
        return grid, rows[0]
    sheets = [grid.sheet for grid, _ in found if grid.sheet is not None]
    if len(sheets) > 1:
        raise ValueError(
            f"The sheets {sheets[0]!r} and {sheets[1]!r} of {file} both name the label: say "
            f"which, as in {spelt('sheet', sheets[0])}."
        )
    return found[0]


def _is_comment(row: Row, later: Row) -> bool:
    """A header may start with # too, so the later row must be able to take its place."""
    could_be_header = later.cells != row.cells and not any(map(is_numeral, later.cells))
    return could_be_header and re.match(r"#.", row.cells[0]) is not None


def _possible_headers(grid: Grid, line: int | None) -> list[Row]:
    if not grid.top:
        return []
    if line == 0:
        width = max(len(row.cells) for row in grid.top)
        return [Row(0, [str(number) for number in range(1, width + 1)])]
    if line is not None:
        return [row for row in grid.read_all() if row.line == line]
    least = max(2, max(len(row.filled) for row in grid.top) / 2)
    return [row for row in grid.top if len(row.filled) >= least]


def _has_row_names(grid: Grid, header: Row) -> bool:
    """Whether each row starts with a name or number of its own, with no heading, as R writes."""
    rows = [row.cells for row in grid.top if row.line > header.line]
    if grid.sheet or {len(cells) for cells in rows} != {len(header.cells) + 1}:
        return False
    firsts = {cells[0] for cells in rows}
    are_names = grid.separator in (" ", "\t") and not any(map(is_numeral, firsts))
    identify = len(firsts) == len(rows) and (are_names or all(map(str.isdigit, firsts)))
    return identify and any(cells[-1].strip() for cells in rows)


def _names(header: Row) -> list[str]:
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    return [name or f"Unnamed: {column}" for column, name in enumerate(names)]


def _check_header(file: str, header: Row, label: int, above: list[Row], below: list[Row]) -> None:
    """Stop if the header, or a full row above it, could be a case."""
    sample = [row for row in below[:TOP_ROWS] if row.cells != header.cells]
    seen = {(column, cell) for row in sample for column, cell in enumerate(row.cells) if cell}

    def holds_values(row: Row) -> bool:
        numerals = [cell for cell in row.filled if is_numeral(cell)]
        if counts_up(numerals) and len(numerals) > 2:
            return False
        recurring = seen.intersection(enumerate(row.cells))
        return len(recurring) > 1 or (len(numerals) > 0 and not counts_up(numerals))

    cases = [row for row in above if len(row.filled) >= len(header.filled) and holds_values(row)]
    if holds_values(header):
        others = [row for row in below if len(row.cells) > label and row.cells != header.cells]
        if any(row.cells[label] == header.cells[label] for row in others):
            cases.append(header)
    if cases:
        shown = ", ".join(cases[0].filled[:NAMES_SHOWN])
        raise ValueError(
            f"{file}, line {cases[0].line}: {shown!r} looks like a case, with no header above it. "
            f"If there is no header, pass {spelt('header', 0)} and the label's column by its "
            f"number, as in {spelt('label', str(label + 1))}. If line {header.line} is the "
            f"header, pass {spelt('header', header.line)}."
        )


def _under(
    grid: Grid, header: Row, names: list[str], rows: list[Row]
) -> tuple[pd.DataFrame, list[str]]:
    """The rows as a frame of text, and notes on those that are no cases."""
    width = len(names)
    kept = {}
    remarks = []
    repeats = []
    for line, cells in rows:
        if grid.sheet is not None:  # a sheet does not store the empty cells at a row's end
            cells = cells + [""] * (width - len(cells))
        if cells[:width] == header.cells[:width] and not counts_up(names):
            repeats.append(line)
        elif len(cells) == 1:
            remarks.append(line)
        elif len(cells) < width or any(map(str.strip, cells[width:])):
            raise ValueError(
                f"{grid.file}, line {line}: {len(cells)} cells under a header of {width}. Each "
                "column needs a name, and a separator inside a cell needs quotes around the cell. "
                f"To leave out a last row, pass {spelt('footer', 1)}; if the header is not on "
                f"line {header.line}, name its line, as in {spelt('header', line)}."
            )
        else:
            kept[line] = cells[:width]
    if not kept:
        raise ValueError(f"{grid.file} has a header, but no rows under it.")
    frame = pd.DataFrame(list(kept.values()), file_index(grid.file, list(kept)), names, dtype="str")
    frame = frame.apply(lambda column: column.str.strip())
    with_break = [line for line, cells in kept.items() if "\n" in "".join(cells)]
    notes = counted("Repeats of the header, left out", repeats)
    notes += counted("Lines of one cell, left out as remarks", remarks)
    notes += counted("Rows with a line break in a cell", with_break)
    return frame, notes
