"""`compare`: which methods differ on this model, how stable they are, and what they cost."""

import base64
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from xai_utils._support.checks import check_choice, check_integer
from xai_utils._support.parallel import parallel_map
from xai_utils._support.progress import progress
from xai_utils.evaluation.faithfulness import METRICS, Curves, curves
from xai_utils.evaluation.stability import noise_stability, repeat_stability
from xai_utils.methods.explaining import METHODS, Explanation, explain
from xai_utils.methods.learned.explainer import Explainer
from xai_utils.models.classifier import as_cases
from xai_utils.stats import holm, omnibus, paired_tests, summarise

CONTROL = "random"
TESTED = ("deletion_auc", "insertion_auc", "comprehensiveness")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """Shows in Jupyter as a table and a plot."""

    scores: pd.DataFrame  # one row a case and method
    tests: pd.DataFrame  # one row a metric and pair; `better` is "" unless `different`
    omnibus: pd.DataFrame  # one row a metric, where there are three methods beside the control
    stability: pd.DataFrame  # one row a case and method
    cost: pd.DataFrame  # one row a method
    explanations: dict[str, Explanation]
    curves: dict[str, Curves]
    alpha: float

    @property
    def metrics(self) -> list[str]:
        return list(self.tests["metric"].unique())

    def beats(self, metric: str) -> dict[str, list[str]]:
        """For each method, those that it beats on a metric in the corrected test."""
        tests = self.tests[self.tests["metric"] == metric]
        loser = tests["a"].where(tests["better"] != tests["a"], tests["b"])
        return {name: list(loser[tests["better"] == name]) for name in self.explanations}

    @property
    def summary(self) -> pd.DataFrame:
        """One row a method, best first on the first metric, with those that it beats there."""
        first = self.metrics[0]
        table = self.scores.groupby("method", sort=False)[self.metrics].mean()
        won = self.beats(first)
        table["beats"] = [", ".join(won[name]) for name in table.index]
        table["flat_cases"] = self.scores.groupby("method")["flat"].sum()
        steady = self.stability.groupby("method")[["repeat_spearman", "noise_spearman"]].mean()
        table = table.join(steady).join(self.cost.set_index("method"))
        return table.sort_values(first, ascending=METRICS[first] < 0)

    def plot(self) -> Any:
        """A figure of the deletion and insertion curves, and of the first metric against cost."""
        from matplotlib import rc_context

        from xai_utils import plots

        with rc_context(plots.THEME):
            figure, (*panels, last) = plots.grid(1, 3, height=3.1)
            for ax, kind, verb in zip(
                panels, ("deletion", "insertion"), ("removed", "kept"), strict=True
            ):
                plots.curves(ax, self.curves, kind)
                ax.set(title=kind, xlabel=f"share of units {verb}", ylabel=self.scores["output"][0])
            means = summarise(self.scores, "method", self.metrics[0]).merge(self.cost)
            for k, row in enumerate(means.itertuples()):
                ink = plots.colour(row.method, k)
                last.plot([row.model_rows] * 2, [row.low, row.high], color=ink)
                last.plot(row.model_rows, row.mean, "o", color=ink)
            last.set(xscale="log", xlabel="model rows a case", title="cost")
            last.set_ylabel(self.metrics[0].replace("_auc", " AUC"))
            plots.legend(figure)
        return figure

    def _note(self) -> str:
        return (
            f"{self.tests['n'].max()} distinct cases. A method beats another on {self.metrics[0]} "
            f"only if Wilcoxon's paired test says so at level {self.alpha}, after Holm's "
            f"correction over all {len(self.tests)} tests."
        )

    def __repr__(self) -> str:
        return f"{self.summary.to_string(float_format='{:.3f}'.format)}\n{self._note()}"

    def _repr_html_(self) -> str:
        from xai_utils import plots

        table = self.summary.to_html(float_format="{:.3f}".format, na_rep="–", border=0)
        picture = base64.b64encode(plots.png(self.plot())).decode()
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{html.escape(self._note())}</p>'
            f'<img alt="Curves and cost" src="data:image/png;base64,{picture}"></div>'
        )


