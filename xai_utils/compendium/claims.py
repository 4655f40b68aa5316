"""Published claims, and the rule that gives each its verdict."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from xai_utils.stats import Estimate


def verdict(margins: Mapping[str, Estimate]) -> tuple[str, str]:
    """The verdict on a claim that all margins are above zero, and the margin that decides it.

    Reproduced if every interval lies above zero, not reproduced if one lies at or below it, and
    inconclusive otherwise.

    Args:
        margins: Estimates by name, each of a difference that the claim says is positive.

    Example:
        >>> import xai_utils as xai
        >>> xai.verdict({"A − B": xai.stats.estimate([0.2, 0.3, 0.1, 0.4])})
        ('reproduced', 'A − B')
    """
    undefined = [name for name, margin in margins.items() if math.isnan(margin.low)]
    against = [name for name in margins if name not in undefined and margins[name].high <= 0]
    if against:
        return "not reproduced", min(against, key=lambda name: margins[name].high)
    if undefined:
        return "inconclusive", undefined[0]
    weakest = min(margins, key=lambda name: margins[name].low)
    if margins[weakest].low > 0:
        return "reproduced", weakest
    return "inconclusive", weakest


@dataclass(frozen=True)
class Claim:
    """A row of claims.csv. The estimate and its interval are those of the deciding margin."""

    study: str
    claim: str
    published: str
    measured: str
    estimate: float
    low: float
    high: float
    rule: str
    verdict: str


def judge(
    study: str,
    claim: str,
    published: str,
    rule: str,
    margins: Mapping[str, Estimate],
    measured: str | None = None,
) -> Claim:
    """A claim that all `margins` are above zero."""
    result, deciding = verdict(margins)
    margin = margins[deciding]
    if not measured:
        measured = f"{deciding}: {margin:+.3f}"
        if len(margins) > 1:
            above_zero = sum(other.low > 0 for other in margins.values())
            measured += f" (the weakest of {len(margins)} margins; {above_zero} above zero)"
    return Claim(
        study=study,
        claim=claim,
        published=published,
        measured=measured,
        estimate=margin.mean,
        low=margin.low,
        high=margin.high,
        rule=rule,
        verdict=result,
    )


def judge_figures(
    study: str, claim: str, figures: Mapping[str, tuple[Estimate, float]], tolerance: float
) -> Claim:
    """A claim that each of our estimates lies within `tolerance` of its published figure."""
    return judge(
        study,
        claim,
        published="; ".join(f"{name}: {theirs:.4g}" for name, (_, theirs) in figures.items()),
        rule=f"Each of our intervals lies within {tolerance:g} of the published figure.",
        margins={name: _room_left(*pair, tolerance) for name, pair in figures.items()},
        measured="; ".join(f"{name}: {ours:.3g}" for name, (ours, _) in figures.items()),
    )


def _room_left(ours: Estimate, published: float, tolerance: float) -> Estimate:
    """The tolerance, less our distance from a published figure."""
    farthest = max(published - ours.low, ours.high - published)
    nearest = max(ours.low - published, published - ours.high, 0)
    return ours._replace(
        mean=tolerance - abs(ours.mean - published),
        low=tolerance - farthest,
        high=tolerance - nearest,
    )
