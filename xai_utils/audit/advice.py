"""An audit's answer in plain words, from its paired tests alone."""

from collections.abc import Iterable

from xai_utils.audit.subject import Subject
from xai_utils.evaluation.comparison import CONTROL, Comparison
from xai_utils.plots import title

FEW = 20  # distinct cases, below which corrected tests can find little


def standing(ranking: Comparison, metric: str) -> tuple[list[str], list[str]]:
    """The methods that beat the random order, and the leaders: those of them that none beats."""
    won = ranking.beats(metric)
    useful = [name for name in ranking.summary.index if CONTROL in won[name]]
    return useful, [name for name in useful if not any(name in won[other] for other in useful)]


def listed(names: Iterable[str]) -> str:
    *most, last = [title(name) for name in names] or ["no method"]
    return f"{', '.join(most)} and {last}" if most else last


def answer(subject: Subject, rankings: dict[str, Comparison]) -> list[tuple[str, str]]:
    """Pairs of a lead and its text. `rankings` has one for each baseline, the main one first."""
    (baseline, ranking), *others = rankings.items()
    metric, cost = ranking.metrics[0], ranking.cost.set_index("method")
    useful, leaders = standing(ranking, metric)
    methods = [name for name in ranking.summary.index if name != CONTROL]
    lines = []
    if not subject.skilled:
        text = (
            f"It gets {subject.accuracy.mean:.1%} of {subject.accuracy.n} test cases right, and "
            f"always naming the commonest class gets {subject.majority_rate:.1%}; a paired test "
            "finds no gain. What follows describes the model, and says nothing about your data."
        )
        lines.append(("The model is no better than the majority class.", text))
    lines.append(_advice(ranking, leaders, others))

    text = f"Better than a random order: {listed(useful)}."
    if failed := [name for name in methods if name not in useful]:
        text += f" Not shown to be better: {listed(failed)}."
    if (count := ranking.tests["n"].max()) < FEW:
        text += f" With only {count} distinct cases, the tests can show little."
    lines.append(("Which methods beat chance?", text))

    won, ties = ranking.beats(metric), []
    for k, a in enumerate(methods):
        if alike := [b for b in methods[k + 1 :] if b not in won[a] and a not in won[b]]:
            ties.append(f"{title(a)} from {listed(alike)}")
    text = "; ".join(ties) + "." if ties else "None: the tests separate every pair."
    lines += [("Which cannot be told apart?", text)] * (len(methods) > 1)

    prices = [
        f"{title(name)} {row.model_rows:,.0f} ({1000 * row.seconds:,.1f} ms)"
        for name, row in cost.loc[methods].sort_values("model_rows", kind="stable").iterrows()
    ]
    lines.append(("What does each cost?", f"Model rows a case, and time: {'; '.join(prices)}."))
    for other, again in others:
        text = _survival(useful, leaders, *standing(again, metric))
        lines.append(
            (f"Does the answer survive the {other} baseline in place of {baseline}?", text)
        )
    return lines


def _advice(
    ranking: Comparison, leaders: list[str], others: list[tuple[str, Comparison]]
) -> tuple[str, str]:
    """The cheapest leader, preferring those that lead under every baseline."""
    if not leaders:
        return "No method can be recommended.", "None was shown to beat a random order."
    again = [standing(other, ranking.metrics[0])[1] for _, other in others]
    steady = [name for name in leaders if all(name in found for found in again)]
    rows = ranking.cost.set_index("method")["model_rows"]
    best = min(steady or leaders, key=rows.get)
    text = "Removing units in its order lowers the model's confidence faster than chance does"
    text += ", and no other method is significantly better"
    text += " under either baseline." if steady and others else " under the main baseline."
    if len(steady or leaders) > 1:
        text += f" It is the cheapest of those that do as well: {listed(steady or leaders)}."
    return f"Use {title(best)}{'' if steady else ', with care'}.", text


def _survival(
    useful: list[str], leaders: list[str], useful2: list[str], leaders2: list[str]
) -> str:
    if not leaders and not leaders2:
        return "Yes: no method beats chance there either."
    joined = [name for name in leaders2 if name not in leaders]
    if set(useful) == set(useful2) and set(leaders) <= set(leaders2):
        also = f", now level with {listed(joined)}" if joined else ""
        return f"Yes: the same methods beat chance, and the same ones lead{also}."
    word = "In part" if set(leaders) & set(leaders2) else "No"
    text = f"{word}. In the lead before: {listed(leaders)}. Now: {listed(leaders2)}."
    if lost := [name for name in useful if name not in useful2]:
        text += f" No longer better than chance: {listed(lost)}."
    if gained := [name for name in useful2 if name not in useful]:
        text += f" Better than chance only now: {listed(gained)}."
    return text
