"""`compare`: which methods differ on this model, how stable they are, and what they cost."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_integer
from xai_utils._support.parallel import parallel_map
from xai_utils._support.progress import progress
from xai_utils._support.types import (
    Baseline,
    Cases,
    Channels,
    Device,
    Model,
    OutputName,
    Target,
    Units,
)
from xai_utils.evaluation.candidates import Candidate, Entries, candidates, labelled, shared_setup
from xai_utils.evaluation.comparison import CONTROL, Comparison
from xai_utils.evaluation.faithfulness import TOP, Curves, Scoring, measure
from xai_utils.evaluation.metrics import BUILT_IN, chosen_metrics
from xai_utils.evaluation.stability import SIGMA, TAU, across_seeds, under_noise, with_labels
from xai_utils.games.setup import NO_BASELINE, Setup
from xai_utils.games.targets import Indices
from xai_utils.methods.explaining import Plan
from xai_utils.methods.explanation import Explanation
from xai_utils.models.frames import take_cases
from xai_utils.stats import holm, omnibus, paired_tests

TESTED = ("deletion_auc", "insertion_auc", "comprehensiveness")
STABILITY_SEEDS = 3
STABILITY_DRAWS = 5
STABILITY = ["repeat_spearman", "repeat_jaccard", "noise_spearman", "noise_jaccard", "draws_kept"]
FEWEST_FOR_FRIEDMAN = 3  # methods


class Measured(NamedTuple):
    """All that concerns one method."""

    why: Explanation
    curves: Curves
    stability: pd.DataFrame


def compare(
    model: Model,
    x: Cases,
    methods: Entries = ("shapley", "lime", "occlusion"),
    *,
    units: Units = None,
    baseline: Baseline | None = None,
    background: Cases | None = None,
    references: int | None = None,
    channels: Channels | None = None,
    target: Target = None,
    output: OutputName | None = None,
    budget: int | None = None,
    seed: int = 0,
    seed_from: Cases | None = None,
    metrics: Sequence[str] = TESTED,
    top: float = TOP,
    steps: int | None = None,
    alpha: float = 0.05,
    stability_cases: int = 10,
    device: Device = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Comparison:
    """Explain x by each method and by a random order, score them alike, and test each pair.

    Args:
        model, x: As for `explain`.
        methods: Names, trained Explainers, or finished explanations of x: ours, shap's or plain
            values. Or a mapping from labels to those, or to keywords of `explain` that override
            the shared ones.
        units, baseline, background, references, channels, target, output, budget, seed, seed_from,
            device: As for `explain`, shared by all methods and by their scoring.
        metrics: The scores to test. The first orders the summary.
        top, steps: As for `evaluate`.
        alpha: The chance of any false difference. All tests form one Holm family.
        stability_cases: The first so many are explained with 3 seeds and 5 noisy copies each.
        jobs: Methods run side by side in so many processes.
        scheduler: Or they run on the Dask cluster at this address.

    Example:
        >>> import numpy as np
        >>> import xai_utils as xai
        >>> x = np.random.default_rng(0).random((30, 4))
        >>> def model(x):
        ...     return 0.5 + x @ [0.3, 0.1, 0.05, 0.0]
        >>> found = xai.compare(model, x, ["occlusion"], baseline="zero", stability_cases=0)
        >>> found.beats("deletion_auc")
        {'occlusion': ['random'], 'random': []}
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    check_integer("stability_cases", stability_cases, least=0)
    tested = chosen_metrics(metrics)
    scoring = Scoring(chosen_metrics(BUILT_IN) | tested, top, steps)
    setup = Setup(
        units=units,
        baseline=baseline,
        background=background,
        references=references,
        channels=channels,
        target=target,
        output=output,
        seed=seed,
        seed_from=seed_from,
        device=device,
    )
    keywords = labelled(methods)
    setup = shared_setup(setup, keywords)
    entered = candidates(keywords, model, x, setup, budget)
    measured = _measure_all(model, x, entered, setup, scoring, stability_cases, jobs, scheduler)

    scores = _stacked({name: found.curves.scores for name, found in measured.items()})
    # A repeated case gets the same explanation again, and is no new evidence.
    distinct = scores[scores["case"].isin(_distinct_cases(measured[CONTROL].why))]
    directions = {name: metric.direction for name, metric in tested.items()}
    rivals = distinct[distinct["method"] != CONTROL]
    enough_rivals = rivals["method"].nunique() >= FEWEST_FOR_FRIEDMAN
    stability = _stacked({name: found.stability for name, found in measured.items()})
    return Comparison(
        scores=with_labels(scores, x),
        tests=_corrected_tests(distinct, directions, alpha),
        omnibus=omnibus(rivals, directions if enough_rivals else []),
        stability=with_labels(stability, x),
        cost=pd.DataFrame(_cost(name, found.why) for name, found in measured.items()),
        explanations={name: found.why for name, found in measured.items()},
        curves={name: found.curves for name, found in measured.items()},
        alpha=alpha,
    )


