"""Paired tests, stability, and `compare`."""

from itertools import combinations

import networks
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

import xai_utils as xai
from xai_utils.evaluation.stability import agreement
from xai_utils.stats import omnibus, paired_tests, wilcoxon

WEIGHTS = np.array([3.0, 2, 1, 0.5, 0, 0, 0, 0])


def planted(x):
    return np.c_[np.zeros(len(x)), x @ WEIGHTS - 3]


def long(**scores):
    return pd.concat(
        pd.DataFrame({"case": range(len(s)), "method": name, "score": s})
        for name, s in scores.items()
    )


def test_the_tests_equal_scipy_and_statsmodels():
    methods = ["saliency", "occlusion", "lime"]
    found = xai.compare(
        networks.table(), torch.randn(40, 6), methods, stability_cases=0, baseline="zero"
    )
    wide = found.scores.pivot(index="case", columns="method")
    # scipy is not exact with ties, so `wilcoxon` has oracles of its own in test_stats.py.
    p = [wilcoxon(wide[t.metric, t.a] - wide[t.metric, t.b]) for t in found.tests.itertuples()]
    rejected, adjusted, *_ = multipletests(p, 0.05, "holm")
    assert len(p) == 3 * 6
    assert_allclose(found.tests.p, p)
    assert_allclose(found.tests.p_holm, adjusted)
    assert (
        found.tests.different.tolist() == rejected.tolist() == (found.tests.better != "").tolist()
    )
    friedman = stats.friedmanchisquare(*(wide["insertion_auc", m] for m in methods))
    assert found.omnibus.set_index("metric").p["insertion_auc"] == pytest.approx(friedman.pvalue)


def test_on_a_planted_signal_truth_beats_random_and_random_beats_the_reverse(rng):
    x = 0.5 + rng.random((40, 8))
    rankings = {"true": x * WEIGHTS, "random": rng.random(x.shape), "reversed": -x * WEIGHTS}
    scores = pd.concat(
        xai.evaluate(planted, x, v, baseline="zero").assign(method=k) for k, v in rankings.items()
    )
    tests = paired_tests(scores.reset_index(), xai.METRICS)
    assert tests.ahead.tolist() == tests.a.tolist()
    assert tests.p.max() < 1e-4
    summary = xai.compare(planted, x, ["occlusion"], baseline="zero").summary
    assert summary.beats.to_dict() == {"occlusion": "random", "random": ""}


def test_copies_of_a_random_method_differ_no_more_often_than_the_level_allows(rng):
    trials, alpha, alarms = 150, 0.1, 0
    for trial in range(trials):
        copies = {
            name: {"method": "random", "seed": 2 * trial + k}
            for k, name in enumerate(["a", "random"])
        }
        found = xai.compare(
            planted, rng.random((20, 8)), copies, alpha=alpha, stability_cases=0, baseline="zero"
        )
        alarms += found.tests.different.any()
    assert alarms <= alpha * trials


def test_repeating_a_case_adds_no_evidence(rng):
    found = xai.compare(
        planted, np.repeat(1 + rng.random((2, 8)), 30, 0), ["occlusion"], baseline="zero"
    )
    assert found.tests.n.tolist() == [2, 2, 2]
    assert not found.tests.different.any()


def test_ties_and_undefined_scores():
    scores = long(a=[1, 2, np.nan], b=[1, 2, 3], c=[1, 2, 4])
    test = paired_tests(scores, {"score": 1}).iloc[0]
    assert (test.n, test.undefined, test.p, test.ahead) == (2, 1, 1, "")
    assert omnibus(scores, ["score"]).iloc[0][["n", "p"]].tolist() == [2, 1]


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=8))
def test_swapping_a_pair_mirrors_its_test(gaps):
    scores = long(a=gaps, b=[0] * len(gaps))
    one, other = paired_tests(scores, {"score": -1}, [("a", "b"), ("b", "a")]).itertuples()
    assert (one.p, one.ahead, one.effect) == (other.p, other.ahead, -other.effect)


