"""One value under two spellings: a rare one is a slip, and two common ones are in doubt."""

import pandas as pd

from xai_utils.datasets.marks import cell_error, plain, tidy
from xai_utils.datasets.options import spelt

SLIP_SHARE = 0.05  # of the count of the usual spelling
FEW_SLIPS = 2  # so many are slips in a short table too, if the usual spelling is
USUAL_TO_SLIP = 3  # so many times as common
BOOLEANS = {"true", "false"}


def rivals(counts: pd.Series, meaning: pd.Series) -> pd.Index:
    """The spellings that share their meaning with a commoner one, and are too common for slips.

    `counts` is from `value_counts`, and `meaning` has the same index.
    """
    usual = counts.groupby(meaning).transform("max")
    rare = counts <= SLIP_SHARE * usual
    few = (counts <= FEW_SLIPS) & (USUAL_TO_SLIP * counts <= usual)
    return counts.index[meaning.duplicated() & ~rare & ~few]


def merge_spellings(cells: pd.Series, letter_case: str | None) -> tuple[pd.Series, list[str]]:
    """Each value in its usual spelling, and a remark on each spelling that gave way."""
    cells = cells.map({cell: tidy(cell) for cell in cells.dropna().unique()}).astype("str")
    counts = cells.value_counts()
    spellings = counts.index.to_series()
    meaning = spellings.map(plain)
    if letter_case == "keep" or meaning.is_unique:
        return cells, []
    usual = spellings.groupby(meaning).transform("first")
    doubtful = rivals(counts, meaning)
    if len(doubtful) and letter_case is None and not set(meaning) <= BOOLEANS:
        rival = doubtful[0]
        raise cell_error(
            cells,
            cells == rival,
            f"({counts[rival]} rows) and {usual[rival]!r} ({counts[usual[rival]]} rows) differ "
            f"only in letter case. Pass {spelt('letter_case', 'keep')} if they are two values, "
            f"or {spelt('letter_case', 'merge')} if they are one.",
        )
    slips = spellings[spellings != usual]
    return cells.map(usual), [f"{slip!r} as {usual[slip]!r} ({counts[slip]})" for slip in slips]
