"""Shapley values against many references, each of which gets its own masks."""

import numpy as np
import pytest
from enumeration import by_definition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import xai_utils as xai
from xai_utils.shapley import batches
from xai_utils.shapley.design import make_design
from xai_utils.shapley.pooled import pairs_of_references
from xai_utils.shapley.uncertainty import standard_error

SEEDS = st.integers(0, 10_000)


def network(d, seed=0):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(d, 16)), rng.normal(size=16) / 4
    return lambda x: expit(np.maximum(x @ first, 0) @ second)


def table(rows, d, rng):
    """Every other column is a flag, so that a case shares values with its references."""
    x = rng.normal(size=(rows, d))
    x[:, ::2] = x[:, ::2] > 0
    return x


def explain(model, x, background, **settings):
    return xai.explain(model, x, background=background, output="value", **settings)


def exact(model, case, references):
    def v(masks):
        return np.mean([model(np.where(masks, case, reference)) for reference in references], 0)

    return by_definition(v, len(case))


@given(st.integers(1, 7), st.integers(2, 12), SEEDS)
def test_exact_at_full_budget(d, references, seed):
    rng = np.random.default_rng(seed)
    model, x, background = network(d, seed), table(2, d, rng), table(references, d, rng)
    why = explain(model, x, background, budget=references * 2**d)
    assert_allclose(why.values, [exact(model, case, background) for case in x], atol=1e-9)
    assert_array_equal(why.standard_error, 0)


@given(st.integers(2, 80), st.integers(2, 20), st.integers(0, 3000), SEEDS)
def test_any_budget_is_kept_and_the_values_add_up(d, references, extra, seed):
    rng = np.random.default_rng(seed)
    model, x, background = network(d, seed), table(2, d, rng), table(references, d, rng)
    budget = max(2 * d, 8 * references) + extra
    why = explain(model, x, background, budget=budget)
    assert why.evaluations.max() <= budget
    assert_allclose(why.base_values, model(background).mean(), atol=1e-9)
    assert_allclose(why.values.sum(1), model(x) - model(background).mean(), atol=1e-9)


def test_a_reference_costs_only_its_live_units():
    background = np.ones((3, 12))
    background[0, :3] = 0
    background[1, 5:10] = 2
    model, x = network(12), np.ones((1, 12))
    why = explain(model, x, background, budget=40)
    assert why.evaluations.tolist() == [1 + (2**3 - 1) + (2**5 - 1)]
    assert_allclose(why.values[0], exact(model, x[0], background), atol=1e-9)


def test_a_case_that_equals_every_reference_gets_zeros():
    why = explain(network(4), np.ones((1, 4)), np.ones((5, 4)))
    assert_array_equal(why.values, 0)


def test_what_a_small_game_cannot_use_goes_to_the_others():
    live = np.arange(20) < np.array([[0], [2], [10], [20]])
    assert pairs_of_references(live, 40).tolist() == [0, 2, 14, 24]


def test_pairwise_models_are_exact_by_default(rng):
    slopes, x, background = rng.normal(size=20), table(3, 20, rng), table(40, 20, rng)

    def model(rows):
        return rows @ slopes + rows[:, 1] * rows[:, 3]

    expected = (x - background.mean(0)) * slopes
    for unit, other in [(1, 3), (3, 1)]:
        change = x[:, None, unit] - background[:, unit]
        expected[:, unit] += (change * (x[:, None, other] + background[:, other]) / 2).mean(1)
    assert_allclose(explain(model, x, background).values, expected, atol=1e-8)


@pytest.mark.parametrize("budget", [300, 2000])
def test_a_case_depends_neither_on_the_others_nor_on_the_batches(budget, rng, monkeypatch):
    model, x, background = network(16), table(4, 16, rng), table(25, 16, rng)
    together = explain(model, x, background, budget=budget)
    monkeypatch.setattr(batches, "MOST_MASK_ENTRIES", 16 * 50)
    for case in range(len(x)):
        alone = explain(model, x[[case]], background, budget=budget)
        assert_allclose(alone.values[0], together.values[case], atol=1e-10)
        assert_allclose(alone.standard_error[0], together.standard_error[case], atol=1e-10)


def test_a_scarce_design_is_right_on_average_over_the_orders_of_the_units():
    design = make_design(20, 6, for_averaging=True)
    response = (design.signs.T @ design.regression / 2).numpy()  # from true values to estimates
    assert np.diag(response).mean() == pytest.approx(1)
    assert_allclose(response.sum(1), 1)


def test_scarce_references_learn_from_each_other(rng):
    """They all play one additive game, which no one of them has the masks to solve."""
    slopes = rng.normal(size=30)
    why = explain(lambda x: x @ slopes, np.ones((1, 30)), np.zeros((100, 30)), budget=2000)
    unpooled_error = np.square(slopes).sum() * (29 / 9 - 1) / 100
    assert np.square(why.values - slopes).sum() < unpooled_error / 10


@pytest.mark.slow
def test_a_thirtieth_of_the_error_of_shared_masks_and_honest_intervals(rng):
    model, x, background = network(12), rng.normal(size=(8, 12)), rng.normal(size=(100, 12))
    truth = np.array([exact(model, case, background) for case in x])
    ours = explain(model, x, background, budget=9600)
    shared = explain(model, x, background, method="kernel_shap", budget=9600)
    assert np.square(ours.values - truth).sum() < np.square(shared.values - truth).sum() / 30
    for why in (ours, explain(model, x, background, budget=1500)):
        assert (np.abs(why.values - truth) <= 1.96 * why.standard_error).mean() >= 0.9
        assert np.square(why.standard_error).sum() < 3 * np.square(why.values - truth).sum()


@pytest.mark.parametrize("references", [1, 3, 10, 30, 100])
def test_intervals_cover_the_whole_background_despite_rare_rows(references, rng):
    model, x, background = network(5), table(5, 5, rng), table(400, 5, rng)
    background[:, 0] = 3 * (rng.random(400) < 0.04)
    x[:, 0] = 0
    truth = explain(model, x, background, references=400)
    assert_array_equal(truth.standard_error, 0)
    covered = []
    for _ in range(20):
        why = explain(model, x, rng.permutation(background), references=references)
        covered.append(np.abs(why.values - truth.values) <= 1.96 * why.standard_error)
    assert np.mean(covered) >= 0.9


def test_the_standard_error_by_hand():
    values = np.array([1.0, -1, 1, -1]).reshape(1, 4, 1)
    mask_variance = np.full((1, 4, 1), 0.2)
    assert_allclose(standard_error(values, mask_variance, 4), np.sqrt(0.2 / 4))
    spread = (4 + 1) / 3 * (stats.t.ppf(0.975, 3) / stats.norm.ppf(0.975)) ** 2
    expected = np.sqrt(0.25 * 0.2 / 4 + 0.75 * spread / 4)
    assert_allclose(standard_error(values, mask_variance, 16), expected)


def test_budgets_out_of_range_name_the_limit(rng):
    model, x, background = network(40), table(1, 40, rng), table(100, 40, rng)
    with pytest.raises(ValueError, match=r"the least is 701\..*references="):
        explain(model, x, background, budget=700)
    assert explain(model, x, background, budget=701).evaluations.tolist() == [701]
    with pytest.raises(ValueError, match="too large"):
        explain(model, x, background, budget=10**10)
