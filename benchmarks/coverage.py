"""How often a value ± 1.96 standard errors holds the true one, under many references."""

import numpy as np
import pandas as pd

import xai_utils as xai
from benchmarks import page
from benchmarks.store import Store
from benchmarks.tables import TableGame, all_tables
from benchmarks.truth import Precision

DRAWS = 10  # of the references
REFERENCE_COUNTS = (3, 10, 30, 100)
ROWS_A_UNIT = (1, 4)  # where the references are the whole background
SEEDS = (0, 1)
# Its error is averaged over the whole background, and so is far below that of drawing references.
ROUGH = Precision(exact_up_to=8, pairs_a_unit=8)


def covered(explanations: list[xai.Explanation], true_values: np.ndarray) -> float:
    """The share of all values that are not claimed to be exact."""
    values = np.array([why.values for why in explanations])
    errors = np.array([why.standard_error for why in explanations])
    return float((np.abs(values - true_values) <= 1.96 * errors)[errors > 0].mean())


def coverage_row(game: TableGame, store: Store) -> page.Row:
    whole = store.kept(
        f"{game.name}, against the background", lambda: game.true_values(game.background, ROUGH, 0)
    )
    rng = np.random.default_rng(0)
    row = game.labels
    for count in REFERENCE_COUNTS:
        shuffled = [rng.permutation(game.background) for _ in range(DRAWS)]
        drawn = [game.explain(background, references=count) for background in shuffled]
        row[f"{count} references"] = covered(drawn, whole)
    for rows in ROWS_A_UNIT:
        sampled = [game.explain_at(rows, seed) for seed in SEEDS]
        row[f"masks alone, {rows} a unit"] = covered(sampled, game.truths(store).mean(0))
    return row


def section(store: Store) -> str:
    def summarise(half: pd.DataFrame) -> dict[str, float]:
        cells = half.select_dtypes("number").to_numpy()
        return {"Mean": cells.mean(), "Lowest cell": cells.min(), "Highest cell": cells.max()}

    return page.report([coverage_row(game, store) for game in all_tables(store)], summarise)