def _measure_all(
    model: Model,
    x: Cases,
    entered: Mapping[str, Candidate],
    setup: Setup,
    scoring: Scoring,
    stability_cases: int,
    jobs: int,
    scheduler: str | None,
) -> dict[str, Measured]:
    """Each setup is completed here, since another process would not know the model's background."""
    shared = setup.completed(model, x)
    if shared.baseline is None:
        raise ValueError(NO_BASELINE)
    tasks = []
    for candidate in entered.values():
        if isinstance(candidate, Plan):
            candidate = replace(candidate, setup=candidate.setup.completed(model, x))
        tasks.append((model, x, candidate, shared, scoring, stability_cases))
    results = progress(parallel_map(_measure, tasks, jobs, scheduler), "compare", len(tasks))
    measured = dict(zip(entered, results, strict=True))

    control = measured[CONTROL]
    for name, found in measured.items():
        same_units = np.array_equal(found.why.units, control.why.units)
        if not (same_units and np.array_equal(found.why.target, control.why.target)):
            raise ValueError(
                f"{name} has other units or targets, but a paired test needs them alike. If it "
                "explains one class throughout, name that class with target=."
            )
        # A model's own training cases stay with the model.
        own_setup = replace(found.why.setup, background=entered[name].setup.background)
        measured[name] = found._replace(why=replace(found.why, setup=own_setup))
    return measured


def _measure(
    model: Model, x: Cases, candidate: Candidate, setup: Setup, scoring: Scoring, few: int
) -> Measured:
    """A finished explanation cannot be repeated, so it has no stability."""
    why = candidate.explain(model, x) if isinstance(candidate, Plan) else candidate
    stability = pd.DataFrame(columns=STABILITY, dtype=float)
    curves = measure(model, x, why, setup, scoring)
    if isinstance(candidate, Plan) and few:
        stability = _stability(model, x, candidate, why[:few], scoring.top)
    return Measured(why, curves, stability)


def _stability(model: Model, x: Cases, plan: Plan, first: Explanation, top: float) -> pd.DataFrame:
    """Of the first cases, whose explanation is given."""
    x = take_cases(x, np.arange(len(first)))
    plan = plan.changed(target=Indices(first.target), seed_from=first.setup.seed_from)
    seeds = range(plan.setup.seed, plan.setup.seed + STABILITY_SEEDS)
    repeated = across_seeds(model, x, plan, seeds, top)
    noisy = under_noise(model, x, plan, SIGMA, TAU, STABILITY_DRAWS, top).groupby("case")
    agreements = ["spearman", "jaccard"]
    parts = [repeated[agreements], noisy[agreements].mean(), noisy["kept"].sum()]
    return pd.concat(parts, axis=1).set_axis(STABILITY, axis=1)


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each method's table of cases as one long table, with the cases numbered."""
    numbered = (table.reset_index(drop=True).assign(method=name) for name, table in tables.items())
    return pd.concat(numbered).reset_index(names="case")


def _distinct_cases(why: Explanation) -> np.ndarray:
    if isinstance(why.data, pd.DataFrame):
        return np.flatnonzero(~why.data.duplicated())
    contents = pd.Series([case.tobytes() for case in np.asarray(why.data)])
    return np.flatnonzero(~contents.duplicated())


def _corrected_tests(
    scores: pd.DataFrame, directions: dict[str, int], alpha: float
) -> pd.DataFrame:
    tests = paired_tests(scores, directions)
    tests["p_holm"] = holm(tests["p"])
    tests["different"] = tests["p_holm"] <= alpha
    tests["better"] = tests.pop("ahead").where(tests["different"], "")
    return tests


def _cost(name: str, why: Explanation) -> dict[str, object]:
    return {"method": name, "model_rows": why.evaluations.mean(), "seconds": why.seconds / len(why)}
