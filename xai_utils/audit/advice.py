"""An audit's answer in plain words, from its paired tests alone."""

from typing import NamedTuple

from xai_utils.audit.subject import Subject
from xai_utils.evaluation.comparison import CONTROL, Comparison
from xai_utils.plots import listed, title

FEW = 20  # distinct cases, below which corrected tests can find little
Line = tuple[str, str]  # a lead, and its text


class Standing(NamedTuple):
    useful: list[str]  # the methods that beat the random order
    leaders: list[str]  # those of them that none beats


def standing(ranking: Comparison, metric: str) -> Standing:
    """The methods that beat the random order, and the leaders: those of them that none beats.

    Args:
        ranking: From `compare`.
        metric: One that it tested.

    Example:
        >>> import numpy as np
        >>> import xai_utils as xai
        >>> x = np.random.default_rng(0).random((30, 3))
        >>> def model(x):
        ...     return 0.5 + x @ [0.3, 0.1, 0.0]
        >>> ranking = xai.compare(model, x, ["occlusion"], baseline="zero")
        >>> xai.standing(ranking, "deletion_auc")
        Standing(useful=['occlusion'], leaders=['occlusion'])
    """
    beats = ranking.beats(metric)
    useful = [name for name in ranking.summary.index if CONTROL in beats[name]]
    beaten = {loser for name in useful for loser in beats[name]}
    return Standing(useful, [name for name in useful if name not in beaten])


def answer(subject: Subject, rankings: dict[str, Comparison]) -> list[Line]:
    """An audit's answer, as pairs of a lead and its text.

    Args:
        subject: From `prepare`.
        rankings: A comparison of its cases under each baseline, the main one first.

    Example:
        >>> import xai_utils as xai
        >>> subject = xai.prepare("BreastCancer", cases=20, effort=0.1)
        >>> settings = subject.settings("median") | {"stability_cases": 0}
        >>> ranking = xai.compare(subject.model, subject.x, ["occlusion"], **settings)
        >>> xai.answer(subject, {"median": ranking})[1][0]
        'Which methods beat chance?'
    """
    main, *others = rankings
    ranking = rankings[main]
    standings = {name: standing(found, ranking.metrics[0]) for name, found in rankings.items()}
    methods = [name for name in ranking.summary.index if name != CONTROL]

    lines = []
    if not subject.skilled:
        lines.append(_no_skill(subject))
    lines.append(_advice(subject, ranking, list(standings.values())))
    lines.append(_against_chance(ranking, methods, standings[main].useful))
    if len(methods) > 1:
        lines.append(_ties(ranking, methods))
    lines.append(_costs(ranking, methods))
    for other in others:
        question = f"Does the answer survive the {other} baseline in place of {main}?"
        lines.append((question, _survival(standings[main], standings[other])))
    return lines


def _no_skill(subject: Subject) -> Line:
    text = (
        f"{subject.skill.sentence} A paired test finds no gain. What follows describes the model, "
        "and says nothing about your data."
    )
    return f"The model is no better than {subject.skill.rival}.", text


def _advice(subject: Subject, ranking: Comparison, standings: list[Standing]) -> Line:
    """The cheapest leader, preferring those that lead under every baseline."""
    leaders = standings[0].leaders
    if not leaders:
        return "No method can be recommended.", "None was shown to beat a random order."
    steady = [name for name in leaders if all(name in found.leaders for found in standings)]
    candidates = steady or leaders
    model_rows = ranking.cost.set_index("method")["model_rows"]
    best = model_rows[candidates].sort_values(kind="stable").index[0]  # an unknown cost comes last

    effect = "lowers the model's confidence"
    if subject.data.task == "regression":
        effect = "takes the prediction to the baseline's"
    where = "any of the baselines" if steady and len(standings) > 1 else "the main baseline"
    text = (
        f"Removing units in its order {effect} faster than chance does, and no other method is "
        f"significantly better under {where}."
    )
    if len(candidates) > 1:
        text += f" It is the cheapest of those that do as well: {listed(candidates)}."
    return f"Use {title(best)}." if steady else f"Use {title(best)}, with care.", text


def _against_chance(ranking: Comparison, methods: list[str], useful: list[str]) -> Line:
    text = f"Better than a random order: {listed(useful)}."
    failed = [name for name in methods if name not in useful]
    if failed:
        text += f" Not shown to be better: {listed(failed)}."
    distinct_cases = ranking.tests["n"].max()
    if distinct_cases < FEW:
        text += f" With only {distinct_cases} distinct cases, the tests can show little."
    return "Which methods beat chance?", text


def _ties(ranking: Comparison, methods: list[str]) -> Line:
    beats = ranking.beats(ranking.metrics[0])
    ties = []
    for position, a in enumerate(methods):
        alike = [b for b in methods[position + 1 :] if b not in beats[a] and a not in beats[b]]
        if alike:
            ties.append(f"{title(a)} from {listed(alike)}")
    text = "; ".join(ties) + "." if ties else "None: the tests separate every pair."
    return "Which cannot be told apart?", text


def _costs(ranking: Comparison, methods: list[str]) -> Line:
    cost = ranking.cost.set_index("method").loc[methods].dropna()
    prices = []
    for name, row in cost.sort_values("model_rows", kind="stable").iterrows():
        remark = f"{1000 * row.seconds:,.1f} ms"
        if "exact" in ranking.explanations[name].settings:
            remark += ", read exactly from the trees"
        prices.append(f"{title(name)} {row.model_rows:,.0f} ({remark})")
    return "What does each cost?", f"Model rows a case, and time: {'; '.join(prices)}."


def _survival(before: Standing, now: Standing) -> str:
    if not before.leaders and not now.leaders:
        return "Yes: no method beats chance there either."
    if set(before.useful) == set(now.useful) and set(before.leaders) <= set(now.leaders):
        joined = [name for name in now.leaders if name not in before.leaders]
        also = f", now level with {listed(joined)}" if joined else ""
        return f"Yes: the same methods beat chance, and the same ones lead{also}."
    verdict = "In part" if set(before.leaders) & set(now.leaders) else "No"
    text = f"{verdict}. In the lead before: {listed(before.leaders)}. Now: {listed(now.leaders)}."
    lost = [name for name in before.useful if name not in now.useful]
    if lost:
        text += f" No longer better than chance: {listed(lost)}."
    gained = [name for name in now.useful if name not in before.useful]
    if gained:
        text += f" Better than chance only now: {listed(gained)}."
    return text
