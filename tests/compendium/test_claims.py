"""Verdicts on published claims."""

import pandas as pd
import pytest

import xai_utils as xai
from xai_utils import verdict
from xai_utils.stats import Estimate


def test_verdicts():
    above, across, below = (Estimate(m, m - 1, m + 1, 9) for m in (2, 0.5, -2))
    assert verdict({"a": above}) == ("reproduced", "a")
    assert verdict({"a": above, "b": across}) == ("inconclusive", "b")
    assert verdict({"a": across, "b": below}) == ("not reproduced", "b")
    assert verdict({"a": above, "b": xai.stats.estimate([])}) == ("inconclusive", "b")


@pytest.mark.parametrize(
    ("published", "expected"),
    [(0.52, "reproduced"), (0.58, "inconclusive"), (0.3, "not reproduced")],
)
def test_a_published_figure_is_matched_within_a_tolerance(
    tmp_path, monkeypatch, published, expected
):
    monkeypatch.chdir(tmp_path)
    chapter = xai.Chapter("01_a", "quick")
    chapter.match("study", "A figure.", {"auc": (Estimate(0.5, 0.45, 0.55, 9), published)}, 0.1)
    claim = pd.read_csv(chapter.folder / "claims.csv").iloc[0]
    assert (claim.verdict, claim.measured) == (expected, "auc: 0.5 [0.45, 0.55]")


def test_a_claim_reports_its_weakest_margin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chapter = xai.Chapter("01_a", "full")
    margins = {"A − B": Estimate(2, 1, 3, 9), "A − C": Estimate(0.5, -0.5, 1.5, 9)}
    chapter.claim("study", "A is best.", "It led.", "A leads both.", margins)
    assert pd.read_csv(chapter.folder / "claims.csv").iloc[0].to_dict() == {
        "study": "study",
        "claim": "A is best.",
        "published": "It led.",
        "measured": "A − C: +0.500 [-0.500, +1.500] (the weakest of 2 margins; 1 above zero)",
        "estimate": 0.5,
        "low": -0.5,
        "high": 1.5,
        "rule": "A leads both.",
        "verdict": "inconclusive",
        "notebook": "01_a",
    }