def compare(
    model: Any,
    x: Any,
    methods: Sequence[Any] | Mapping[str, Any] = ("shapley", "lime", "occlusion"),
    *,
    units: Any = None,
    baseline: Any = "zero",
    background: Any = None,
    target: Any = None,
    budget: int | None = None,
    seed: int = 0,
    metrics: Sequence[str] = TESTED,
    alpha: float = 0.05,
    stability_cases: int = 10,
    device: Any = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Comparison:
    """Explain x by each method and by a random order, score them alike, and test each pair.

    `methods` lists names, trained Explainers or finished Explanations of x. Or it maps labels to
    those, or to settings of `explain` that override the shared ones.
    All tests form one Holm family, so the chance of any false difference is at most `alpha`.
    Stability is measured on the first `stability_cases`, with 3 seeds and 5 noisy copies each.
    Methods run side by side in so many `jobs`, or on the Dask cluster of a `scheduler`.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    directions = {
        check_choice("metric", m, METRICS): METRICS.get(m, 0) for m in _listed("metrics", metrics)
    }
    check_integer("stability_cases", stability_cases, least=0)
    scoring = {"baseline": baseline, "background": background, "seed": seed, "device": device}
    plans = _plans(methods, scoring | {"units": units, "target": target, "budget": budget})
    tasks = [(model, x, plan, scoring, stability_cases) for plan in plans.values()]
    results = list(progress(parallel_map(_measure, tasks, jobs, scheduler), "compare", len(tasks)))
    explanations, found, steadiness = (
        dict(zip(plans, part, strict=True)) for part in zip(*results, strict=True)
    )
    for name, why in explanations.items():
        alike = np.array_equal(why.units, explanations[CONTROL].units)
        if not (alike and np.array_equal(why.target, explanations[CONTROL].target)):
            raise ValueError(
                f"{name} has other units or targets, but a paired test needs them alike."
            )
    scores = pd.concat(c.scores.assign(method=name) for name, c in found.items()).reset_index()

    # A repeated case gets the same explanation again, and is no new evidence.
    cases = pd.Series([case.tobytes() for case in as_cases(x)]).drop_duplicates().index
    distinct = scores[scores["case"].isin(cases)]
    tests = paired_tests(distinct, directions)
    tests["p_holm"] = holm(tests["p"])
    tests["different"] = tests["p_holm"] <= alpha
    tests["better"] = tests.pop("ahead").where(tests["different"], "")
    rivals = distinct[distinct["method"] != CONTROL]
    overall = omnibus(rivals, directions if rivals["method"].nunique() > 2 else [])

    stability = pd.concat(table.assign(method=name) for name, table in steadiness.items())
    cost = pd.DataFrame(
        {"method": name, "model_rows": why.evaluations.mean(), "seconds": why.seconds / len(x)}
        for name, why in explanations.items()
    )
    return Comparison(
        scores, tests, overall, stability.reset_index(), cost, explanations, found, alpha
    )


def _listed(what: str, names: Sequence[str]) -> Sequence[str]:
    if isinstance(names, str) or not len(names) or len(set(names)) < len(names):
        raise ValueError(f"{what} must be a list of one or more different names, not {names!r}.")
    return names


def _plans(methods: Any, shared: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The arguments of `explain` for each label, the control's included."""
    if not isinstance(methods, Mapping):
        names = methods if isinstance(methods, str) else [getattr(m, "method", m) for m in methods]
        methods = dict(zip(_listed("methods", names), methods, strict=True))
    given = {n: m if isinstance(m, Mapping) else {"method": m} for n, m in methods.items()}
    for own in given.values():
        if shared["units"] is None:  # then those of anything that brings its own
            shared["units"] = getattr(own.get("method"), "units", None)
    plans = {}
    for name, own in (given | {CONTROL: given.get(CONTROL, {})}).items():
        if fixed := own.keys() & {"units", "target"}:
            raise ValueError(
                f"{name} sets its own {min(fixed)}, but a paired test needs them alike."
            )
        plans[name] = shared | {"method": name} | dict(own)
        if not isinstance(plans[name]["method"], Explainer | Explanation):
            check_choice("method", plans[name]["method"], METHODS)
    if len(plans) < 2:
        raise ValueError("Give at least one method to set against the random control.")
    return plans


def _measure(
    model: Any, x: Any, plan: dict[str, Any], scoring: dict[str, Any], few: int
) -> tuple[Explanation, Curves, pd.DataFrame]:
    """All that concerns one method. A finished Explanation cannot be repeated for stability."""
    finished = isinstance(plan["method"], Explanation)
    why, few = (plan["method"], 0) if finished else (explain(model, x, **plan), few)
    found = curves(model, x, why, **scoring)
    return why, found, _stability(model, x[:few], plan | {"target": why.target[:few]})


def _stability(model: Any, x: Any, plan: dict[str, Any]) -> pd.DataFrame:
    names = ["repeat_spearman", "repeat_jaccard", "noise_spearman", "noise_jaccard", "draws_kept"]
    if not len(x):
        return pd.DataFrame(columns=names, dtype=float).rename_axis("case")
    unseeded = {name: value for name, value in plan.items() if name != "seed"}
    again = repeat_stability(model, x, seeds=range(plan["seed"], plan["seed"] + 3), **unseeded)
    noisy = noise_stability(model, x, draws=5, **plan).groupby("case")
    parts = [
        again[["spearman", "jaccard"]],
        noisy[["spearman", "jaccard"]].mean(),
        noisy["kept"].sum(),
    ]
    return pd.concat(parts, axis=1).set_axis(names, axis=1)
