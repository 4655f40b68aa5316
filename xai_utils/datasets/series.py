"""Readers of series files. Each returns one (channels, time) array a case, and the labels."""

import csv
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

Series = tuple[Sequence[np.ndarray], Sequence[str]]
MISSING = {"", "?", "na", "n/a", "#n/a", "null", "none", "nan", "-", "--", "–", "—"}


def _number(cell: str) -> float | None:
    try:
        return np.nan if cell.lower() in MISSING else float(cell.replace("−", "-"))
    except ValueError:
        return None


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """The number and cells of each line that has any. The last line sets the separator."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    last = next((line.strip() for line in reversed(lines) if re.search(r"\d", line)), "")
    separator = next((s for s in "\t;|," if s in last), " ")
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    elif separator != ",":
        _refuse_thousands(path, lines)
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]
    cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(number, [cell.strip() for cell in row]) for number, row in enumerate(cells, 1)]
    return [(number, row) for number, row in rows if any(row)]


def _refuse_thousands(path: Path, lines: list[str]) -> None:
    """A comma is a decimal mark only if some number in the file cannot be read otherwise."""
    numbers = re.findall(r"[\d.]+,[\d,.]+", "\n".join(lines))
    if numbers and all(re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?", n) for n in numbers):
        raise ValueError(
            f"{path.name}: the comma in {numbers[0]} may mark decimals or thousands. "
            "Save the file with decimal points and no thousands separator."
        )


def read_ucr(path: Path) -> Series:
    """The UCR archive's text format: one series a line, its label first.

    Titles and a header above the first series are skipped. Any other text is an error.
    """
    cases: list[np.ndarray] = []
    labels = []
    for line, (label, *cells) in _rows(path):
        values = [_number(cell) for cell in cells]
        numbers = [v for v in values if v is not None and not np.isnan(v)]
        counting = numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))
        header = counting and label.lower() in ("", "label", "class", "target", "y")
        if not cases and (header or not numbers):
            continue
        if None in values or not numbers:
            found = repr(cells[values.index(None)]) if None in values else f"only {label!r}"
            raise ValueError(f"{path.name}, line {line}: expected numbers, found {found}.")
        while not cells[-1]:  # a trailing separator is no time step
            del cells[-1], values[-1]
        cases.append(np.array([values], dtype=np.float32))
        labels.append(label)
    return cases, labels


def read_ts(path: Path) -> Series:
    from aeon.datasets import load_from_ts_file

    lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    with tempfile.TemporaryDirectory() as folder:  # aeon takes an empty line for a case
        filled = Path(folder, "filled.ts")
        filled.write_text("\n".join(filter(None, lines)), encoding="utf-8")
        cases, labels = load_from_ts_file(str(filled), encoding="utf-8")
    # It also lowers the case of the labels.
    declared = next((line for line in lines if line.lower().startswith("@classlabel")), "")
    names = {name.lower(): name for name in declared.split()[2:]}
    return cases, [names.get(label, label) for label in labels]


def read_arff(path: Path) -> Series:
    from aeon.datasets import load_from_arff_file

    return load_from_arff_file(str(path))


READERS = {".tsv": read_ucr, ".txt": read_ucr, ".csv": read_ucr, ".ts": read_ts, ".arff": read_arff}


def read_series(path: Path) -> Series:
    """Any of the formats above, with the file named in each error."""
    try:
        cases, labels = READERS[path.suffix.lower()](path)
    except (OSError, ValueError, IndexError, KeyError, TypeError, csv.Error) as error:
        if path.name in str(error):
            raise
        raise ValueError(f"{path.name} cannot be read as labelled series: {error}") from error
    if not len(cases):
        raise ValueError(f"{path.name} holds no series: each needs a label and numbers.")
    return cases, labels
