import math

import numpy as np
import pytest
import torch
from networks import PLAIN
from numpy.testing import assert_allclose
from scipy import stats as scipy_stats

import xai_utils as xai
from xai_utils.stats import estimate, spearman


@pytest.mark.parametrize(("kind", "units"), [("table", 1), ("series", 2), ("image", 3)])
def test_metrics_equal_a_plain_loop(kind, units):
    build, shape = PLAIN[kind]
    model, x, base = build(), torch.randn(3, *shape), torch.randn(shape)
    why = xai.explain(model, x, "gradient_x_input", units=units)
    scores = xai.evaluate(model, x, why, baseline=base)
    for case, values in enumerate(why.values):
        d, order = len(values), sorted(range(len(values)), key=lambda i: -values[i])

        def score(kept, case=case):
            mixed = torch.where(torch.tensor(np.isin(why.units, kept)), x[case], base)
            return model(mixed[None]).softmax(1)[0, why.target[case]].item()

        deletion = [score(order[k:]) for k in range(d + 1)]
        insertion = [score(order[:k]) for k in range(d + 1)]
        k = math.ceil(d / 5)
        areas = [(sum(c) - (c[0] + c[-1]) / 2) / d for c in (deletion, insertion)]
        expected = [*areas, deletion[0] - deletion[k], deletion[0] - insertion[k]]
        assert_allclose(scores.loc[case, list(xai.METRICS)].astype(float), expected, atol=1e-6)


def test_a_constant_attribution_is_flagged_and_ranked_by_index():
    def model(x):
        return x @ [4.0, 2.0, 1.0, 1.0]

    found = xai.curves(
        model, np.ones((1, 4)), np.zeros((1, 4)), output="logit", steps=2, baseline="zero"
    )
    assert found.deletion.tolist() == [[8, 2, 0]]
    assert found.scores.loc[0, ["flat", "deletion_auc", "comprehensiveness"]].tolist() == [
        True,
        3,
        4,
    ]


def test_both_baselines_are_recorded_and_a_foreign_explanation_is_refused():
    model, x = PLAIN["series"][0](), torch.randn(3, 2, 12)
    why = xai.explain(model, x, "occlusion", baseline=0.5)
    row = xai.evaluate(model, x, why, baseline="blur").iloc[0]
    assert (row.explained_with, row.baseline) == ("0.5", "blur")
    with pytest.raises(ValueError, match="explanation is of cases"):
        xai.evaluate(model, x[:2], why)


def test_undefined_correlations_are_counted_and_do_not_spread(rng):
    a, b = rng.integers(5, size=(2, 4, 20))
    a[2] = 3
    expected = [scipy_stats.spearmanr(a[i], b[i]).statistic for i in (0, 1, 3)]
    found = estimate(spearman(a, b))
    assert (found.n, found.undefined) == (3, 1)
    assert found.mean == pytest.approx(np.mean(expected))


def test_intervals_match_the_normal_theory_and_strata_weigh_alike(rng):
    a, b = rng.normal(0, 1, 400), rng.normal(10, 2, 1600)
    found = estimate(np.r_[a, b], ["a"] * 400 + ["b"] * 1600)
    margin = 1.96 * np.hypot(scipy_stats.sem(a), scipy_stats.sem(b)) / 2
    assert found.mean == pytest.approx((a.mean() + b.mean()) / 2)
    assert (found.high - found.low) / 2 == pytest.approx(margin, rel=0.08)
