"""The time of a whole evaluation: three explanations of each case, then their curves."""

from functools import partial

import pandas as pd
from scipy.stats import gmean

import xai_utils as xai
from benchmarks import page, shapiq_peer
from benchmarks.games import all_settings
from benchmarks.peers import Peers
from benchmarks.store import Store
from benchmarks.timing import seconds

CASE_COUNTS = (1, 100)
ROWS_A_UNIT = 8
LOOPED = 3  # peers that explain one case after another are timed on so many, and scaled
METHODS = ("shapley", "lime", "occlusion")
BARE = ["occlusion ÷ bare", "evaluate ÷ bare"]
BRIEF = 0.2  # seconds, after which a job is not run again


def looping_seconds(peers: Peers, shapiq: shapiq_peer.Shapiq) -> dict[str, float]:
    """The seconds a case of the fastest peer for Shapley values, and for LIME."""
    few = peers.setting.x[:LOOPED]
    budget = ROWS_A_UNIT * peers.setting.d

    def by_shapiq() -> float:
        before = shapiq.seconds
        peers.shapiq(shapiq, "LeverageSHAP", few, budget)
        return shapiq.seconds - before

    shapley = [
        seconds(partial(peers.shap, few, budget), BRIEF),
        seconds(partial(peers.captum_surrogate, few, budget, lime=False), BRIEF),
        by_shapiq(),
        by_shapiq(),
    ]
    lime = [
        seconds(partial(peers.lime, few, budget), BRIEF),
        seconds(partial(peers.captum_surrogate, few, budget, lime=True), BRIEF),
    ]
    return {"shapley": min(shapley) / LOOPED, "lime": min(lime) / LOOPED}


def speed_row(peers: Peers, cases: int, looping: dict[str, float]) -> page.Row:
    """Each part as the fastest peer's time over ours, and two as ours over the bare model's."""
    setting = peers.setting
    x = setting.x[:cases]
    explain = partial(setting.explain, cases, budget=ROWS_A_UNIT * setting.d)
    why = explain("occlusion")
    ours = {name: seconds(partial(explain, name), BRIEF) for name in METHODS}
    scoring = seconds(lambda: xai.evaluate(setting.model, x, why), BRIEF)
    ours["scoring"] = len(METHODS) * scoring

    theirs = {name: a_case * cases for name, a_case in looping.items()}
    theirs["occlusion"] = seconds(lambda: peers.captum_occlusion(x), BRIEF)
    theirs["scoring"] = len(METHODS) * seconds(lambda: peers.quantus(x, why.values), BRIEF)

    occlusion_rows = why.evaluations.sum()
    curve_rows = 2 * (occlusion_rows - cases)  # two curves, which share their ends
    return {
        **setting.labels,
        "cases": cases,
        **{name: theirs[name] / ours[name] for name in ours},
        "whole": sum(theirs.values()) / sum(ours.values()),
        "occlusion ÷ bare": ours["occlusion"] / (occlusion_rows * peers.row_seconds),
        "evaluate ÷ bare": scoring / (curve_rows * peers.row_seconds),
    }


def summarise(half: pd.DataFrame) -> dict[str, float]:
    many = half[half.cases == CASE_COUNTS[-1]]
    deep = many[many.game.str.contains("cnn|resnet|LSTM")]
    return {
        f"Fastest peers' time ÷ ours, {CASE_COUNTS[-1]} cases": gmean(many.whole),
        "The same, in the worst part of any game": many[[*METHODS, "scoring"]].min(axis=None),
        "Occlusion and `evaluate` ÷ bare passes, worst deep model": deep[BARE].max(axis=None),
    }


def section(store: Store) -> str:
    rows = []
    with shapiq_peer.started(store.shapiq_python) as shapiq:
        for setting in all_settings(store):
            peers = Peers(setting)
            looping = looping_seconds(peers, shapiq)
            rows += [speed_row(peers, cases, looping) for cases in CASE_COUNTS]
    rows.sort(key=lambda row: row["cases"])
    libraries = page.versions("torch", "shap", "lime", "captum", "quantus")
    return f"{page.report(rows, summarise)}\n\n{libraries}"