def test_repeat_stability_equals_a_loop(rng):
    x = np.r_[rng.random((2, 8)), np.zeros((1, 8))]
    found = xai.repeat_stability(
        planted, x, "lime", seeds=[4, 5, 6], budget=20, top=0.5, baseline="zero"
    )
    runs = [
        xai.explain(planted, x[:1], "lime", seed=s, budget=20, baseline="zero").values[0]
        for s in (4, 5, 6)
    ]
    rho = [stats.spearmanr(a, b).statistic for a, b in combinations(runs, 2)]
    tops = [set(np.argsort(-run)[:4]) for run in runs]
    jaccard = [len(a & b) / len(a | b) for a, b in combinations(tops, 2)]
    assert_allclose(found.loc[0], [np.mean(rho), np.mean(jaccard), 0])
    assert_allclose(found.loc[2], [np.nan, np.nan, 3])
    assert agreement(np.ones((1, 4)), np.ones((1, 4))).isna().all(axis=None)


def test_noise_keeps_the_masks_and_only_draws_that_the_model_ignores(rng):
    x = rng.random((6, 8))
    faint = xai.noise_stability(
        planted,
        x,
        "lime",
        sigma=1e-7,
        draws=2,
        budget=20,
        baseline="donor",
        background=rng.random((9, 8)),
    )
    assert_allclose(faint.spearman, 1)
    loud = xai.noise_stability(planted, x, "occlusion", sigma=0.5, tau=0.05, baseline="zero")
    assert loud.kept.tolist() == (loud.same_class & (loud["shift"] <= 0.05)).tolist()
    assert loud.kept.tolist() == loud.spearman.notna().tolist()
    assert set(loud.kept) == {True, False}


def test_a_comparison_shows_names_as_text_and_works_on_a_dataframe(rng):
    frame = pd.DataFrame(rng.random((12, 8)), columns=[*"abcdefgh"], index=range(50, 62))
    methods = {"<script>$x_$": {"method": "occlusion"}, "lime": {"budget": 30}}
    found = xai.compare(
        lambda f: planted(f[[*"abcdefgh"]].to_numpy()), frame, methods, baseline="zero"
    )
    page = found._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "data:image/png" in page
    assert found.summary.loc["<script>$x_$", ["repeat_spearman", "model_rows"]].tolist() == [1, 9]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": "lime"}, "must be a list"),
        ({"methods": ["lime", "lime"]}, "different names"),
        ({"methods": ["occlusion", "lme"]}, "Did you mean 'lime'"),
        ({"methods": {"lime": {"units": 2}}}, "its own units"),
        ({"metrics": ["deletion"]}, "Did you mean 'deletion_auc'"),
    ],
)
def test_a_wrong_call_fails_before_the_model_runs(change, message):
    with pytest.raises(ValueError, match=message):
        xai.compare(lambda x: 1 / 0, np.ones((3, 8)), **change)


@pytest.mark.parametrize("method", ["kernel_shap", "shapley"])
def test_noise_that_wakes_idle_units_keeps_the_masks(method, rng):
    x = rng.random((4, 8)) * (np.arange(8) < 7)

    def model(x):
        return np.c_[np.zeros(len(x)), np.sin(x @ np.arange(1.0, 9))]

    settings = {"budget": 30, "background": rng.random((9, 8)), "sigma": 1e-7, "top": 0.5}
    assert_allclose(xai.noise_stability(model, x, method, **settings, baseline="zero").spearman, 1)


def test_a_noisy_copy_is_kept_by_how_far_the_model_moves(rng):
    x, seen = rng.random((5, 8)), []

    def model(rows):
        seen.append(rows.copy())
        return planted(rows)

    found = xai.noise_stability(model, x, "random", sigma=0.8, tau=0.1, draws=7)
    noisy = next(rows for rows in seen if len(rows) >= 35)[:35]
    before, after = (expit(rows @ WEIGHTS - 3) for rows in (x.repeat(7, 0), noisy))
    assert_allclose(found["shift"], np.abs(after - before))
    kept = (np.abs(after - before) <= 0.1) & ((after > 0.5) == (before > 0.5))
    assert found.kept.tolist() == kept.tolist()
    assert 0 < kept.sum() < 35


def test_compare_takes_what_explain_and_evaluate_take(rng):
    x = rng.random((6, 8))
    removal = {"background": rng.random((30, 8)), "references": 3, "output": "logit", "target": 1}
    scoring = {"top": 0.5, "steps": 2}
    found = xai.compare(planted, x, ["lime"], budget=100, **removal, **scoring)
    why = xai.explain(planted, x, "lime", budget=100, **removal)
    expected = xai.evaluate(planted, x, why, output="logit", **scoring)
    pd.testing.assert_frame_equal(found.curves["lime"].scores, expected)
