"""What each column of a table is: numbers, categories, or nothing to learn from."""

import io
import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from xai_utils.datasets import numerals as numeral
from xai_utils.datasets.cells import Cells
from xai_utils.datasets.marks import as_text, cell_error, is_mark, numeric_marks, without_blanks
from xai_utils.datasets.numerals import Numerals
from xai_utils.datasets.options import ReadOptions, spelt
from xai_utils.datasets.spellings import BOOLEANS, FEW_SLIPS, rivals

MOSTLY = 0.8  # the share of numbers from which the words among them are suspect
FEW_WORDS = 3  # so many different ones, such as "unknown", are suspect at any share
FEW_LEVELS = 20  # a column with no more different values is no identifier
NEARLY_ALL = 0.9
DATES_SAMPLED = 200
LARGEST = float(np.finfo(np.float32).max)
LEADING_ZERO = r"0\d+"
EXACT_DIGITS = 15  # a float holds every whole number of so many
NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
YEAR = r"[12]\d{3}"
DATE = re.compile(
    rf"{YEAR}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d\d?[-/.]\d\d?[-/.]{YEAR}\b|.*\b{MONTH}\b.*\b{YEAR}\b",
    re.IGNORECASE,
)
# These could also be versions or ratios, so they count only where there are many.
SHORT_DATE = re.compile(
    rf"\d\d?[-/]\d\d?[-/]\d\d\b|\d\d\.\d\d\.\d\d$|\d\d?:[0-5]\d\b|\d\d?[-/. ]*{MONTH}\b"
    rf"|{MONTH}[-/., ]*\d",
    re.IGNORECASE,
)
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^unnamed: )|[a-z]I[dD]$")
# These name an identifier only over numbers that count the rows.
COUNTER_NAME = re.compile(
    r"(?i)(^|[\W_])(id|idx|index|row\w*|no|nr|number|serial|record|case|obs|key)([\W_]|$)|id$|^#$"
)
WHOLE = r"-?(?:0|[1-9]\d{0,14})"
POINTED = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
PROVES_POINT = r"^-?0\.|\.(?:\d\d?|\d{4,})$"
CHOICES = r"^([1-9]\d?)(?:,([1-9]\d?))?$"


@dataclass(frozen=True)
class Column:
    own: pd.Series  # as pandas would give it to the file's owner
    text: pd.Series  # as it is spelt, but bare numbers with a point; NaN where empty
    numbers: pd.Series | None = None
    declared: bool = False  # whether the user or the file said that it is text
    remarks: list[str] = field(default_factory=list)  # how it was read, where that is not plain


def read_columns(cells: Cells, options: ReadOptions) -> dict[str, Column]:
    """Every column with its type. The columns named in `options` are spelt as in the file."""
    texts = {}
    columns = {}
    for name in cells.frame:
        values = cells.frame[name]
        if name in (options.ignore or []):
            columns[name] = _ignored(values, cells.typed)
        elif name in (options.text or []):
            text = without_blanks(as_text(values), options)
            columns[name] = Column(values if cells.typed else text, text, declared=True)
        elif cells.typed and (_holds_numbers(values) or name not in (options.numbers or [])):
            columns[name] = _typed(values, options)
        else:
            texts[name] = without_blanks(as_text(values), options)

    numeric = {}
    proven = set()
    for name, text in texts.items():
        is_declared = name in (options.numbers or [])
        known = text.dropna()
        has_point = known.str.contains(PROVES_POINT).any()
        if len(known) and known.str.fullmatch(POINTED if has_point else WHOLE).all():
            # The usual column: as the steps below would read it, but sooner.
            if has_point and not is_declared and name != cells.label:
                _check_trailing_zeros(known, known)
            numbers = _checked(pd.to_numeric(text), text, options)
            columns[name] = Column(numbers, text.mask(numbers.isna()), numbers)
            proven |= {"."} if has_point else set()
            continue
        numerals = numeral.find_numerals(text)
        if is_declared or _are_numbers(numerals, name == cells.label, options.decimal):
            numeric[name] = numerals
            proven |= numerals.proven_marks
        else:
            columns[name] = _text_column(numerals, in_sheet=cells.separator is None)
    for name, numerals in numeric.items():
        mark = numeral.choose_mark(numerals, options.decimal, proven, cells.separator)
        columns[name] = _number_column(numerals, mark, options)
    return {name: columns[name] for name in cells.frame}


def _holds_numbers(values: pd.Series) -> bool:
    return infer_dtype(values) in NUMBER_TYPES


