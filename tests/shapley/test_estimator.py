"""The Shapley estimator, on games with known values."""

from itertools import combinations

import numpy as np
import pytest
from enumeration import by_definition
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import xai_utils as xai
from xai_utils.shapley import masks, solve

SEEDS = st.integers(0, 10_000)
ZERO = {"baseline": "zero", "output": "logit"}


def values(v, d, budget):
    return solve(d, v(masks(d, budget))[None])[0][0]


def unanimity(d, seed, terms=40):
    """A sum of games that pay once a few units are all present, and its exact values."""
    rng = np.random.default_rng(seed)
    members = rng.random((terms, d)).argsort(1) < rng.integers(1, min(d, 4) + 1, (terms, 1))
    pay, size = rng.normal(size=terms), members.sum(1)
    return (lambda m: (m @ members.T.astype(float) == size) @ pay), (pay / size) @ members


def network(d, seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(d, 16)), rng.normal(size=16) / 2
    return lambda m: expit(np.maximum(m @ first, 0) @ second)


def as_model(v, scale=1):
    return lambda x: scale * np.c_[v(x != 0), np.full(len(x), -99)]


@given(st.integers(1, 10), SEEDS)
def test_exact_at_full_budget(d, seed):
    v, exact = unanimity(d, seed)
    found, error = solve(d, v(masks(d, 2**d))[None])
    assert_allclose(found[0], exact, atol=1e-9)
    assert_array_equal(error, 0)


