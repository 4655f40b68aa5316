"""The time of a whole evaluation: three explanations of each case, then their curves."""

from functools import partial

import xai_utils as xai

from .peers import Peers, seconds

ROWS_A_UNIT = 8
LOOPED = 10  # peers that explain one case after another are timed on so many, and scaled


def measure(peers: Peers, cases: int) -> dict:
    """Each part as the fastest peer's time over ours, and two as ours over the bare model's."""
    setting = peers.setting
    x, budget = setting.x[:cases], ROWS_A_UNIT * setting.d
    few, explain = (
        x[:LOOPED],
        partial(xai.explain, setting.model, x, budget=budget, **setting.shared),
    )
    why = explain("occlusion")
    ours = {name: seconds(partial(explain, name)) for name in ("shapley", "lime", "occlusion")}
    scoring = seconds(lambda: xai.evaluate(setting.model, x, why, baseline=setting.baseline))
    ours["scoring"] = 3 * scoring
    looping = {
        "shapley": [peers.shap, peers.shapiq, partial(peers.captum_surrogate, lime=False)],
        "lime": [peers.lime, partial(peers.captum_surrogate, lime=True)],
    }
    theirs = {
        name: min(seconds(partial(run, few, budget), 0.2) for run in runs) * cases / len(few)
        for name, runs in looping.items()
    }
    theirs["occlusion"] = seconds(lambda: peers.captum_occlusion(x))
    theirs["scoring"] = 3 * seconds(lambda: peers.quantus(x, why.values))
    rows = why.evaluations.sum()  # the two curves need twice as many, less the two that they share
    return {
        "cases": cases,
        **{name: theirs[name] / ours[name] for name in ours},
        "whole": sum(theirs.values()) / sum(ours.values()),
        "occlusion ÷ bare": ours["occlusion"] / (rows * peers.row_seconds),
        "evaluate ÷ bare": scoring / (2 * (rows - cases) * peers.row_seconds),
    }