def _typed(values: pd.Series, options: ReadOptions) -> Column:
    if _holds_numbers(values):
        is_numpy = isinstance(values.dtype, np.dtype) and values.dtype != object
        numbers = _checked(values if is_numpy else values.astype(float), values, options)
        return Column(values, as_text(values).mask(numbers.isna()), numbers)
    text = without_blanks(as_text(values), options)
    return Column(values.mask(text.isna()), text, declared=True)


def _ignored(values: pd.Series, typed: bool) -> Column:
    """It raises no doubt, and stays in the frames for a pipeline that needs it."""
    if typed:
        return Column(values, as_text(values))
    text = values.mask(values == "")
    return Column(_as_pandas_reads(text), text)


def _as_pandas_reads(text: pd.Series, dtype: str | None = None) -> pd.Series:
    """With pandas' own marks of a gap, and its booleans: the owner's pipeline knows those."""
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    written = io.StringIO(pd.Series(distinct).to_csv(index=False, header=False))
    read = pd.read_csv(written, header=None, dtype=dtype, skip_blank_lines=False, low_memory=False)
    return read[0].take(codes).set_axis(text.index).rename(text.name)


def _are_numbers(numerals: Numerals, is_label: bool, decimal: str | None) -> bool:
    """Whether the column surely holds numbers. It is an error if it may."""
    cells = numerals.cells
    name = str(cells.name)
    found = numerals.digits.dropna()
    if found.empty:
        return False
    words = cells[numerals.words]
    if words.empty:
        if _are_codes(cells, len(found)):
            return False
        if not is_label:
            _check_trailing_zeros(cells, numerals.digits)
        _check_spelling(numerals, decimal)
        return True
    mostly = len(found) >= MOSTLY * (len(found) + len(words))
    other_unit = numerals.units[numerals.words] != ""
    mixed_units = other_unit.all() and numerals.units.nunique() <= numeral.FEW_UNITS
    suspect = mostly or mixed_units or words.nunique() <= FEW_WORDS
    if suspect and found.nunique() > numeral.MANY_NUMBERS:
        what = "has another unit than" if mixed_units else "is not a number, unlike"
        raise cell_error(
            cells,
            numerals.words,
            f"{what} the rest of the column. Pass {spelt('missing', words.iloc[0])} if it marks "
            f"a gap, {spelt('numbers', name)} to take all such cells for gaps, "
            f"{spelt('text', name)} if the column holds categories, or {spelt('ignore', name)}.",
        )
    return False


def _are_codes(cells: pd.Series, count: int) -> bool:
    """Whether a number would lose some of the digits: leading zeros, or those past its length."""
    whole = cells[cells.str.fullmatch(r"-?\d+")]
    if len(whole) < count:
        return False
    if whole.str.fullmatch(LEADING_ZERO).any():
        return True
    if whole.str.lstrip("-").str.len().max() <= EXACT_DIGITS:
        return False
    has_gaps = len(whole) < len(cells)  # which would make them floats
    return has_gaps or pd.to_numeric(whole).dtype.kind not in "iu"


def _refuse_doubt(cells: pd.Series, doubtful: pd.Series, why: str, as_numbers: str) -> None:
    if doubtful.any():
        name = str(cells.name)
        raise cell_error(
            cells,
            doubtful,
            f"{why}. Pass {spelt('text', name)} if the column holds categories, or "
            f"{spelt('numbers', name)} if {as_numbers}.",
        )


def _check_trailing_zeros(cells: pd.Series, digits: pd.Series) -> None:
    """Stop if 250.1 and 250.10 are both common: as diagnoses they are two."""
    if not digits.str.contains(r"\.\d*[1-9]0+$").any() or digits.is_unique:
        return
    counts = digits[digits.str.fullmatch(r"\d+\.\d*[1-9]0*")].value_counts()
    meaning = counts.index.to_series().str.rstrip("0")
    repeated = counts[rivals(counts, meaning)].loc[lambda count: count > FEW_SLIPS]
    why = "is often written with other trailing zeros too"
    _refuse_doubt(cells, digits.isin(repeated.index), why, "those are one number")


