"""Against 100 references: the error at equal rows, and the time to reach shap's error."""

import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
import shap
from scipy.stats import gmean

from benchmarks import page
from benchmarks.store import Store
from benchmarks.tables import TableGame, all_tables
from benchmarks.timing import seconds
from benchmarks.truth import Function, squared_error

SEEDS = (0, 1, 2, 3)
TIMED_SEEDS = SEEDS[:2]  # shap's default budgets are slow
ROWS_A_UNIT = (4, 8)  # for each reference
LADDER = (0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 12, 16, 24, 32)  # rows a unit that we try

# From a function, a case, the references and the rows a unit (None for the default) to values.
Peer = Callable[[Function, np.ndarray, np.ndarray, int | None], np.ndarray]


def kernel(
    f: Function, case: np.ndarray, references: np.ndarray, rows_a_unit: int | None
) -> np.ndarray:
    samples = "auto" if rows_a_unit is None else rows_a_unit * len(case)
    explainer = shap.KernelExplainer(f, references)
    return explainer.shap_values(case, nsamples=samples, l1_reg=False, silent=True)


def permutation(
    f: Function, case: np.ndarray, references: np.ndarray, rows_a_unit: int | None
) -> np.ndarray:
    """It skips the rows that a mask leaves unchanged, so it is given more masks for those."""
    options = {}
    if rows_a_unit is not None:
        permutations = round(rows_a_unit / 2 / np.mean(case != references))
        options["max_evals"] = permutations * (2 * len(case) + 1)
    masker = shap.maskers.Independent(references, max_samples=len(references))
    explainer = shap.PermutationExplainer(f, masker, seed=np.random.randint(2**31))
    return explainer(case[None], silent=True, **options).values[0]


PEERS: dict[str, Peer] = {"Kernel": kernel, "Permutation": permutation}


def run_peer(
    peer: Peer, game: TableGame, rows_a_unit: int | None, seed: int
) -> tuple[np.ndarray, float]:
    """Its values for all cases, and its seconds."""
    functions = [game.function(case) for case in game.x]
    np.random.seed(seed)
    peer(functions[0], game.x[0], game.references, ROWS_A_UNIT[0])  # it compiles on first use
    start = time.perf_counter()
    values = [
        peer(f, case, game.references, rows_a_unit)
        for f, case in zip(functions, game.x, strict=True)
    ]
    return np.array(values), time.perf_counter() - start


def our_error(game: TableGame, truths: np.ndarray, rows_a_unit: float) -> float:
    values = np.array([game.explain_at(rows_a_unit, seed).values for seed in SEEDS])
    return squared_error(values, truths)


def error_rows(game: TableGame, truths: np.ndarray) -> list[page.Row]:
    rows = []
    for rows_a_unit in ROWS_A_UNIT:
        ours = our_error(game, truths, rows_a_unit)
        ratios = {}
        for name, peer in PEERS.items():
            values = np.array([run_peer(peer, game, rows_a_unit, seed)[0] for seed in SEEDS])
            ratios[name] = squared_error(values, truths) / ours
        better = min(ratios.values())
        rows.append({**game.labels, "rows a unit": rows_a_unit, **ratios, "better": better})
    return rows


def error_section(store: Store) -> str:
    def summarise(half: pd.DataFrame) -> dict[str, float]:
        return {
            "The better explainer's squared error ÷ ours": gmean(half.better),
            "The same, in the worst cell": half.better.min(),
        }

    rows = [row for game in all_tables(store) for row in error_rows(game, game.truths(store))]
    return f"{page.report(rows, summarise)}\n\n{page.versions('shap')}"


def time_row(game: TableGame, truths: np.ndarray) -> page.Row:
    """Where even the top of the LADDER is less accurate than a peer, the ratio is 0."""
    error_at = cache(partial(our_error, game, truths))
    row = game.labels
    for name, peer in PEERS.items():
        values, times = zip(
            *(run_peer(peer, game, None, seed) for seed in TIMED_SEEDS), strict=True
        )
        their_error = squared_error(np.array(values), truths)
        their_seconds = min(times)
        enough = next((rows for rows in LADDER if error_at(rows) <= their_error), None)
        ratio = 0.0
        if enough is not None:
            ratio = their_seconds / seconds(partial(game.explain_at, enough, SEEDS[0]))
        row[f"{name}, ms a case"] = 1000 * their_seconds / len(game.x)
        row[f"our rows a unit for {name}'s error"] = str(enough)
        row[f"{name} ÷ ours"] = ratio
    return row


def time_section(store: Store) -> str:
    def summarise(half: pd.DataFrame) -> dict[str, float]:
        ratios = half[[f"{name} ÷ ours" for name in PEERS]]
        by_peer = {f"{name}'s time ÷ ours": gmean(half[f"{name} ÷ ours"]) for name in PEERS}
        return {
            **by_peer,
            "The lower of the two in each game": gmean(ratios.min(axis=1)),
            "The worst cell": ratios.min(axis=None),
        }

    rows = [time_row(game, game.truths(store)) for game in all_tables(store)]
    return f"{page.report(rows, summarise)}\n\n{page.versions('shap')}"