@given(st.integers(1, 40), st.integers(0, 700))
def test_masks_are_distinct_and_spend_the_budget(d, extra):
    found = masks(d, budget := 2 * d + extra)
    assert len(np.unique(found, axis=0)) == len(found) == min(2**d, budget // 2 * 2)


@given(st.integers(2, 40), st.integers(0, 700), SEEDS)
def test_efficiency_at_any_budget(d, extra, seed):
    v = network(d, seed)
    change = v(np.ones(d)) - v(np.zeros(d))
    assert values(v, d, 2 * d + extra).sum() == pytest.approx(change, abs=1e-12)


@given(st.integers(3, 8), SEEDS)
def test_symmetry_dummy_and_linearity_at_full_budget(d, seed):
    inner, other = network(d - 2, seed), network(d, seed + 1)

    def v(m):  # units 0 and 1 are interchangeable, and unit 2 is idle
        return inner(np.c_[m[:, :2].sum(1), m[:, 3:]])

    found = values(v, d, 2**d)
    assert_allclose(found[[0, 2]], [found[1], 0], atol=1e-9)
    both = values(lambda m: v(m) - 3 * other(m), d, 2**d)
    assert_allclose(both, found - 3 * values(other, d, 2**d), atol=1e-9)


@pytest.mark.parametrize(("d", "budget"), [(12, 40), (30, 200), (30, 1500), (300, 1000)])
def test_pairwise_games_are_exact_from_few_masks(d, budget, rng):
    linear, pairs = rng.normal(size=d), rng.normal(size=(d, d)) / d
    found = values(lambda m: m @ linear + ((m @ pairs) * m).sum(1), d, budget)
    assert_allclose(found, linear + (pairs + pairs.T).sum(1) / 2, atol=1e-5)


@given(SEEDS)
def test_scaling_the_game_scales_the_values(seed):
    v, x = network(20, seed), np.ones((1, 20))
    large, small = (xai.explain(as_model(v, s), x, **ZERO, budget=150) for s in (1, 1e-6))
    assert_allclose(small.values * 1e6, large.values, atol=1e-6)
    assert_allclose(small.standard_error * 1e6, large.standard_error, atol=1e-6)


def test_a_case_does_not_depend_on_its_batch_and_idle_units_get_zero(rng):
    model, x = as_model(network(24, 0)), rng.random((9, 24)) * (rng.random((9, 24)) < 0.8)
    x[0], x[1, 3:] = 0, 0
    together = xai.explain(model, x, **ZERO, budget=120)
    alone = [xai.explain(model, case[None], **ZERO, budget=120).values[0] for case in x]
    assert together.method == "shapley"
    assert_allclose(together.values, alone, atol=1e-6)
    assert_array_equal(together.values[x == 0], 0)
    assert together.evaluations[:3].tolist() == [1, 2 ** np.count_nonzero(x[1]), 120]


def test_too_small_a_budget_names_the_least():
    model, x = as_model(network(20, 0)), np.ones((1, 20))
    with pytest.raises(ValueError, match="the least is 40"):
        xai.explain(model, x, **ZERO, budget=39)
    assert xai.explain(model, x, **ZERO, budget=40).evaluations.tolist() == [40]


@pytest.mark.slow
@pytest.mark.parametrize("budget", [84, 280, 1400])
def test_a_quarter_of_kernel_shaps_error_and_honest_intervals(budget):
    ours, theirs, covered = [], [], []
    for seed in range(12):
        v, x = network(14, seed), np.ones((1, 14))
        exact = values(v, 14, 2**14)
        a, b = (
            xai.explain(as_model(v), x, method, **ZERO, budget=budget, seed=seed)
            for method in ("shapley", "kernel_shap")
        )
        ours.append(a.values - exact)
        theirs.append(b.values - exact)
        covered.append(np.abs(a.values - exact) <= 1.96 * a.standard_error)
    assert np.square(ours).sum() < np.square(theirs).sum() / 4
    assert 0.88 <= np.mean(covered) <= 0.99


def test_many_units_of_which_some_are_idle(rng):
    v, x = network(120, 0), 1.0 * (np.arange(120) < 101)[None]
    why = xai.explain(as_model(v), x, **ZERO, budget=600)
    assert why.values.sum() == pytest.approx(v(x[0]) - v(0 * x[0]))
    assert_array_equal(why.values[0, 101:], 0)
    with pytest.raises(ValueError, match="too large"):
        xai.explain(as_model(v), x, **ZERO, budget=10**9)


@pytest.mark.parametrize(("d", "budget"), [(8, 40), (11, 110)])
def test_a_sigmoid_of_a_sum_is_nearly_exact_from_few_masks(d, budget, rng):
    slopes = 3 * rng.normal(size=d)

    def v(m):
        return expit(m @ slopes - slopes.sum() / 2 + 1)

    assert_allclose(values(v, d, budget), by_definition(v, d), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_axioms_hold_within_the_error_below_full_budget(seed):
    inner, other = network(10, seed), network(12, seed + 1)

    def v(m):  # units 0 and 1 are interchangeable, and unit 2 is ignored
        return inner(np.c_[m[:, :2].sum(1), m[:, 3:]])

    at = masks(12, 400)
    found, error = solve(12, [v(at), other(at), v(at) - 3 * other(at)])
    assert (error > 0).all()
    assert error.max() < 0.05 * np.abs(found).max()
    assert abs(found[0, 0] - found[0, 1]) < 3 * np.hypot(*error[0, :2])
    assert abs(found[0, 2]) < 3 * error[0, 2]
    mixture = np.array([1, -3, -1])
    assert (np.abs(mixture @ found) < 3 * np.sqrt(mixture**2 @ error**2)).all()


def test_interactions_of_three_large_units_are_learned(rng):
    """No sigmoid of a quadratic has them, so this is the work of the Gaussian process."""
    d = 20
    slopes = np.r_[3, -3, 3, -3, 3, rng.normal(size=d - 5) / 20]
    triples = np.array(list(combinations(range(5), 3)))
    pay = rng.normal(size=len(triples)) / 4
    signs = 2.0 * masks(d, 500) - 1
    game = signs @ slopes + signs[:, triples].prod(-1) @ pay
    exact = 2 * slopes
    np.add.at(exact, triples, 2 / 3 * pay[:, None])
    assert_allclose(solve(d, [game])[0][0], exact, atol=0.05)


def test_editing_the_masks_harms_no_later_call():
    first = masks(6, 20)
    expected = first.copy()
    first[:] = False
    assert_array_equal(masks(6, 20), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: masks(0, 10), "d must be a whole number"),
        (lambda: masks(2.5, 10), "d must be a whole number"),
        (lambda: masks(10, 19), "budget must be a whole number of at least 20"),
        (lambda: masks(5000, 10_000), "the limit is 4096"),
        (lambda: masks(100, 10**9), "the most is"),
        (lambda: solve(3, np.zeros(8)), r"shape \(games, rows\)"),
        (lambda: solve(3, np.zeros((1, 7))), "never has 7 rows"),
        (lambda: solve(3, np.zeros((1, 4))), "never has 4 rows"),
        (lambda: solve(3, np.zeros((1, 10))), "never has 10 rows"),
        (lambda: solve(1, [[0, 1], [1, np.nan]]), "game 1 has nan at row 1"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_an_additive_game_of_many_units_is_exact_despite_single_precision(rng):
    slopes = rng.normal(size=1500)
    assert_allclose(values(lambda m: m @ slopes, 1500, 6000), slopes, atol=1e-6)


def test_idle_units_do_not_make_the_default_budget_a_generous_one(monkeypatch):
    monkeypatch.setattr("xai_utils.shapley.estimator.THOROUGH", None)
    v, x = network(100, 0), 1.0 * (np.arange(100) < 20)[None]
    assert xai.explain(as_model(v), x, **ZERO).evaluations.tolist() == [1000]