def _check_spelling(numerals: Numerals, decimal: str | None) -> None:
    """Stop at 71 beside 59%, at grades such as 2-, and at lists of choices such as 1,3."""
    why = "lacks the % that other cells have: write it in all or none"
    _refuse_doubt(numerals.cells, numerals.lacks_percent, why, "all are percentages")
    cells = numerals.cells[numerals.digits.notna()]
    if cells.nunique() <= FEW_LEVELS and cells.str.fullmatch(r"\d\d?-?").all():
        _refuse_doubt(cells, cells.str.endswith("-"), "may be a grade", "it is negative")
    if decimal is None and cells.str.fullmatch(CHOICES).all() and cells.duplicated().mean() > 0.5:
        choices = cells.str.extract(CHOICES).astype(float)
        first, second = choices[0], choices[1]
        from_one_list = second.nunique() > 1 and second.max() <= first.max() + 1
        if from_one_list and (first != second).all():
            _refuse_doubt(cells, second.notna(), "may be a list", "the comma marks decimals")


def _text_column(numerals: Numerals, in_sheet: bool) -> Column:
    text = numerals.cells
    gaps = is_mark(text)
    if not gaps.all() and (gaps | text.str.lower().isin(BOOLEANS)).all():
        return Column(_as_pandas_reads(text.mask(gaps)), text.mask(gaps))
    own = _as_pandas_reads(text, "str")
    if in_sheet and own.dropna().str.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+").all():
        own = pd.to_datetime(own, format="ISO8601") if own.notna().any() else own
    if numerals.digits.notna().any() and not numerals.words.any():
        remark = "Read as text, as numbers would lose leading zeros or last digits"
        return Column(own, text.mask(gaps), remarks=[remark])
    return Column(own, text)


def _number_column(numerals: Numerals, mark: str, options: ReadOptions) -> Column:
    numbers = _checked(numeral.to_numbers(numerals, mark), numerals.cells, options)
    remarks = []
    if numerals.unit:
        remarks.append(f"Read as numbers in {numerals.unit}")
    if numerals.words.any():
        remarks.append(f"Words taken for gaps ({numerals.words.sum()})")
    if numbers.isna().all():
        raise cell_error(numerals.cells, numerals.words, "is not a number, nor is any cell below.")
    text = numerals.cells if numerals.unit else numeral.with_points(numerals, mark)
    return Column(numbers, text.mask(numbers.isna()), numbers, remarks=remarks)


def _checked(numbers: pd.Series, cells: pd.Series, options: ReadOptions) -> pd.Series:
    """Without the numbers that the user named as marks of a gap. The rest must be finite."""
    marks = numeric_marks(options)
    if marks:
        numbers = numbers.mask(numbers.isin(marks))
    too_large = numbers.astype(float).abs() > LARGEST
    if too_large.any():
        option = spelt("missing", str(cells[too_large].iloc[0]))
        raise cell_error(
            cells, too_large, f"is not a finite number. If it is a gap, pass {option}."
        )
    return numbers


def why_useless(name: str, column: Column) -> str | None:
    """Why no model of ours can learn from the column, if that is so."""
    values = column.text if column.numbers is None else column.numbers
    known = values.dropna()
    distinct = known.nunique()
    if distinct == 0 or (distinct == 1 and not values.hasnans):
        return "constant or empty"
    if column.numbers is not None:
        return "identifiers or free text" if _numbers_identify(name, values, distinct) else None
    sample = known.head(DATES_SAMPLED)
    if distinct > FEW_LEVELS and sample.str.startswith("=").all():
        return "formulas with no saved value (open the file in a spreadsheet, and save it)"
    dates = sample.map(DATE.match).notna()
    if distinct > FEW_LEVELS:
        dates |= sample.map(SHORT_DATE.match).notna()
    if dates.mean() > NEARLY_ALL:
        return "dates or times"
    if distinct == len(values) or distinct > max(FEW_LEVELS, len(known) / 2):
        return "identifiers or free text"
    return None


def counts_rows(numbers: pd.Series) -> bool:
    """Whether the numbers rise by one from row to row, as identifiers do, but also years."""
    steps = np.diff(numbers.to_numpy(float))
    return len(numbers) > FEW_LEVELS and (steps == 1).mean() > NEARLY_ALL and numbers.is_unique


def _numbers_identify(name: str, values: pd.Series, distinct: int) -> bool:
    """Whether whole numbers bear the name of an identifier, and behave like one."""
    all_differ = distinct == len(values)
    if ID_NAME.search(name):
        identify = all_differ or distinct > FEW_LEVELS
    elif COUNTER_NAME.search(name):
        identify = counts_rows(values) or (all_differ and name.lower() == "index")
    else:
        return False
    return identify and not (values.dropna() % 1 != 0).any()
